"""The task state of each env. It follows from the present state alone, whatever led there."""

import math
from typing import NamedTuple, Self

import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import Vec, apply, clamp, dot, put, squared_distance, sub
from simgym.utils.arrays import Array

from ..model.geometry import GRIP_DAMPING, GRIP_STIFFNESS, Dimensions
from ..model.kinds import distance_to_box, half_extent
from ..model.kinematics import forward, yaw_of
from ..model.objects import EMPTY, MAX_OBJECTS, OWN
from ..model.ur5e import Axes
from .state import ArmScene, is_present, orientation_of, position_of, velocity_of

_LATER = 100.0
"""In metres, how much further away an object of the next turn is taken to be."""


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
    """[envs, objects]: whether it has come to rest there, having begun elsewhere."""
    target: Array
    """[envs]: the slot to deal with now, or `EMPTY`. It is the held one, or else the nearest
    whose turn it is."""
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
def squeeze(dims: Dimensions, qpos: Array, qvel: Array, ctrl: Array) -> float:
    """Return the closing force of one env's gripper, as a share of its limit from -1 to 1."""
    finger = dims.joints
    force = GRIP_STIFFNESS * (qpos[finger] - ctrl[finger]) + GRIP_DAMPING * qvel[finger]
    return clamp(force / dims.fine, -1.0, 1.0)


@kernel
def is_in_bin(scene: ArmScene, env: int, index: int, point: Vec) -> bool:
    """Return whether a bin's walls enclose `point` from above."""
    x, y = point[0] - scene.bins[env, index, 0], point[1] - scene.bins[env, index, 1]
    return bool(abs(x) < scene.dims.bin_half[index, 0] and abs(y) < scene.dims.bin_half[index, 1])


@kernel
def bin_under(scene: ArmScene, env: int, point: Vec) -> int:
    """Return the index of the bin that `point` is in or over, or `EMPTY`."""
    for index in range(scene.bins.shape[1]):
        if is_in_bin(scene, env, index, point):
            return index
    return EMPTY


@kernel
def distance_to_own(scene: ArmScene, env: int, slot: int, qpos: Array, point: Vec) -> float:
    """Return how far `point` is outside the box around an object of the user's."""
    kind, offset = (
        scene.kinds[scene.shape[env, slot] - OWN],
        sub(point, position_of(scene, qpos, slot)),
    )
    return distance_to_box(kind, orientation_of(scene, qpos, slot), offset)


@kernel
def is_pending(scene: ArmScene, now: TaskState, env: int, slot: int) -> bool:
    """Return whether an object has a bin, and is not yet in it or over it."""
    return bool(scene.goal[env, slot] != EMPTY and now.over[env, slot] != scene.goal[env, slot])


@kernel
def assess(scene: ArmScene, qpos: Array, qvel: Array, ctrl: Array, now: TaskState) -> None:
    """Fill `now` for every env. `qpos` [envs, nq] must hold the true joint angles."""
    dims, finger = scene.dims, scene.dims.joints
    for env in range(len(qpos)):
        tool, axes = forward(dims, qpos[env], qpos[env, finger])
        put(now.tool[env], 0, tool)
        now.tool[env, 3], now.held[env] = yaw_of(axes), EMPTY
        put(now.grip[env], 0, (0.0, 0.0, 0.0))
        force = squeeze(dims, qpos[env], qvel[env], ctrl[env])
        if force > 0.2 and abs(qvel[env, finger]) < 0.03 * dims.fine:
            _find_held(scene, now, env, qpos[env], tool, axes)

        now.target[env], now.progress[env], nearest = now.held[env], 0.0, math.inf
        for slot in range(MAX_OBJECTS):
            now.over[env, slot], now.settled[env, slot] = EMPTY, False
            if slot >= scene.shape.shape[1] or not is_present(scene, env, slot):
                continue
            point, velocity = (
                position_of(scene, qpos[env], slot),
                velocity_of(scene, qvel[env], slot),
            )
            if slot != now.held[env]:
                now.over[env, slot] = bin_under(scene, env, point)
            above = point[2] - dims.bin_height[max(now.over[env, slot], 0)]
            let_go = above < 0.0 or squared_distance(point, tool) > (0.06 * dims.fine) ** 2
            is_low = above < 0.085 * dims.fine + 2 * dims.hang
            resting = let_go and is_low and dot(velocity, velocity) < 0.1**2
            now.settled[env, slot] = resting and now.over[env, slot] not in (
                EMPTY,
                scene.home[env, slot] - 1,
            )
            if not is_pending(scene, now, env, slot):
                now.progress[env] += scene.goal[env, slot] != EMPTY
            elif now.held[env] == EMPTY:
                distance = math.hypot(point[0] - tool[0], point[1] - tool[1])
                distance += _LATER * scene.turn[env, slot]
                if distance < nearest:
                    now.target[env], nearest = slot, distance
        if now.target[env] != EMPTY and scene.goal[env, now.target[env]] != EMPTY:
            now.progress[env] += _share_done(scene, now, env, tool, qpos[env])


@kernel
def _share_done(scene: ArmScene, now: TaskState, env: int, tool: Vec, qpos: Array) -> float:
    """Return the target's progress. It rises through reaching (to 0.25), holding (0.4), lifting
    (0.55) and carrying (0.8)."""
    slot, fine = now.target[env], scene.dims.fine
    point, place = position_of(scene, qpos, slot), scene.bins[env, scene.goal[env, slot]]
    if now.held[env] != slot:
        distance = math.sqrt(squared_distance(point, tool)) / fine
        return 0.25 - 0.15 * math.tanh(distance / 0.4) - 0.1 * math.tanh(distance / 0.04)
    bottom = point[2] - scene.half_height[env, slot] - scene.dims.belt_top
    lifted = clamp(bottom / max(0.08 * fine, scene.obstacle_height[env]), 0.0, 1.0)
    distance = math.hypot(point[0] - place[0], point[1] - place[1]) / fine
    return 0.4 + lifted * (0.4 - 0.25 * min(distance / 0.5, 1.0))


@kernel
def _find_held(
    scene: ArmScene, now: TaskState, env: int, qpos: Array, tool: Vec, axes: Axes
) -> None:
    """Find what is between fingers that press."""
    dims, half_gap, nearest = scene.dims, qpos[scene.dims.joints], scene.dims.finger_tip
    for slot in range(scene.shape.shape[1]):
        x, y, z = apply(axes, sub(position_of(scene, qpos, slot), tool))
        if scene.shape[env, slot] >= OWN:
            distance = distance_to_own(scene, env, slot, qpos, tool)
            kind = scene.kinds[scene.shape[env, slot] - OWN]
            # Fingers that scrape the table press too, and are still far apart.
            fits = half_gap < half_extent(kind, orientation_of(scene, qpos, slot), axes[0]) + 0.002
            is_held = fits and distance < nearest
            nearest = distance if is_held else nearest
        else:
            radius, height = scene.radius[env, slot], scene.half_height[env, slot]
            between = abs(x) < 0.5 * radius and abs(y) < radius + dims.finger_half_width
            fits = 0.3 * radius < half_gap < 1.7 * radius
            is_held = between and fits and -0.06 < z < height + dims.finger_tip
        if is_held:
            now.held[env] = slot
            put(now.grip[env], 0, (x, y, z))
