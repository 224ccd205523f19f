"""What each row observes: the ego's vectors, who heads across its route, and who is close."""

import math

from simgym.jit import kernel
from simgym.jit.spatial import clamp
from simgym.utils.arrays import Array

from ..model import kinds as k
from ..model.car import BRAKE
from ..model.geometry import Box, box_of, extents, point_at, pose_of, rotated_into, seen_from
from ..model.rules import to_line
from ..model.scene import EGO, NONE, SPACING, Record, Scene, scene_of
from ..observations import vectors
from ..observations.route import sense_route
from .seats import Fleet, view_of

MEETINGS, RANGE = 4, 48.0
_MEETING = {
    **{"present": 0.0, "near": 0.1, "it_near": 0.1, "lag": 0.2},
    **{"speed": 2.0, "acceleration": 2.0, "cos": 0.1, "sin": 0.1, "indicator": 0.0},
}
_SIDES = ("ahead_right", "ahead", "ahead_left", "right", "level", "left")
_CLOSENESS = {f"{side}_{when}": 0.1 for when in ("now", "soon") for side in _SIDES} | {
    **{"leader": 0.1, "headway": 0.1, "braking": 0.5},
    **{"line": 0.1, "in_junction": 0.0, "minor": 0.0},
}
NOISE = vectors.NOISE | {
    "meetings": {f"{name}_{n}": noise for n in range(MEETINGS) for name, noise in _MEETING.items()},
    "closeness": _CLOSENESS,
}
"""Each part's values by name, with their shares of `observation_noise`."""
_SIZE = len(_MEETING)
_STRIDE, _CLEARANCE, _MOST_LAG = 2 * SPACING, 0.5, 4.0
_LOOK_METRES, _LOOK_SECONDS = 12.0, 2.5
"""How far another's heading is followed."""
_FAR_SCALE, _NEAR_SCALE, _SOON, _AROUND = 12.0, 3.0, 0.8, 25.0
"""A distance d is shown as exp(-d / scale), since the last metres matter most."""


@kernel
def _insert(row: Array, distance: float, its_distance: float) -> int:
    """Make room for a meeting, in order of the two distances' sum. Return where, or -1."""
    at = len(row)
    while at and row[at - _SIZE + 1] + row[at - _SIZE + 2] > distance + its_distance:
        at -= _SIZE
    for index in range(len(row) - 1, at + _SIZE - 1, -1):
        row[index] = row[index - _SIZE]
    return at if at < len(row) else -1


@kernel
def _sense_meeting(scene: Scene, other: Record, row: Array) -> None:
    """Note where the route first enters the strip that `other` is heading along. That follows from
    its pose, its speed and how it is turning now. Of its route, only its indicator tells."""
    ego, lane = scene.users[EGO], scene.lanes[scene.status.route]
    width = ego.half_width + other.half_width + _CLEARANCE
    pose, behind, indicator = pose_of(other), other.half_length + width, 0.0
    if other.mode == k.STEERED or other.mode == k.DRIVING:
        here = point_at(scene.points, scene.lanes[other.lane], other.s)
        turn = _STRIDE * here.curvature
        cos, sin = rotated_into((0.0, 0.0, 1.0, -turn), other.cos, other.sin)
        unit = 1.0 / math.sqrt(1.0 + turn * turn)
        pose = other.x, other.y, unit * cos, unit * sin
        indicator = 1.0 * (here.command == k.LEFT) - 1.0 * (here.command == k.RIGHT)
    s = SPACING * int(scene.status.progress / SPACING)
    before = abs(seen_from(pose, ego.x, ego.y)[1])
    look, outside = _LOOK_METRES + _LOOK_SECONDS * other.speed, 0.0
    while s < scene.status.progress + RANGE - _STRIDE:
        # No point that is nearer than `outside` to the last can be in the strip.
        s += _STRIDE * max(int(0.95 * outside / _STRIDE), 1)
        point = point_at(scene.points, lane, s)
        its_distance, aside = seen_from(pose, point.x, point.y)
        outside = max(abs(aside) - width, its_distance - look, -behind - its_distance)
        if outside < 0:
            cos, sin = rotated_into(pose_of(point), other.cos, other.sin)
            follows = before < width and seen_from(pose_of(ego), other.x, other.y)[0] < 0
            if cos > 0.9 and (follows or its_distance < 0):  # the part `road` has the leader
                return
            inside = (width - abs(aside)) / max(before - abs(aside), width - abs(aside))
            distance = max(s - _STRIDE * inside - scene.status.progress, 0.0)
            at = _insert(row, distance, its_distance)
            if at >= 0:
                lag = distance / (ego.speed + 1.0) - its_distance / (other.speed + 1.0)
                row[at], row[at + 1], row[at + 2] = 1.0, distance, its_distance
                row[at + 3], row[at + 4] = clamp(lag, -_MOST_LAG, _MOST_LAG), other.speed
                row[at + 5], row[at + 6] = clamp(other.acceleration, -10.0, 10.0), cos
                row[at + 7], row[at + 8] = sin, indicator
            return
        before = abs(aside)


