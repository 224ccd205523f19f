seed: 0
env:
  id: simgym/HumanoidTrack-v0
  num_threads: null
  max_episode_steps: null
  render_size: [640, 360]
  disturbances:
    push: {level: 0.25, interval: 4.0, vary: true}
    mass: {level: 0.15, vary: true}
    friction: {level: 0.3, vary: true}
    motor_strength: {level: 0.1, vary: true}
    joint_offset: {level: 0.04, vary: true}
    observation_noise: {level: 0.12, vary: true}
    sensor_delay: {ms: 34, vary: true}
    imu_noise: {radians: 0.04, vary: true}
    reference_noise: {level: 0.3, vary: true}
    reference_dropout: {level: 0.15, vary: true}
  curriculum: null
  motions: [builtin]
  skeleton: null
  body_model: null
  csv_fps: 30.0
  live: false
  mirror: true
  variations: 1500
  robot: g1
  physics: fast
  physics_dt: null
  start: adaptive
  start_noise: 1.0
  episode_seconds: 10.0
  future_frames: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]
  action_scale: 0.5
  rewards:
    links: {weight: 0.3, scale: 0.07}
    feet: {weight: 0.15, scale: 0.1}
    joints: {weight: 0.1, scale: 0.25}
    orientation: {weight: 0.15, scale: 0.3}
    velocity: {weight: 0.2, scale: 0.6}
    spin: {weight: 0.05, scale: 2.5}
    position: {weight: 0.0, scale: 0.3}
    travel: {weight: 0.2, scale: 0.5}
    action_rate: 0.5
policy:
  name: moe
  inputs: null
  window: 64
  layers: 1
  width: 192
  encoder_hidden: 256
  heads: 4
  kv_heads: 1
  head_size: 32
  experts: 64
  active: 2
  expert_hidden: 32
  shared_hidden: 192
  summaries: 4
  sharp_frames: [2, 3]
  router:
    channels: [16, 32, 64]
    hidden: 128
    filters: kinematic
    inputs: []
    smoothing: 0.85
trainer:
  name: router
  num_envs: 512
  max_steps: 10000000
  max_minutes: 59.0
  checkpoint_seconds: 60.0
  eval_steps: 6000000
  eval_episodes: null
  video: true
  stop_at_success: null
  init_from: null
  teacher: null
  teacher_recipe:
    experiment: humanoid-teacher
    overrides: []
    shares: [motions, skeleton, body_model, csv_fps, robot, action_scale, num_threads]
    budget: 4.0
  rollout_steps: 16
  max_gradient_norm: 1.0
  dagger:
    steps: 10000000
    teacher_steps: 100000
    kept_rollouts: 2
    batches: 8
    batch_segments: 64
    learning_rate: 0.002
    router_learning_rate: 0.001
    temperature: 0.3
    losses: {consistency: 1.0, adjacent: 2.0, jittered: 1.0, indecision: 0.02, balance: 0.05, unseen: 0.02}
  ppo:
    warm_up_steps: 50000
    initial_noise: 0.2
    minibatches: 8
    discount: 0.97
    gae_lambda: 0.9
    clip: 0.4
    target_kl: 0.08
    final_kl_share: 0.1
    schedule_steps: 4000000
    critic_hidden: [256, 128]
    critic_learning_rate: 0.002
