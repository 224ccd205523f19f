# Teaches the shipped tracker a clip that it fails, by PPO. Give yours as env.motions.
env:
  id: simgym/HumanoidTrack-v0
  motions: walk
  physics: fast
  future_frames: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]
  rewards:
    links: {weight: 0.3, scale: 0.07}
    feet: {weight: 0.15}
    position: {weight: 0}
    travel: {weight: 0.2}

policy:
  name: moe
  sharp_frames: [2, 3]

trainer:
  name: router
  init_from: humanoid
  num_envs: 512
  max_steps: 4_000_000
  max_minutes: 9
  eval_steps: 500_000
