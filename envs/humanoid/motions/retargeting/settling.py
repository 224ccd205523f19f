"""Whole-body inverse kinematics: the least change that keeps links off the ground and apart."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from simgym.jit import kernel
from simgym.jit.spatial import (
    Vec,
    about_axis,
    add,
    clamp,
    cross,
    dot,
    inverse,
    multiply,
    quat,
    rotate,
    scale,
    sub,
    vec,
)
from simgym.utils.arrays import Array

from ...model.hull import Hull, overlap, place_capsules
from ...model.kinematics import pose_links, put_pose
from ...model.robot import Robot
from ..signals import smooth
from .ik import take_step

SLACK = 0.003
"""Links may be this many metres under the ground, or inside each other."""
_GROUND_WEIGHT, _OVERLAP_WEIGHT = 12.0, 4.0
_STIFFNESS = {"arm": 0.06, "leg": 0.12, "waist": 0.3, "shift": (0.8, 0.8, 0.3), "turn": (0.4,) * 3}
"""What a change costs, against a metre's error: for each radian, or each metre of the root."""
_INERTIA = 3.0
"""How much more it costs to differ from the last frame's change than to change at all."""
_DAMPING = 0.05
"""It grows with each iteration, or a link would go in and out of contact for ever."""
_ITERATIONS, _TOLERANCE, _SMOOTHING_SECONDS = 10, 2e-3, 0.04
_AXES = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


class Pins(NamedTuple):
    """Points of links that should be at given places in the world."""

    link: Array
    """[pins]"""
    local: Array
    """[pins, 3]: the points, in their links' frames."""
    target: Array
    """[frames, pins, 3]"""
    weight: Array
    """[frames, pins, 3]: how much an error along each axis matters, from 0 to about 5."""


class _Body(NamedTuple):
    """The unknowns are the changes of the joints, of the root's position, and of its rotation."""

    hull: Hull
    limits: Array
    """[2, joints]"""
    stiffness: Array
    """[unknowns], squared."""
    # The rest is scratch.
    bounds: Array
    qpos: Array
    poses: Array
    placed: Array
    row: Array
    system: Array


def settle(qpos: Array, robot: Robot, pins: Pins, ground: Array) -> Array:
    """Correct poses [frames, nq]. `ground` [frames, links] is the height that each link must keep.

    A first pass goes on from frame to frame, so that a limb stays on its side of another. Its
    changes are smoothed, so that a limb gives way early, and a second pass mends what that undid.
    """
    changes = find_changes(qpos, robot, pins, ground, np.zeros(len(robot.joint_names) + 6))
    if not changes.any():
        return qpos
    changes = smooth(changes, _SMOOTHING_SECONDS)
    _solve_frames(_body(robot), np.ascontiguousarray(qpos), pins, ground, changes.copy(), changes)
    return apply_changes(qpos, changes)


def find_changes(qpos: Array, robot: Robot, pins: Pins, ground: Array, before: Array) -> Array:
    """Return the changes [frames, joints + 6] that correct each pose from its past alone. `before`
    is the change of the frame before the first."""
    changes = np.tile(before, (len(qpos) + 1, 1))
    _solve_frames(_body(robot), np.ascontiguousarray(qpos), pins, ground, changes[:-1], changes[1:])
    return changes[1:]


def apply_changes(qpos: Array, changes: Array) -> Array:
    """Return poses [frames, nq] with the changes of `find_changes` made."""
    rotations = Rotation.from_quat(qpos[:, 3:7], scalar_first=True)
    quaternions = (Rotation.from_rotvec(changes[:, -3:]) * rotations).as_quat(scalar_first=True)
    return np.hstack([qpos[:, :3] + changes[:, -6:-3], quaternions, qpos[:, 7:] + changes[:, :-6]])


def _body(robot: Robot) -> _Body:
    hull, stiffness = Hull.of(robot), np.full(len(robot.joint_names), _STIFFNESS["waist"])
    for part, start, ends in (("leg", robot.pelvis, robot.feet), ("arm", robot.torso, robot.hands)):
        for end in ends:
            stiffness[robot.tree.path(start, end) - 1] = _STIFFNESS[part]
    stiffness = np.r_[robot.size * stiffness, _STIFFNESS["shift"], _STIFFNESS["turn"]]
    count = len(stiffness)
    return _Body(
        hull,
        np.array([robot.lower, robot.upper]),
        stiffness**2,
        bounds=np.outer([-1e9, 1e9], np.ones(count)),
        qpos=np.empty(count + 1),
        poses=np.empty((len(robot.link_names), 7)),
        placed=np.empty((len(hull.capsules), 9)),
        row=np.zeros(count),
        system=np.empty((count, count + 1)),
    )


