"""The expert. It has no memory, so it can label any state, whoever brought the arm there."""

import math
from typing import NamedTuple, Self

import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import Vec, add, clamp, put, sub, vec
from simgym.utils.arrays import Array

from ..language.words import SUBGOALS
from ..model import geometry as g
from ..model.kinematics import forward, yaw_of
from ..model.objects import EMPTY
from ..sim.control import FINGER, SERVO_LAG, STEP_METRES, STEP_YAW, commanded
from ..sim.state import ArmScene, has_belt, is_on_belt, object_slots, position_of
from ..sim.task_state import TaskState
from .grasping import choose_grasp, free_place, place_in_bin

REACH, GRASP, LIFT, CARRY, RELEASE, RETURN, WAIT, FINISH = range(len(SUBGOALS))
WAYPOINTS = 5
OPEN, CLOSE = -1.0, 1.0

# Heights of the tool point above the table or the belt.
_LOW, _HOVER, _CARRY = 0.065, 0.11, 0.13
_OBSTACLE_MARGIN, _OBSTACLE_ZONE = 0.06, 0.085
"""How far above the obstacle the tool point passes, and from how far to either side."""
_YAW_ARM = 0.04
"""Turns an error of yaw into the error that it makes at a finger."""


class Plan(NamedTuple):
    """What the expert does next in each env."""

    action: Array
    """[envs, 5]: the Cartesian action."""
    subgoal: Array
    """[envs]: an index of `SUBGOALS`."""
    waypoints: Array
    """[envs, 5, 3], in metres in the world: over the object, at it, lifted, over its place, and
    where it is let go. Those that have been passed are where the tool is now."""

    @classmethod
    def empty(cls, envs: int) -> Self:
        """Allocate the arrays for `envs` envs."""
        return cls(np.zeros((envs, 5)), np.zeros(envs, np.int64), np.zeros((envs, WAYPOINTS, 3)))


@kernel
def plan(scene: ArmScene, now: TaskState, qpos: Array, ctrl: Array, out: Plan) -> None:
    """Fill `out` for every env. `qpos` holds the encoders' readings, and `now` the true pose."""
    for env in range(len(qpos)):
        # Where the tool will come to rest, since it trails its servos' targets.
        point, yaw = commanded(qpos[env], ctrl[env])
        measured, axes = forward(qpos[env])
        tool = vec(now.tool[env], 0)
        point, yaw = add(point, sub(tool, measured)), yaw + now.tool[env, 3] - yaw_of(axes)
        for index in range(WAYPOINTS):
            put(out.waypoints[env, index], 0, tool)
        out.action[env, 3] = 0.0
        if now.held[env] != EMPTY:
            _deliver(scene, now, env, qpos[env], point, out)
        elif now.target[env] != EMPTY:
            _fetch(scene, now, env, qpos[env], point, yaw, out)
        else:
            _stand_by(scene, env, point, out)


@kernel
def _fetch(
    scene: ArmScene, now: TaskState, env: int, qpos: Array, point: Vec, yaw: float, out: Plan
) -> None:
    slot = now.target[env]
    x, y, z = position_of(qpos, slot)
    on_belt = is_on_belt(scene, env, (x, y, z))
    top, speed = (g.BELT_TOP, scene.belt_speed[env]) if on_belt else (0.0, 0.0)
    y, z = y + speed * SERVO_LAG, max(z, top + g.REACH_LOW[2])
    x, y = clamp(x, g.REACH_LOW[0], g.REACH_HIGH[0]), clamp(y, g.REACH_LOW[1], g.REACH_HIGH[1])
    wanted_yaw, gap = choose_grasp(scene, env, slot, qpos, yaw)
    off = math.hypot(x - point[0], y - point[1]) + _YAW_ARM * abs(wanted_yaw - yaw)

    # A grasp under way gets more leeway, so that it is not given up and begun again.
    down, leeway = point[2] - z, 0.016 if qpos[FINGER] < gap / 2 - 0.004 else 0.008
    closing = off < leeway and abs(down) < leeway
    hover = max(top + _HOVER, z + 0.07)
    blocked = qpos[FINGER] < scene.radius[env, slot] + 0.002 and down > 0.02
    height = z + (hover - z) * (1.0 if blocked else clamp((off - leeway) / 0.025, 0.0, 1.0))
    _move(scene, env, point, (x, y, height), top, 0.012, out)
    out.action[env, 1] = clamp(out.action[env, 1] + speed * g.CONTROL_DT / STEP_METRES, -1.0, 1.0)
    pace = 1.0 if point[2] > top + _LOW + 0.02 else 0.4
    out.action[env, 3] = clamp((wanted_yaw - yaw) / STEP_YAW, -pace, pace)
    out.action[env, 4] = CLOSE if closing else 1 - 2 * gap / g.STROKE

    out.subgoal[env] = GRASP if off < 0.03 else REACH
    if out.subgoal[env] == REACH:
        put(out.waypoints[env, 0], 0, (x, y, hover))
    put(out.waypoints[env, 1], 0, (x, y, z))
    _mark_delivery(scene, env, (x, y, z), place_in_bin(scene, env, slot, qpos), LIFT, out)


