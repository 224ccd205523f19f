"""The vehicles of an episode on a map: streams that meet the route, queues, and parked cars."""

import math

from simgym.jit import called, kernel

from ..model import kinds as k
from ..model.following import USUAL_BRAKING
from ..model.geometry import Pose, moved, point_at, pose_at, pose_of, seen_from, set_pose
from ..model.rules import gate_after, to_line
from ..model.scene import EGO, NONE, SPARE_USERS, Record, Scene
from ..model.spawning import add_user, any_vehicle, bernoulli, uniform
from . import room
from .network import Network
from .paths import Walk, drop_path, find_conflicts, lay_gates, lay_path, pick
from .route import from_route, is_far

_BEFORE, _BEYOND, _BESIDE = 130, 110, 14.0
"""A stream's nodes before and after one that is within the third distance of the route."""
_PASSING_ROOM = 1.6
"""From the middle of any lane to a parked car."""


@kernel
def has_room(scene: Scene) -> bool:
    """Return whether another road user may be added."""
    return bool(scene.status.users < room.USERS - SPARE_USERS)


@kernel
def settle(scene: Scene, user: Record) -> bool:
    """Give a new vehicle its gate, and a speed from which it can stop there. Return whether it is
    outside any junction."""
    lane = scene.lanes[user.lane]
    user.gate = gate_after(scene, lane, user.s)
    gap = 1e3 if user.gate == NONE else to_line(scene.gates[user.gate], user) - 2.0
    bend = point_at(scene.points, lane, user.s).speed
    user.speed = min(user.speed, bend, math.sqrt(2 * USUAL_BRAKING * max(gap, 0.0)))
    user.vx, user.vy = user.speed * user.cos, user.speed * user.sin
    return gap > -1.5


@kernel
def is_crowded(scene: Scene, user: Record) -> bool:
    """Return whether the last user to be added is too near another, for their speeds."""
    for index in range(scene.status.users - 1):
        other = scene.users[index]
        ahead, left = seen_from(pose_of(user), other.x, other.y)
        rear, front = (user, other) if ahead > 0 else (other, user)
        closing = max(rear.speed**2 - front.speed**2, 0.0) / (2 * USUAL_BRAKING)
        cosine = user.cos * other.cos + user.sin * other.sin
        needed = user.half_length + other.half_length + 2.5 + 0.8 * rear.speed + closing
        # In a bend, one that is in the same lane lies to the side.
        width = 2.4 + abs(ahead) * math.sqrt(max(1.0 - cosine**2, 0.0)) * (cosine > 0)
        if other.mode != k.ABSENT and abs(ahead) < needed and abs(left) < width:
            return True
    return False


@called
def add_driver(scene: Scene, kind: int, lane: int, s: float, speed: float) -> bool:
    """Add a vehicle if it has room, and return whether it had. With a negative `s`, it enters the
    lane when it has driven that far."""
    if not has_room(scene) or s > scene.lanes[lane].end - 10.0:
        return False
    user = add_user(scene, kind, lane, max(s, 0.0), 0.0, speed)
    fits = settle(scene, user)
    if s < 0:
        user.mode, user.act, user.timer = k.ABSENT, k.ENTER, -s / max(speed, 1.0)
    if not fits or (s >= 0 and is_crowded(scene, user)):
        scene.status.users -= 1
        return False
    return True


@kernel
def _heavy_share(scene: Scene, lane: Record) -> float:
    """Buses and trucks keep off lanes with tight bends."""
    for index in range(lane.first, lane.first + lane.count):
        if abs(scene.points[index].curvature) > 1 / 25:
            return 0.0
    return 0.1


@called
def add_queue(scene: Scene, lane: int, s: float, speed: float) -> None:
    """Add a dense line of vehicles around `s`, whose head stops and goes."""
    status, heavy = scene.status, _heavy_share(scene, scene.lanes[lane])
    head, last = s + uniform(status, 25.0, 70.0), max(s - uniform(status, 5.0, 25.0), 0.0)
    s, led = head, False
    while s > last:
        if add_driver(scene, any_vehicle(status, heavy), lane, s, speed):
            user = scene.users[status.users - 1]
            user.desired_speed, user.headway = status.limit, uniform(status, 0.8, 1.3)
            if not led:
                user.act, user.desired_speed, led = k.WANDER, speed, True
                user.timer = uniform(status, 0.5, 5.0)
        s -= 7.6 + speed * uniform(status, 0.9, 1.4) + uniform(status, 0.0, 1.5)


@called
def add_stream(scene: Scene, lane: int, s: float, seconds: float, count: int) -> None:
    """Add vehicles that pass `s` about `seconds` from now."""
    status, heavy = scene.status, _heavy_share(scene, scene.lanes[lane])
    for _ in range(count):
        speed = status.limit * uniform(status, 0.65, 1.1)
        due = max(seconds + uniform(status, -6.0, 7.0), uniform(status, -4.0, 0.0))
        add_driver(scene, any_vehicle(status, heavy), lane, s - 0.85 * speed * due, speed)


