# One clip under pushes. env.disturbances=null trains it without them.
env:
  id: simgym/HumanoidTrack-v0
  motions: walk
  physics: fast
  future_frames: [5]
  # A pushed robot must leave the pose to take a step, and mostly fails by drifting off its path.
  rewards:
    links: {weight: 0.15}
    feet: {weight: 0.1}
    velocity: {weight: 0.3}
    position: {weight: 0.2, scale: 0.35}
  disturbances:
    push: {speed: 0.9, interval: 1.5, vary: true}

policy:
  name: mlp
  hidden: [256, 128]
  inputs: [proprio, reference, error, privileged]
  initial_noise: 0.2
  symmetric: true

trainer:
  name: ppo
  max_steps: 2_400_000
  max_minutes: 4.8
  eval_steps: 0
  minibatches: 8
  discount: 0.96
  gae_lambda: 0.75
  clip: 0.3
  target_kl: 0.09
  final_kl_share: 0.1
  schedule_steps: 2_400_000
  critic_learning_rate: 3e-3
