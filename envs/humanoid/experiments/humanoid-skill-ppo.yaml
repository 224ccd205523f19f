# humanoid-skill under PPO, which is slower and takes any reward, observation or disturbance.
env:
  id: simgym/HumanoidTrack-v0
  motions: walk
  physics: fast
  future_frames: [3, 12]
  rewards:
    links: {weight: 0.15}
    feet: {weight: 0.1}
    velocity: {weight: 0.3}
    position: {weight: 0}
    travel: {weight: 0.2}
  disturbances:
    preset: realistic
    push: {interval: 1.2}
    sensor_delay: {ms: [0, 30]}
  curriculum: {steps: 4_000_000}  # PPO barely learns under the whole disturbances from the start

policy:
  name: history
  hidden: [256, 128]
  inputs: [proprio, reference, error]
  averaged: [error]
  initial_noise: 0.2

trainer:
  name: ppo
  max_steps: 30_000_000
  max_minutes: 60
  eval_steps: 500_000
  stop_at_success: 0.95
  disturbed_eval: {disturbances: realistic, stop_at_success: 0.8}
  video: last
  export: true
  optimiser: soap
  epochs: 1
  minibatches: 8
  discount: 0.96
  gae_lambda: 0.75
  clip: 0.3
  target_kl: 0.14
  final_kl_share: 0.15
  schedule_steps: 4_000_000
  critic_learning_rate: 3e-3
