"""What follows from a lane's shape: its curvature, its speeds and the navigation's command."""

import math

from simgym.jit import kernel
from simgym.utils.arrays import Array

from .car import TOP_SPEED
from .kinds import LEFT, RIGHT, STRAIGHT
from .scene import SPACING

_CORNERING, _SLOWING = 2.4, 1.5
_TURN_POINTS, _TURN = 15, math.radians(45)
"""A turn is a change of direction of this much within 30 m."""
_NOTICE_POINTS, _LINGER_POINTS = 20, 7


@kernel
def profile(points: Array) -> None:
    """Fill in the curvatures and speeds of one lane's points."""
    last, squared = len(points) - 1, TOP_SPEED**2
    for index in range(last, -1, -1):
        point = points[index]
        before, after = points[max(index - 1, 0)], points[min(index + 1, last)]
        point.curvature = (before.cos * after.sin - before.sin * after.cos) / (2 * SPACING)
        squared = min(squared + 2 * _SLOWING * SPACING, TOP_SPEED**2)
        squared = min(squared, _CORNERING / (abs(point.curvature) + 1e-9))
        point.speed = math.sqrt(squared)


@kernel
def announce_turns(points: Array) -> None:
    """Set the command of one lane's points, from about 50 m before each turn to its end."""
    points["command"][:] = STRAIGHT
    for index in range(len(points) - 1, -1, -1):
        here, ahead = points[index], points[min(index + _TURN_POINTS, len(points) - 1)]
        if here.cos * ahead.cos + here.sin * ahead.sin < math.cos(_TURN):
            side = LEFT if here.cos * ahead.sin > here.sin * ahead.cos else RIGHT
            points["command"][max(index - _NOTICE_POINTS, 0) : index + _LINGER_POINTS] = side
