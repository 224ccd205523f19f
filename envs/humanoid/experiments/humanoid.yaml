# The mixture-of-experts tracker. It trains a teacher first, unless trainer.teacher names one.
env:
  id: simgym/HumanoidTrack-v0
  motions: builtin
  mirror: true
  variations: 1500
  physics: fast
  future_frames: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]
  rewards:
    links: {weight: 0.3, scale: 0.07}
    feet: {weight: 0.15}
    position: {weight: 0}
    travel: {weight: 0.2}
  # Each episode draws each level anew, from 0 up to the one given here.
  disturbances:
    push: {level: 0.25, interval: 4.0, vary: true}
    mass: {level: 0.15, vary: true}
    friction: {level: 0.3, vary: true}
    motor_strength: {level: 0.1, vary: true}
    joint_offset: {level: 0.04, vary: true}
    observation_noise: {level: 0.12, vary: true}
    sensor_delay: {ms: 34, vary: true}
    imu_noise: {radians: 0.04, vary: true}
    reference_noise: {level: 0.3, vary: true}
    reference_dropout: {level: 0.15, vary: true}

policy:
  name: moe
  sharp_frames: [2, 3]  # the frames that the last action and this one are offsets from

trainer:
  name: router
  teacher_recipe:
    experiment: humanoid-teacher
    shares: [motions, skeleton, body_model, csv_fps, robot, action_scale, num_threads]
  num_envs: 512
  max_steps: 10_000_000
  max_minutes: 59
  eval_steps: 6_000_000

# With trainer.init_from=humanoid, PPO teaches the trained policy the clips in env.motions.
fine_tuning:
  inherit: true
  env: {mirror: false, variations: 0, disturbances: null}
  trainer: {max_steps: 4_000_000, max_minutes: 9, eval_steps: 500_000}
