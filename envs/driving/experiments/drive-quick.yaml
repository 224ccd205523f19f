# The planner follows cars and obeys lights, from the cameras.
env:
  id: simgym/Drive-v0
  scenes: [following, lights]
  action: trajectory

policy:
  name: planner

trainer:
  name: diffusion
  max_steps: 215_000
  max_minutes: 9
  eval_steps: 0
  eval_episodes: 200
  rollout_steps: 6
  batch_size: 96
