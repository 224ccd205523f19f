# humanoid-skill with no disturbances and no export: a first result within a minute.
env:
  id: simgym/HumanoidTrack-v0
  motions: walk
  physics: fast
  future_frames: [3, 12]
  action_scale: 1

policy:
  name: history
  hidden: [128, 128]
  inputs: [proprio, reference, error]
  averaged: [error]
  odometry_seconds: 2

trainer:
  name: world_model
  max_minutes: 5
  eval_steps: 12_000
  stop_at_success: 1
  video: last
  batch: 64
  noise: 0.02
  warm_up_iterations: 1
  model_updates: 1
  target_step: 0.05
  action_rate: 6
  effort: 1
