"""A reward term of your own, which asks the humanoid to spare its motors. From this folder:

simgym train humanoid-quick 'env.rewards.effort={func: "own_reward:effort", weight: -0.5}'
"""

import gymnasium as gym
import numpy as np


def effort(env, power=2):
    """Return, for each env, the motors' mean load as a share of their limits."""
    return np.mean(np.abs(env.torque / env.robot.max_torque) ** power, axis=1)


REWARDS = {
    "effort": {"func": effort, "weight": -0.5, "power": 2},  # Other keys are its arguments.
    "feet": {"weight": 0.4},  # This changes a built-in term,
    "spin": None,  # and this removes one.
}

if __name__ == "__main__":
    envs = gym.make_vec("simgym:simgym/HumanoidTrack-v0", 4, rewards=REWARDS)
    envs.reset(seed=0)
    _, reward, _, _, info = envs.step(np.zeros(envs.action_space.shape))
    for name in ("effort", "feet"):
        print(f"{name}: {info['reward_terms'][name].mean():.3f}")
    print(f"all terms: {reward.mean():.3f}")
