# The shipped drive's encoder, with the first layers of a pretrained vision-language model in the
# place of its transformer.
env:
  id: simgym/Drive-v0
  action: trajectory

policy:
  name: planner
  hidden: 320
  backbone: HuggingFaceTB/SmolVLM-256M-Instruct
  backbone_layers: 8
  vision_layers: 2
  width: 128

trainer:
  name: diffusion
  init_from: drive
  encoder_share: 0
  max_steps: 200_000
  max_minutes: 44
  eval_steps: 0
  eval_episodes: 130
  expert_share: 0.3
  num_envs: 52
  more_envs:
    - {num_envs: 28, scenes: [all, either_side], disturbances: realistic}
    - {num_envs: 24, scenes: towns}
  # A frame costs the backbone a hundred times what it costs the encoder.
  writer_share: 0.1
  writer_batch_size: 8
  writer_learning_rate: 8.0e-4
