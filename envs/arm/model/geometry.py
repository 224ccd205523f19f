"""The dimensions of a cell, in metres and radians. The robot stands at the origin, with z up.

The scene camera faces the robot, so its left is -y, and "in front" is +x.
"""

from typing import Any, NamedTuple

import numpy as np

CONTROL_DT = 0.1
SERVO_LAG = 0.045
"""Seconds by which a joint trails a moving target: its damping over its stiffness."""
GRIP_STIFFNESS, GRIP_DAMPING = 150.0, 3.0
"""The gains of a gripper whose `fine` is 1, for each newton of its force."""
MAX_JOINTS, MAX_BINS, MAX_SLOTS = 7, 6, 14
BIN_WALL = 0.005
MOST_BEARING = 2.0
"""No arm works further round from +x than this."""

# These are the built-in cell's. In another, the lengths are scaled by `fine`.
BIN_HALF, BIN_HEIGHT = 0.075, 0.055
BELT_TOP, BELT_REACH, BELT_SPEEDS = 0.02, 0.33, (0.05, 0.1)
WALL_HEIGHTS = (0.09, 0.14)
CARRY_HEIGHT, WALL_MARGIN = 0.13, 0.06
"""How far over the table, and over the wall, the expert carries an object."""
SPACING = 0.09
"""The least distance between the centres of built-in objects that do not touch. An open finger
fits."""

_ARM = [
    ("joints", int),  # also the index of the gripper in `ctrl`, and of its driven finger in `qpos`
    ("is_ur5e", bool),
    # Each joint's frame in the one before it, and then the tool's.
    ("offsets", float, (MAX_JOINTS + 1, 3)),
    ("turns", float, (MAX_JOINTS + 1, 4)),
    ("axes", float, (MAX_JOINTS, 3)),
    ("ranges", float, (MAX_JOINTS, 2)),
    ("posture", float, MAX_JOINTS),  # the angles that a redundant arm stays near
    ("accelerations", float, MAX_JOINTS),
    ("step_radians", float),  # the most that a joint's target moves in a step
    ("step_metres", float),  # the motion of a Cartesian action of 1
    ("fine", float),  # how large the gripper's work is beside the built-in one's: at most 1
    ("stroke", float),  # the gap between open fingers
    ("force", float),  # of both fingers together
    ("lopsided", float),  # 1 or -1 if only the finger on that side of x moves
    ("finger_thickness", float),
    ("finger_half_width", float),
    ("finger_tip", float),  # how far the fingers reach below the tool point
    ("palm", float),  # how far above the tool point it begins
    ("palm_half", float, 2),
    ("max_yaw", float),
    ("twist", float, 2),  # the range of the yaw, from the tool's bearing about `pivot`
    ("pivot", float, 2),  # where the first axis stands
    ("bearings", float, 2),  # the directions from there that the tool works in, from +x
]
_CELL = [
    # Cartesian actions keep the tool point in this box, and in this range of radii about `pivot`.
    ("reach_low", float, 3),
    ("reach_high", float, 3),
    ("radii", float, 2),
    ("home", float, 3),
    ("bin_half", float, (MAX_BINS, 2)),
    ("bin_height", float, MAX_BINS),
    ("spare", float, (2, 2)),  # the ranges of x and y in which an object may be put back
    ("has_belt", bool),
    ("belt_x", float),
    ("belt_half_width", float),
    ("belt_top", float),
    ("belt_reach", float),  # the y at which the belt leaves the tool's reach
    ("obstacle_x", float),
    ("obstacle_zone", float),  # within this far of the wall, the tool point must be above it
    ("raised", float),  # how much higher than in the built-in cell the tool must pass
    ("hang", float),  # how much further than a built-in object one may reach below its centre
    ("closing_pace", float),  # the share of their speed at which the fingers close
    ("fills_corners", bool),  # whether the expert saves the middle of a bin for last
    ("first_shape", int),  # the number of the first shape that has a name
    ("shape_token", int),  # its token in the expert's reasoning
    ("bin_token", int),
]
_SCRATCH = [
    ("solved", float, MAX_JOINTS + 1),
    ("anchors", float, (MAX_JOINTS, 3)),
    ("jacobian", float, (MAX_JOINTS, 6)),
    ("system", float, (6, 7)),
    ("pull", float, MAX_JOINTS),
    ("free", float, MAX_JOINTS),
    ("footprints", float, (MAX_SLOTS + MAX_BINS, 7)),
]
_RECORD = np.dtype(_ARM + _CELL + _SCRATCH, align=True)
Dimensions = Any
"""One record with the fields above. Kernels write to its scratch, so each batch has its own."""


def dimensions(base: Dimensions = None, **values: Any) -> Dimensions:
    """Return a copy of `base`, or zeros, with `values`. A list may be shorter than its field."""
    records = np.zeros(1, _RECORD).view(np.recarray)
    if base is not None:
        records[0] = base
    for name, value in values.items():
        filled: tuple[Any, ...] = 0, *(slice(size) for size in np.shape(value))
        records[name][filled] = value
    return records[0]


class Area(NamedTuple):
    """Where objects are put down: ranges of their centres, on a surface of height `top`."""

    x: tuple[float, float]
    y: tuple[float, float]
    top: float = 0.0
