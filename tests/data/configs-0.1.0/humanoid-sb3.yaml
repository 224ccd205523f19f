seed: 0
env:
  id: simgym/HumanoidTrack-v0
  num_threads: null
  max_episode_steps: null
  render_size: [640, 360]
  disturbances: {}
  curriculum: null
  motions: [walk]
  skeleton: null
  body_model: null
  csv_fps: 30.0
  live: false
  mirror: false
  variations: 0
  robot: g1
  physics: fast
  physics_dt: null
  start: adaptive
  start_noise: 1.0
  episode_seconds: 10.0
  future_frames: [5]
  action_scale: 0.5
  rewards:
    links: {weight: 0.25, scale: 0.06}
    feet: {weight: 0.2, scale: 0.1}
    joints: {weight: 0.1, scale: 0.25}
    orientation: {weight: 0.15, scale: 0.3}
    velocity: {weight: 0.2, scale: 0.6}
    spin: {weight: 0.05, scale: 2.5}
    position: {weight: 0.05, scale: 0.3}
    travel: {weight: 0.0, scale: 0.5}
    action_rate: 0.5
policy:
  name: sb3
  algorithm: ppo
  hidden: [256, 128]
  inputs: [proprio, reference, error, privileged]
  activation: normed_silu
  initial_noise: 0.2
trainer:
  name: sb3
  num_envs: 256
  max_steps: 2200000
  max_minutes: 4.4
  checkpoint_seconds: 60.0
  eval_steps: 550000
  eval_episodes: null
  video: true
  stop_at_success: null
  init_from: null
  algorithm: ppo
  options: {n_steps: 16, batch_size: 512, n_epochs: 3, gamma: 0.96, gae_lambda: 0.75, clip_range: 0.3, learning_rate: 0.0003, max_grad_norm: 1.0}
  normalise: true
