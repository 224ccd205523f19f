"""Each env's objects, bins and instruction as arrays, and the kernels that read them.

The kernels take one env's row of `qpos` or `qvel`, and answer in the world frame.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import Quat, Vec, matrix, quat, vec
from simgym.utils.arrays import Array

from ..language.words import INSTRUCTION_TOKENS, MAX_BYTES, REASON_TOKENS
from ..model.geometry import BELT_HALF_WIDTH, BELT_TOP, BELT_X
from ..model.objects import BINS, EMPTY, MAX_OBJECTS

ROBOT_JOINTS = 8


class ArmScene(NamedTuple):
    """Each env's scene, in metres. Snapshots hold the fields by name.

    The first `MAX_OBJECTS` slots hold objects, and any others hold clutter.
    """

    shape: Array
    """[envs, slots]: the number of the object's shape, or `EMPTY`."""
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
    """[envs, bins, 2]: each bin's x and y."""
    obstacle_height: Array
    """[envs]: the wall's height, which is 0 where there is no conveyor."""
    belt_speed: Array
    """[envs]: the belt's speed along y, in m/s."""
    instruction: Array
    """[envs, tokens]: the instruction's token ids."""
    text: Array
    """[envs, bytes]: the instruction in UTF-8."""

    @classmethod
    def empty(cls, envs: int, slots: int) -> Self:
        """Allocate `envs` scenes of `slots` empty slots each."""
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
    """Return whether a slot holds an object that has not been taken away."""
    return bool(scene.shape[env, slot] != EMPTY and not scene.away[env, slot])


@kernel
def object_slots(scene: ArmScene) -> int:
    """Return how many slots come before those of clutter."""
    return int(min(scene.shape.shape[1], MAX_OBJECTS))


@kernel
def has_belt(scene: ArmScene, env: int) -> bool:
    """Return whether the env has a conveyor."""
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
    """Return an object's centre, in metres."""
    return vec(qpos, ROBOT_JOINTS + 7 * slot)


@kernel
def orientation_of(qpos: Array, slot: int) -> Quat:
    """Return an object's wxyz quaternion."""
    return quat(qpos, ROBOT_JOINTS + 7 * slot + 3)


@kernel
def cube_yaw(qpos: Array, slot: int) -> float:
    """Return the heading of a level edge in radians, whichever face the cube lies on."""
    x, y, z = matrix(orientation_of(qpos, slot))
    level = 0 if abs(z[0]) < 0.7 else 1
    return math.atan2(y[level], x[level])


@kernel
def velocity_of(qvel: Array, slot: int) -> Vec:
    """Return an object's linear velocity, in m/s."""
    return vec(qvel, ROBOT_JOINTS + 6 * slot)
