"""Planning the strides that `onboard.gait.Gait` blends."""

from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from simgym.utils.arrays import Array

from ..model.robot import Robot
from ..onboard.gait import harmonics
from ..onboard.rotations import between, from_vector, inverse, rotate, to_vector
from .clip import FPS
from .generated import FIRST_STEP_SECONDS, GRAVITY, plan_gait
from .retargeting.retarget import solve_pose

FORWARD, LEFT, TURN = (-0.5, 0.0, 0.6, 1.2), (-0.3, 0.0, 0.3), (-1.0, 0.0, 1.0)
"""The velocities that a stride is planned for, in m/s at the G1's size and in rad/s."""
_STEP_SECONDS = (0.42, 0.42, 0.39, 0.32)
"""Slower steps at full speed are so long and wide that the robot crouches, and may stumble.
Quicker ones make it rock under a delay."""
_STEPS_TO_SETTLE, _MARGIN_FRAMES, _TERMS = 4, 10, 15


@lru_cache(1)
def describe_gait(robot: Robot) -> dict[str, Any]:
    """Plan a robot's strides, and return them as JSON values."""
    slower = robot.size**0.5
    grid = product(zip(FORWARD, _STEP_SECONDS, strict=True), LEFT, TURN)
    strides = np.array([_stride(robot, *ahead, left, turn) for ahead, left, turn in grid])
    shape = len(FORWARD), len(LEFT), len(TURN), *strides.shape[1:]
    return {
        "velocities": [[slower * v for v in FORWARD], [slower * v for v in LEFT], list(TURN)],
        "seconds": [2 * slower * seconds for seconds in _STEP_SECONDS],
        "strides": strides.reshape(shape).round(5).tolist(),
    }


def _stride(robot: Robot, forward: float, step_seconds: float, left: float, turn: float) -> Array:
    """Fit a Fourier series [terms, values] to one stride of a steady walk."""
    # In a bend the pelvis leans inward, so the feet must go faster than it is to.
    wider = 1 + turn**2 * robot.leg_length / GRAVITY
    targets = plan_gait(
        robot, wider * forward, wider * left, turn, step_seconds, arm_swing=forward / 3
    )
    step = FPS * step_seconds * robot.size**0.5
    begins = FPS * FIRST_STEP_SECONDS + _STEPS_TO_SETTLE * step
    frames = np.arange(round(begins), round(begins + 2 * step))
    first = frames[0] - _MARGIN_FRAMES
    qpos = solve_pose(targets.frames(slice(first, frames[-1] + _MARGIN_FRAMES)), robot)
    before, now = qpos[frames - first - 1], qpos[frames - first]
    ahead = targets.pelvis_rotation[frames, :, 0]
    heading = from_vector(np.arctan2(ahead[:, 1], ahead[:, 0])[:, None] * [0, 0, 1])
    travel = rotate(inverse(heading), now[:, :3] - before[:, :3])[:, :2]
    values = np.hstack([travel, now[:, 2:3], to_vector(between(heading, now[:, 3:7])), now[:, 7:]])
    terms = harmonics((frames - begins) / (2 * step), _TERMS)
    return np.asarray(np.linalg.lstsq(terms, values)[0])
