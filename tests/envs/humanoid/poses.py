"""Changing a clip's poses, and playing poses through the env in place of its physics."""

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from simgym.envs.humanoid.sim.reference import velocities
from simgym.utils.arrays import split_info


def carry(env, qpos, clip=0, frame=0):
    """Play `qpos` in place of the physics. Return the last info and the rewards."""
    env.reset(seed=0, options={"clip": clip, "frame": frame})
    env.episodes.trail[0] = qpos[frame, :7]
    states = zip(qpos[frame + 1 :], velocities(qpos)[frame + 1 :], strict=True)

    def step(live, controls=None):
        env.qpos[0], env.qvel[0] = next(states)
        return []

    env.physics.step = step
    rewards, ended = [], False
    while not ended:
        _, reward, terminated, truncated, info = env.step(np.zeros((1, 29)))
        rewards.append(reward[0])
        ended = terminated[0] or truncated[0]
    (info,) = split_info(info, 1)
    assert terminated[0] == bool(info["failure"])
    return info, rewards


def deepest_contact(model, pose):
    """The least distance of the robot from anything static that it touches, by MuJoCo, or 0."""
    data = mujoco.MjData(model)
    data.qpos[:] = pose
    mujoco.mj_forward(model, data)
    static = (model.geom_bodyid[data.contact.geom] == 0).any(axis=1)
    return data.contact.dist[static].min(initial=0)


def turned(qpos, degrees):
    turn = Rotation.from_euler("z", degrees, degrees=True)
    pelvis = (turn * Rotation.from_quat(qpos[:, 3:7], scalar_first=True)).as_quat(scalar_first=True)
    return np.hstack([turn.apply(qpos[:, :3]), pelvis, qpos[:, 7:]])


def shifted(qpos, column, amount):
    changed = qpos.copy()
    changed[:, column] += amount
    return changed
