"""The heading frames in which the robot and its reference are compared, at any tilt.

`onboard/rotations.py` explains them, and has the same in numpy for the controller.
"""

import math

from simgym.jit import kernel
from simgym.jit.spatial import Quat, Vec, clamp, difference, dot, heading, inverse, multiply, rotate

from ..onboard.rotations import INVERTED, LEANING


@kernel
def _tilt_share(q: Quat, span: tuple[float, float]) -> float:
    return clamp((q[1] * q[1] + q[2] * q[2] - span[0]) / (span[1] - span[0]), 0.0, 1.0)


@kernel
def heading_frames(own: Quat, goal: Quat) -> tuple[Quat, Quat]:
    """Return the heading frames of the robot and of its reference, from their orientations. The
    two differ by a turn about the vertical."""
    leaning, inverted = _tilt_share(goal, LEANING), _tilt_share(goal, INVERTED)
    turn = heading(multiply((own[0], leaning * own[1], leaning * own[2], own[3]), inverse(goal)))
    w, x, y, z = goal[0], inverted * goal[1], inverted * goal[2], goal[3]
    length = math.sqrt(w * w + x * x + y * y + z * z)
    frame = w / length, x / length, y / length, z / length
    return multiply(turn, frame), frame


@kernel
def to_frame(frame: Quat, v: Vec) -> Vec:
    """Express a world vector in a heading frame."""
    return rotate(inverse(frame), v)


@kernel
def _angle_between(first: Quat, second: Quat) -> float:
    chord = difference(first, second)
    return 2.0 * math.asin(min(1.0, math.sqrt(dot(chord, chord)) / 2.0))


@kernel
def heading_error(own: Quat, goal: Quat, own_frame: Quat, goal_frame: Quat) -> float:
    """Return the angle between the heading frames, in radians. A body that lies on the wrong side
    has its links at the right heights, so for one that leans it is at least half the angle between
    the orientations."""
    error, leaning = _angle_between(own_frame, goal_frame), _tilt_share(goal, LEANING)
    return max(error, leaning * _angle_between(own, goal) / 2) if leaning else error
