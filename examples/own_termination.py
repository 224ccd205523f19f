"""A termination of your own, which ends an episode once the humanoid leans. From this folder:

simgym train humanoid-quick 'env.terminations.tilted={func: "own_termination:tilted"}'

It shapes training alone. The run is still scored by the task's own rule.
"""

import gymnasium as gym
import numpy as np


def tilted(env, degrees=20):
    """Return, for each env, whether the pelvis leans by more than `degrees`."""
    _, x, y, _ = env.qpos[:, 3:7].T
    return 1 - 2 * (x**2 + y**2) < np.cos(np.radians(degrees))


TERMINATIONS = {
    "tilted": {"func": tilted, "degrees": 10},  # Other keys are its arguments.
    "height": {"metres": 0.4},  # This loosens a built-in rule,
    "heading": None,  # and this removes one.
}

if __name__ == "__main__":
    env = gym.make("simgym:simgym/HumanoidTrack-v0", start="first", terminations=TERMINATIONS)
    env.reset(seed=0)
    terminated = truncated = False
    while not (terminated or truncated):  # With no policy to balance it, the robot topples.
        _, _, terminated, truncated, info = env.step(np.zeros(env.action_space.shape))
    print(f"failure: {info['failure']}, at frame {info['frame']}")
