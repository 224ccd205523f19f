# One policy for Meta-World's MT10 from two cameras, on the demonstrations in trainer.dataset.
env:
  id: simgym/MetaWorld-v0
  tasks: MT10
  obs: robot
  add_cameras: {image: corner2, wrist_image: behindGripper, size: 96}

policy:
  name: diffusion_policy

trainer:
  name: chunked
  max_steps: 10_000_000
  max_minutes: 90
  eval_steps: 0
  eval_episodes: 500
  video: last
  num_envs: 1
  rollout_steps: 1024
