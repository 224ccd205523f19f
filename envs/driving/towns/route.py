"""The ego's route on a map, and the part of the map that can be seen from it."""

import math

from simgym.jit import called, kernel
from simgym.utils.arrays import Array

from ..model.geometry import point_at, pose_of, set_pose, touches_edge
from ..model.kinds import CAR, SIZES
from ..model.rules import gate_after
from ..model.scene import FAR, NONE, SPACING, Record, Scene
from ..model.spawning import bernoulli, uniform
from . import room
from .network import Network
from .paths import Walk, drop_path, lay_gates, lay_path, pick
from .signals import write_colours

LEAST_METRES, MOST_METRES, MARGIN = 30.0, 260.0, 12.0
"""The metres that are driven, and the least after the goal."""
_ATTEMPTS, _CHOOSY = 400, 40
"""During the first of the attempts, it holds out for a route of full length."""
_BEFORE, _BEYOND = 70, 130
"""The route's nodes before its start and after its goal."""
_TIGHTEST, _SPARE = 1 / 5.0, 0.3
"""The most curvature, and the least room beside the car, with which a route can be driven."""
_EDGE_RANGE, _SIGNAL_RANGE = 30.0, 110.0
_BANDS = (-FAR, 25.0, 55.0, 110.0)
"""Scenery is taken from these distances in turn, so that a full scene lacks only the furthest."""
_STRIDE = 10.0


@kernel
def from_route(scene: Scene, x: float, y: float) -> tuple[float, float]:
    """Return about how far a place is from the part of the route that is driven, and at which s."""
    status, least, nearest = scene.status, FAR**2, 0.0
    s = status.start
    while s < status.goal + _STRIDE:
        point = point_at(scene.points, scene.lanes[status.route], s)
        squared = (point.x - x) ** 2 + (point.y - y) ** 2
        if squared < least:
            least, nearest = squared, s
        # No nearer point can lie within this stretch.
        s += max(_STRIDE, math.sqrt(squared) - math.sqrt(least))
    return math.sqrt(least), nearest


@kernel
def is_far(scene: Scene, x: float, y: float, reach: float) -> bool:
    """Return True only for places beyond `reach` from the route. `from_route` is slower."""
    status = scene.status
    middle = point_at(scene.points, scene.lanes[status.route], (status.start + status.goal) / 2)
    return bool(
        (middle.x - x) ** 2 + (middle.y - y) ** 2 > (reach + (status.goal - status.start) / 2) ** 2
    )


@kernel
def _copy_near(scene: Scene, rows: Array, out: Array, count: int, near: float, far: float) -> int:
    for index in range(len(rows)):
        row = rows[index]
        if count < len(out) and not is_far(scene, row.x, row.y, far + row.half_length):
            away = from_route(scene, row.x, row.y)[0] - row.half_length
            if near <= away < far:
                out[count], count = row, count + 1
    return count


@kernel
def can_be_driven(scene: Scene) -> bool:
    """Return whether a car that keeps to the route has room, and no bend is too tight."""
    status, lane = scene.status, scene.lanes[scene.status.route]
    for number in range(int(status.start / SPACING) - 1, int(status.goal / SPACING) + 3):
        point = point_at(scene.points, lane, number * SPACING)
        x, y, cos, sin = pose_of(point)
        box = x, y, cos, sin, SIZES[CAR, 0] / 2 + _SPARE, SIZES[CAR, 1] / 2 + _SPARE
        if abs(point.curvature) > _TIGHTEST or touches_edge(scene.edges[: status.edges], box):
            return False
    return True


@kernel
def _take_signals(scene: Scene, network: Network, walk: Walk) -> None:
    status, seed = scene.status, pick(scene.status, 2**40)
    walk.signals[:], status.signals = NONE, 0
    for reach in (30.0, _SIGNAL_RANGE):
        for index in range(len(network.posts)):
            post = network.posts[index]
            wanted = walk.signals[index] == NONE and status.signals < room.SIGNALS
            if wanted and from_route(scene, post.x, post.y)[0] < reach:
                walk.signals[index] = status.signals
                set_pose(scene.signals[status.signals], pose_of(post))
                write_colours(post, seed, scene.colours[status.signals])
                status.signals += 1


@kernel
def has_junction(network: Network, walk: Walk, first: int, last: int) -> bool:
    """Return whether that stretch of the walk's chain has a junction or a signal."""
    for node in walk.chain[first:last]:
        if network.nodes[node].in_junction or network.nodes[node].signal != NONE:
            return True
    return False


@kernel
def draw_metres(status: Record, limit: float) -> float:
    """Draw a route's length, which takes about ten seconds at the speed `limit`."""
    return float(min(max(limit, 8.0) * uniform(status, 8.0, 12.0), MOST_METRES))


@called
def draw_route(scene: Scene, network: Network, walk: Walk) -> int:
    """Lay the route as lane 0, with its start, goal and limit, and the map around it.

    Return how many nodes the walk's chain has of it, or 0 if the map has no route to drive.
    """
    status = scene.status
    wants_junction = bernoulli(status, 0.8)
    for attempt in range(_ATTEMPTS):
        node = pick(status, len(network.nodes))
        limit = network.nodes[node].limit or uniform(status, 8.0, 16.0)
        limit = min(max(limit, 4.0), 33.0)
        metres = draw_metres(status, limit)
        at, count = lay_path(scene, network, walk, node, _BEFORE, int(metres) + _BEYOND)
        lane, choosy = scene.lanes[0], attempt < _CHOOSY
        junction = has_junction(network, walk, at, min(at + int(metres), count))
        if junction and limit > 15.0 and bernoulli(status, 0.9 if limit < 29.0 else 0.3):
            # Many maps give town streets a motorway's limit.
            limit, metres = uniform(status, 8.0, 15.0), metres * 11.5 / limit
        status.start, status.limit = walk.places[at, 2], limit
        status.goal = min(status.start + metres, lane.end - MARGIN)
        usable = status.goal - status.start > (0.7 * metres if choosy else LEAST_METRES)
        usable = usable and not (attempt < _CHOOSY // 4 and wants_junction and not junction)
        if usable:
            status.edges = _copy_near(
                scene, network.edges, scene.edges[: room.EDGES], 0, -FAR, _EDGE_RANGE
            )
            usable = can_be_driven(scene)
        if usable:
            _take_signals(scene, network, walk)
            lay_gates(scene, network, walk, count, room.GATES)
            gate = gate_after(scene, lane, status.start)
            usable = gate == NONE or scene.gates[gate].at > status.start + 4.5
        if usable:
            for band in range(len(_BANDS) - 1):
                near, far = _BANDS[band], _BANDS[band + 1]
                status.blocks = _copy_near(
                    scene, network.blocks, scene.blocks[: room.BLOCKS], status.blocks, near, far
                )
            return count
        drop_path(scene)
    return 0
