# One planner for every family and any map, from the cameras. Add your own maps with trainer.maps,
# and recorded traffic with trainer.recordings.
env:
  id: simgym/Drive-v0
  action: trajectory

policy:
  name: planner
  hidden: 320

trainer:
  name: diffusion
  max_steps: 7_000_000
  max_minutes: 235
  eval_steps: 2_400_000
  eval_episodes: 260
  num_envs: 112
  map_envs: 224
  recorded_envs: 28
  expert_share: 0.3
  batch_size: 256
  writer_batch_size: 64
  learning_rate: 1.8e-3
  more_envs:
    - num_envs: 96
      scenes: [all, either_side]
      disturbances: &realistic
        preset: realistic
        image_noise: {std: 0.07, vary: true}
        action_delay: {ms: 200, vary: true}
    - {num_envs: 64, scenes: [pedestrian, animal, cyclist, debris, door, road_works, either_side], disturbances: *realistic}
    - {num_envs: 64, scenes: towns, disturbances: *realistic}
    - {num_envs: 64, scenes: towns, disturbances: {jaywalker: {speed: 1.8, vary: true}}}
    - num_envs: 48
      scenes: [all, towns]
      disturbances:
        wet_road: &some {level: 0.4, vary: true}
        cut_in: *some
        hard_brake: *some
        jaywalker: *some
        steering_bias: *some
        image_noise: {std: 0.1, vary: true}
        observation_delay: {ms: 300, vary: true}
  file_disturbances: *realistic
