"""What kernels know of each of the user's kinds of object: how it lies, and how it is gripped."""

import math
from typing import Any

import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import Quat, Vec, dot, inverse, rotate, sub, vec

MAX_KINDS, MAX_POSES, MAX_GRASPS = 12, 24, 12
GRASP = np.dtype(
    [
        ("angle", float),  # the tool's yaw from the pose's heading
        ("point", float, 3),  # the tool point, from the centre of mass along the pose's axes
        ("width", float),
        ("cost", float),  # in metres of room for the fingers that a better grasp is worth
    ]
)
POSE = np.dtype(
    [
        # Two directions in the object's own frame. `ahead` is level, and along its length.
        ("up", float, 3),
        ("ahead", float, 3),
        ("rest", float),  # the height of the centre of mass
        ("top", float),
        ("centre", float, 2),  # of the rectangle that it covers
        ("half", float, 2),
        ("is_round", int),  # whether any yaw grips it as well as another
        ("grasp_count", int),
        ("grasps", GRASP, MAX_GRASPS),
    ]
)
KIND = np.dtype(
    [
        ("centre", float, 3),  # of the box around it, in its own frame
        ("half", float, 3),
        ("pose_count", int),
        ("poses", POSE, MAX_POSES),  # the first is the one in which it starts
    ]
)
Record = Any


@kernel
def lying(kind: Record, orientation: Quat) -> tuple[int, float]:
    """Return the index of the pose that is nearest to `orientation`, and its heading in radians."""
    up, best, most = rotate(inverse(orientation), (0.0, 0.0, 1.0)), 0, -2.0
    for index in range(kind.pose_count):
        agreement = dot(up, vec(kind.poses[index].up, 0))
        if agreement > most:
            best, most = index, agreement
    x, y, _ = rotate(orientation, vec(kind.poses[best].ahead, 0))
    return best, math.atan2(y, x)


@kernel
def distance_to_box(kind: Record, orientation: Quat, offset: Vec) -> float:
    """Return how far outside the box around an object a point is, at `offset` from its centre of
    mass in the world's axes."""
    x, y, z = sub(rotate(inverse(orientation), offset), vec(kind.centre, 0))
    return float(max(abs(x) - kind.half[0], abs(y) - kind.half[1], abs(z) - kind.half[2]))


@kernel
def half_extent(kind: Record, orientation: Quat, direction: Vec) -> float:
    """Return half the extent of the box around an object, along a `direction` of the world."""
    x, y, z = rotate(inverse(orientation), direction)
    return float(abs(x) * kind.half[0] + abs(y) * kind.half[1] + abs(z) * kind.half[2])
