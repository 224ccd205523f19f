"""The controller that follows waypoints, which are a second apart."""

import math
from typing import NamedTuple

import numpy as np

from simgym.envs.driving.model.car import TOP_SPEED, half_wheelbase, steering_for
from simgym.envs.driving.model.geometry import Pose, moved, pose_of, rotated_into, seen_from
from simgym.envs.driving.model.scene import Record
from simgym.jit import kernel
from simgym.utils.arrays import Array

WAYPOINTS, TICKS_A_PLAN = 5, 5
WAYPOINT_SCALE = np.arange(1.0, WAYPOINTS + 1)[:, None] * (TOP_SPEED, 20.0)
"""[waypoints, 2]: the metres of an action of 1."""
_PREVIEW, _NEAREST_TARGET = 0.6, 2.0
"""It steers for where the plan is this much later, and at least this far ahead."""

Point = tuple[float, float]


class Tracking(NamedTuple):
    """A plan being followed. Its vectors are in the frame `origin`."""

    acceleration: float
    """The steady one that reaches the first waypoint on time."""
    origin: Pose
    velocity: Point
    first: Point
    second: Point
    slow: bool
    near: Point
    """What a `slow` plan steers for."""


PLAN_VALUES = 15
"""In a row that keeps a `Tracking` from step to step. The last is the ticks since it was read."""


@kernel
def store(plan: Tracking, row: Array) -> None:
    row[0], row[1], row[2], row[3] = plan.origin
    row[4], row[5] = plan.velocity
    row[6], row[7] = plan.first
    row[8], row[9] = plan.second
    row[10], row[11] = plan.near
    row[12], row[13], row[14] = plan.acceleration, plan.slow, 0.0


@kernel
def stored(row: Array) -> Tracking:
    origin = row[0], row[1], row[2], row[3]
    velocity, first, second = (row[4], row[5]), (row[6], row[7]), (row[8], row[9])
    return Tracking(row[12], origin, velocity, first, second, row[13] > 0, (row[10], row[11]))


@kernel
def _arc_to(ego: Record, ahead: float, left: float) -> float:
    """The rear axle's curvature that takes the centre through a point."""
    return 2 * left / max(ahead * (ahead + 2 * half_wheelbase(ego)) + left * left, 1e-3)


@kernel
def _along(plan: Tracking, seconds: float) -> Point:
    """On the cubic that leaves at the plan's velocity and meets its two points."""
    own = seconds * (1 - seconds) * (2 - seconds) / 2
    first, second = seconds**2 * (2 - seconds), seconds**2 * (seconds - 1) / 4
    return (
        own * plan.velocity[0] + first * plan.first[0] + second * plan.second[0],
        own * plan.velocity[1] + first * plan.first[1] + second * plan.second[1],
    )


@kernel
def read_plan(ego: Record, waypoints: Array) -> Tracking:
    """`waypoints` [5, 2] are in the ego's frame."""
    first = ahead, left = waypoints[0, 0], waypoints[0, 1]
    chord = math.hypot(ahead, left) if ahead > 0 else 0.0
    distance = chord * (1.0 + min(abs(chord * _arc_to(ego, ahead, left)), 2.0) ** 2 / 24)
    stops = distance < 0.5 * ego.speed
    acceleration = -(ego.speed**2) / (2 * distance + 1e-6) if stops else 2 * (distance - ego.speed)
    for index in range(1, WAYPOINTS):
        short = _NEAREST_TARGET - math.hypot(ahead, left)
        if short > 0:
            onward, aside = waypoints[index, 0] - ahead, waypoints[index, 1] - left
            share = min(1.0, short / (math.hypot(onward, aside) + 1e-9))
            ahead, left = ahead + share * onward, left + share * aside
    velocity, second = (
        rotated_into(pose_of(ego), ego.vx, ego.vy),
        (waypoints[1, 0], waypoints[1, 1]),
    )
    slow = min(chord, ego.speed) * _PREVIEW < _NEAREST_TARGET
    return Tracking(acceleration, pose_of(ego), velocity, first, second, slow, (ahead, left))


@kernel
def pursue(status: Record, ego: Record, plan: Tracking, seconds: float) -> float:
    """The steering `seconds` into a plan. It stays as it is if the target is too near to tell."""
    x, y = plan.near if plan.slow else _along(plan, seconds + _PREVIEW)
    x, y, _, _ = moved(plan.origin, x, y)
    ahead, left = seen_from(pose_of(ego), x, y)
    return steering_for(ego, _arc_to(ego, ahead, left)) if ahead > 0.7 else float(status.steering)
