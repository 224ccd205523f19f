# One sparse tracker for any motion. Give it a wide library in env.motions.
env:
  id: simgym/HumanoidTrack-v0
  motions: builtin
  augment: true
  episode_seconds: 5
  future_frames: [1, 2, 3, 4, 6, 8, 12, 16]
  action_scale: 1
  disturbances:
    preset: realistic
    # The preset's own pushes and slippery floors make a policy too wary for hard motions.
    push: {speed: 0.5, interval: 5, vary: true}
    friction: {scale: 0.45}
    sensor_delay: {ms: [0, 30]}
    reference_noise: {radians: 0.04, vary: true}

policy:
  name: moe
  window: 16
  width: 256
  encoder_hidden: 384
  heads: 2
  shared_hidden: 128
  experts: 24
  expert_hidden: 64
  sharp_frames: [3]  # the frame that the action is an offset from
  averaged: [error]
  odometry_seconds: 2
  router: {channels: [16, 16], hidden: 64, consistency: 1e-3, balance: 1e-4, indecision: 2e-5}

trainer:
  name: world_model
  num_envs: 512
  max_steps: 60_000_000
  max_minutes: 590
  eval_steps: 1_500_000
  eval_env: {window_seconds: 10, max_clips: 256}
  eval_episodes: 384
  checkpoint_seconds: 300
  video: last
  recent_steps: 16_384
  horizon: 20
  batch: 384
  minibatches: 6
  policy_updates: 6
  model_hidden: [128, 128]
  model_batch: 1024
  critic_hidden: [256, 256]
  learning_rate: 8e-4
  steady_iterations: 400
  rate_power: 0.5
  average: 0.98
  noise: 0.02
  warm_up_iterations: 1
  model_updates: 2
  target_step: 0.05
  action_rate: 6
  effort: 1
  stages:
    - {from_steps: 6_852_608, learning_rate: 5e-4, steady_iterations: 800, average: 0.99}
    - {from_steps: 9_293_824, learning_rate: 4e-4, steady_iterations: 300, average: 0.99}
    - {from_steps: 12_296_192, learning_rate: 4e-4, steady_iterations: 300, average: 0.99}

fine_tuning:
  inherit: true
  # A run from trained weights is a later stage.
  trainer:
    {learning_rate: 4e-4, steady_iterations: 300, average: 0.99, warm_up_iterations: 10, stages: []}
