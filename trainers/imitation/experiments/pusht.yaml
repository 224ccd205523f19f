# Diffusion Policy on PushT from its images, on the demonstrations in trainer.dataset.
env:
  id: gym_pusht:gym_pusht/PushT-v0
  obs_type: pixels_agent_pos

policy:
  name: diffusion_policy
  blocks: [0, 1, 1]

trainer:
  name: chunked
  max_steps: 20_000_000
  max_minutes: 120
  eval_steps: 0
  eval_episodes: 200
  num_envs: 1
  rollout_steps: 1024
