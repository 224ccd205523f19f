"""A map on which each episode draws its own route, traffic and hazards."""

import math
from typing import Self

from simgym.jit import kernel

from ..generated.scenes import begin_scene
from ..model import kinds as k
from ..model.following import USUAL_BRAKING
from ..model.geometry import point_at
from ..model.scene import DT, EGO, NONE, SPACING, Scene, scene_of
from ..model.spawning import add_ego, any_vehicle, bernoulli, uniform
from ..recorded.limits import check_map
from ..recorded.recording import Recording, UnusableError
from ..recorded.shifting import recentre
from . import hazards, room, traffic
from .network import Network, build_network
from .paths import Walk
from .route import LEAST_METRES, draw_route

_QUEUES = 0.1


class Town:
    """A map, ready for episodes. `queues` is the share of them in which the ego is in a queue."""

    capacity, slots = room.CAPACITY, room.USERS - 1
    egos, own_ego = (), None

    def __init__(self, recording: Recording, content: str = "", queues: float = _QUEUES) -> None:
        check_map(recording)
        self.content, self._queues = content, queues
        recording.tracks = []
        self.shift = recentre(recording)
        """What is added to a scene's positions to give the file's."""
        self.network = build_network(recording)
        if not self._try(Scene.empty(1, room.CAPACITY), 0, 0):
            raise UnusableError(
                f"its map has no route of {LEAST_METRES:g} m that a car can drive from outside a "
                "junction"
            )

    def episode(self, ego: str, reactive: bool) -> Self:
        """Return itself, since the seed decides all."""
        return self

    def lay(self, scenes: Scene, env: int, seed: int) -> None:
        """Make the scene `env` the episode of that seed."""
        while not self._try(scenes, env, seed):  # the seed 0 is known to give one
            seed //= 2

    def _try(self, scenes: Scene, env: int, seed: int) -> bool:
        walk = Walk.empty(self.network)
        return _lay(scenes, int(env), self.network, walk, int(seed), self._queues)


@kernel
def time_limit(scene: Scene) -> float:
    """Return the ego's seconds: as in the families, with time to wait at each junction."""
    status, lane, seconds = scene.status, scene.lanes[scene.status.route], 8.0
    for number in range(int(status.start / SPACING), int(status.goal / SPACING)):
        speed = min(point_at(scene.points, lane, number * SPACING).speed, status.limit)
        seconds += 2.6 * SPACING / speed
    gate = scene.users[EGO].gate
    while gate != NONE and scene.gates[gate].at < status.goal + 50.0:  # its queue reaches back
        seconds, signal = seconds + 20.0, scene.gates[gate].signal
        if signal != NONE:  # it may take two reds to get through
            colours, tick = scene.colours[signal, : round(room.SECONDS / DT)], 0
            longest = 0
            for colour in colours:
                tick = tick + 1 if colour == k.RED else 0
                longest = max(longest, tick)
            seconds += 2 * longest * DT
        gate = scene.gates[gate].next
    return seconds


@kernel
def _lay(scenes: Scene, env: int, network: Network, walk: Walk, seed: int, queues: float) -> bool:
    begin_scene(scenes, env, seed, NONE)
    scene = scene_of(scenes, env)
    status = scene.status
    count = draw_route(scene, network, walk)
    if not count:
        return False
    ego = add_ego(scene, status.start)
    draw, queue = uniform(status, 0.0, 1.0), -1.0
    if bernoulli(status, queues):
        queue = max(uniform(status, -2.0, 0.5 * status.limit), 0.0)
        ego.speed, status.goal = queue, min(status.goal, status.start + 6.0 * status.limit)
    elif bernoulli(status, 0.5):
        ego.speed = max(status.limit * uniform(status, -0.25, 1.15), 0.0)
    traffic.settle(scene, ego)
    status.seconds = time_limit(scene) + 35.0 * (queue >= 0)

    closed = hazards.block_lane(scene, network, walk, count) if queue < 0 and draw < 0.3 else -1.0
    if queue >= 0:
        traffic.add_queue(scene, status.route, ego.s, queue)
    elif closed < 0:
        s = ego.s + 9.0 + uniform(status, 1.0, 2.5) * max(ego.speed, 3.0)
        speed = math.sqrt(max(ego.speed**2 - USUAL_BRAKING * uniform(status, 0.0, s - ego.s), 0.0))
        if draw > 0.7 and traffic.add_driver(scene, any_vehicle(status, 0.0), 0, s, speed):
            lead = scene.users[status.users - 1]
            lead.act, lead.timer = k.WANDER, uniform(status, 0.5, 4.0)
        traffic.add_stream(scene, status.route, ego.s, 0.0, 2)
    traffic.add_streams(scene, network, walk, uniform(status, 0.0, 1.0), queue, closed)
    if closed < 0:
        if 0.3 < draw < 0.5:
            hazards.add_crossing(scene)
        elif 0.5 < draw < 0.56:
            hazards.add_ambulance(scene)
        hazards.add_bystanders(scene)
        traffic.add_parked_cars(scene, network)
    status.seconds = min(status.seconds, room.SECONDS)
    return True
