seed: 0
env:
  id: simgym/ArmPick-v0
  num_threads: null
  max_episode_steps: null
  render_size: [960, 540]
  disturbances: {}
  curriculum: null
  obs: pixels
  action: cartesian
  difficulty: normal
  layout: random
  split: train
  instruction: null
  image_size: 96
  depth: false
  segmentation: false
  renderer: raycast
  episode_seconds: 5.0
  physics_dt: 0.01
policy:
  name: thinkact
  think: true
  width: 96
  layers: 3
  latent_steps: 6
  act_width: 256
  head: regression
  mode: fast
  execute: 4
  blend_steps: 2
  flow_steps: 4
  temperature: 0.0
  event_triggers: {enabled: true, max_age_seconds: 3.0, min_fit: 0.5, min_confidence: 0.6}
  latent_reasoning: true
  visual_summarizer: {enabled: true, max_summary_tokens: 4, top_k_patch_keep: 16}
  speculative_decoding: {enabled: true, draft_model_size: small, draft_tokens: 5, fallback_threshold: null}
  motion_cache: {enabled: false, top_k: 8, similarity_threshold: 0.75, semantic_verify: true, ttl_seconds: 600.0, capacity: 1024}
trainer:
  name: chunked
  num_envs: 8
  max_steps: 850000
  max_minutes: 60.0
  checkpoint_seconds: 60.0
  eval_steps: 300000
  eval_episodes: null
  video: true
  stop_at_success: null
  init_from: null
  more_envs:
  - num_envs: 48
    disturbances:
      lighting: {level: 0.75, vary: true}
      camera_shift: {level: 0.75, vary: true}
      occlusion: {level: 0.75, vary: true}
      image_noise: {level: 0.75, vary: true}
      surface_colour: {level: 0.75, vary: true}
      distractors: {level: 0.75, vary: true}
  - {num_envs: 72, difficulty: hard}
  - num_envs: 16
    episode_seconds: 7
    disturbances:
      object_moved: {level: 1, vary: true}
      object_removed: {probability: 0.6, seconds: 1.0}
      instruction_switch: 0.2
  - id: simgym/ArmSort-v0
    num_envs: 48
    episode_seconds: 18
    disturbances:
      lighting: {level: 0.4, vary: true}
      camera_shift: {level: 0.4, vary: true}
      image_noise: {level: 0.4, vary: true}
      surface_colour: {level: 0.4, vary: true}
      object_moved: {level: 1, vary: true}
      object_removed: {probability: 0.1, seconds: 0.8}
      instruction_switch: 0.1
  - {id: simgym/ArmSort-v0, num_envs: 16, episode_seconds: 18, difficulty: hard}
  - id: simgym/ArmConveyor-v0
    num_envs: 32
    disturbances:
      lighting: {level: 0.4, vary: true}
      camera_shift: {level: 0.4, vary: true}
      image_noise: {level: 0.4, vary: true}
      surface_colour: {level: 0.4, vary: true}
      object_moved: {level: 1, vary: true}
      object_removed: {probability: 0.1, seconds: 0.8}
      instruction_switch: 0.1
  - {id: simgym/ArmConveyor-v0, num_envs: 16, difficulty: hard}
  dataset: null
  rename: {}
  rollout_steps: 24
  fresh_scenes: 8
  noise: 0.3
  expert_share: 0.4
  batch_size: 128
  think_share: 0.5
  text_share: 0.2
  learning_rate: 0.002
  max_gradient_norm: 10.0
