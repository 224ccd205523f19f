"""Random changes that make a motion look like other people's, from other retargeters."""

import numpy as np

from simgym.utils.arrays import Array

from ...model.hull import Hull
from ...model.robot import Robot
from ...onboard.rotations import from_vector, inverse, matrix, multiply, normalised
from ...onboard.transitions import ease
from ..clip import FPS
from ..library.quality import clearance, floor_work
from ..signals import smooth
from .variations import vary

_BUILD_SHARE, _POSTURE_SHARE, _SLIDE_SHARE, _JITTER_SHARE = 0.3, 0.6, 0.5, 0.25
_ARMS_SHARE, _WRISTS_SHARE = 0.7, 0.6
"""The shares of motions that get each change."""

# The range of each draw, as a share or in metres at the G1's size and radians.
_JOINT_ANGLE, _ARM_ANGLE, _TILT, _HOVER, _SLIDE = 0.1, 0.4, 0.06, 0.015, 0.12
_JOINT_JITTER, _PELVIS_JITTER = 0.025, (0.003, 0.01)
_KNOT_SECONDS = (0.8, 2.5)
"""How long a wandering value takes to reach an unrelated one."""
_WRIST_JOINTS = 3
_ARM_TRIES, _ARM_CHECKS = 8, 5
_BLEND_FRAMES = 20


def augment(qpos: Array, robot: Robot, random: np.random.Generator) -> Array:
    """Return a changed copy of poses [frames, nq]. Floor work is left as it is, since it rests on
    the very limbs that would move."""
    if floor_work(clearance(qpos[::4], robot), robot).any():
        return qpos
    changes = (
        (_BUILD_SHARE, _other_build),
        (_POSTURE_SHARE, _other_posture),
        (_ARMS_SHARE, free_arms),
        (_WRISTS_SHARE, _free_wrists),
        (_SLIDE_SHARE, _sliding),
        (_JITTER_SHARE, _jittery),
    )
    for share, change in changes:
        if random.random() < share:
            qpos = change(qpos.copy(), robot, random)
    return np.hstack([qpos[:, :7], qpos[:, 7:].clip(robot.lower, robot.upper)])


def splice(first: Array, second: Array) -> Array:
    """Let `second` go on from where `first` ends, and fade their difference out."""
    w, _, _, z = multiply(first[-1, 3:7], inverse(second[0, 3:7]))
    turn, moved = normalised(np.array([w, 0, 0, z])), second.copy()
    moved[:, :2] = (second[:, :2] - second[0, :2]) @ matrix(turn)[:2, :2].T + first[-1, :2]
    moved[:, 3:7] = multiply(turn, second[:, 3:7])
    moved += (first[-1] - moved[0]) * (1 - ease(np.arange(len(moved)) / _BLEND_FRAMES))[:, None]
    moved[:, 3:7] = normalised(moved[:, 3:7])
    return np.vstack([first, moved[1:]])


def _knots(frames: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Return the knot before each frame, and the share [frames, 1] of the way to the next."""
    times = np.arange(frames) / (FPS * random.uniform(*_KNOT_SECONDS)) + random.random()
    return times.astype(int), ease(times % 1)[:, None]


def _wander(frames: int, width: int, random: np.random.Generator) -> Array:
    """Return smooth random values [frames, width] from -1 to 1."""
    before, share = _knots(frames, random)
    values = random.uniform(-1, 1, (before[-1] + 2, width))
    return np.asarray(values[before] + share * (values[before + 1] - values[before]))


def _arms(robot: Robot) -> list[Array]:
    return [robot.tree.path(robot.torso, hand) - 1 for hand in robot.hands]


def _other_build(qpos: Array, robot: Robot, random: np.random.Generator) -> Array:
    return vary(qpos, qpos, robot, random)


def _other_posture(qpos: Array, robot: Robot, random: np.random.Generator) -> Array:
    """Retargeters differ in each joint's zero. The feet then stand a little askew, and slide."""
    frames, lowest = len(qpos), robot.sole_heights(qpos).min(axis=1)
    limits = np.full(len(robot.lower), _JOINT_ANGLE)
    limits[np.concatenate(_arms(robot))] = _ARM_ANGLE
    steady = random.uniform(-1, 1, len(limits))
    offsets = limits * (steady + _wander(frames, len(limits), random)) / 2
    qpos[:, 7:] = (qpos[:, 7:] + offsets).clip(robot.lower, robot.upper)
    qpos[:, 3:7] = multiply(qpos[:, 3:7], from_vector(_TILT * _wander(frames, 3, random)))
    qpos[:, 2] += smooth(lowest - robot.sole_heights(qpos).min(axis=1), 0.05)
    return qpos


def free_arms(qpos: Array, robot: Robot, random: np.random.Generator) -> Array:
    """Replace the arms' motion by a slow one over their whole range. Each next pose is that one of
    several tries whose way leads least through the body."""
    hull, (before, share) = Hull.of(robot), _knots(len(qpos), random)
    for joints in _arms(robot):
        columns, bounds, last = 7 + joints, (robot.lower[joints], robot.upper[joints]), None
        for knot in range(before[-1] + 1):
            frames = np.flatnonzero(before == knot)
            ends = random.uniform(*bounds, (2, _ARM_TRIES, 1, len(joints)))
            starts = ends[0] if last is None else last
            ways = starts + share[frames] * (ends[1] - starts)
            checked = np.linspace(0, len(frames) - 1, _ARM_CHECKS).astype(int)
            poses = np.tile(qpos[frames[checked]], (_ARM_TRIES, 1))
            poses[:, columns] = ways[:, checked].reshape(len(poses), -1)
            best = hull.overlaps(poses)[0].reshape(_ARM_TRIES, -1).sum(axis=1).argmin()
            qpos[frames[:, None], columns], last = ways[best], ends[1, best]
    return qpos


def _free_wrists(qpos: Array, robot: Robot, random: np.random.Generator) -> Array:
    """An arm of four joints or fewer has no wrist."""
    wrists = np.concatenate([joints[4:][-_WRIST_JOINTS:] for joints in _arms(robot)])
    lower, upper = robot.lower[wrists], robot.upper[wrists]
    qpos[:, 7 + wrists] = (
        lower + (upper - lower) * (1 + _wander(len(qpos), len(wrists), random)) / 2
    )
    return qpos


def _sliding(qpos: Array, robot: Robot, random: np.random.Generator) -> Array:
    """Scale the way along the floor without the legs, and let the body hover and sink."""
    qpos[:, :2] *= 1 + random.uniform(-_SLIDE, _SLIDE)
    qpos[:, :3] += _HOVER * robot.size * _wander(len(qpos), 3, random)
    return qpos


def _jittery(qpos: Array, robot: Robot, random: np.random.Generator) -> Array:
    noise = smooth(random.normal(0, random.random(), (len(qpos), qpos.shape[1] - 1)), 0.015)
    qpos[:, :3] += _PELVIS_JITTER[0] * robot.size * noise[:, :3]
    qpos[:, 3:7] = multiply(qpos[:, 3:7], from_vector(_PELVIS_JITTER[1] * noise[:, 3:6]))
    qpos[:, 7:] += _JOINT_JITTER * noise[:, 6:]
    return qpos
