"""The expert. It has no memory, so it can label any state, whoever brought the arm there."""

import math
from typing import NamedTuple, Self

import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import Vec, add, clamp, put, sub, vec
from simgym.utils.arrays import Array

from ..language.words import SUBGOALS
from ..model import geometry as g
from ..model.kinematics import forward, within_reach, yaw_of
from ..model.objects import EMPTY, OWN
from ..sim.control import STEP_YAW, commanded
from ..sim.state import ArmScene, is_on_belt, object_slots, position_of
from ..sim.task_state import TaskState, bin_under, distance_to_own
from .grasping import choose_grasp
from .own_grasps import choose_own_grasp
from .placing import free_place, place_in_bin, turn_to_fit

REACH, GRASP, LIFT, CARRY, RELEASE, RETURN, WAIT, FINISH = range(len(SUBGOALS))
WAYPOINTS = 5
OPEN, CLOSE = -1.0, 1.0

# Lengths in this file are those of the built-in cell, and `dims.fine` scales them.
_LOW, _HOVER = 0.065, 0.11
"""Heights of the tool point above the table or the belt."""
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
    width: Array
    """[envs]: the width in metres of the object to fetch, where the fingers are to meet it."""

    @classmethod
    def empty(cls, envs: int) -> Self:
        """Allocate the arrays for `envs` envs."""
        subgoals, waypoints = np.zeros(envs, np.int64), np.zeros((envs, WAYPOINTS, 3))
        return cls(np.zeros((envs, 5)), subgoals, waypoints, np.zeros(envs))


@kernel
def plan(scene: ArmScene, now: TaskState, qpos: Array, ctrl: Array, out: Plan) -> None:
    """Fill `out` for every env. `qpos` holds the encoders' readings, and `now` the true pose."""
    for env in range(len(qpos)):
        # Where the tool will come to rest, since it trails its servos' targets.
        point, yaw = commanded(scene.dims, qpos[env], ctrl[env])
        measured, axes = forward(scene.dims, qpos[env], qpos[env, scene.dims.joints])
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
        if now.held[env] == EMPTY and scene.dims.first_shape:
            _leave_the_bin(scene, now, env, qpos[env], tool, out)


@kernel
def _leave_the_bin(
    scene: ArmScene, now: TaskState, env: int, qpos: Array, tool: Vec, out: Plan
) -> None:
    """Keep the fingers from striking an object of the user's that they have just let go."""
    dims, under, target = scene.dims, bin_under(scene, env, tool), now.target[env]
    if under == EMPTY or (target != EMPTY and now.over[env, target] == under):
        return
    out.action[env, 2], tips = (
        max(out.action[env, 2], 0.0),
        (tool[0], tool[1], tool[2] - dims.finger_tip),
    )
    for slot in range(object_slots(scene)):
        is_near = (
            now.over[env, slot] == under
            and distance_to_own(scene, env, slot, qpos, tips) < 0.015 * dims.fine
        )
        if is_near and tool[2] < dims.reach_high[2] - 0.01:
            put(out.action[env], 0, (0.0, 0.0, 0.4))
            out.action[env, 3], out.action[env, 4] = 0.0, OPEN


@kernel
def _fetch(
    scene: ArmScene, now: TaskState, env: int, qpos: Array, point: Vec, yaw: float, out: Plan
) -> None:
    slot, dims, fine = now.target[env], scene.dims, scene.dims.fine
    x, y, z = position_of(scene, qpos, slot)
    on_belt = is_on_belt(scene, (x, y, z))
    top, speed = (dims.belt_top, scene.belt_speed[env]) if on_belt else (0.0, 0.0)
    if scene.shape[env, slot] >= OWN:
        (x, y, z), wanted_yaw, width, gap = choose_own_grasp(scene, env, slot, qpos, point, yaw)
    else:
        width, (wanted_yaw, gap) = (
            2 * scene.radius[env, slot],
            choose_grasp(scene, env, slot, qpos, yaw),
        )
    x, y, _ = within_reach(dims, (x, y + speed * g.SERVO_LAG, z))
    z, half_gap, out.width[env] = max(z, top + dims.reach_low[2]), qpos[dims.joints], width
    off = math.hypot(x - point[0], y - point[1]) + _YAW_ARM * fine * abs(wanted_yaw - yaw)

    # A grasp under way gets more leeway, so that it is not given up and begun again.
    down, is_under_way = point[2] - z, half_gap < gap / 2 - 0.004 * fine
    leeway = 0.016 * fine if is_under_way else min(0.008 * fine, (dims.stroke - width) / 2)
    closing = off < leeway and -leeway < down < _depth_leeway(scene, env, slot, leeway)
    hover = max(top + _HOVER * fine + dims.raised, z + 0.07 * fine)
    blocked = half_gap < width / 2 + 0.002 * fine and down > 0.02 * fine
    height = z + (hover - z) * (
        1.0 if blocked else clamp((off - leeway) / (0.025 * fine), 0.0, 1.0)
    )
    if scene.shape[env, slot] >= OWN and off > max(leeway, 0.35 * (gap - width)):
        # A finger would land on it, and might tip it over.
        clear = 2 * position_of(scene, qpos, slot)[2] - top + dims.finger_tip + 0.004
        height = max(height, clear) if point[2] > clear - 0.008 else height
    _move(scene, env, point, (x, y, height), top, 0.012 * fine, out)
    drift = speed * g.CONTROL_DT / dims.step_metres
    out.action[env, 1] = clamp(out.action[env, 1] + drift, -1.0, 1.0)
    pace = 1.0 if point[2] > top + _LOW * fine + dims.raised + 0.02 * fine else 0.4
    out.action[env, 3] = clamp((wanted_yaw - yaw) / STEP_YAW, -pace, pace)
    out.action[env, 4] = CLOSE if closing else 1 - 2 * gap / dims.stroke

    out.subgoal[env] = GRASP if off < 0.03 * fine else REACH
    if out.subgoal[env] == REACH:
        put(out.waypoints[env, 0], 0, (x, y, hover))
    put(out.waypoints[env, 1], 0, (x, y, z))
    _mark_delivery(scene, env, (x, y, z), place_in_bin(scene, env, slot, qpos), LIFT, out)


