# One policy drives all 32 cars of a town, from the state, and learns by self-play.
env:
  id: simgym/DriveAgents-v0
  scenes: towns
  traffic: generated
  agents: 32
  max_episode_steps: 300
  observations: {ego: null, users: null, command: null, route: null, delay: null}
  rewards:
    progress: 0.6
    keeping: 0.3
    closeness: 0.7
    smoothness: 0.002
    outcome: {crash: 10, violation: 2}

policy:
  name: mlp
  hidden: [128, 128]
  initial_noise: 0.4

trainer:
  name: ppo
  num_envs: 512
  max_steps: 12_000_000
  max_minutes: 25
  eval_steps: 0
  video: last
  rollout_steps: 32
  epochs: 3
  minibatches: 4
  discount: 0.985
  gae_lambda: 0.93
  entropy: 0.004
  optimiser: soap
  target_kl: 0.02
  final_kl_share: 0.1
  schedule_steps: 12_000_000
  critic_hidden: [128, 128]
