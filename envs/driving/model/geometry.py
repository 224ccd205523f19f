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
def pose_of(record: Record) -> Pose:
    """Return the pose of any record that has one, as float64."""
    return record.x + 0.0, record.y + 0.0, record.cos + 0.0, record.sin + 0.0


@kernel
def set_pose(record: Record, pose: Pose) -> None:
    record.x, record.y, record.cos, record.sin = pose


@kernel
def moved(pose: Pose, ahead: float, left: float) -> Pose:
    """Return `pose` shifted by metres in its own frame."""
    x, y, cos, sin = pose
    return x + ahead * cos - left * sin, y + ahead * sin + left * cos, cos, sin


@kernel
def turned(pose: Pose, angle: float) -> Pose:
    """Return `pose` rotated anticlockwise by `angle` radians."""
    x, y, cos, sin = pose
    along, across = math.cos(angle), math.sin(angle)
    return x, y, cos * along - sin * across, sin * along + cos * across


@kernel
def rotated_into(pose: Pose, x: float, y: float) -> tuple[float, float]:
    """Express a vector of the world in the frame `pose`, as ahead and to the left."""
    return x * pose[2] + y * pose[3], y * pose[2] - x * pose[3]


@kernel
def seen_from(pose: Pose, x: float, y: float) -> tuple[float, float]:
    """Express a point of the world in the frame `pose`, as ahead and to the left."""
    return rotated_into(pose, x - pose[0], y - pose[1])


@kernel
def point_at(points: Array, lane: Record, s: float) -> Record:
    """Return the `POINT` record of a lane that is nearest to `s` metres along it."""
    return points[lane.first + int(clamp(s / SPACING + 0.5, 0.0, lane.count - 1.0))]


@kernel
def pose_at(points: Array, lane: Record, s: float, d: float) -> Pose:
    """Return the pose `s` metres along a lane and `d` to its left.

    Beyond its ends, a lane goes straight on.
    """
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
    """Return a point's s and d on a lane, and the lane's direction there.

    The search begins at the s `near`.
    """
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
def ways_meet(points: Array, a: Record, own: Record, b: Record, other: Record, gap: float) -> bool:
    """Return whether the lanes `a` and `b` come within `gap` metres inside a gate of each."""
    for step in range(int((own.exit - own.at) / SPACING) + 2):
        here = point_at(points, a, own.at + step * SPACING)
        for index in range(int(other.at / SPACING), min(int(other.exit / SPACING) + 2, b.count)):
            there = points[b.first + index]
            if (here.x - there.x) ** 2 + (here.y - there.y) ** 2 < gap**2:
                return True
    return False


@kernel
def extents(frame: Pose, pose: Pose, half_length: float, half_width: float) -> tuple[float, float]:
    """Return how far a box at `pose` reaches from its centre, along and across `frame`."""
    along, across = rotated_into(frame, pose[2], pose[3])
    along, across = abs(along), abs(across)
    return along * half_length + across * half_width, across * half_length + along * half_width


@kernel
def on_lane(points: Array, lane: Record, user: Record, near: float) -> OnLane:
    """Express a road user in a lane's frame. The search begins at the s `near`."""
    frame = project(points, lane, user.x, user.y, near)
    speed, drift = rotated_into(frame, user.vx, user.vy)
    half_length, half_width = extents(frame, pose_of(user), user.half_length, user.half_width)
    return OnLane(frame[0], frame[1], half_length, half_width, speed, drift)


@kernel
def sweeps(other: OnLane, seconds: float, low: float, high: float) -> bool:
    """Return whether a road user is between two offsets, or drifts there within `seconds`."""
    later = other.d + other.drift * seconds
    left, right = max(other.d, later) + other.half_width, min(other.d, later) - other.half_width
    return left > low and right < high


@kernel
def box_of(user: Record, seconds: float) -> Box:
    """Return a road user's box after `seconds` at its present velocity."""
    x, y = user.x + user.vx * seconds, user.y + user.vy * seconds
    return x, y, user.cos, user.sin, user.half_length, user.half_width


@kernel
def _apart_along_axes(a: Box, b: Box) -> bool:
    ahead, left = seen_from(a[:4], b[0], b[1])
    along, across = extents(a[:4], b[:4], b[4], b[5])
    return abs(ahead) > a[4] + along or abs(left) > a[5] + across


@kernel
def overlap(a: Box, b: Box) -> bool:
    """Return whether two boxes overlap, by the separating axis theorem."""
    return not (_apart_along_axes(a, b) or _apart_along_axes(b, a))


@kernel
def hits_with_front(user: Record, other: Record) -> bool:
    """Return whether the front bumper of `user` touches `other`."""
    x, y, cos, sin = moved(pose_of(user), user.half_length, 0.0)
    return overlap((x, y, cos, sin, 0.0, user.half_width), box_of(other, 0.0))


@kernel
def touches_edge(edges: Array, box: Box) -> bool:
    """Return whether a box is more than 0.1 m over any of the road's `edges`."""
    inner = box[0], box[1], box[2], box[3], box[4] - _EDGE_TOLERANCE, box[5] - _EDGE_TOLERANCE
    for index in range(len(edges)):
        edge = edges[index]
        reach = edge.half_length + box[4] + box[5]
        if abs(edge.x - box[0]) < reach and abs(edge.y - box[1]) < reach:
            x, y, cos, sin = pose_of(edge)
            if overlap(inner, (x, y, cos, sin, edge.half_length + 0.0, 0.0)):
                return True
    return False
