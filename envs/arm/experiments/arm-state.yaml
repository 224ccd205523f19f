# Pick from object poses by reinforcement learning: it reaches, lifts and then fills the bin.
env:
  id: simgym/ArmPick-v0
  obs: state
  episode_seconds: 5  # early on, nothing is gained by wandering for longer

policy:
  name: mlp
  hidden: [128, 128]
  inputs: [proprio, goal]
  initial_noise: 0.5

trainer:
  name: ppo
  max_steps: 1_500_000
  max_minutes: 15
  eval_steps: 250_000
  epochs: 4
  minibatches: 4
  discount: 0.95
  gae_lambda: 0.85
  target_kl: 0.03
  critic_hidden: [128, 128]
