"""Forward kinematics of geoms and cameras. MuJoCo's position stage would also find contacts."""

import math
from typing import NamedTuple, Self

import mujoco
import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import (
    Quat,
    Vec,
    about_axis,
    add,
    matrix,
    multiply,
    put,
    quat,
    rotate,
    scale,
    vec,
)
from simgym.utils.arrays import Array

_FREE, _SLIDE = int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_SLIDE)


class Tree(NamedTuple):
    """A model's bodies, each with at most one joint at its origin, and frames fixed to them."""

    parent: Array
    body_quat: Array
    joint: Array
    kind: Array
    axis: Array
    address: Array
    frame_body: Array
    frame_position: Array
    frame_quat: Array

    @classmethod
    def of(cls, model: mujoco.MjModel, kind: str) -> Self:
        """Read the tree from `model`, with its frames of one `kind`: "geom" or "cam"."""
        bodies = model.body_parentid, model.body_quat, model.body_jntadr
        joints = model.jnt_type, model.jnt_axis, model.jnt_qposadr
        frames = (getattr(model, f"{kind}_{field}") for field in ("bodyid", "pos", "quat"))
        return cls._make(map(np.array, (*bodies, *joints, *frames)))

    def pose(self, ids: Array, qpos: Array, body_pos: Array) -> tuple[Array, Array]:
        """Return the frames' positions [ids, frames, 3] and rotations [ids, frames, 3, 3] in the
        world, from each env's `qpos` and `body_pos` [envs, bodies, 3]."""
        bodies, shape = np.zeros((len(self.parent), 7)), (len(ids), len(self.frame_body))
        bodies[0, 3] = 1
        positions, rotations = np.empty((*shape, 3)), np.empty((*shape, 9))
        _pose(self, ids, qpos, body_pos, bodies, positions, rotations)
        return positions, rotations.reshape(*shape, 3, 3)


@kernel
def _child(bodies: Array, parent: int, offset: Vec, q: Quat) -> tuple[Vec, Quat]:
    parent_q = quat(bodies[parent], 3)
    return add(vec(bodies[parent], 0), rotate(parent_q, offset)), multiply(parent_q, q)


@kernel
def _pose(
    tree: Tree,
    ids: Array,
    qpos: Array,
    body_pos: Array,
    bodies: Array,
    positions: Array,
    rotations: Array,
) -> None:
    """Fill the frames' poses. `bodies` is working memory, whose first row is the world's pose."""
    for row in range(len(ids)):
        env = ids[row]
        for body in range(1, len(bodies)):
            offset, joint = vec(body_pos[env, body], 0), tree.joint[body]
            point, q = _child(bodies, tree.parent[body], offset, quat(tree.body_quat[body], 0))
            if joint >= 0:
                point, q = _move(tree, joint, qpos[env], point, q)
            put(bodies[body], 0, point)
            bodies[body, 3], bodies[body, 4], bodies[body, 5], bodies[body, 6] = q
        for frame in range(len(tree.frame_body)):
            offset, q = (
                vec(tree.frame_position[frame], 0),
                quat(tree.frame_quat[frame], 0),
            )
            point, q = _child(bodies, tree.frame_body[frame], offset, q)
            put(positions[row, frame], 0, point)
            out, (x, y, z) = rotations[row, frame], matrix(q)
            put(out, put(out, put(out, 0, x), y), z)


@kernel
def _move(tree: Tree, joint: int, qpos: Array, point: Vec, q: Quat) -> tuple[Vec, Quat]:
    at, axis = tree.address[joint], vec(tree.axis[joint], 0)
    if tree.kind[joint] == _FREE:
        w, (x, y, z) = qpos[at + 3], vec(qpos, at + 4)
        norm = math.sqrt(w * w + x * x + y * y + z * z)
        return vec(qpos, at), (w / norm, x / norm, y / norm, z / norm)
    if tree.kind[joint] == _SLIDE:
        return add(point, rotate(q, scale(axis, qpos[at]))), q
    return point, multiply(q, about_axis(axis, qpos[at]))
