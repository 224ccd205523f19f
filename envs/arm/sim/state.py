"""What each env's episode is about, beside its physics, as arrays for the kernels."""

import math
from typing import NamedTuple, Self

import numpy as np

from simgym.envs.arm.language.words import INSTRUCTION_TOKENS, MAX_BYTES, REASON_TOKENS
from simgym.envs.arm.model.geometry import BELT_HALF_WIDTH, BELT_TOP, BELT_X
from simgym.envs.arm.model.objects import BINS, EMPTY, MAX_OBJECTS
from simgym.jit import kernel
from simgym.jit.spatial import Quat, Vec, matrix, quat, vec
from simgym.utils.arrays import Array

ROBOT_JOINTS = 8


class ArmScene(NamedTuple):
    """The first `MAX_OBJECTS` slots hold objects, and any others clutter."""

    shape: Array
    """[envs, slots], or `EMPTY`."""
    colour: Array
    radius: Array
    half_height: Array
    away: Array
    """[envs, slots]: whether the object has been taken out of the scene for now."""
    goal: Array
    """[envs, slots]: the bin that the object belongs in, or `EMPTY`."""
    reason: Array
    """[envs, objects, tokens]: the part of the instruction that sends it there."""
    bins: Array
    """[envs, bins, 2]"""
    obstacle_height: Array
    """[envs], and 0 where there is no conveyor."""
    belt_speed: Array
    instruction: Array
    """[envs, tokens]"""
    text: Array
    """[envs, bytes]: the instruction in UTF-8."""

    @classmethod
    def empty(cls, envs: int, slots: int) -> Self:
        arrays = (
            *(np.full((envs, slots), value) for value in (EMPTY, 0, 0.0, 0.0, False, EMPTY)),
            np.zeros((envs, MAX_OBJECTS, REASON_TOKENS), np.int64),
            np.zeros((envs, len(BINS), 2)),
            np.zeros(envs),
            np.zeros(envs),
            np.zeros((envs, INSTRUCTION_TOKENS), np.int64),
            np.zeros((envs, MAX_BYTES), np.uint8),
        )
        return cls._make(arrays)


@kernel
def is_present(scene: ArmScene, env: int, slot: int) -> bool:
    return bool(scene.shape[env, slot] != EMPTY and not scene.away[env, slot])


@kernel
def object_slots(scene: ArmScene) -> int:
    """How many slots come before those of clutter."""
    return int(min(scene.shape.shape[1], MAX_OBJECTS))


@kernel
def has_belt(scene: ArmScene, env: int) -> bool:
    return bool(scene.obstacle_height[env] > 0.0)


@kernel
def is_on_belt(scene: ArmScene, env: int, point: Vec) -> bool:
    """Return whether the env has a belt, and `point` lies within its width."""
    return has_belt(scene, env) and abs(point[0] - BELT_X) < BELT_HALF_WIDTH


@kernel
def surface_height(scene: ArmScene, env: int) -> float:
    """Return the height in metres of the surface on which the env's objects start."""
    return BELT_TOP * has_belt(scene, env)


@kernel
def position_of(qpos: Array, slot: int) -> Vec:
    return vec(qpos, ROBOT_JOINTS + 7 * slot)


@kernel
def orientation_of(qpos: Array, slot: int) -> Quat:
    return quat(qpos, ROBOT_JOINTS + 7 * slot + 3)


@kernel
def cube_yaw(qpos: Array, slot: int) -> float:
    """The heading of a level edge, whichever face the cube lies on."""
    x, y, z = matrix(orientation_of(qpos, slot))
    level = 0 if abs(z[0]) < 0.7 else 1
    return math.atan2(y[level], x[level])


@kernel
def velocity_of(qvel: Array, slot: int) -> Vec:
    return vec(qvel, ROBOT_JOINTS + 6 * slot)
