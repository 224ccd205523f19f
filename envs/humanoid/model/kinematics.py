"""Forward kinematics in a kernel.

MuJoCo's link poses lag a substep behind the state, and refreshing them there also runs collision
detection and factors the mass matrix. This does the kinematics alone.
"""

from typing import NamedTuple, Self

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from simgym.jit import kernel
from simgym.jit.spatial import Quat, Vec, about_axis, add, multiply, put, quat, rotate, vec
from simgym.utils.arrays import Array

ORIGIN = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)
"""A pose is a position and a wxyz quaternion. This one is the pelvis's in its own frame."""


def at_zero(model: mujoco.MjModel) -> mujoco.MjData:
    """Compute the model's kinematics with its pelvis at the origin and every joint at zero."""
    data = mujoco.MjData(model)
    data.qpos[:], data.qpos[3] = 0, 1
    mujoco.mj_kinematics(model, data)
    return data


def links_of_bodies(model: mujoco.MjModel) -> Array:
    """Return the link that each body moves with, numbered as its last joint. The world's is -1."""
    last = np.where(model.body_jntnum > 0, model.body_jntadr + model.body_jntnum - 1, -1)
    return np.asarray(last[model.body_weldid], np.int64)


class Tree(NamedTuple):
    """Each link's place on its parent. Parents come before their children.

    A link's frame lies at its joint, and is parallel to the pelvis's when all joints are at zero.
    So nothing depends on how the model's file places and turns its bodies' frames.
    """

    parent: Array
    """[links]"""
    mount: Array
    """[links, 6]: position and hinge axis."""

    @classmethod
    def from_model(cls, model: mujoco.MjModel) -> Self:
        """Read the tree of a model that has a free joint and then only hinges."""
        joints, bodies, zero = np.arange(model.njnt), model.jnt_bodyid, at_zero(model)
        above = links_of_bodies(model)[model.body_parentid[bodies]]
        parent = np.where(joints == model.body_jntadr[bodies], above, joints - 1)
        return cls(parent, np.hstack([zero.xanchor - zero.xanchor[parent.clip(0)], zero.xaxis]))

    def path(self, start: int, end: int) -> Array:
        """List the links after `start`, down to and including `end`."""
        links: list[int] = []
        while end != start:
            links.insert(0, end)
            end = int(self.parent[end])
        return np.array(links, np.int64)


@kernel
def child_pose(parent: Array, mount: Array, angle: float) -> tuple[Vec, Quat]:
    """Compute a link's pose, from its parent's pose [7], its `Tree.mount` row and its joint
    angle."""
    quaternion = quat(parent, 3)
    position = add(vec(parent, 0), rotate(quaternion, vec(mount, 0)))
    return position, multiply(quaternion, about_axis(vec(mount, 3), angle))


@kernel
def put_pose(pose: Array, position: Vec, quaternion: Quat) -> None:
    """Write a position and a wxyz quaternion into `pose` [7]."""
    put(pose, 0, position)
    pose[3], pose[4], pose[5], pose[6] = quaternion


@kernel
def pose_links(tree: Tree, qpos: Array, poses: Array) -> None:
    """Fill `poses` [links, 7] with each link's pose, from the pelvis's in its first row."""
    parent, mount = tree
    for link in range(1, len(parent)):
        position, quaternion = child_pose(poses[parent[link]], mount[link], qpos[6 + link])
        put_pose(poses[link], position, quaternion)


@kernel
def _pose_frames(tree: Tree, qpos: Array, poses: Array) -> None:
    for frame in range(len(qpos)):
        pose_links(tree, qpos[frame], poses[frame])


def local_poses(tree: Tree, qpos: Array, pelvis: ArrayLike = ORIGIN) -> Array:
    """Return the links' poses [frames, links, 7] for `qpos` [frames, nq], in the pelvis frame or
    in the frame in which the pelvis has the poses `pelvis` [frames, 7]."""
    poses = np.empty((len(qpos), len(tree.parent), 7))
    poses[:, 0] = pelvis
    _pose_frames(tree, np.array(qpos, np.float64, order="C"), poses)
    return poses


def link_positions(tree: Tree, qpos: Array) -> Array:
    """Return the links' positions [frames, links, 3] in the world, for `qpos` [frames, nq]."""
    return local_poses(tree, qpos, qpos[:, :7])[..., :3]


def rotate_vectors(quats: Array, vectors: Array) -> Array:
    """Rotate vectors [..., 3] by wxyz quaternions [..., 4], with broadcasting."""
    twice = 2 * np.cross(quats[..., 1:], vectors)
    rotated: Array = vectors + quats[..., :1] * twice + np.cross(quats[..., 1:], twice)
    return rotated


def to_world(poses: Array, points: Array) -> Array:
    """Express points [..., 3] of the frames `poses` [..., 7] in those frames' parent."""
    moved: Array = poses[..., :3] + rotate_vectors(poses[..., 3:7], points)
    return moved