@kernel
def _clearance(a: Box, b: Box) -> float:
    """The metres between two boxes along the axes of the first."""
    ahead, left = seen_from(a[:4], b[0], b[1])
    along, across = extents(a[:4], b[:4], b[4], b[5])
    return max(abs(ahead) - a[4] - along, abs(left) - a[5] - across, 0.0)


@kernel
def _sense_closeness(ego: Record, other: Record, row: Array) -> None:
    ahead, left = seen_from(pose_of(ego), other.x, other.y)
    if ahead < -ego.half_length - other.half_length:
        return
    side = 3 * (ahead < 2 * ego.half_length) + (left > -1.5) + (left > 1.5)
    for when in range(2):
        own, its = box_of(ego, when * _SOON), box_of(other, when * _SOON)
        near = math.exp(-max(_clearance(own, its), _clearance(its, own)) / _NEAR_SCALE)
        row[when * len(_SIDES) + side] = max(row[when * len(_SIDES) + side], near)


@kernel
def _sense_way(scene: Scene, ego: Record, row: Array) -> None:
    """The last values of the part `closeness`."""
    gap, closing = max(ego.gap, 0.0), max(ego.speed - ego.leader_speed, 0.0)
    row[-6], row[-5] = math.exp(-gap / (2 * _NEAR_SCALE)), ego.speed / (gap + ego.speed + 1.0)
    row[-4] = min(closing**2 / (2 * gap + 0.5), BRAKE)
    if ego.gate != NONE:
        line = to_line(scene.gates[ego.gate], ego)
        row[-3], row[-2] = math.exp(-abs(line) / _FAR_SCALE), line < 0
        row[-1] = scene.gates[ego.gate].minor * (line < RANGE)


@kernel
def sense(fleet: Fleet, parts: tuple[Array, ...], nearest: Array, rows: Array) -> None:
    """Write the `rows` of `parts`, which are in the order of `NOISE`. `nearest` is working memory
    [rows, `NEAREST_USERS` + 1, 2]."""
    egos, commands, routes, _, roads, users, meetings, closeness = parts
    for row in rows:
        scene, own = view_of(fleet, row), fleet.places[row, 1]
        world = scene_of(fleet.worlds, fleet.places[row, 0])
        status, ego = scene.status, scene.users[EGO]
        for part in parts:
            for at in range(part.shape[1]):
                part[row, at] = 0.0
        here = point_at(scene.points, scene.lanes[status.route], status.progress)
        commands[row, here.command] = 1.0
        vectors.sense_ego(scene, egos[row])
        sense_route(scene, vectors.BOUND, routes[row])
        vectors.sense_road(scene, ego, roads[row])
        vectors.sense_users(world, own, users[row], nearest[row])
        for at in range(0, MEETINGS * _SIZE, _SIZE):
            meetings[row, at + 1] = meetings[row, at + 2] = RANGE
        for index in range(world.status.users):
            other = world.users[index]
            squared = (other.x - ego.x) ** 2 + (other.y - ego.y) ** 2
            if squared < RANGE**2 and index != own and other.mode != k.ABSENT:
                _sense_meeting(scene, other, meetings[row])
                if squared < _AROUND**2:
                    _sense_closeness(ego, other, closeness[row])
        _sense_way(scene, ego, closeness[row])
        for at in range(0, MEETINGS * _SIZE, _SIZE):
            for column in range(at + 1, at + 3):
                distance = meetings[row, column]
                meetings[row, column] = meetings[row, at] and math.exp(-distance / _FAR_SCALE)
