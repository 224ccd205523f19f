# One policy for Pick, Sort and Conveyor, from the two cameras.
env:
  id: simgym/ArmPick-v0
  episode_seconds: 5  # a policy that is stuck has nothing more to show

policy:
  name: thinkact

trainer:
  name: chunked
  max_steps: 850_000
  max_minutes: 60
  eval_steps: 300_000
  num_envs: 8
  rollout_steps: 24
  fresh_scenes: 8
  more_envs:
    - num_envs: 48
      disturbances:
        lighting: &harsh {level: 0.75, vary: true}
        camera_shift: *harsh
        occlusion: *harsh
        image_noise: *harsh
        surface_colour: *harsh
        distractors: *harsh
    - {num_envs: 72, difficulty: hard}
    - num_envs: 16
      episode_seconds: 7
      disturbances:
        object_moved: {level: 1, vary: true}
        object_removed: {probability: 0.6, seconds: 1.0}
        instruction_switch: 0.2
    - id: simgym/ArmSort-v0
      num_envs: 48
      episode_seconds: 18
      disturbances: &mild
        lighting: &light {level: 0.4, vary: true}
        camera_shift: *light
        image_noise: *light
        surface_colour: *light
        object_moved: {level: 1, vary: true}
        object_removed: {probability: 0.1, seconds: 0.8}
        instruction_switch: 0.1
    - {id: simgym/ArmSort-v0, num_envs: 16, episode_seconds: 18, difficulty: hard}
    - {id: simgym/ArmConveyor-v0, num_envs: 32, disturbances: *mild}
    - {id: simgym/ArmConveyor-v0, num_envs: 16, difficulty: hard}
