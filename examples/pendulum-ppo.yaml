# Gymnasium's pendulum with simgym's PPO: python train.py examples/pendulum-ppo.yaml
env:
  id: Pendulum-v1
policy:
  initial_noise: 1.0
  hidden: [64, 64]
trainer:
  name: ppo
  num_envs: 64
  rollout_steps: 32
  epochs: 6
  minibatches: 2
  target_kl: 0.02
  final_kl_share: 0.05
  schedule_steps: 150_000
  discount: 0.95
  gae_lambda: 0.9
  critic_hidden: [64, 64]
  critic_learning_rate: 3e-3
  max_steps: 150_000
  eval_steps: 50_000
  eval_episodes: 100
