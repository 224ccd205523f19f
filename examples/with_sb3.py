"""Stable-Baselines3 on a simgym env: `python with_sb3.py [STEPS]`."""

import sys

from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

import simgym

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 500_000

# The 64 envs are one batch in this process, so there are no workers to start.
envs = VecNormalize(simgym.make_sb3_env("simgym/Drive-v0", 64, obs="state", scenes="following"))
model = PPO("MultiInputPolicy", envs, n_steps=32, batch_size=512, seed=0)
envs.training, envs.norm_reward = False, False
before, _ = evaluate_policy(model, envs, n_eval_episodes=64)

envs.training, envs.norm_reward = True, True
model.learn(steps)

envs.training, envs.norm_reward = False, False
after, _ = evaluate_policy(model, envs, n_eval_episodes=64)
print(f"Mean return: {before:.1f} before, and {after:.1f} after {model.num_timesteps:,} steps.")
