# One planner for every family, from the cameras. trainer.recordings adds recorded traffic.
env:
  id: simgym/Drive-v0
  action: trajectory

policy:
  name: planner

trainer:
  name: diffusion
  max_steps: 2_200_000
  max_minutes: 88
  eval_steps: 800_000
  eval_episodes: 260
  num_envs: 208
  recorded_envs: 8
  more_envs:
    - {num_envs: 56, scenes: [lights, stop_sign, oncoming, emergency]}
    - {num_envs: 96, scenes: [pedestrian, animal, cyclist, debris, door, road_works]}
    - num_envs: 16
      disturbances:
        wet_road: &some {level: 0.4, vary: true}
        fog: *some
        cut_in: *some
        hard_brake: *some
        jaywalker: *some
        steering_bias: *some
        lighting: *some
