# Pick from the two cameras, by cloning the expert.
env:
  id: simgym/ArmPick-v0
  episode_seconds: 4  # a policy that is stuck has nothing more to show

policy:
  name: thinkact

trainer:
  name: chunked
  max_steps: 60_000
  max_minutes: 5
  eval_steps: 20_000
  num_envs: 48
  rollout_steps: 24
  batch_size: 96
  text_share: 0.1

fine_tuning:
  inherit: true
  trainer:
    lessons: {reading: 0, reasoning: 0, writing: 0}
