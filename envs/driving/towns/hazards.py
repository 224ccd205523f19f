"""The families' hazards, where a route on a map has room for them."""

from simgym.jit import called, kernel

from ..generated.obstacles import add_obstacle
from ..model import kinds as k
from ..model.geometry import moved, point_at, pose_at, pose_of, set_pose, turned
from ..model.scene import EGO, NONE, Scene
from ..model.spawning import add_crosser, add_user, bernoulli, uniform
from .network import Network
from .paths import Walk, pick
from .traffic import add_driver, has_room, is_off_lanes

_OBSTACLES = (k.CONE, k.DEBRIS, k.TRUCK, k.BUS, k.DOOR, k.CYCLIST)
_RUN_UP, _RUN_OUT = 30.0, 45.0
"""The metres of open road before and after an obstacle."""


@called
def block_lane(scene: Scene, network: Network, walk: Walk, count: int) -> float:
    """Put an obstacle on the route, which the walk still holds, where the lane beside it is a way
    round. Return its s, or -1 if there is no such place."""
    status, lane = scene.status, scene.lanes[scene.status.route]
    kind = _OBSTACLES[pick(status, len(_OBSTACLES))]
    kind = k.DEBRIS if kind == k.DOOR and network.side < 0 else kind
    earliest = status.start + max(_RUN_UP, 4.5 * status.limit)
    needed = _RUN_OUT + 35.0 * (kind == k.CYCLIST)
    for index in range(count if status.limit < 15.0 else 0):
        node, s = network.nodes[walk.chain[index]], walk.places[index, 2]
        straight = abs(point_at(scene.points, lane, s).curvature) < 1 / 60
        if node.in_junction or node.signal != NONE or not (node.flanked and straight):
            earliest = max(earliest, s + _RUN_UP)
        elif earliest < s - needed < status.goal - 25.0:
            place = s - needed
            status.passing = lane.oncoming = network.side
            lane.width, status.seconds = node.width, status.seconds + 20.0
            add_obstacle(scene, kind, place, place - 20.0)
            if kind == k.CYCLIST:  # it is not passed beyond the open road
                status.goal = min(status.goal, s - 25.0)
            return float(place)
    return -1.0


@kernel
def _kerb(scene: Scene, s: float, side: float, least: float) -> float:
    """The offset of the first place to that side of the route that is on no lane, or 0."""
    d = least
    while d < 14.0:
        x, y, _, _ = pose_at(scene.points, scene.lanes[scene.status.route], s, side * d)
        if is_off_lanes(scene, x, y, 2.6):
            return side * d
        d += 1.0
    return 0.0


@called
def add_crossing(scene: Scene) -> None:
    """Let a person, a cyclist or an animal cross the route."""
    status, side = scene.status, 1.0 if bernoulli(scene.status, 0.5) else -1.0
    draw = uniform(status, 0.0, 1.0)
    kind = k.PEDESTRIAN if draw < 0.7 else k.CYCLIST if draw < 0.9 else k.ANIMAL
    speed = uniform(status, 1.1, 1.8) * (1.0 if kind == k.PEDESTRIAN else 1.9)
    s = uniform(status, status.start + 4.5 * status.limit, status.goal)
    start, end = (
        _kerb(scene, s, side, uniform(status, 2.9, 3.6) * speed),
        _kerb(scene, s, -side, 4.0),
    )
    if start and end and s < status.goal and status.limit < 17.0 and has_room(scene):
        add_crosser(scene, kind, s, start, speed, abs(start - end))
        status.seconds += 10.0


@called
def add_bystanders(scene: Scene) -> None:
    """Add people who stand, walk or cycle beside the road, and stay there."""
    status = scene.status
    for _ in range(pick(status, 5) if status.limit < 17.0 else 0):
        s, seconds = uniform(status, status.start + 15.0, status.goal), uniform(status, -8.0, 20.0)
        d = _kerb(scene, s, 1.0 if bernoulli(status, 0.5) else -1.0, uniform(status, 3.0, 6.0))
        if d and has_room(scene):
            kind = k.CYCLIST if bernoulli(status, 0.25) else k.PEDESTRIAN
            user = add_user(scene, kind, status.route, s, d, -1.0)
            set_pose(user, turned(pose_of(user), 3.14 * bernoulli(status, 0.5)))
            user.mode, speed = k.STANDING, uniform(status, 0.9, 1.6) * (1 + 2 * (kind == k.CYCLIST))
            while user.timer < seconds:
                x, y, _, _ = moved(pose_of(user), speed * (user.timer + 1.0), 0.0)
                if not is_off_lanes(scene, x, y, 2.6):
                    break
                user.mode, user.speed, user.timer = k.WALKING, speed, user.timer + 1.0


@called
def add_ambulance(scene: Scene) -> None:
    """Send one across the ego's first junction, at about the time at which the ego gets there."""
    status, ego = scene.status, scene.users[EGO]
    if ego.gate == NONE:
        return
    own = scene.gates[ego.gate]
    seconds, speed = (own.at - ego.s) / status.limit + 1.5, uniform(status, 10.0, 13.0)
    heading = point_at(scene.points, scene.lanes[status.route], own.at)
    for number in range(1, status.lanes if seconds > 5.5 else 0):
        gate = scene.lanes[number].gate
        while gate != NONE and not own.conflicts >> gate & 1:
            gate = scene.gates[gate].next
        if gate != NONE:
            at = scene.gates[gate].at
            point = point_at(scene.points, scene.lanes[number], at)
            crosses = point.cos * heading.cos + point.sin * heading.sin < 0.3
            if crosses and add_driver(scene, k.AMBULANCE, number, at - speed * seconds, speed):
                return
