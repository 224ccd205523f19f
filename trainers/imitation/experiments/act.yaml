# ACT on the demonstrations in trainer.dataset. With an env too, it is scored there.
policy:
  name: act

trainer:
  name: chunked
  max_steps: 1_000_000
  max_minutes: 30
  eval_steps: 250_000
  video: last
  num_envs: 4
  rollout_steps: 256
  batch_size: 128
