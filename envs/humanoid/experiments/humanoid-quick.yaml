# One clip. Choose it with env.motions=FILE.
env:
  id: simgym/HumanoidTrack-v0
  motions: walk
  physics: fast
  future_frames: [5]  # within one clip, one frame says what comes next

policy:
  name: mlp
  hidden: [256, 128]
  inputs: [proprio, reference, error, privileged]
  initial_noise: 0.2

trainer:
  name: ppo
  max_steps: 2_200_000
  max_minutes: 4.4  # on a slower machine, this leaves time for the score and the video
  eval_steps: 550_000
  minibatches: 8
  # Errors show within a fraction of a second, and short horizons make less noisy advantages.
  discount: 0.96
  gae_lambda: 0.75
  # Large steps find balance, and small ones then settle the pose.
  clip: 0.3
  target_kl: 0.14
  final_kl_share: 0.15
  schedule_steps: 2_400_000
  critic_learning_rate: 3e-3
