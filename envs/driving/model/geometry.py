"""Poses on lanes, and oriented boxes."""

import math
from typing import NamedTuple

from simgym.jit import kernel
from simgym.jit.spatial import clamp
from simgym.utils.arrays import Array

from .scene import SPACING, Record

Pose = tuple[float, float, float, float]
"""x, y, cosine and sine."""
Box = tuple[float, float, float, float, float, float]
"""A pose, half a length and half a width."""

_EDGE_TOLERANCE = 0.1


class OnLane(NamedTuple):
    """A road user in a lane's frame, with the halves of the upright box around it."""

    s: float
    d: float
    half_length: float
    half_width: float
    speed: float
    drift: float


@kernel
def pose_of(thing: Record) -> Pose:
    return thing.x + 0.0, thing.y + 0.0, thing.cos + 0.0, thing.sin + 0.0


@kernel
def set_pose(thing: Record, pose: Pose) -> None:
    thing.x, thing.y, thing.cos, thing.sin = pose


@kernel
def moved(pose: Pose, ahead: float, left: float) -> Pose:
    x, y, cos, sin = pose
    return x + ahead * cos - left * sin, y + ahead * sin + left * cos, cos, sin


@kernel
def turned(pose: Pose, angle: float) -> Pose:
    x, y, cos, sin = pose
    along, across = math.cos(angle), math.sin(angle)
    return x, y, cos * along - sin * across, sin * along + cos * across


@kernel
def rotated_into(pose: Pose, x: float, y: float) -> tuple[float, float]:
    """A vector as ahead and to the left."""
    return x * pose[2] + y * pose[3], y * pose[2] - x * pose[3]


@kernel
def seen_from(pose: Pose, x: float, y: float) -> tuple[float, float]:
    """A point as ahead and to the left."""
    return rotated_into(pose, x - pose[0], y - pose[1])


@kernel
def point_at(points: Array, lane: Record, s: float) -> Record:
    return points[lane.first + int(clamp(s / SPACING + 0.5, 0.0, lane.count - 1.0))]


@kernel
def pose_at(points: Array, lane: Record, s: float, d: float) -> Pose:
    """Beyond its ends, a lane goes straight on."""
    index = int(clamp(s / SPACING, 0.0, lane.count - 2.0))
    a, b = points[lane.first + index], points[lane.first + index + 1]
    beyond = s / SPACING - index
    share = clamp(beyond, 0.0, 1.0)
    cos, sin = a.cos + (b.cos - a.cos) * share, a.sin + (b.sin - a.sin) * share
    unit = 1.5 - 0.5 * (cos * cos + sin * sin)
    between = a.x + (b.x - a.x) * share, a.y + (b.y - a.y) * share, cos * unit, sin * unit
    return moved(between, (beyond - share) * SPACING, d)


@kernel
def project(points: Array, lane: Record, x: float, y: float, near: float) -> Pose:
    """A point's s and d, and the lane's direction there. The search begins at the s `near`."""
    index = int(clamp(near / SPACING + 0.5, 0.0, lane.count - 1.0))
    for _ in range(6):
        point = points[lane.first + index]
        along, across = seen_from(pose_of(point), x, y)
        nearer = int(clamp(index + along / SPACING + 0.5, 0.0, lane.count - 1.0))
        if abs(along) < 0.6 * SPACING:
            turn = point.curvature * along / max(1.0 - point.curvature * across, 0.5)
            along = along / max(1.0 - point.curvature * across, 0.5)
            cos, sin = point.cos - turn * point.sin, point.sin + turn * point.cos
            return index * SPACING + along, across - 0.5 * turn * along, cos, sin
        if nearer == index:
            return index * SPACING + along, across, point.cos + 0.0, point.sin + 0.0
        index = nearer
    # Far from a tight bend, the search circles.
    distance = math.copysign(math.hypot(along, across), across)
    return index * SPACING, distance, point.cos + 0.0, point.sin + 0.0


@kernel
def on_lane(points: Array, lane: Record, user: Record, near: float) -> OnLane:
    frame = project(points, lane, user.x, user.y, near)
    along, across = rotated_into(frame, user.cos, user.sin)
    speed, drift = rotated_into(frame, user.vx, user.vy)
    half_length = abs(along) * user.half_length + abs(across) * user.half_width
    half_width = abs(across) * user.half_length + abs(along) * user.half_width
    return OnLane(frame[0], frame[1], half_length, half_width, speed, drift)


@kernel
def sweeps(other: OnLane, seconds: float, low: float, high: float) -> bool:
    """Whether it is between two offsets, or drifts there within `seconds`."""
    later = other.d + other.drift * seconds
    left, right = max(other.d, later) + other.half_width, min(other.d, later) - other.half_width
    return left > low and right < high


@kernel
def box_of(user: Record, seconds: float) -> Box:
    """Where it is after `seconds` at its present velocity."""
    x, y = user.x + user.vx * seconds, user.y + user.vy * seconds
    return x, y, user.cos, user.sin, user.half_length, user.half_width


@kernel
def _apart_along_axes(a: Box, b: Box) -> bool:
    ahead, left = seen_from(a[:4], b[0], b[1])
    along, across = rotated_into(a[:4], b[2], b[3])
    along, across = abs(along), abs(across)
    return (
        abs(ahead) > a[4] + along * b[4] + across * b[5]
        or abs(left) > a[5] + across * b[4] + along * b[5]
    )


@kernel
def overlap(a: Box, b: Box) -> bool:
    return not (_apart_along_axes(a, b) or _apart_along_axes(b, a))


@kernel
def touches_edge(edges: Array, box: Box) -> bool:
    inner = box[0], box[1], box[2], box[3], box[4] - _EDGE_TOLERANCE, box[5] - _EDGE_TOLERANCE
    for index in range(len(edges)):
        edge = edges[index]
        reach = edge.half_length + box[4] + box[5]
        if abs(edge.x - box[0]) < reach and abs(edge.y - box[1]) < reach:
            x, y, cos, sin = pose_of(edge)
            if overlap(inner, (x, y, cos, sin, edge.half_length + 0.0, 0.0)):
                return True
    return False
