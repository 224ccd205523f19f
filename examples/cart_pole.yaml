# Learns a model of cart_pole.py, and a policy through it. Run it from this folder.
env:
  id: cart_pole:CartPole

policy:
  name: mlp
  hidden: [32, 32]

trainer:
  name: world_model
  max_steps: 100_000
  eval_steps: 5000
  stop_at_success: 1
  video: false
  noise: 0.3
  batch: 64
  critic_hidden: [32, 32]
  model_hidden: [32]
  model_learning_rate: 2e-2
  learning_rate: 5e-3
