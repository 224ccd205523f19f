# Gymnasium's pendulum with Stable-Baselines3's SAC: python train.py examples/pendulum-sb3.yaml
env:
  id: Pendulum-v1
policy:
  hidden: [64, 64]
trainer:
  name: sb3
  algorithm: sac
  options: {learning_rate: 5e-3, gamma: 0.98, tau: 0.02, train_freq: 3}
  max_steps: 8_000
  eval_steps: 2_000
  eval_episodes: 100