@kernel
def _depth_leeway(scene: ArmScene, env: int, slot: int, leeway: float) -> float:
    """Over a flat object, the fingers must be nearly down before they close."""
    is_own = scene.shape[env, slot] >= OWN
    return float(min(leeway, max(scene.half_height[env, slot], 0.002)) if is_own else leeway)


@kernel
def _deliver(scene: ArmScene, now: TaskState, env: int, qpos: Array, point: Vec, out: Plan) -> None:
    slot, tool, dims, fine = now.held[env], vec(now.tool[env], 0), scene.dims, scene.dims.fine
    wanted, top = scene.goal[env, slot] != EMPTY, dims.belt_top
    offset, turn = sub(tool, position_of(scene, qpos, slot)), 0.0
    if wanted:
        x, y, z = place_in_bin(scene, env, slot, qpos)
        place = x + offset[0], y + offset[1], z + max(offset[2], 0.0)
        turn = turn_to_fit(scene, env, slot, qpos, now.tool[env, 3])
    else:
        x, y = free_place(scene, env, slot, qpos, tool)
        place = x, y, top + scene.half_height[env, slot] + offset[2] + 0.012 * fine
    x, y, z = within_reach(dims, place)
    place = x, y, min(z, place[2])
    off = math.hypot(x - point[0], y - point[1]) + _YAW_ARM * fine * abs(turn)
    # An object of the user's is lifted clear of all others before it goes sideways.
    floor = top + dims.hang + (max(offset[2], 0.0) + 0.028 * fine) * (scene.shape[env, slot] >= OWN)
    cruise = max(
        top + g.CARRY_HEIGHT * fine + dims.raised + dims.hang + max(offset[2], 0.0), place[2]
    )
    height = place[2] + (cruise - place[2]) * clamp((off / fine - 0.015) / 0.04, 0.0, 1.0)
    _move(scene, env, point, (x, y, height), floor, 0.02 * fine * (off < 0.03 * fine), out)
    is_clear = point[2] > top + dims.hang + _HOVER * fine + dims.raised
    if is_clear or off < 0.04 * fine:
        out.action[env, 3] = clamp(0.7 * turn / STEP_YAW, -1.0, 1.0)
    there = off < 0.02 * fine and point[2] < place[2] + (0.03 if wanted else 0.008) * fine
    out.action[env, 4] = OPEN if there else CLOSE

    stage = RELEASE if off < 0.04 * fine else CARRY if is_clear else LIFT
    out.subgoal[env] = stage if wanted else RETURN
    _mark_delivery(scene, env, tool, place, stage, out)


@kernel
def _over_the_wall(scene: ArmScene, env: int) -> float:
    """Return the height at which the tool point passes the wall."""
    dims = scene.dims
    return float(scene.obstacle_height[env] + g.WALL_MARGIN * dims.fine + 2 * dims.hang)


@kernel
def _mark_delivery(
    scene: ArmScene, env: int, start: Vec, place: Vec, first: int, out: Plan
) -> None:
    """Fill the last three waypoints from `first` on. Their indices are their subgoals'."""
    height = max(g.CARRY_HEIGHT * scene.dims.fine + scene.dims.raised, _over_the_wall(scene, env))
    if first <= LIFT:
        put(out.waypoints[env, LIFT], 0, (start[0], start[1], height))
    if first <= CARRY:
        put(out.waypoints[env, CARRY], 0, (place[0], place[1], height))
    put(out.waypoints[env, RELEASE], 0, place)


@kernel
def _stand_by(scene: ArmScene, env: int, point: Vec, out: Plan) -> None:
    """Go home, since the work is done or its object has been taken away."""
    out.subgoal[env], out.action[env, 4], goal = FINISH, OPEN, vec(scene.dims.home, 0)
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
    (x, y, z), dims, step = sub(goal, point), scene.dims, scene.dims.step_metres
    above = point[2] - top - _LOW * dims.fine - dims.raised
    pace = creep + (step - creep) * clamp(above / (0.035 * dims.fine), 0.0, 1.0)
    share = min(1.0, pace / (math.hypot(x, y) + 1e-9))
    x, y = x * share, y * share
    if scene.obstacle_height[env] > 0.0:
        x, z = _over_obstacle(dims, _over_the_wall(scene, env), point, goal, x, z)
    put(out.action[env], 0, (x / step, y / step, clamp(z, -step, step) / step))


@kernel
def _over_obstacle(
    dims: g.Dimensions, safe: float, point: Vec, goal: Vec, x: float, z: float
) -> tuple[float, float]:
    """Return the step's `x` and `z`, changed to stay out of the wall's zone until high enough."""
    start, end, zone = point[0] - dims.obstacle_x, goal[0] - dims.obstacle_x, dims.obstacle_zone
    if min(start, end) > zone or max(start, end) < -zone:
        return x, z
    if start * end > 0.0 and abs(end) > 0.035 * dims.fine and abs(start - end) < 0.02 * dims.fine:
        return x, z  # down to something that lies beside the obstacle
    if point[2] < safe - 0.02 * dims.fine and start * x < 0.0:
        x = math.copysign(min(abs(x), max(abs(start) - zone, 0.0)), x)
    return x, max(z, safe - point[2])
