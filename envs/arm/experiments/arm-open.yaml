# The shipped arm, whose reader learns five languages over a frozen pretrained text encoder.
env:
  id: simgym/ArmPick-v0

policy:
  name: thinkact
  language: free
  layers: 2
  patch_channels: 32
  backbone: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2

trainer:
  name: chunked
  init_from: arm
  # Only the reader learns, so a round needs no more than two frames.
  num_envs: 1
  rollout_steps: 2
  max_steps: 300
  max_minutes: 22
  eval_steps: 0
  learning_rate: 1.5e-3
  lessons: {motion: false, reading: 24, reasoning: 0, writing: 0, languages: [en, en, de, es, fr, zh]}
