"""The expert's control, and its plan, which is where that control leads in a copy of the scene.

In the copy, lights keep their colour, nobody begins a lane change and no scripted event begins. So
the plan holds nothing that a driver could not predict.
"""

from typing import NamedTuple, Self

import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import clamp
from simgym.utils.arrays import Array

from ..model import car
from ..model import kinds as k
from ..model.geometry import moved, point_at, pose_at, pose_of, seen_from
from ..model.rules import shown, to_line
from ..model.scene import DT, EGO, NONE, Record, Scene, scene_of
from ..sim import tracking
from ..sim.traffic import advance
from . import causes as c
from .lateral import RANGE, Course, choose_course, steer
from .longitudinal import Pace, choose_pace, free_pace, smoothed

STYLES = ("rules", "log", "blind")
RULES, LOG, BLIND = k.codes(3)
_TICKS_A_WAYPOINT = round(1 / DT)
_SIDEWAYS_JERK = 2.0
"""It holds at high speed. In town, the wheel may turn faster."""
_CAUSE_TICKS = 20
"""What holds the expert back within this time is its cause now."""


class Plans(NamedTuple):
    """The expert's plans for a batch, with the codes of causes.py."""

    waypoints: Array
    """[envs, 5, 2], in metres."""
    logged: Array
    """[envs]: how many of the waypoints are a log's."""
    cause: Array
    subject: Array
    """The road user that is the cause, or -1."""
    longitudinal: Array
    lateral: Array

    @classmethod
    def empty(cls, count: int) -> Self:
        return cls(np.zeros((count, tracking.WAYPOINTS, 2)), *np.zeros((5, count), np.int64))


@kernel
def _decide(scene: Scene, blind: bool) -> tuple[float, float, Course, Pace]:
    ego = scene.users[EGO]
    course = Course(0.0, c.CLEAR, NONE) if blind else choose_course(scene)
    pace = free_pace(scene) if blind else choose_pace(scene, course)
    steering = car.steering_for(ego, steer(scene, course.aim)) - scene.status.bias
    most = car.steering_for(ego, _SIDEWAYS_JERK * DT / max(ego.speed - 8.0, 0.1) ** 2)
    steering = clamp(steering, scene.status.steering - most, scene.status.steering + most)
    return smoothed(ego, pace.acceleration), steering, course, pace


@kernel
def _read_log(scene: Scene, waypoints: Array) -> int:
    """After its log, the ego goes on along its route at its last speed."""
    ego, logged = scene.users[EGO], 0
    for number in range(tracking.WAYPOINTS):
        row = scene.status.clock - ego.log_start + (number + 1) * _TICKS_A_WAYPOINT
        state = scene.logs[ego.log + min(row, ego.log_count - 1)]
        pose, beyond = pose_of(state), (row - ego.log_count + 1) * DT
        if beyond > 0:
            route = scene.lanes[scene.status.route]
            onward = pose_at(scene.points, route, state.s + beyond * state.speed, 0.0)
            pose = onward if beyond * state.speed > 2.0 else moved(pose, beyond * state.speed, 0.0)
        waypoints[number, 0], waypoints[number, 1] = seen_from(pose_of(ego), pose[0], pose[1])
        logged += beyond <= 0
    return logged


@kernel
def control(
    scenes: Scene, style: int, waypoints: Array, followed: Array, actions: Array, ids: Array
) -> None:
    """Write the controls of the envs `ids` into `actions` [envs, 2].

    Where a log drives, its `waypoints` [envs, 5, 2] and their `PLAN` in `followed` [envs] are
    written too.
    """
    for env in ids:
        scene = scene_of(scenes, env)
        ego, log = scene.users[EGO], followed[env]
        if style == LOG and ego.log_count:
            _read_log(scene, waypoints[env])
            tracking.read_plan(ego, waypoints[env], log)
            acceleration, steering = log.acceleration, tracking.pursue(scene.status, ego, log)
        else:
            acceleration, steering, _, _ = _decide(scene, style == BLIND)
        car.to_action(ego, acceleration, steering, actions[env])


@kernel
def _begin_rollout(scene: Scene) -> None:
    """Freeze the lights and the scripts of a copied scene, and remove the users out of reach."""
    status, ego = scene.status, scene.users[EGO]
    status.in_rollout, status.bias = True, 0.0
    for index in range(status.users):
        user = scene.users[index]
        if (user.x - ego.x) ** 2 + (user.y - ego.y) ** 2 > RANGE**2:
            user.mode, user.log_count = k.ABSENT, 0


