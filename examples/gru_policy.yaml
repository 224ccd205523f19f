# The GRU of gru_policy.py swings up a pendulum whose speed it cannot see.
env:
  id: gru_policy:pendulum_without_speed
policy:
  name: gru_policy:Gru
  initial_noise: 1.0
trainer:
  name: ppo
  num_envs: 64
  rollout_steps: 32
  epochs: 6
  optimiser: soap
  learning_rate: 3e-3
  target_kl: 0.02
  discount: 0.95
  gae_lambda: 0.95
  critic_hidden: [64, 64]
  critic_learning_rate: 3e-3
  max_steps: 300_000
  eval_steps: 100_000
