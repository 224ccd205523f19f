"""A winding road, and the families that play on one."""

import math

from simgym.jit import kernel

from ..model import kinds as k
from ..model.geometry import pose_at
from ..model.scene import EGO, FAR, NONE, Record, Scene
from ..model.spawning import (
    add_crosser,
    add_ego,
    add_platoon,
    add_user,
    any_vehicle,
    bernoulli,
    uniform,
)
from . import laying
from . import names as n
from .obstacles import add_obstacle

VIEW = 170.0
"""How much road there is beyond the goal."""
MOST_SPACING = 60.0
"""Between the vehicles in a lane of `multilane`, on average."""
_BEHIND, _PARKING = 50.0, 2.3


@kernel
def _lay_spine(scene: Scene, length: float, width: float) -> Record:
    """Its bends turn back towards the x axis, along which traffic is sorted."""
    status, spine = scene.status, laying.begin_lane(scene, width)
    pose, skip, done = (0.0, 0.0, 1.0, 0.0), 0.0, 0.0
    tightest, heading = max(status.limit**2 / 1.6, 90.0), uniform(status, -1e-3, 1e-3)
    while done < length:
        piece = min(uniform(status, 50.0, 110.0), length - done + 1e-3)
        curvature = -math.copysign(uniform(status, 0.2, 1.0), heading) / tightest
        share = min(1.0, (abs(heading) + 0.6) / abs(piece * curvature))
        curvature *= bernoulli(status, 0.8) * share
        skip = laying.lay_arc(scene, spine, pose, piece, curvature, skip)
        pose = laying.along_arc(pose, piece, curvature)
        done, heading = done + piece, heading + piece * curvature
    laying.finish_lane(scene, spine)
    return spine


@kernel
def _lay_road(
    scene: Scene, length: float, start: float, lanes: tuple[int, int], verge: float
) -> None:
    """Lane 0 is the spine. Then come the ego's side, from the left, and the oncoming one."""
    status, (own, oncoming) = scene.status, lanes
    width = uniform(status, 3.3, 3.8)
    spine = _lay_spine(scene, length, width)
    for number in range(own + oncoming):
        lane, back = laying.begin_lane(scene, width), number >= own
        d = -(number - own * back + 0.5) * width
        laying.lay_beside(scene, lane, spine, length * back, length * (not back), d)
        laying.finish_lane(scene, lane)
        lane.left = number if 0 < number < own else NONE
        lane.right = number + 2 if number < own - 1 else NONE
        lane.oncoming = number == 0 and oncoming > 0
    span = max(start - _BEHIND, 0.0), min(status.goal + VIEW, length)
    left, right = oncoming * width + 0.5, -own * width - verge
    laying.paint_along(scene, k.ASPHALT, spine, span, (left + right) / 2, (left - right) / 2)
    laying.mark_road(scene, spine, span, lanes, verge)
    for d in (left, right):
        laying.line_with_scenery(scene, spine, span, d, status.limit < 14.0)


@kernel
def _fill_lanes(scene: Scene, lanes: int, vehicles: int, spacing: float) -> None:
    """Traffic around the ego, with a slow vehicle ahead of it and often one that cuts in."""
    status, ego = scene.status, scene.users[EGO]
    cutting = 1 + (ego.lane if ego.lane < lanes else lanes - 2) if bernoulli(status, 0.7) else NONE
    for number in range(vehicles):
        lane, row = 1 + (ego.lane - 1 + number) % lanes, number // lanes
        # Rows go ahead, ahead and behind, in turn.
        place = -1 - row // 3 if row % 3 == 2 else 1 + row - row // 3
        s = ego.s + spacing * (place + uniform(status, -0.15, 0.15))
        s += 20.0 * (place > 0) if lane == ego.lane else -0.3 * spacing * (place > 0)
        pace = uniform(status, 0.75, 1.05) - 0.06 * (lane - 1)
        slow = number == 0
        speed = status.limit * (uniform(status, 0.55, 0.68) if slow else pace)
        user = add_user(scene, any_vehicle(status, 0.4 if slow else 0.08), lane, s, 0.0, speed)
        if lane == ego.lane and place < 0:
            user.speed = min(user.speed, ego.speed)
        if lane == cutting and row == 0:
            user.speed = user.desired_speed = user.amount = status.limit - uniform(status, 3.5, 6.0)
            user.act, user.cue = k.CUT_IN, uniform(status, 16.0, 26.0)


@kernel
def _add_crossers(scene: Scene, kind: int, s: float, lanes: tuple[int, int], width: float) -> None:
    status = scene.status
    right, left = -0.5 * width - 0.5, (lanes[0] + lanes[1] - 0.5) * width + 0.5
    speed = uniform(status, 1.1, 1.8) * (1.0 if kind == k.PEDESTRIAN else 1.9)
    back = max(uniform(status, 0.8, 2.0), uniform(status, 2.9, 3.6) * speed + right)
    d = right - back if bernoulli(status, 0.65) or lanes[0] > 1 else max(left + 1.0, back - right)
    way = abs(d) + (left if d < 0 else -right) + 2.0
    for number in range(1 + (kind != k.CYCLIST and bernoulli(status, 0.3))):
        add_crosser(scene, kind, s + 1.2 * number, d, speed * (1.0 - 0.1 * number), way)
    if kind == k.PEDESTRIAN and bernoulli(status, 0.5):
        route = scene.lanes[status.route]
        for stripe in range(int((left - right) / 1.2)):
            pose = pose_at(scene.points, route, s + 0.5, right + 0.9 + 1.2 * stripe)
            laying.add_block(scene, k.WHITE_LINE, pose, 1.8, 0.3)


