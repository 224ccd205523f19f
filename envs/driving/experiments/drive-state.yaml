# Keep the lane behind a lead vehicle, from the state, by reinforcement learning.
env:
  id: simgym/Drive-v0
  scenes: following
  obs: state

policy:
  name: mlp
  hidden: [128, 128]
  inputs: [road]
  initial_noise: 0.3

trainer:
  name: ppo
  max_steps: 6_000_000
  max_minutes: 8
  eval_steps: 2_000_000
  eval_episodes: 200
  rollout_steps: 32
  epochs: 4
  minibatches: 4
  discount: 0.98
  gae_lambda: 0.9
  target_kl: 0.02
  final_kl_share: 0.1
  schedule_steps: 6_000_000
  critic_hidden: [128, 128]
