"""All clips laid end to end, with what tracking needs worked out once."""

import hashlib
import math
from weakref import WeakValueDictionary

import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import Vec, add, difference, dot, inverse, put, quat, rotate, scale, vec
from simgym.utils.arrays import Array
from simgym.utils.threads import share_out

from ..model.ground import Ground, height_under
from ..model.kinematics import Tree, pose_links
from ..motions.clip import FPS, Clip
from ..onboard.body import CONTACT_HEIGHT
from .state import Reference, RobotArrays
from .tracking import sole_point

_FEATURES_BESIDE_JOINTS = 18
_CLIPS_A_THREAD = 16
_in_use: WeakValueDictionary[tuple[bytes, str], Array] = WeakValueDictionary()


def rows_after(reference: Reference, frames: int | Array) -> Array:
    """Return the rows [..., rows] that lie `frames` after each, or at the end of its clip."""
    rows = np.add.outer(frames, np.arange(len(reference.qpos)))
    return np.asarray(rows.clip(reference.clip_start, reference.clip_end))


def build_reference(
    clips: list[Clip], robot: RobotArrays, ground: Ground, threads: int | None
) -> Reference:
    """Return the reference of `clips`. All envs that play them on this robot and this ground share
    its arrays, so none may write to them."""
    shape = (*robot.tree, robot.feet, robot.sole_points, robot.sole_radius, robot.default_pose)
    parts = [np.asarray(part).tobytes() for part in (*shape, *ground)]
    key = hashlib.sha256(b"".join(parts + [clip.content.encode() for clip in clips])).digest()
    found = [array for name in Reference._fields if (array := _in_use.get((key, name))) is not None]
    if len(found) == len(Reference._fields):
        return Reference(*found)
    reference = lay_end_to_end([clip.qpos for clip in clips], robot, ground, threads)
    _in_use.update({(key, name): array for name, array in reference._asdict().items()})
    return reference


def lay_end_to_end(
    motions: list[Array], robot: RobotArrays, ground: Ground, threads: int | None = 1
) -> Reference:
    """Join the poses [frames, nq] of `motions` into a new reference."""
    lengths = np.array([len(motion) for motion in motions])
    ends, frames, joints = lengths.cumsum(), lengths.sum(), len(robot.default_pose)
    qpos, qvel = np.empty((frames, 7 + joints)), np.empty((frames, 6 + joints))
    ankles = np.empty((frames, 2, 3))
    features = np.empty((frames, joints + _FEATURES_BESIDE_JOINTS), np.float32)
    to_feet = Tree(*(part[: robot.feet.max() + 1] for part in robot.tree))

    def fill(indices: Array) -> None:
        legs = robot._replace(tree=to_feet, poses=robot.poses.copy())
        for index in indices:
            rows = slice(ends[index] - lengths[index], ends[index])
            qpos[rows] = motions[index]
            qpos[rows, 3:7] /= np.linalg.norm(qpos[rows, 3:7], axis=1, keepdims=True)
            _differentiate(qpos[rows], qvel[rows])
            _describe(legs, ground, qpos[rows], qvel[rows], ankles[rows], features[rows])

    share_out(fill, np.arange(len(motions)), threads, _CLIPS_A_THREAD)
    by_clip = np.arange(len(motions)), ends - lengths, ends - 1
    return Reference(qpos, qvel, ankles, features, *(row.repeat(lengths) for row in by_clip))


def velocities(qpos: Array) -> Array:
    """Estimate MuJoCo's qvel [frames, nv] by central differences: linear in the world, angular in
    the pelvis frame."""
    qvel = np.empty((len(qpos), qpos.shape[1] - 1))
    _differentiate(np.array(qpos, np.float64, order="C"), qvel)
    return qvel


@kernel
def _turn_after(qpos: Array, frame: int) -> Vec:
    """Return the rotation vector from a frame's pelvis to the next one's."""
    chord = difference(quat(qpos[frame], 3), quat(qpos[frame + 1], 3))
    sine = math.sqrt(dot(chord, chord)) / 2
    return scale(chord, math.asin(min(sine, 1.0)) / sine) if sine > 1e-9 else chord


@kernel
def _differentiate(qpos: Array, qvel: Array) -> None:
    for frame in range(len(qpos)):
        before, after = max(frame - 1, 0), min(frame + 1, len(qpos) - 1)
        rate, out = FPS / (after - before), qvel[frame]
        for j in range(3):
            out[j] = rate * (qpos[after, j] - qpos[before, j])
        put(out, 3, scale(add(_turn_after(qpos, before), _turn_after(qpos, after - 1)), FPS / 2))
        for j in range(6, len(out)):
            out[j] = rate * (qpos[after, j + 1] - qpos[before, j + 1])


@kernel
def _describe(
    robot: RobotArrays, ground: Ground, qpos: Array, qvel: Array, ankles: Array, features: Array
) -> None:
    joints, poses = len(robot.default_pose), robot.poses[0]
    for frame in range(len(qpos)):
        pose, out = qpos[frame], features[frame]
        pose_links(robot.tree, pose, poses)
        for j in range(joints):
            out[j] = pose[7 + j] - robot.default_pose[j]
        to_pelvis, level = inverse(quat(pose, 3)), math.inf
        at = put(out, joints + 1, rotate(to_pelvis, (0.0, 0.0, -1.0)))
        at = put(out, at, rotate(to_pelvis, vec(qvel[frame], 0)))
        at = put(out, at, vec(qvel[frame], 3))
        for side in range(2):
            foot, under, clearance = poses[robot.feet[side]], -math.inf, math.inf
            put(ankles[frame, side], 0, vec(foot, 0))
            put(out, at + 3 * side, vec(foot, 0))
            for point in range(robot.sole_points.shape[1]):
                place = sole_point(pose, foot, robot.sole_points[side, point])
                height = height_under(ground, place)
                under, clearance = max(under, height), min(clearance, place[2] - height)
            out[at + 6 + side] = clearance - robot.sole_radius < CONTACT_HEIGHT
            level = min(level, under)
        out[joints] = pose[2] - level
