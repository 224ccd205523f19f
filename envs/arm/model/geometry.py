"""The dimensions of the cell, in metres and radians. The robot stands at the origin, with z up.

The scene camera faces the robot, so its left is -y, and "in front" is +x.
"""

from typing import NamedTuple

CONTROL_DT = 0.1

REACH_LOW, REACH_HIGH = (0.24, -0.33, 0.014), (0.75, 0.33, 0.26)
"""The box that Cartesian actions keep the tool point in."""
MAX_YAW = 2.2
HOME = (0.42, 0.0, 0.2)

STROKE = 0.085
"""The gap between open fingers."""
FINGER_THICKNESS, FINGER_HALF_WIDTH = 0.01, 0.011
FINGER_TIP = 0.012
"""How far the fingers reach below the tool point."""

BIN_PLACES = ((0.32, -0.19), (0.32, 0.0), (0.32, 0.19))
BIN_HALF, BIN_WALL, BIN_HEIGHT = 0.075, 0.005, 0.055

BELT_X, BELT_HALF_WIDTH, BELT_TOP = 0.645, 0.085, 0.02
BELT_ENDS = (-0.55, 0.65)
OBSTACLE_X, OBSTACLE_HALF = 0.47, (0.01, 0.2, 0.07)
"""A wall between the belt and the bins. It sinks into the table to be lower."""


class Area(NamedTuple):
    """Where objects are put down: ranges of their centres, on a surface of height `top`."""

    x: tuple[float, float]
    y: tuple[float, float]
    top: float


TABLE = Area((0.485, 0.695), (-0.24, 0.24), 0.0)
BELT = Area((BELT_X - 0.03, BELT_X + 0.03), (-0.28, 0.06), BELT_TOP)
SPACING = 0.09
"""The least distance between the centres of objects that do not touch. An open finger fits."""
