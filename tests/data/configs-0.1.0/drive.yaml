seed: 0
env:
  id: simgym/Drive-v0
  num_threads: null
  max_episode_steps: null
  render_size: [960, 540]
  disturbances: {}
  curriculum: null
  scenes: [all]
  obs: camera
  action: trajectory
  cameras: [front_left, front, front_right]
  past_frames: 1
  image_size: [96, 48]
  vehicles: null
  ego: null
  traffic: replay
  expert: rules
policy: {name: planner, decoder: scaffold_speculative, rollouts: 1, temperature: 0.5, confidence: 0.9, draft_ahead: true, vision: true, channels: 32, hidden: 256, width: 64, layers: 3}
trainer:
  name: diffusion
  num_envs: 208
  max_steps: 2200000
  max_minutes: 88.0
  checkpoint_seconds: 60.0
  eval_steps: 800000
  eval_episodes: 260
  video: true
  stop_at_success: null
  init_from: null
  more_envs:
  - num_envs: 56
    scenes: [lights, stop_sign, oncoming, emergency]
  - num_envs: 96
    scenes: [pedestrian, animal, cyclist, debris, door, road_works]
  - num_envs: 16
    disturbances:
      wet_road: {level: 0.4, vary: true}
      fog: {level: 0.4, vary: true}
      cut_in: {level: 0.4, vary: true}
      hard_brake: {level: 0.4, vary: true}
      jaywalker: {level: 0.4, vary: true}
      steering_bias: {level: 0.4, vary: true}
      lighting: {level: 0.4, vary: true}
  recordings: []
  recorded_envs: 8
  dataset: null
  rename: {}
  rollout_steps: 8
  noise: 1.0
  expert_share: 0.4
  focus: 0.6
  encoder_share: 1.0
  writer_share: 0.1
  new_writer: false
  section_weights: {critical_objects: 1.5, explanation: 1.0, future_meta_behavior: 2.0, trajectory: 3.0}
  noise_schedules:
    critical_objects: [1.0, 2.0]
    explanation: [1.0, 1.0]
    future_meta_behavior: [1.0, 1.5]
    trajectory: [2.0, 1.0]
  batch_size: 192
  writer_batch_size: 32
  learning_rate: 0.0016
  writer_learning_rate: 0.002
  max_gradient_norm: 10.0
