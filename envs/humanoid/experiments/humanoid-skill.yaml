# One clip, for a real robot. Choose it with env.motions=FILE.
env:
  id: simgym/HumanoidTrack-v0
  motions: walk
  future_frames: [3, 12]
  action_scale: 1  # catching a push takes a motor's whole torque
  disturbances:
    preset: realistic
    push: {interval: 1.2}
    sensor_delay: {ms: [0, 30]}  # the controller and the motors' link add to a sensor's delay

policy:
  name: history
  hidden: [128, 128]
  inputs: [proprio, reference, error]
  averaged: [error]
  odometry_seconds: 2

trainer:
  name: world_model
  max_minutes: 15
  eval_steps: 40_000
  stop_at_success: 0.95
  disturbed_eval: {disturbances: realistic, stop_at_success: 0.8}
  video: last
  export: true
  # The task's formulas know most of the physics, so the model has little to learn.
  noise: 0.02
  warm_up_iterations: 1
  model_updates: 1
  target_step: 0.05
  action_rate: 6
  effort: 1

fine_tuning:
  inherit: true
  trainer:
    eval_steps: 16_000
    # Large steps would undo what the policy knows, and each expert sees too few of the rollouts.
    learning_rate: 3e-4
    target_step: 0.025
    average: 0.92
    freeze_sparse: true
    # The critic and the model are new. They catch up on one core while the policy learns on the other.
    warm_up_iterations: 5
    rollout_steps: 8
    critic_updates: 12
    model_updates: 3
