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
from ..model.geometry import Dimensions, dimensions
from ..model.objects import EMPTY, MAX_OBJECTS


class ArmScene(NamedTuple):
    """Each env's scene, in metres. Snapshots hold the fields by name, but for the last two.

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
    """[envs]: the wall's height, which is 0 where there is none."""
    belt_speed: Array
    """[envs]: the belt's speed along y, in m/s."""
    instruction: Array
    """[envs, tokens]: the instruction's token ids."""
    text: Array
    """[envs, bytes]: the instruction in UTF-8."""
    turn: Array
    """[envs, slots]: an object must wait for all those with a lower number."""
    home: Array
    """[envs, slots]: 1 more than the bin that the object began in, or 0."""
    dims: Dimensions
    kinds: Array
    """A `KIND` for each shape from `OWN` on."""

    @classmethod
    def empty(cls, envs: int, slots: int, bins: int, dims: Dimensions, kinds: Array) -> Self:
        """Allocate `envs` scenes of `slots` empty slots each."""
        arrays = (
            *(np.full((envs, slots), value) for value in (EMPTY, 0, 0.0, 0.0, False, EMPTY)),
            np.zeros((envs, MAX_OBJECTS, REASON_TOKENS), np.int64),
            np.zeros((envs, bins, 2)),
            np.zeros(envs),
            np.zeros(envs),
            np.zeros((envs, INSTRUCTION_TOKENS), np.int64),
            np.zeros((envs, MAX_BYTES), np.uint8),
            *np.zeros((2, envs, slots), np.int64),
        )
        return cls._make((*arrays, dimensions(dims), kinds))


@kernel
def is_present(scene: ArmScene, env: int, slot: int) -> bool:
    """Return whether a slot holds an object that has not been taken away."""
    return bool(scene.shape[env, slot] != EMPTY and not scene.away[env, slot])


@kernel
def object_slots(scene: ArmScene) -> int:
    """Return how many slots come before those of clutter."""
    return int(min(scene.shape.shape[1], MAX_OBJECTS))


@kernel
def is_on_belt(scene: ArmScene, point: Vec) -> bool:
    """Return whether the cell has a belt, and `point` lies within its width."""
    dims = scene.dims
    return bool(dims.has_belt and abs(point[0] - dims.belt_x) < dims.belt_half_width)


@kernel
def address_of(scene: ArmScene, slot: int) -> int:
    """Return where an object's pose begins in `qpos`."""
    return int(scene.dims.joints + 2 + 7 * slot)


@kernel
def position_of(scene: ArmScene, qpos: Array, slot: int) -> Vec:
    """Return an object's centre, in metres."""
    return vec(qpos, address_of(scene, slot))


@kernel
def orientation_of(scene: ArmScene, qpos: Array, slot: int) -> Quat:
    """Return an object's wxyz quaternion."""
    return quat(qpos, address_of(scene, slot) + 3)


@kernel
def cube_yaw(scene: ArmScene, qpos: Array, slot: int) -> float:
    """Return the heading of a level edge in radians, whichever face the cube lies on."""
    x, y, z = matrix(orientation_of(scene, qpos, slot))
    level = 0 if abs(z[0]) < 0.7 else 1
    return math.atan2(y[level], x[level])


@kernel
def velocity_of(scene: ArmScene, qvel: Array, slot: int) -> Vec:
    """Return an object's linear velocity, in m/s."""
    return vec(qvel, scene.dims.joints + 2 + 6 * slot)
