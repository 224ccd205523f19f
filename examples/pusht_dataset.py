"""Draw the images of PushT's demonstrations from their states, and write a robomimic file.

Usage: python pusht_dataset.py demonstrations.npz pusht.hdf5

The archive has the arrays `state`, `action` and `episode_ends` of Diffusion Policy's dataset.
"""

import json
import sys

import gymnasium as gym
import h5py
import numpy as np

env = gym.make("gym_pusht:gym_pusht/PushT-v0", obs_type="pixels_agent_pos").unwrapped


def picture(state):
    # A block turns about its centre of mass, so its angle must be set before its position.
    env.agent.position, env.block.angle = tuple(state[:2]), state[4]
    env.block.position = tuple(state[2:4])
    env.space.step(1e-9)  # which finds the contacts, since the env draws those too
    return env.get_obs()["pixels"]


if __name__ == "__main__":
    given = np.load(sys.argv[1])
    states, actions = (np.split(given[k], given["episode_ends"][:-1]) for k in ("state", "action"))
    env.reset(seed=0)
    with h5py.File(sys.argv[2], "x") as file:
        data = file.create_group("data")
        arguments = {"env_name": "PushT", "env_kwargs": {"control_freq": env.control_hz}}
        data.attrs["env_args"] = json.dumps(arguments)
        for index, (state, action) in enumerate(zip(states, actions, strict=True)):
            demo = data.create_group(f"demo_{index}")
            demo["actions"], demo["obs/agent_pos"] = action, state[:, :2]
            pictures = np.stack([picture(one) for one in state.tolist()])
            demo.create_dataset("obs/pixels", data=pictures, compression="gzip")
