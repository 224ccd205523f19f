"""Where the cameras are, how far one sees, and how high signals stand."""

from simgym.jit import kernel

from .scene import Record

YAWS = {
    "rear_left": 120.0,
    "front_left": 60.0,
    "front": 0.0,
    "front_right": -60.0,
    "rear_right": -120.0,
    "rear": 180.0,
}
"""Degrees to the left."""
FIELD, TILT = 60.0, 4.0
"""A camera's degrees from side to side, and how far it looks down."""
EYE_HEIGHT, LIGHT_HEIGHT, SIGN_HEIGHT = 1.9, 4.4, 2.2


@kernel
def visibility(status: Record) -> float:
    """Return the distance in metres at which objects have half faded."""
    dark = (1.0 - min(status.daylight / 0.5, 1.0)) / 65
    return float(1.0 / max(1 / 260 + status.rain / 170, status.fog, dark))
