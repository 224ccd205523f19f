"""The families that play at a junction. The ego comes along arm 0."""

from simgym.jit import kernel

from ..model import kinds as k
from ..model.following import bend_speed, cruise
from ..model.scene import DT, Record, Scene
from ..model.spawning import add_ego, add_platoon, add_user, any_vehicle, bernoulli, uniform
from . import crossroads as c
from . import names as n

_YELLOW, _ALL_RED = 4.0, 2.0


@kernel
def _seconds_to(scene: Scene, ego: Record, s: float) -> float:
    """How long the ego would take if nothing were in its way."""
    start, speed, seconds = ego.s, ego.speed, 0.0
    while ego.s < s:
        desired = min(scene.status.limit, bend_speed(scene.points, scene.lanes[ego.lane], ego))
        ego.speed += cruise(ego.speed, desired, 3.0) * DT
        ego.s, seconds = ego.s + ego.speed * DT, seconds + DT
    ego.s, ego.speed = start, speed
    return seconds


@kernel
def _set_lights(scene: Scene, red: float, green: float) -> None:
    """The ego's road has red between two times, and the other road has green within them."""
    for tick in range(scene.colours.shape[1]):
        time = tick * DT
        own = k.GREEN if not red - _YELLOW <= time < green else k.YELLOW if time < red else k.RED
        other = k.GREEN if time < green - _ALL_RED - _YELLOW else k.YELLOW
        other = other if red + _ALL_RED <= time < green - _ALL_RED else k.RED
        scene.colours[0, tick] = scene.colours[2, tick] = own
        scene.colours[1, tick] = scene.colours[3, tick] = other


@kernel
def _add_stream(scene: Scene, arm: int, seconds: float, count: int, turning: float) -> None:
    """A platoon whose head reaches the line in `seconds`. The share `turning` of its cars turn."""
    status, first = scene.status, scene.status.users
    lane = c.lane_of(arm, c.INNER)
    at = scene.gates[scene.lanes[lane].gate].at
    add_platoon(scene, lane, at - 3.0 - 0.92 * status.limit * seconds, count, 1.3)
    for index in range(first, status.users):
        user = scene.users[index]
        # The lanes of a road with one lane a side are the same up to the line.
        single = scene.gates[user.gate].at == scene.gates[user.gate + 2].at
        if user.kind <= k.PICKUP and bernoulli(status, turning):
            user.lane += 2 if single and bernoulli(status, 0.6) else -1
            user.gate = scene.lanes[user.lane].gate


@kernel
def _choose_way(status: Record, family: int) -> int:
    if family == n.ONCOMING or family == n.NIGHT_LEFT_TURN or family == n.RAINY_STOP_LEFT:
        return int(c.TURNING_LEFT)
    if family == n.MULTILANE_RIGHT_TURN:
        return int(c.TURNING_RIGHT)
    if family == n.GREEN_LIGHT or family == n.EMERGENCY:
        return int(c.OUTER)
    draw = uniform(status, 0.0, 3.0)
    return int(c.TURNING_LEFT if draw < 1 else c.TURNING_RIGHT if draw < 2 else c.OUTER)


@kernel
def _add_ambulance(scene: Scene, meeting: float) -> None:
    status = scene.status
    arm, speed = 1 if bernoulli(status, 0.5) else 3, uniform(status, 10.0, 13.0)
    lane = c.lane_of(arm, c.INNER)
    gate = scene.gates[scene.lanes[lane].gate]
    crossing = gate.at + (gate.exit - gate.at) * (0.35 if arm == 1 else 0.65)
    add_user(scene, k.AMBULANCE, lane, crossing - speed * (meeting + 0.3), 0.0, speed)


@kernel
def junction_scene(scene: Scene, family: int) -> None:
    """Draw the map, the ego, the lights and the traffic of a family that plays at a junction."""
    status = scene.status
    status.limit = uniform(status, 9.0, 13.5)
    stops = family == n.STOP_SIGN or family == n.RAINY_STOP_LEFT
    across = family == n.ONCOMING or family == n.NIGHT_LEFT_TURN
    lights = not stops and (family != n.ONCOMING or bernoulli(status, 0.5))
    c.lay_junction(scene, family == n.MULTILANE_RIGHT_TURN, lights, 0 if stops else 1)
    status.route = c.lane_of(0, _choose_way(status, family))
    gate = scene.gates[scene.lanes[status.route].gate]
    ego = add_ego(scene, gate.at - status.limit * uniform(status, 4.5, 6.0))
    arrival = _seconds_to(scene, ego, gate.at - ego.half_length)
    middle = _seconds_to(scene, ego, (gate.at + gate.exit) / 2)
    status.goal, status.seconds = gate.exit + 25.0, arrival + 32.0

    red, green, draw = -9.0, -9.0, uniform(status, 0.0, 1.0)
    if family == n.LIGHTS and draw < 0.75:
        # It is red from the start, or turns red just before the ego would get there.
        red = -9.0 if draw < 0.5 else arrival - uniform(status, 0.2, 0.8)
        green = arrival + uniform(status, 0.5, 6.0) + 3.0 * (draw >= 0.5)
    elif family == n.LIGHTS and draw < 0.94:
        # It turns green for a car that waits at it.
        red, green = -9.0, arrival - uniform(status, 0.5, 1.5)
        add_user(scene, any_vehicle(status, 0.0), status.route, gate.at - 4.5, 0.0, 0.0)
        scene.users[status.users - 1].desired_speed = 0.6 * status.limit
    if lights:
        _set_lights(scene, red, green)
    if family == n.EMERGENCY:
        _add_ambulance(scene, middle)
        return
    for arm in range(1, c.ARMS):
        count, seconds, turning = int(uniform(status, 0.0, 3.0)), uniform(status, 3.5, 9.0), 0.3
        if across and arm == 2:
            # The platoon's head is timed to meet an ego that does not give way.
            count, turning = int(uniform(status, 2.0, 4.0)), 0.0
            seconds = middle - uniform(status, 0.3, 0.9)
            if bernoulli(status, 0.75):
                _add_stream(scene, arm, seconds - uniform(status, 2.2, 3.0), 1, 0.0)
        _add_stream(scene, arm, seconds, count, turning)
