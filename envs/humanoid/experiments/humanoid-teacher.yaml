# One policy for a whole motion library. Add yours to env.motions.
env:
  id: simgym/HumanoidTrack-v0
  motions: builtin
  variations: 700  # without them it learns its clips by heart, and topples on a new way to stand
  physics: fast
  future_frames: [2, 8, 16]
  rewards:
    links: {weight: 0.3, scale: 0.07}
    feet: {weight: 0.15}
    position: {weight: 0}
    travel: {weight: 0.2}
  # Each episode draws each level anew, from 0 up to the one given here. They are mild, since
  # within an hour's budget stronger ones cost the hard clips.
  disturbances:
    push: {level: 0.25, interval: 4.0, vary: true}
    mass: {level: 0.15, vary: true}
    friction: {level: 0.3, vary: true}
    motor_strength: {level: 0.1, vary: true}
    joint_offset: {level: 0.04, vary: true}
    observation_noise: {level: 0.05, vary: true}
    reference_noise: {level: 0.05, vary: true}
  curriculum: {steps: 15_000_000}

policy:
  name: mlp
  hidden: [384, 256, 128]
  inputs: [proprio, reference, error, privileged]
  initial_noise: 0.25
  symmetric: true  # every clip then teaches its mirror image too

trainer:
  name: ppo
  num_envs: 512
  max_steps: 37_000_000
  max_minutes: 59
  eval_steps: 15_000_000
  optimiser: soap
  epochs: 1
  minibatches: 8
  discount: 0.97
  gae_lambda: 0.8
  clip: 0.3
  target_kl: 0.05
  final_kl_share: 0.04
  schedule_steps: 37_000_000
  critic_hidden: [384, 256, 128]
  critic_learning_rate: 2e-3
