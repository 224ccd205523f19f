"""Inverse kinematics for one chain of joints over a clip: damped Gauss-Newton within limits."""

from typing import NamedTuple

import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import add, cross, dot, put, quat, rotate, scale, sub, vec
from simgym.utils.arrays import Array

from ...model.kinematics import child_pose, put_pose
from ...model.robot import Robot

_ITERATIONS = 30
_DAMPING = 1e-4
_MAX_STEP = 0.4
_TOLERANCE = 1e-4


class Goal(NamedTuple):
    """Asks that a point or a direction fixed in a link be at `target` [frames, 3]."""

    link: int
    local: Array
    target: Array
    weight: float = 1.0
    is_point: bool = False


class _Chain(NamedTuple):
    mount: Array
    lower: Array
    upper: Array
    rest: Array
    rest_weight: float
    goal_depth: Array
    """[goals]: how many of the chain's joints move each goal."""
    goal_spec: Array
    """[goals, 5]: the local vector, 1 for a point or 0 for a direction, and the weight."""
    poses: Array
    """[joints + 1, 7]: scratch for the poses of the chain's parent and of its links."""
    columns: Array
    """[joints, 3]: scratch for one goal's Jacobian."""
    system: Array
    """[joints, joints + 1]: scratch for the normal equations."""


def solve_chain(
    robot: Robot, links: Array, base: Array, goals: list[Goal], rest_weight: float
) -> Array:
    """Solve for the angles [frames, links] of the joints of `links`, a chain from parent to child.

    `base` [frames, 7] is the pose of the chain's parent, in the frame of the goals' targets.
    `rest_weight` pulls toward the default pose, which settles what the goals leave open.
    """
    joints, count = links - 1, len(links)
    chain = _Chain(
        robot.tree.mount[links],
        robot.lower[joints],
        robot.upper[joints],
        robot.default_pose[joints],
        rest_weight,
        np.array([links.tolist().index(goal.link) + 1 for goal in goals]),
        np.array([[*goal.local, goal.is_point, goal.weight] for goal in goals], np.float64),
        np.empty((count + 1, 7)),
        np.empty((count, 3)),
        np.empty((count, count + 1)),
    )
    targets = np.ascontiguousarray(np.stack([goal.target for goal in goals], axis=1))
    angles = np.empty((len(base), count))
    _solve_frames(chain, np.ascontiguousarray(base), targets, angles, np.empty(count))
    return angles


@kernel
def _solve_frames(chain: _Chain, base: Array, targets: Array, angles: Array, fresh: Array) -> None:
    for frame in range(len(base)):
        put_pose(chain.poses[0], vec(base[frame], 0), quat(base[frame], 3))
        for j in range(len(fresh)):
            fresh[j] = chain.rest[j]
            angles[frame, j] = angles[frame - 1, j] if frame else chain.rest[j]
        # Going on from the last frame is continuous, but can wind a limb up against its limits.
        # Starting from rest as well lets it out, and keeps the result free of its history.
        cost = _descend(chain, targets[frame], angles[frame])
        if _descend(chain, targets[frame], fresh) < 0.7 * cost:
            for j in range(len(fresh)):
                angles[frame, j] = fresh[j]


@kernel
def _descend(chain: _Chain, targets: Array, angles: Array) -> float:
    """Improve `angles` in place, and return their cost."""
    cost = 0.0
    for _ in range(_ITERATIONS):
        cost = _linearise(chain, targets, angles)
        if not take_step(chain.system, angles, chain.lower, chain.upper, _TOLERANCE):
            break
    return cost


@kernel
def take_step(system: Array, values: Array, lower: Array, upper: Array, least: float) -> bool:
    """Move `values` within their bounds by the solution of the normal equations `system`, which
    is used up. Return whether they moved: a step with no part over `least` is not taken."""
    count = len(values)
    for j in range(count):
        downhill = system[j, count]
        if (values[j] <= lower[j] and downhill < 0) or (values[j] >= upper[j] and downhill > 0):
            system[j, j] += 1e9  # holds the joint, so that the others make up for it
    _eliminate(system)
    largest = 0.0
    for j in range(count):
        largest = max(largest, abs(system[j, count]))
    if largest < least:
        return False
    for j in range(count):
        moved = values[j] + system[j, count] * min(1.0, _MAX_STEP / largest)
        values[j] = min(max(moved, lower[j]), upper[j])
    return True


@kernel
def _linearise(chain: _Chain, targets: Array, angles: Array) -> float:
    """Fill `chain.system` with the normal equations [J'J | J'e], and return the cost."""
    count, pull = len(angles), chain.rest_weight**2
    poses, columns, system = chain.poses, chain.columns, chain.system
    cost = 0.0
    for j in range(count):
        position, quaternion = child_pose(poses[j], chain.mount[j], angles[j])
        put_pose(poses[j + 1], position, quaternion)
        for k in range(count):
            system[j, k] = pull + _DAMPING if j == k else 0.0
        system[j, count] = pull * (chain.rest[j] - angles[j])
        cost += pull * (chain.rest[j] - angles[j]) ** 2
    for goal in range(len(targets)):
        depth, spec = chain.goal_depth[goal], chain.goal_spec[goal]
        is_point, weight = spec[3], spec[4]
        rotated = rotate(quat(poses[depth], 3), vec(spec, 0))
        value = add(rotated, scale(vec(poses[depth], 0), is_point))
        error = scale(sub(vec(targets[goal], 0), value), weight)
        cost += dot(error, error)
        for j in range(depth):
            axis = rotate(quat(poses[j + 1], 3), vec(chain.mount[j], 3))
            lever = sub(value, scale(vec(poses[j + 1], 0), is_point))
            put(columns[j], 0, scale(cross(axis, lever), weight))
        for j in range(depth):
            system[j, count] += dot(vec(columns[j], 0), error)
            for k in range(j, depth):
                system[j, k] += dot(vec(columns[j], 0), vec(columns[k], 0))
    return cost


@kernel
def _eliminate(system: Array) -> None:
    """Solve a small positive-definite [A | b] in place, leaving the solution in the last column.
    Only the upper triangle is read."""
    count = len(system)
    for pivot in range(count):
        for row in range(pivot + 1, count):
            factor = system[pivot, row] / system[pivot, pivot]
            if factor != 0:  # limbs share few entries
                for column in range(row, count + 1):
                    system[row, column] -= factor * system[pivot, column]
    for row in range(count - 1, -1, -1):
        for column in range(row + 1, count):
            system[row, count] -= system[row, column] * system[column, count]
        system[row, count] /= system[row, row]
