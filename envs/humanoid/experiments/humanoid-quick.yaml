# One clip in under five minutes on two cores. Choose it with env.motions=FILE.
env:
  id: simgym/HumanoidTrack-v0
  motions: walk
  physics: fast

policy:
  name: mlp
  hidden: [256, 128]
  inputs: [proprio, reference, error, privileged]
  initial_noise: 0.2

trainer:
  name: ppo
  max_steps: 2_000_000
  max_minutes: 4
  eval_steps: 500_000
  target_kl: 0.05
  final_kl_share: 0.2
  schedule_steps: 2_000_000
