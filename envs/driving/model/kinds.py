"""The codes for road users, their modes, lights and scenery."""

from typing import Any

import numpy as np


def codes(count: int) -> Any:
    """Return `count` codes as numpy's integers, since numba compiles a kernel anew for each Python
    integer that it is given."""
    return np.arange(count)


KIND_NAMES = (
    *("car", "pickup", "truck", "bus", "ambulance", "motorcycle"),
    *("cyclist", "pedestrian", "animal", "cone", "barrier", "debris", "door"),
)
CAR, PICKUP, TRUCK, BUS, AMBULANCE, MOTORCYCLE = codes(6)
CYCLIST, PEDESTRIAN, ANIMAL, CONE, BARRIER, DEBRIS, DOOR = codes(13)[6:]
SIZES = np.array(
    [
        (4.5, 1.85, 1.5),
        (5.4, 2.0, 1.85),
        (8.5, 2.4, 3.3),
        (11.0, 2.5, 3.1),
        (5.8, 2.1, 2.6),
        (2.2, 0.8, 1.5),
        (1.8, 0.65, 1.75),
        (0.5, 0.6, 1.75),
        (1.5, 0.5, 1.3),
        (0.45, 0.45, 0.8),
        (0.3, 2.2, 1.3),
        (1.0, 1.2, 0.6),
        (1.15, 0.14, 1.35),
    ]
)
"""Each kind's usual length, width and height."""

ABSENT, STEERED, DRIVING, REPLAYED, WALKING, STANDING, PARKED = codes(7)
"""What moves a road user. The ego is `STEERED`. What is `PARKED` will stay, and may be passed."""

IDLE, WANDER, CROSS, CUT_IN, OPEN, HALT, RESUME, ENTER = codes(8)
"""What a road user is scripted to do. See sim/events.py."""

DARK, GREEN, YELLOW, RED, STOP_SIGN = codes(5)
"""What a signal shows."""

COMMANDS = ("straight", "left", "right")
STRAIGHT, LEFT, RIGHT = codes(3)

DASH, DASH_PERIOD, LINE_HALF_WIDTH = 3.5, 9.0, 0.09
"""The sizes of the lines on a road, in metres."""

ASPHALT, WHITE_LINE, YELLOW_LINE, KERB, BUILDING, TRUNK, LEAVES, MAST = codes(8)
"""What a block of scenery is. Those up to `KERB` lie on the ground."""