@kernel
def _deliver(scene: ArmScene, now: TaskState, env: int, qpos: Array, point: Vec, out: Plan) -> None:
    slot, tool = now.held[env], vec(now.tool[env], 0)
    wanted, top = scene.goal[env, slot] != EMPTY, g.BELT_TOP * has_belt(scene, env)
    offset = sub(tool, position_of(qpos, slot))
    if wanted:
        x, y, z = place_in_bin(scene, env, slot, qpos)
        place = x + offset[0], y + offset[1], z + max(offset[2], 0.0)
    else:
        x, y = free_place(scene, env, slot, qpos, tool)
        place = x, y, top + scene.half_height[env, slot] + offset[2] + 0.012
    off = math.hypot(place[0] - point[0], place[1] - point[1])
    cruise = max(top + _CARRY + max(offset[2], 0.0), place[2])
    height = place[2] + (cruise - place[2]) * clamp((off - 0.015) / 0.04, 0.0, 1.0)
    _move(scene, env, point, (place[0], place[1], height), top, 0.02 * (off < 0.03), out)
    there = off < 0.02 and point[2] < place[2] + (0.03 if wanted else 0.008)
    out.action[env, 4] = OPEN if there else CLOSE

    stage = RELEASE if off < 0.04 else CARRY if point[2] > top + _HOVER else LIFT
    out.subgoal[env] = stage if wanted else RETURN
    _mark_delivery(scene, env, tool, place, stage, out)


@kernel
def _mark_delivery(
    scene: ArmScene, env: int, start: Vec, place: Vec, first: int, out: Plan
) -> None:
    """Fill the last three waypoints from `first` on. Their indices are their subgoals'."""
    height = max(_CARRY, scene.obstacle_height[env] + _OBSTACLE_MARGIN)
    if first <= LIFT:
        put(out.waypoints[env, LIFT], 0, (start[0], start[1], height))
    if first <= CARRY:
        put(out.waypoints[env, CARRY], 0, (place[0], place[1], height))
    put(out.waypoints[env, RELEASE], 0, place)


@kernel
def _stand_by(scene: ArmScene, env: int, point: Vec, out: Plan) -> None:
    """Go home, since the work is done or its object has been taken away."""
    out.subgoal[env], out.action[env, 4], goal = FINISH, OPEN, g.HOME
    for slot in range(object_slots(scene)):
        if scene.away[env, slot] and scene.goal[env, slot] != EMPTY:
            out.subgoal[env] = WAIT
    _move(scene, env, point, goal, 0.0, 0.0, out)
    for index in range(WAYPOINTS):
        put(out.waypoints[env, index], 0, goal)


@kernel
def _move(
    scene: ArmScene, env: int, point: Vec, goal: Vec, top: float, creep: float, out: Plan
) -> None:
    """Head for `goal`. Among the objects, go sideways by at most `creep` a step."""
    x, y, z = sub(goal, point)
    pace = creep + (STEP_METRES - creep) * clamp((point[2] - top - _LOW) / 0.035, 0.0, 1.0)
    share = min(1.0, pace / (math.hypot(x, y) + 1e-9))
    x, y = x * share, y * share
    if has_belt(scene, env):
        x, z = _over_obstacle(scene.obstacle_height[env] + _OBSTACLE_MARGIN, point, goal, x, z)
    z = clamp(z, -STEP_METRES, STEP_METRES)
    put(out.action[env], 0, (x / STEP_METRES, y / STEP_METRES, z / STEP_METRES))


@kernel
def _over_obstacle(safe: float, point: Vec, goal: Vec, x: float, z: float) -> tuple[float, float]:
    """Return the step's `x` and `z`, changed to stay out of the wall's zone until high enough."""
    start, end = point[0] - g.OBSTACLE_X, goal[0] - g.OBSTACLE_X
    if min(start, end) > _OBSTACLE_ZONE or max(start, end) < -_OBSTACLE_ZONE:
        return x, z
    if start * end > 0.0 and abs(end) > 0.035 and abs(start - end) < 0.02:
        return x, z  # down to something that lies beside the obstacle
    if point[2] < safe - 0.02 and start * x < 0.0:
        x = math.copysign(min(abs(x), max(abs(start) - _OBSTACLE_ZONE, 0.0)), x)
    return x, max(z, safe - point[2])