@kernel
def _add_hazard(scene: Scene, family: int, s: float, lanes: tuple[int, int]) -> None:
    status, ego, lane = scene.status, scene.users[EGO], scene.status.route
    width = scene.lanes[lane].width
    crosses = family == n.CYCLIST and not status.passing
    if family == n.PEDESTRIAN or family == n.ANIMAL or crosses:
        kind = k.CYCLIST if crosses else k.ANIMAL if family == n.ANIMAL else k.PEDESTRIAN
        _add_crossers(scene, kind, s, lanes, width)
        return
    kind = k.CONE if family == n.ROAD_WORKS else k.DOOR if family == n.DOOR else k.DEBRIS
    if family == n.HEAVY_VEHICLE:
        kind = k.BUS if bernoulli(status, 0.5) else k.TRUCK
    add_obstacle(scene, k.CYCLIST if family == n.CYCLIST else kind, s, s - 0.4 * (s - ego.s))


@kernel
def either_side_scene(scene: Scene) -> None:
    """Draw a road of three free lanes, with a vehicle that stands in the ego's, the middle one.

    Its `amount` is the side that the expert leans to, and its `cue` the speed down to which the
    expert brakes first. Nothing shows either, so the same view has several right futures.
    """
    status = scene.status
    status.limit, status.passing = uniform(status, 10.0, 16.0), 1
    s = _BEHIND + 16.0 + status.limit * uniform(status, 3.0, 4.0)
    status.goal, status.seconds = s + 30.0, 2.6 * (s + 30.0 - _BEHIND) / status.limit + 8.0
    _lay_road(scene, status.goal + VIEW, _BEHIND, (3, 0), 0.5)
    status.route = 2
    add_ego(scene, _BEHIND)
    user = add_user(scene, any_vehicle(status, 0.3), status.route, s, 0.0, -1.0)
    user.amount = uniform(status, -1.2, 1.2)
    user.cue = uniform(status, 3.0, 6.0) if bernoulli(status, 0.3) else FAR


@kernel
def road_scene(scene: Scene, family: int, vehicles: int) -> None:
    """Draw the map, the ego and the traffic of a family that plays on a road.

    `vehicles` is how many `multilane` has, or -1 for any number.
    """
    status = scene.status
    multilane, leads = family == n.MULTILANE, family == n.FOLLOWING or family == n.FOLLOW_PICKUP
    fast = leads or family == n.ANIMAL
    status.limit = (
        uniform(status, 17.0, 27.0) if multilane else uniform(status, 9.0, 13 + 4.0 * fast)
    )
    crosses = family == n.PEDESTRIAN or family == n.ANIMAL
    crosses = crosses or (family == n.CYCLIST and bernoulli(status, 0.3))
    status.passing = not (multilane or leads or crosses)
    own = int(uniform(status, 2.0, 5.0)) if multilane else 1 + (not fast and bernoulli(status, 0.4))
    spacing = uniform(status, 0.75, 1.0) * MOST_SPACING
    vehicles = (vehicles if vehicles >= 0 else int(own * uniform(status, 2.0, 5.0))) * multilane
    rows = -(-vehicles // own)

    start = _BEHIND + spacing * (rows // 3)
    hazard = start + status.limit * uniform(status, 5.0, 7.5)
    length = status.limit * uniform(status, 12.0, 15.0)
    status.goal = start + length
    status.seconds = length / status.limit * (2.0 if multilane else 2.6) + 8.0
    road = max(status.goal + VIEW, start + spacing * (rows - rows // 3 + 1))
    lanes = own, 0 if multilane else 1
    _lay_road(scene, road, start, lanes, _PARKING if family == n.DOOR else 0.5)
    status.route = 1 + int(uniform(status, 0.0, 1.0) * own) if multilane else own
    ego = add_ego(scene, start)

    if multilane:
        _fill_lanes(scene, own, vehicles, spacing)
        return
    if leads:
        kind = k.PICKUP if family == n.FOLLOW_PICKUP else any_vehicle(status, 0.1)
        s = start + 10.0 + ego.speed * uniform(status, 1.0, 2.2)
        lead = add_user(scene, kind, status.route, s, 0.0, ego.speed * uniform(status, 0.6, 0.9))
        lead.act, lead.timer = k.WANDER, uniform(status, 0.5, 4.0)
    else:
        _add_hazard(scene, family, hazard, lanes)
    if own > 1 and bernoulli(status, 0.6):
        s = start + uniform(status, 0.0, 30.0)
        add_user(
            scene, any_vehicle(status, 0.0), 1, s, 0.0, status.limit * uniform(status, 0.8, 1.1)
        )
    first = road - start - status.limit * uniform(status, 3.0, 12.0)
    add_platoon(scene, own + 1, first, int(uniform(status, 0.0, 4.0 + 2.0 * leads)), 1.8 + leads)