@kernel
def _passes(scene: Scene, lane: Record, x: float, y: float, reach: float) -> bool:
    index = 0
    while index < lane.count:
        point = scene.points[lane.first + index]
        distance = math.hypot(point.x - x, point.y - y)
        if distance < reach:
            return True
        index += max(1, int((distance - reach) / 2))
    return False


@called
def add_streams(
    scene: Scene, network: Network, walk: Walk, density: float, queue: float, closed: float
) -> None:
    """Add paths that meet the route or run beside it, and their traffic.

    Args:
        density: From 0 to 1.
        queue: The speed of queues beside the ego, or negative for none.
        closed: The s at which the route's lane is blocked, or negative. No path goes there.
    """
    status, route, found = scene.status, scene.lanes[scene.status.route], 0
    for index in range(0, len(network.nodes), 2):
        node = network.nodes[index]
        if not is_far(scene, node.x, node.y, _BESIDE):
            near = from_route(scene, node.x, node.y)[0] < _BESIDE
            walk.nearby[found], found = index, found + near
    x, y, _, _ = pose_at(scene.points, route, closed, 0.0)
    for _ in range(2 + int(density * (room.PATHS - 1.01)) if found else 0):
        node = walk.nearby[pick(status, found)]
        for _ in range(2):  # junctions are small, and are where traffic matters
            node = node if network.nodes[node].in_junction else walk.nearby[pick(status, found)]
        at, count = lay_path(scene, network, walk, node, _BEFORE, _BEYOND)
        number, place = status.lanes - 1, walk.places[at]
        usable = scene.lanes[number].count > 10 and lay_gates(
            scene, network, walk, count, room.GATES
        )
        if not usable or (closed > 0 and _passes(scene, scene.lanes[number], x, y, 1.8)):
            drop_path(scene)
            continue
        find_conflicts(scene)
        s = from_route(scene, place[0], place[1])[1]
        beside = point_at(scene.points, route, s)
        along = beside.cos * network.nodes[node].cos + beside.sin * network.nodes[node].sin > 0.9
        ahead = s - status.start
        if along and queue >= 0:
            add_queue(scene, number, place[2] - ahead, queue * uniform(status, 0.6, 1.6))
            continue
        first = status.users
        seconds = ahead / (0.7 * status.limit)
        add_stream(scene, number, place[2], seconds, 1 + pick(status, 2 + int(2 * density)))
        if along and closed < 0 and first < status.users and bernoulli(status, 0.15):
            user = scene.users[first]
            if user.act == k.IDLE:
                user.act, user.amount = k.CUT_IN, 0.75 * user.desired_speed
                user.cue = uniform(status, 10.0, 16.0) + 0.4 * status.limit


@kernel
def is_off_lanes(scene: Scene, x: float, y: float, reach: float) -> bool:
    """Return whether a place is about `reach` metres or more from every lane of the scene."""
    for number in range(scene.status.lanes):
        if _passes(scene, scene.lanes[number], x, y, math.hypot(reach, 0.6)):
            return False
    return True


@called
def _park(scene: Scene, pose: Pose) -> None:
    if not has_room(scene):
        return
    user = add_user(scene, any_vehicle(scene.status, 0.0), scene.status.route, 0.0, 0.0, -1.0)
    set_pose(user, pose)
    fits, reach = True, user.half_length - 0.5
    for ahead in (-reach, 0.0, reach):
        x, y, _, _ = moved(pose, ahead, 0.0)
        fits = fits and is_off_lanes(scene, x, y, _PASSING_ROOM + user.half_width)
    if not fits:
        scene.status.users -= 1
    elif scene.status.azimuth > 0:  # a recording's parked cars show their brake lights
        user.mode = k.REPLAYED


@called
def add_parked_cars(scene: Scene, network: Network) -> None:
    """Fill some of the bays near the route. On a map with none, cars may stand on the verge."""
    status, ego, share = scene.status, scene.users[EGO], uniform(scene.status, 0.2, 0.9)
    for index in range(len(network.bays)):
        bay = network.bays[index]
        near = not is_far(scene, bay.x, bay.y, 11.0) and from_route(scene, bay.x, bay.y)[0] < 11.0
        if near and bernoulli(status, share):
            _park(scene, pose_of(bay))
    if len(network.bays) or status.limit > 17.0 or bernoulli(status, 0.55):
        return
    lane, s = scene.lanes[status.route], ego.s + uniform(status, -5.0, 50.0)
    d = -network.side * uniform(status, 2.75, 3.4)
    for _ in range(3 + pick(status, 12)):
        s += uniform(status, 5.8, 7.5)
        gate = gate_after(scene, lane, s - 8.0)
        if s < (lane.end if gate == NONE else scene.gates[gate].at - 5.0) and bernoulli(
            status, share
        ):
            _park(scene, pose_at(scene.points, lane, s, d))
