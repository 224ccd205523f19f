"""Many cars on one map, on routes that meet at its junctions."""

import math

from simgym.jit import kernel
from simgym.utils.arrays import Array

from ..generated.scenes import begin_scene
from ..model.geometry import point_at, pose_of, set_pose
from ..model.kinds import CAR
from ..model.scene import EGO, NONE, Capacity, Record, Scene, scene_of
from ..model.spawning import add_ego, add_user, uniform
from ..towns import room
from ..towns.network import Network
from ..towns.paths import Walk, drop_path, find_conflicts, lay_gates, lay_path, pick
from ..towns.route import (
    LEAST_METRES,
    MARGIN,
    MOST_METRES,
    can_be_driven,
    draw_metres,
    draw_route,
    has_junction,
)
from ..towns.signals import write_colours
from ..towns.traffic import is_crowded, settle
from .seats import gather_edges

_RADII, _ATTEMPTS = (80.0, 150.0, 150.0), 12
"""Cars start within these metres of the first car's junction, in rounds of so many attempts a car.
Only the last round takes a route that has no junction."""
_BEFORE, _BEYOND = 10, 30
"""A route's nodes before its start and after its goal."""
_GATES_A_CAR, _SIGNALS = 8, 256


def crowd_capacity(network: Network, cars: int) -> Capacity:
    """Return the room that `lay_crowd` needs. The scenery stays in the `network`."""
    return room.CAPACITY._replace(
        lanes=cars + 1,
        points=(cars + 1) * room.NODES // 2,
        gates=room.GATES + _GATES_A_CAR * cars,
        signals=min(len(network.posts), _SIGNALS),
        edges=len(network.edges),
        blocks=0,
        users=cars + 1,
    )


def lay_crowd(
    worlds: Scene, world: int, network: Network, seed: int, cars: int, goals: Array
) -> None:
    """Make `world` a scene with up to `cars` cars, and write the s of their `goals`."""
    while not _lay(worlds, world, network, Walk.empty(network), seed, cars, goals):
        seed //= 2  # a town has checked that the seed 0 gives a route


@kernel
def _is_taken(scene: Scene, node: Record) -> bool:
    """A quick look that spares most attempts in a full lane."""
    for index in range(scene.status.users):
        user = scene.users[index]
        near = (user.x - node.x) ** 2 + (user.y - node.y) ** 2 < 7.0**2
        if near and abs((node.x - user.x) * user.sin - (node.y - user.y) * user.cos) < 2.0:
            return True
    return False


@kernel
def _number_signals(scene: Scene, network: Network, walk: Walk, count: int) -> None:
    status = scene.status
    for node in walk.chain[:count]:
        post = network.nodes[node].signal
        if post != NONE and walk.signals[post] == NONE and status.signals < _SIGNALS:
            walk.signals[post], status.signals = status.signals, status.signals + 1


@kernel
def _add_car(
    scene: Scene, network: Network, walk: Walk, node: int, must_meet: bool, most_gates: int
) -> bool:
    """Add a car at `node` if it has room and a route, which the status then describes."""
    status = scene.status
    metres = draw_metres(status, status.limit)
    at, count = lay_path(scene, network, walk, node, _BEFORE, int(metres) + _BEYOND)
    status.route, status.start = status.lanes - 1, walk.places[at, 2]
    status.goal = min(status.start + metres, scene.lanes[status.route].end - MARGIN)
    metres = status.goal - status.start
    if metres > LEAST_METRES and (
        not must_meet or has_junction(network, walk, at, at + int(metres))
    ):
        _number_signals(scene, network, walk, count)
        if lay_gates(scene, network, walk, count, most_gates):
            speed = status.limit * uniform(status, 0.2, 1.0)
            user = add_user(scene, CAR, status.route, status.start, 0.0, speed)
            if settle(scene, user) and not is_crowded(scene, user) and can_be_driven(scene):
                user.desired_speed = status.limit
                if status.gates <= room.GATES:
                    find_conflicts(scene)
                return True
            status.users -= 1
    drop_path(scene)
    return False


@kernel
def _lay(
    worlds: Scene, world: int, network: Network, walk: Walk, seed: int, cars: int, goals: Array
) -> bool:
    begin_scene(worlds, world, seed, NONE)
    scene = scene_of(worlds, world)
    status = scene.status
    if not draw_route(scene, network, walk):
        return False
    ego, goals[EGO] = add_ego(scene, status.start), status.goal
    settle(scene, ego)
    middle = (status.start + status.goal) / 2
    s = middle if ego.gate == NONE else min(scene.gates[ego.gate].at, status.goal)
    centre = point_at(scene.points, scene.lanes[status.route], s)
    status.edges = gather_edges(
        network.edges, centre, _RADII[-1] + MOST_METRES + MARGIN, scene.edges
    )
    for turn in range(len(_RADII)):
        found = 0
        for index in range(len(network.nodes)):
            node = network.nodes[index]
            near = math.hypot(node.x - centre.x, node.y - centre.y) < _RADII[turn]
            walk.nearby[found], found = index, found + (near and not node.in_junction)
        for _ in range(_ATTEMPTS * cars if found else 0):
            start, must_meet = walk.nearby[pick(status, found)], turn < len(_RADII) - 1
            if status.users == cars or _is_taken(scene, network.nodes[start]):
                continue
            if _add_car(scene, network, walk, start, must_meet, room.GATES + _GATES_A_CAR * cars):
                goals[status.users - 1] = status.goal

    cycles = pick(status, 2**40)
    for index in range(len(network.posts)):
        signal = walk.signals[index]
        if signal != NONE:
            set_pose(scene.signals[signal], pose_of(network.posts[index]))
            write_colours(network.posts[index], cycles, scene.colours[signal])
    # Traffic gives way only at the gates that have a bit. The others still have their signals.
    status.route, status.goal, status.gates = 0, goals[EGO], min(status.gates, room.GATES)
    return True
