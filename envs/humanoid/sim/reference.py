"""All clips laid end to end, with what tracking needs worked out once."""

import hashlib
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from scipy.spatial.transform import Rotation

from simgym.utils.arrays import Array

from ..model.kinematics import local_poses, rotate_vectors
from ..model.robot import Robot
from ..motions.clip import FPS, Clip
from ..onboard.body import CONTACT_HEIGHT


class Reference(NamedTuple):
    """One row a frame."""

    qpos: Array
    qvel: Array
    links: Array
    """[frames, links, 3]: positions in the pelvis frame."""
    features: Array
    """What the policy observes of a frame. It says nothing of place or heading in the world."""
    clip: Array
    clip_start: Array
    clip_end: Array
    """The rows of the first and the last frame of this frame's clip."""


_in_use: WeakValueDictionary[tuple[bytes, str], Array] = WeakValueDictionary()


def build_reference(clips: list[Clip], robot: Robot) -> Reference:
    """Return the reference of `clips`. All envs that play them on this robot share its arrays, so
    none may write to them."""
    shape = (*robot.tree, robot.feet, robot.sole_points, robot.sole_radius, robot.default_pose)
    parts = [np.asarray(part).tobytes() for part in shape]
    key = hashlib.sha256(b"".join(parts + [clip.content.encode() for clip in clips])).digest()
    found = [array for name in Reference._fields if (array := _in_use.get((key, name))) is not None]
    if len(found) == len(Reference._fields):
        return Reference(*found)
    reference = lay_end_to_end(clips, robot)
    _in_use.update({(key, name): array for name, array in reference._asdict().items()})
    return reference


def lay_end_to_end(clips: list[Clip], robot: Robot) -> Reference:
    """Join `clips` into a new reference."""
    lengths = np.array([len(clip.qpos) for clip in clips])
    # Filled clip by clip, since to join the parts would take twice the memory.
    qpos, qvel, links, features = wholes = [
        np.empty((lengths.sum(), *part.shape[1:]), part.dtype)
        for part in describe(clips[0].qpos[:2], robot)
    ]
    for one, end in zip(clips, lengths.cumsum(), strict=True):
        for whole, part in zip(wholes, describe(one.qpos, robot), strict=True):
            whole[end - len(part) : end] = part
    clip = np.repeat(np.arange(len(clips)), lengths)
    ends = lengths.cumsum()[clip]
    return Reference(qpos, qvel, links, features, clip, ends - lengths[clip], ends - 1)


def velocities(qpos: Array) -> Array:
    """Estimate MuJoCo's qvel by central differences: linear in the world, angular in the pelvis
    frame."""
    rotations = Rotation.from_quat(qpos[:, 3:7], scalar_first=True)
    angular = (rotations[:-1].inv() * rotations[1:]).as_rotvec()
    angular = np.vstack([angular[:1], (angular[1:] + angular[:-1]) / 2, angular[-1:]])
    rates = np.gradient(qpos, axis=0)
    return np.hstack([FPS * rates[:, :3], FPS * angular, FPS * rates[:, 7:]])


def describe(qpos: Array, robot: Robot) -> tuple[Array, Array, Array, Array]:
    """Compute the first four fields of a `Reference`, for a clip's poses [frames, nq]."""
    qpos = qpos.copy()
    qpos[:, 3:7] /= np.linalg.norm(qpos[:, 3:7], axis=1, keepdims=True)
    qvel = velocities(qpos)
    links = np.ascontiguousarray(local_poses(robot.tree, qpos)[..., :3])
    to_pelvis = qpos[:, 3:7] * [1, -1, -1, -1]
    features = [
        qpos[:, 7:] - robot.default_pose,
        qpos[:, 2:3],
        rotate_vectors(to_pelvis, np.array([0.0, 0.0, -1.0])),
        rotate_vectors(to_pelvis, qvel[:, :3]),
        qvel[:, 3:6],
        links[:, robot.feet].reshape(-1, 6),
        robot.sole_heights(qpos) < CONTACT_HEIGHT,
    ]
    return qpos, qvel, links, np.hstack(features).astype(np.float32)
