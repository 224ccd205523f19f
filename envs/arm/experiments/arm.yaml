# One policy for Pick, Sort and Conveyor, from the two cameras and any English text.
env:
  id: simgym/ArmPick-v0
  episode_seconds: 5  # a policy that is stuck has nothing more to show

policy:
  name: thinkact
  language: free
  layers: 2
  patch_channels: 32

trainer:
  name: chunked
  max_steps: 1_400_000
  max_minutes: 170
  eval_steps: 500_000
  num_envs: 8
  rollout_steps: 24
  fresh_scenes: 12
  think_share: 0.6
  more_envs:
    - num_envs: 32
      disturbances:
        lighting: &harsh {level: 0.75, vary: true}
        camera_shift: *harsh
        occlusion: *harsh
        image_noise: *harsh
        surface_colour: *harsh
        distractors: *harsh
    - {num_envs: 24, difficulty: hard}
    - {num_envs: 24, difficulty: reasoning}
    - num_envs: 16
      episode_seconds: 7
      disturbances:
        object_moved: {level: 1, vary: true}
        object_removed: {probability: 0.6, seconds: 1.0}
        instruction_switch: 0.2
    - id: simgym/ArmSort-v0
      num_envs: 40
      episode_seconds: 18
      disturbances: &mild
        lighting: &light {level: 0.5, vary: true}
        camera_shift: *light
        image_noise: *light
        surface_colour: *light
        observation_noise: {std: 0.01, parts: [proprio], vary: true}
        observation_delay: {ms: 50, vary: true}  # the policy makes up for whole steps by itself
        object_moved: {level: 1, vary: true}
        object_removed: {probability: 0.1, seconds: 0.8}
        instruction_switch: 0.1
    - {id: simgym/ArmSort-v0, num_envs: 72, episode_seconds: 18, difficulty: hard}
    - {id: simgym/ArmConveyor-v0, num_envs: 32, disturbances: *mild}
    - {id: simgym/ArmConveyor-v0, num_envs: 24, difficulty: hard}
