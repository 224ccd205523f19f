"""Small files to fill a library with, from a robot's poses [frames, nq]."""

import pickle
from pathlib import Path

import numpy as np

from simgym.envs.humanoid.motions.clip import Clip
from simgym.envs.humanoid.motions.synthetic import synthetic_bvh

BOX = '<mujoco><worldbody><geom type="box" size="9 9 {}" rgba="0 0 1 1"/></worldbody></mujoco>'
"""A platform whose top is at the given height."""


def _made(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)


def write_bvh(path, robot, qpos):
    _made(path).write_text(synthetic_bvh(Clip("", qpos), robot, 50))


def write_table(path, qpos):
    """LAFAN1's layout, which states no rate."""
    columns = [0, 1, 2, 4, 5, 6, 3, *range(7, qpos.shape[1])]
    np.savetxt(_made(path), qpos[:, columns], "%.6f", ",")


def write_phc(path, motions):
    def entry(qpos):
        root = {"root_trans_offset": qpos[:, :3], "root_rot": qpos[:, [4, 5, 6, 3]]}
        return root | {"dof": qpos[:, 7:], "fps": 50}

    _made(path).write_bytes(pickle.dumps({key: entry(qpos) for key, qpos in motions.items()}))
