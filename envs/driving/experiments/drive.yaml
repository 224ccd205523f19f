# One planner for every family, from the cameras. trainer.recordings adds recorded traffic.
env:
  id: simgym/Drive-v0
  action: trajectory

policy:
  name: planner

trainer:
  name: diffusion
  max_steps: 2_000_000
  max_minutes: 88
  eval_steps: 500_000
  eval_episodes: 260
  num_envs: 192
  recorded_envs: 8
  more_envs:
    - {num_envs: 112, scenes: [lights, stop_sign, oncoming, emergency]}
    - {num_envs: 40, scenes: [pedestrian, animal, cyclist, debris, door, heavy_vehicle]}
    - num_envs: 32
      disturbances:
        wet_road: &some {level: 0.6, vary: true}
        fog: *some
        cut_in: *some
        hard_brake: *some
        jaywalker: *some
        steering_bias: *some
        lighting: *some