@kernel
def _first_conflicting(scene: Scene, ego: Record) -> int:
    """Of those to whom the ego gives way, the one who is furthest along."""
    own, found, least = scene.gates[ego.gate], NONE, 1e9
    for index in range(1, scene.status.users):
        other = scene.users[index]
        if other.mode == k.DRIVING and other.gate != NONE and own.conflicts >> other.gate & 1:
            gate = scene.gates[other.gate]
            gap = to_line(gate, other)
            if (gate.taken or (gate.rank > own.rank and gate.arrival < 30.0)) and gap < least:
                found, least = index, gap
    return int(found)


@kernel
def _name_cause(scene: Scene, course: Course, pace: Pace) -> tuple[int, int]:
    ego = scene.users[EGO]
    if pace.cause == c.GIVE_WAY:
        return pace.cause, _first_conflicting(scene, ego)
    if pace.cause == c.LIGHT and shown(scene, scene.gates[ego.gate].signal) == k.YELLOW:
        return c.YELLOW, NONE
    own_doing = pace.subject == course.subject or pace.cause <= c.BEND
    if course.cause != c.CLEAR and own_doing:
        return course.cause, course.subject
    return pace.cause, pace.subject


@kernel
def _longitudinal(speed: float, waypoints: Array) -> int:
    """By the mean speed in the third second."""
    later = np.hypot(waypoints[2, 0] - waypoints[1, 0], waypoints[2, 1] - waypoints[1, 1])
    if later < 1.0 and later < speed + 0.3:
        return int(c.STOP)
    return int(c.ACCELERATE if later > speed + 1 else c.DECELERATE if later < speed - 1 else c.KEEP)


@kernel
def _name_manoeuvre(scene: Scene, plans: Plans, env: int, aim: float, reached: float) -> None:
    """`aim` is the offset that the plan makes for, and `reached` its last s on the route."""
    status, ego, cause = scene.status, scene.users[EGO], plans.cause[env]
    lane, route = scene.lanes[ego.lane], scene.lanes[status.route]
    command = point_at(scene.points, route, status.progress).command
    here = pose_at(scene.points, route, status.progress, 0.0)
    there = pose_at(scene.points, route, reached, 0.0)
    turns = command != k.STRAIGHT and here[2] * there[2] + here[3] * there[3] < 0.95
    enters = ego.gate != NONE and reached > scene.gates[ego.gate].at
    lateral = c.STRAIGHT if enters and command == k.STRAIGHT else c.LANE_FOLLOW
    if cause == c.GIVE_WAY or cause == c.CROSSING:
        lateral = c.YIELD
    elif turns:
        lateral = c.LEFT_TURN if command == k.LEFT else c.RIGHT_TURN
    elif abs(aim) == lane.width and (lane.left if aim > 0 else lane.right) != NONE:
        lateral = c.CHANGE_LEFT if aim > 0 else c.CHANGE_RIGHT
    elif aim:
        lateral = c.OVERTAKE
    elif abs(ego.d) > 1.0 and (lane.left if ego.d > 0 else lane.right) != NONE:
        lateral = c.CHANGE_RIGHT if ego.d > 0 else c.CHANGE_LEFT
    plans.lateral[env] = lateral
    plans.longitudinal[env] = _longitudinal(ego.speed, plans.waypoints[env])
    if cause <= c.BEND and turns:
        plans.cause[env] = c.TURN
    elif cause == c.CLEAR and enters and to_line(scene.gates[ego.gate], ego) > 0:
        green = shown(scene, scene.gates[ego.gate].signal) == k.GREEN
        plans.cause[env] = c.GREEN if green else c.CLEAR


@kernel
def plan(scenes: Scene, style: int, copies: Scene, plans: Plans, ids: Array) -> None:
    """Fill in the rows `ids` of `plans`, by rolling the expert out in `copies` of `scenes`."""
    for env in ids:
        real, scene = scene_of(scenes, env), scene_of(copies, env)
        _begin_rollout(scene)
        start, ego, waypoints = pose_of(real.users[EGO]), scene.users[EGO], plans.waypoints[env]
        cause, subject, aim = c.CLEAR, NONE, 0.0
        for ticks in range(tracking.WAYPOINTS * _TICKS_A_WAYPOINT):
            acceleration, steering, course, pace = _decide(scene, style == BLIND)
            if ticks <= _CAUSE_TICKS and cause <= c.BEND:
                named = _name_cause(scene, course, pace)
                if named[0] > cause:
                    (cause, subject), aim = named, course.aim
            car.drive(scene.status, ego, acceleration, steering, DT)
            car.locate(scene)
            advance(scene)
            number = ticks // _TICKS_A_WAYPOINT
            waypoints[number, 0], waypoints[number, 1] = seen_from(start, ego.x, ego.y)
        if style == LOG and ego.log_count:
            plans.logged[env] = _read_log(real, waypoints)
        plans.cause[env], plans.subject[env] = cause, subject
        _name_manoeuvre(real, plans, env, aim, scene.status.progress)
