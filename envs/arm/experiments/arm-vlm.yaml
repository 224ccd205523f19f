# The shipped arm's hands, with a pretrained vision-language model to name the objects and read the order.
env:
  id: simgym/ArmPick-v0

policy:
  name: thinkact
  language: vlm
  layers: 2
  patch_channels: 32
  backbone: HuggingFaceTB/SmolVLM-256M-Instruct
  backbone_layers: 8
  vision_layers: 2
  image_scale: 2.7
  lora_rank: 16

trainer:
  name: chunked
  init_from: arm
  lessons: {motion: false, reasoning: 0}
  # Only the backbone learns, from the first frames of episodes.
  max_steps: 35_000
  max_minutes: 170
  eval_steps: 0
  num_envs: 2
  rollout_steps: 2
  fresh_scenes: 48
  more_envs:
    - {num_envs: 2, difficulty: hard}
    - num_envs: 2
      disturbances:
        lighting: &light {level: 0.5, vary: true}
        camera_shift: *light
        image_noise: *light
        surface_colour: *light
    - {id: simgym/ArmSort-v0, num_envs: 1}
    - {id: simgym/ArmSort-v0, num_envs: 1, difficulty: hard}
    - {id: simgym/ArmConveyor-v0, num_envs: 1}