@kernel
def _solve_frames(
    body: _Body, qpos: Array, pins: Pins, ground: Array, guides: Array, changes: Array
) -> None:
    """Fill `changes`, each near its row of `guides`, which may be the row before it."""
    lower, upper = body.bounds[0], body.bounds[1]
    for frame in range(len(qpos)):
        guide, change = guides[frame], changes[frame]
        for j in range(body.limits.shape[1]):
            lower[j] = body.limits[0, j] - qpos[frame, 7 + j]
            upper[j] = body.limits[1, j] - qpos[frame, 7 + j]
        largest = 0.0
        for j in range(len(change)):
            largest = max(largest, abs(guide[j]))
        at_rest = largest < 3 * _TOLERANCE
        for j in range(len(change)):
            change[j] = 0.0 if at_rest else clamp(guide[j], lower[j], upper[j])
        for done in range(_ITERATIONS):
            _pose(body, qpos[frame], change)
            _start_system(body, guide, change, _DAMPING * done**2)
            touches = _add_contacts(body, ground[frame])
            if at_rest and not touches and _meets_pins(body, pins, frame):
                break
            at_rest = False
            _add_pins(body, pins, frame)
            if not take_step(body.system, change, lower, upper, _TOLERANCE / 4):
                break


@kernel
def _pose(body: _Body, qpos: Array, change: Array) -> None:
    joints = len(change) - 6
    for j in range(joints):
        body.qpos[7 + j] = qpos[7 + j] + change[j]
    turn = vec(change, joints + 3)
    angle = math.sqrt(dot(turn, turn)) + 1e-12
    quaternion = multiply(about_axis(scale(turn, 1 / angle), angle), quat(qpos, 3))
    put_pose(body.poses[0], add(vec(qpos, 0), vec(change, joints)), quaternion)
    pose_links(body.hull.tree, body.qpos, body.poses)


@kernel
def _start_system(body: _Body, guide: Array, change: Array, damping: float) -> None:
    count, system = len(change), body.system
    for j in range(count):
        for k in range(j, count):
            system[j, k] = 0.0
        system[j, j] = body.stiffness[j] * (1 + _INERTIA) + damping
        system[j, count] = body.stiffness[j] * (_INERTIA * (guide[j] - change[j]) - change[j])


@kernel
def _add_contacts(body: _Body, ground: Array) -> bool:
    """Add a row for each link under the ground and each overlap. Return whether there is one."""
    hull, touches = body.hull, False
    for link in range(len(ground)):
        position, quaternion = vec(body.poses[link], 0), quat(body.poses[link], 3)
        up, least = rotate(inverse(quaternion), _AXES[2]), ground[link] - SLACK - position[2]
        # With its lowest sphere alone, a link that lies flat would rock from end to end.
        for index in range(hull.first_sphere[link], hull.first_sphere[link + 1]):
            centre = vec(hull.spheres[index], 0)
            depth = least + hull.spheres[index, 3] - dot(up, centre)
            if depth > 0:
                _differentiate(body, link, add(position, rotate(quaternion, centre)), _AXES[2])
                _add_row(body, depth, _GROUND_WEIGHT)
                touches = True
    place_capsules(hull, body.poses, body.placed)
    for pair in range(len(hull.pairs)):
        first, second = hull.pairs[pair]
        depth, here, there = overlap(hull, body.placed, first, second)
        if depth > SLACK:
            apart = sub(here, there)
            apart = scale(apart, 1 / (math.sqrt(dot(apart, apart)) + 1e-12))
            _differentiate(body, hull.capsule_link[first], here, apart)
            _differentiate(body, hull.capsule_link[second], there, scale(apart, -1.0))
            _add_row(body, depth - SLACK, _OVERLAP_WEIGHT)
            touches = True
    return touches


@kernel
def _pin_point(body: _Body, pins: Pins, pin: int) -> Vec:
    pose = body.poses[pins.link[pin]]
    return add(vec(pose, 0), rotate(quat(pose, 3), vec(pins.local[pin], 0)))


@kernel
def _meets_pins(body: _Body, pins: Pins, frame: int) -> bool:
    for pin in range(len(pins.link)):
        point = _pin_point(body, pins, pin)
        for axis in range(3):
            error = pins.target[frame, pin, axis] - point[axis]
            if abs(error) * pins.weight[frame, pin, axis] > _TOLERANCE:
                return False
    return True


@kernel
def _add_pins(body: _Body, pins: Pins, frame: int) -> None:
    for pin in range(len(pins.link)):
        point = _pin_point(body, pins, pin)
        for axis in range(3):
            weight = pins.weight[frame, pin, axis]
            if weight != 0:
                _differentiate(body, pins.link[pin], point, _AXES[axis])
                _add_row(body, pins.target[frame, pin, axis] - point[axis], weight)


@kernel
def _differentiate(body: _Body, link: int, point: Vec, direction: Vec) -> None:
    """Add to `body.row` how far each unknown moves a link's `point` along `direction`."""
    row, (parent, mount) = body.row, body.hull.tree
    while link > 0:
        pose = body.poses[link]
        axis = rotate(quat(pose, 3), vec(mount[link], 3))
        row[link - 1] += dot(cross(axis, sub(point, vec(pose, 0))), direction)
        link = parent[link]
    moment = cross(sub(point, vec(body.poses[0], 0)), direction)
    for k in range(3):
        row[len(row) - 6 + k] += direction[k]
        row[len(row) - 3 + k] += moment[k]


@kernel
def _add_row(body: _Body, error: float, weight: float) -> None:
    """Add `body.row` to the normal equations, and clear it."""
    row, system = body.row, body.system
    for j in range(len(row)):
        factor = row[j] * weight * weight
        if factor != 0:
            for k in range(j, len(row)):
                system[j, k] += factor * row[k]
            system[j, len(row)] += factor * error
            row[j] = 0.0
