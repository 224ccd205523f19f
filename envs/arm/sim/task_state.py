"""The task state of each env. It follows from the present state alone, whatever led there."""

import math
from typing import NamedTuple, Self

import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import Vec, apply, clamp, dot, put, squared_distance, sub
from simgym.utils.arrays import Array

from ..model import geometry as g
from ..model.kinematics import forward, yaw_of
from ..model.objects import EMPTY, MAX_OBJECTS
from .control import FINGER
from .state import ArmScene, is_present, position_of, surface_height, velocity_of

_GRIP_STIFFNESS, _GRIP_DAMPING, _GRIP_FORCE = 6000.0, 120.0, 40.0


class TaskState(NamedTuple):
    """What the gripper holds, where the objects are, and how far the task has come."""

    tool: Array
    """[envs, 4]: the tool's true point in metres and its yaw in radians, in the world."""
    held: Array
    """[envs]: the slot that the fingers squeeze, or `EMPTY`."""
    grip: Array
    """[envs, 3]: where that object is, in metres in the tool's frame."""
    over: Array
    """[envs, objects]: the bin that the object is in, or is falling into, or `EMPTY`."""
    settled: Array
    """[envs, objects]: whether it has come to rest there."""
    target: Array
    """[envs]: the slot to deal with now, or `EMPTY`. It is the held one, or else the nearest."""
    progress: Array
    """[envs]: 1 for each object in its bin, and a share of 1 for the target."""

    @classmethod
    def empty(cls, envs: int) -> Self:
        """Allocate the arrays for `envs` envs."""
        slot, each = np.zeros(envs, np.int64), np.zeros((envs, MAX_OBJECTS), np.int64)
        tool, grip = np.zeros((envs, 4)), np.zeros((envs, 3))
        return cls(tool, slot, grip, each, each.astype(bool), slot.copy(), np.zeros(envs))


def without_clutter(slots: Array) -> Array:
    """Return a copy of `slots` with `EMPTY` in place of each slot of clutter."""
    return np.where(slots < MAX_OBJECTS, slots, EMPTY)


@kernel
def squeeze(qpos: Array, qvel: Array, ctrl: Array) -> float:
    """Return the closing force of one env's gripper, as a share of its limit from -1 to 1."""
    force = _GRIP_STIFFNESS * (qpos[FINGER] - ctrl[FINGER]) + _GRIP_DAMPING * qvel[FINGER]
    return clamp(force / _GRIP_FORCE, -1.0, 1.0)


@kernel
def bin_under(scene: ArmScene, env: int, point: Vec) -> int:
    """Return the index of the bin whose walls enclose `point` from above, or `EMPTY`."""
    for index in range(scene.bins.shape[1]):
        x, y = point[0] - scene.bins[env, index, 0], point[1] - scene.bins[env, index, 1]
        if max(abs(x), abs(y)) < g.BIN_HALF:
            return index
    return EMPTY


@kernel
def is_pending(scene: ArmScene, now: TaskState, env: int, slot: int) -> bool:
    """Return whether an object has a bin, and is not yet in it or over it."""
    return bool(scene.goal[env, slot] != EMPTY and now.over[env, slot] != scene.goal[env, slot])


@kernel
def assess(scene: ArmScene, qpos: Array, qvel: Array, ctrl: Array, now: TaskState) -> None:
    """Fill `now` for every env. `qpos` [envs, nq] must hold the true joint angles."""
    for env in range(len(qpos)):
        tool, axes = forward(qpos[env])
        put(now.tool[env], 0, tool)
        now.tool[env, 3] = yaw_of(axes)
        pressing = squeeze(qpos[env], qvel[env], ctrl[env]) > 0.2 and abs(qvel[env, FINGER]) < 0.03
        now.held[env] = EMPTY
        put(now.grip[env], 0, (0.0, 0.0, 0.0))
        for slot in range(scene.shape.shape[1]):
            x, y, z = apply(axes, sub(position_of(qpos[env], slot), tool))
            radius, height = scene.radius[env, slot], scene.half_height[env, slot]
            between = abs(x) < 0.5 * radius and abs(y) < radius + g.FINGER_HALF_WIDTH
            fits = 0.3 * radius < qpos[env, FINGER] < 1.7 * radius
            if pressing and between and fits and -0.06 < z < height + g.FINGER_TIP:
                now.held[env] = slot
                put(now.grip[env], 0, (x, y, z))

        now.target[env], now.progress[env], nearest = now.held[env], 0.0, math.inf
        for slot in range(MAX_OBJECTS):
            now.over[env, slot], now.settled[env, slot] = EMPTY, False
            if slot >= scene.shape.shape[1] or not is_present(scene, env, slot):
                continue
            point, velocity = position_of(qpos[env], slot), velocity_of(qvel[env], slot)
            if slot != now.held[env]:
                now.over[env, slot] = bin_under(scene, env, point)
            let_go = point[2] < g.BIN_HEIGHT or squared_distance(point, tool) > 0.06**2
            resting = let_go and point[2] < 0.14 and dot(velocity, velocity) < 0.1**2
            now.settled[env, slot] = resting and now.over[env, slot] != EMPTY
            if not is_pending(scene, now, env, slot):
                now.progress[env] += scene.goal[env, slot] != EMPTY
            elif now.held[env] == EMPTY:
                distance = math.hypot(point[0] - tool[0], point[1] - tool[1])
                if distance < nearest:
                    now.target[env], nearest = slot, distance
        if now.target[env] != EMPTY and scene.goal[env, now.target[env]] != EMPTY:
            now.progress[env] += _share_done(scene, now, env, tool, qpos[env])


@kernel
def _share_done(scene: ArmScene, now: TaskState, env: int, tool: Vec, qpos: Array) -> float:
    """Return the target's progress. It rises through reaching (to 0.25), holding (0.4), lifting
    (0.55) and carrying (0.8)."""
    slot = now.target[env]
    point, place = position_of(qpos, slot), scene.bins[env, scene.goal[env, slot]]
    if now.held[env] != slot:
        distance = math.sqrt(squared_distance(point, tool))
        return 0.25 - 0.15 * math.tanh(distance / 0.4) - 0.1 * math.tanh(distance / 0.04)
    bottom = point[2] - scene.half_height[env, slot] - surface_height(scene, env)
    lifted = clamp(bottom / max(0.08, scene.obstacle_height[env]), 0.0, 1.0)
    distance = math.hypot(point[0] - place[0], point[1] - place[1])
    return 0.4 + lifted * (0.4 - 0.25 * min(distance / 0.5, 1.0))
