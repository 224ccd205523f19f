# One planner for every family, from the cameras.
env:
  id: simgym/Drive-v0
  action: trajectory

policy:
  name: planner

trainer:
  name: diffusion
  max_steps: 2_400_000
  max_minutes: 88
  eval_steps: 600_000
  eval_episodes: 260
  num_envs: 384
