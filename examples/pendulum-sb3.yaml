# Gymnasium's pendulum with Stable-Baselines3's SAC: python train.py examples/pendulum-sb3.yaml
env:
  id: Pendulum-v1
policy:
  hidden: [64, 64]
trainer:
  name: sb3
  algorithm: sac
  num_envs: 5
  options: {learning_rate: 8e-3, gamma: 0.98, tau: 0.03}
  max_steps: 8_000
  eval_steps: 2_000
  eval_episodes: 100
