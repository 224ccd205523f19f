"""Where across the road the expert wants to be, and how it steers there."""

import math
from typing import NamedTuple

from simgym.jit import kernel
from simgym.jit.spatial import clamp

from ..model import kinds as k
from ..model.car import half_wheelbase
from ..model.following import follow
from ..model.geometry import (
    OnLane,
    on_lane,
    point_at,
    pose_at,
    pose_of,
    rotated_into,
    seen_from,
    sweeps,
)
from ..model.rules import time_to
from ..model.scene import EGO, FAR, NONE, Record, Scene
from . import causes as c

RANGE = 130.0
_ROOM, _ROOM_FOR_CYCLIST = 0.7, 1.2
_COMMITTED = 0.7
"""Once this far out of its lane's middle, it finishes a pass."""


class Course(NamedTuple):
    """Where across the road the expert heads, for which cause, and because of which user."""

    aim: float
    """The offset to make for."""
    cause: int
    subject: int


@kernel
def find_on_lane(scene: Scene, ego: Record, other: Record) -> tuple[bool, OnLane]:
    """Return whether a user is near enough to matter, and where it is on the ego's lane."""
    ahead, left = seen_from(pose_of(ego), other.x, other.y)
    if other.mode == k.ABSENT or not -60.0 < ahead < RANGE or abs(left) > 40 + 0.5 * ahead:
        return False, OnLane(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    return True, on_lane(scene.points, scene.lanes[ego.lane], other, ego.s + ahead)


@kernel
def gap_to(ego: Record, seen: OnLane) -> float:
    """Return the metres along the lane from the ego's front to another's tail."""
    return float(seen.s - seen.half_length - ego.s - ego.half_length)


@kernel
def is_passable(other: Record) -> bool:
    """Return whether the ego may go around a user, and need not wait behind it."""
    return bool(other.mode == k.PARKED or (other.kind == k.CYCLIST and other.mode == k.DRIVING))


@kernel
def _obstruction(scene: Scene, ego: Record, side: float) -> tuple[int, float, float, float]:
    """What may be passed in the lane, beside the ego or soon ahead: the nearest of it, the metres
    to that `side` that clear all of it, how far ahead it ends, and its speed."""
    nearest, gap, aim, end, speed = NONE, FAR, 0.0, 0.0, 0.0
    for index in range(1, scene.status.users):
        other = scene.users[index]
        if not is_passable(other):
            continue
        near, seen = find_on_lane(scene, ego, other)
        half = ego.half_width + 0.35
        beyond = seen.s + seen.half_length - ego.s + ego.half_length + 0.8 * seen.speed
        if near and beyond > 0 and sweeps(seen, 0.0, -half, half):
            room = _ROOM_FOR_CYCLIST if other.kind == k.CYCLIST else _ROOM
            aim = max(aim, side * seen.d + seen.half_width + room + ego.half_width)
            end, speed = max(end, beyond), seen.speed
            if gap_to(ego, seen) < gap:
                nearest, gap = index, gap_to(ego, seen)
    soon = gap < 16.0 + 3.5 * max(ego.speed - speed, 0.0)
    return nearest if soon else NONE, aim, end, speed


@kernel
def _room_at(scene: Scene, ego: Record, aim: float, seconds: float) -> tuple[int, float]:
    """Who keeps the ego from spending `seconds` at an offset, and how fast it could go there."""
    limit, half = scene.status.limit, ego.half_width + 0.5
    pace = limit
    for index in range(1, scene.status.users):
        other = scene.users[index]
        near, seen = find_on_lane(scene, ego, other)
        own_lane = abs(seen.d) < 1.2 and abs(seen.drift) < 0.3
        if not near or own_lane or (is_passable(other) and aim * seen.d < 0):
            continue
        if not sweeps(seen, 2.5, aim - half, aim + half):
            continue
        gap = gap_to(ego, seen)
        if other.cos * ego.cos + other.sin * ego.sin < -0.3:
            meeting = (max(-seen.speed, other.desired_speed) + 0.5 * (ego.speed + limit)) * seconds
            unsafe = -2 * seen.half_length - 1.0 < gap < meeting
        elif seen.s > ego.s:
            unsafe = gap < 3.0 or follow(ego.speed, gap, seen.speed, 0.7) < -1.0
            pace = min(pace, seen.speed + max(gap - 1.5 * ego.speed, 0.0) / 6)
        else:
            behind = -gap - 2 * (seen.half_length + ego.half_length)
            unsafe = behind < 2.0 or follow(seen.speed, behind, ego.speed, 0.5) < -1.0
        if unsafe:
            return index, 0.0
    return NONE, pace


@kernel
def _side_to_overtake(scene: Scene, ego: Record) -> float:
    """1 for the left, -1 for the right, or 0. A change that is under way needs less of a reason."""
    lane = scene.lanes[ego.lane]
    if ego.leader == NONE or ego.leader_speed < 3.0:
        return 0.0
    drift = rotated_into(pose_at(scene.points, lane, ego.s, 0.0), ego.vx, ego.vy)[1]
    pace = ego.leader_speed + max(ego.gap - 1.5 * ego.speed, 0.0) / 6
    held_up = pace < scene.status.limit - 2.0 and ego.gap < 10.0 + 2.5 * ego.speed
    for side in (1.0, -1.0):
        begun = side * drift > 0.25 and side * (ego.d + drift) > 0.5 and side * ego.d > -0.3
        settled = abs(ego.d) < 0.5 and side * drift > -0.2
        if (lane.left if side > 0 else lane.right) != NONE and (begun or (held_up and settled)):
            there = _room_at(scene, ego, side * lane.width, 0.0)[1]
            if there > (min(pace, scene.status.limit - 1.0) - 1.0 if begun else pace + 1.5):
                return side
    return 0.0


@kernel
def _pass_on_either_side(scene: Scene, ego: Record, subject: int) -> Course:
    """The obstacle holds this driver's leanings. A move that is under way outweighs them."""
    lane, obstacle = scene.lanes[ego.lane], scene.users[subject]
    heading_for = ego.d + rotated_into(pose_at(scene.points, lane, ego.s, 0.0), ego.vx, ego.vy)[1]
    if ego.speed > obstacle.cue and abs(heading_for) < _COMMITTED:
        return Course(0.0, c.BLOCKED, subject)
    return Course(math.copysign(lane.width, heading_for + obstacle.amount), c.PASSING, subject)


@kernel
def choose_course(scene: Scene) -> Course:
    """Decide whether to keep the lane, to pass an obstacle or to overtake."""
    status, ego = scene.status, scene.users[EGO]
    lane = scene.lanes[ego.lane]
    if status.passing and (lane.left != NONE or lane.oncoming):
        side = 1.0 * status.passing
        subject, aim, end, speed = _obstruction(scene, ego, side)
        if subject != NONE and lane.left != NONE and lane.right != NONE:
            return _pass_on_either_side(scene, ego, subject)
        if subject != NONE:
            aim = side * (lane.width if aim > 2.2 and lane.left != NONE else min(aim, lane.width))
            seconds = time_to(end + 8.0, max(ego.speed - speed, 0.0), status.limit - speed)
            if side * ego.d > _COMMITTED or _room_at(scene, ego, aim, seconds + 1.0)[0] == NONE:
                return Course(aim, c.PASSING, subject)
            return Course(0.0, c.BLOCKED, subject)
    side = 0.0 if status.passing else _side_to_overtake(scene, ego)
    return Course(
        side * lane.width, c.OVERTAKING if side else c.CLEAR, ego.leader if side else NONE
    )


@kernel
def _slope(ego: Record) -> float:
    """The steepest at which it crosses its lane."""
    return min(0.4, 1.3 / (ego.speed + 1e-6))


@kernel
def _look_ahead(ego: Record) -> float:
    return float(3.0 + 0.8 * ego.speed)


@kernel
def offset_after(ego: Record, aim: float, distance: float) -> float:
    """Estimate the offset in metres at which `steer` has the ego after `distance`."""
    most = _slope(ego) * max(distance - 0.25 * _look_ahead(ego), 0.0)
    return float(ego.d + clamp(aim - ego.d, -most, most))


@kernel
def steer(scene: Scene, aim: float) -> float:
    """Return the curvature in 1/m that follows the lane and pursues the offset `aim`."""
    ego = scene.users[EGO]
    lane, reach = scene.lanes[ego.lane], _look_ahead(ego)
    bend = 0.0
    for ahead in (-1.0, 0.0, 1.0):
        bend += point_at(scene.points, lane, ego.s + 0.1 * ego.speed + ahead - 0.7).curvature / 3
    along, across = rotated_into(pose_at(scene.points, lane, ego.s, 0.0), ego.cos, ego.sin)
    error = math.atan2(across, along) + bend * half_wheelbase(ego)
    wanted = clamp((aim - ego.d) / reach, -_slope(ego), _slope(ego))
    return bend / max(1.0 - bend * ego.d, 0.5) + 2.5 * (wanted - error) / reach
