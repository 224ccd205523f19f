# The planner, with the first layers of a pretrained vision-language model as its transformer.
env:
  id: simgym/Drive-v0
  action: trajectory

policy:
  name: planner
  backbone: HuggingFaceTB/SmolVLM-256M-Instruct
  backbone_layers: 8
  vision_layers: 2
  width: 128

trainer:
  name: diffusion
  max_steps: 2_400_000
  max_minutes: 200
  eval_steps: 0
  eval_episodes: 130
  num_envs: 320
  more_envs:
    - {num_envs: 64, scenes: [pedestrian, animal, cyclist, debris, door, road_works, either_side]}
  # A frame costs the backbone a hundred times what it costs the encoder.
  writer_share: 0.04
  writer_batch_size: 16
  writer_learning_rate: 6.0e-4
