"""The controller that follows waypoints, which are a second apart."""

import math

import numpy as np
from scipy.interpolate import CubicSpline

from simgym.jit import kernel
from simgym.utils.arrays import Array

from ..model.car import TOP_SPEED, half_wheelbase, steering_for
from ..model.geometry import moved, pose_of, rotated_into, seen_from, set_pose
from ..model.scene import DT, TRAIL_TICKS, Record, Scene, record_type

WAYPOINTS, TICKS_A_PLAN = 5, 5
WAYPOINT_SCALE = np.arange(1.0, WAYPOINTS + 1)[:, None] * (TOP_SPEED, 20.0)
"""[waypoints, 2]: the metres of an action of 1."""
_PREVIEW, _NEAREST_TARGET = 0.6, 2.0
"""It steers for where the plan is this much later, and at least this far ahead."""


PLAN = record_type(
    "x y cos sin vx vy first_x first_y second_x second_y near_x near_y acceleration slow ticks"
)
"""A plan that is being followed. It was read `ticks` ago at the pose in its first four fields, and
its vectors are in that frame. `acceleration` is the steady one that reaches the first waypoint on
time. A `slow` plan steers for its `near` point."""

_TIMES = np.arange(WAYPOINTS + 1.0)
_LATER = CubicSpline(_TIMES, np.eye(len(_TIMES)))(_TIMES[1:] + TICKS_A_PLAN * DT)[:, 1:]
"""This matrix takes a plan's waypoints to where they are a step later."""


@kernel
def _arc_to(ego: Record, ahead: float, left: float) -> float:
    """The rear axle's curvature that takes the centre through a point."""
    return 2 * left / max(ahead * (ahead + 2 * half_wheelbase(ego)) + left * left, 1e-3)


@kernel
def _along(plan: Record, seconds: float) -> tuple[float, float]:
    """On the cubic that leaves at the plan's velocity and meets its two points."""
    own = seconds * (1 - seconds) * (2 - seconds) / 2
    first, second = seconds**2 * (2 - seconds), seconds**2 * (seconds - 1) / 4
    return (
        own * plan.vx + first * plan.first_x + second * plan.second_x,
        own * plan.vy + first * plan.first_y + second * plan.second_y,
    )


@kernel
def read_plan(ego: Record, waypoints: Array, plan: Record) -> None:
    """Fill in the record `plan` from `waypoints` [5, 2], in metres in the ego's frame."""
    plan.first_x, plan.first_y = ahead, left = waypoints[0, 0], waypoints[0, 1]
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
    set_pose(plan, pose_of(ego))
    plan.vx, plan.vy = rotated_into(pose_of(ego), ego.vx, ego.vy)
    plan.second_x, plan.second_y = waypoints[1, 0], waypoints[1, 1]
    plan.near_x, plan.near_y, plan.acceleration, plan.ticks = ahead, left, acceleration, 0.0
    plan.slow = min(chord, ego.speed) * _PREVIEW < _NEAREST_TARGET


@kernel
def pursue(status: Record, ego: Record, plan: Record) -> float:
    """Return the steering angle that follows `plan`. It stays if the target is too near to tell."""
    x, y = (plan.near_x, plan.near_y) if plan.slow else _along(plan, plan.ticks * DT + _PREVIEW)
    x, y, _, _ = moved(pose_of(plan), x, y)
    ahead, left = seen_from(pose_of(ego), x, y)
    return steering_for(ego, _arc_to(ego, ahead, left)) if ahead > 0.7 else float(status.steering)


def carry_on(scenes: Scene, last_actions: Array, planned: Array) -> Array:
    """Return the last plan as actions [envs, 10], as seen from here and now.

    Envs that have not `planned` yet go straight on.
    """
    envs, tick = np.arange(len(planned)), scenes.status["tick"]
    now, then = (scenes.trail[envs, (tick - ago) % TRAIL_TICKS] for ago in (0, TICKS_A_PLAN))
    plan = _LATER @ (last_actions.reshape(-1, WAYPOINTS, 2) * WAYPOINT_SCALE) @ [1, 1j]
    travel = now["x"] - then["x"] + 1j * (now["y"] - then["y"])
    plan = plan * np.exp(1j * then["heading"])[:, None] - travel[:, None]
    plan = plan * np.exp(-1j * now["heading"])[:, None]
    plan = np.where(planned[:, None], plan, now["speed"][:, None] * _TIMES[1:])
    actions: Array = np.stack([plan.real, plan.imag], -1) / WAYPOINT_SCALE
    return actions.reshape(len(envs), -1).clip(-1, 1).astype(np.float32)
