"""Where the expert grips a built-in object."""

import math

from simgym.jit import kernel
from simgym.jit.spatial import matrix
from simgym.utils.arrays import Array

from ..model.kinematics import yaw_range
from ..model.objects import CUBE, CYLINDER, ROD
from ..sim.state import (
    ArmScene,
    cube_yaw,
    is_present,
    orientation_of,
    position_of,
)

YAW_MARGIN, ENOUGH_ROOM = 0.1, 0.012
TURN_COST = 0.004
"""The room for the fingers, in metres, that is worth turning a radian for."""


@kernel
def _symmetry(scene: ArmScene, env: int, slot: int, qpos: Array) -> tuple[float, float]:
    """Return a yaw at which the fingers lie flat on the object, and the angle to the next such yaw.
    That angle is 0 if any yaw will do."""
    shape = scene.shape[env, slot]
    if shape == CUBE:
        return cube_yaw(scene, qpos, slot), math.pi / 2
    x, y, z = matrix(orientation_of(scene, qpos, slot))
    if shape in (CYLINDER, ROD) and abs(z[2]) < 0.7:
        return math.atan2(y[2], x[2]), math.pi
    return 0.0, 0.0


@kernel
def _room(scene: ArmScene, env: int, slot: int, qpos: Array, yaw: float, gap: float) -> float:
    """Return the least distance from fingers that are `gap` apart to other objects and bins."""
    dims, centre = scene.dims, position_of(scene, qpos, slot)
    room = ENOUGH_ROOM * dims.fine
    along_x, along_y, outer = -math.sin(yaw), math.cos(yaw), gap / 2 + dims.finger_thickness
    for other in range(scene.shape.shape[1]):
        if other != slot and is_present(scene, env, other):
            x, y, _ = position_of(scene, qpos, other)
            x, y = x - centre[0], y - centre[1]
            along, across = abs(x * along_x + y * along_y), abs(x * along_y - y * along_x)
            off = max(along - outer, scene.radius[env, slot] - along, 0.0)
            extent = scene.radius[env, other] * (1.25 if scene.shape[env, other] == CUBE else 1.0)
            room = min(room, math.hypot(off, max(across - dims.finger_half_width, 0.0)) - extent)
    for index in range(scene.bins.shape[1]):
        for side in (-outer, outer):
            x = abs(centre[0] + side * along_x - scene.bins[env, index, 0])
            y = abs(centre[1] + side * along_y - scene.bins[env, index, 1])
            room = min(
                room,
                abs(max(x - dims.bin_half[index, 0], y - dims.bin_half[index, 1]))
                - dims.finger_half_width,
            )
    return float(room)


@kernel
def choose_grasp(
    scene: ArmScene, env: int, slot: int, qpos: Array, yaw: float
) -> tuple[float, float]:
    """Return the yaw that has the most room for the least rotation from `yaw`, in radians, and the
    gap to open to, in metres."""
    dims, (x, y, _) = scene.dims, position_of(scene, qpos, slot)
    flat, period = _symmetry(scene, env, slot, qpos)
    narrow = min(2 * scene.radius[env, slot] + 0.014 * dims.fine, dims.stroke)
    wide, tight = narrow if dims.lopsided else dims.stroke, 0.004 * dims.fine
    best, best_gap, lowest = yaw, wide, math.inf
    if period == 0.0 and _room(scene, env, slot, qpos, yaw, wide) > 0.5 * ENOUGH_ROOM * dims.fine:
        return best, best_gap
    period, (low, high) = period or math.pi / 12, yaw_range(dims, x, y)
    first = flat + period * math.ceil((low + YAW_MARGIN - flat) / period)
    for turn in range(int((high - YAW_MARGIN - first) / period) + 1):
        option, gap = first + turn * period, wide
        room = _room(scene, env, slot, qpos, option, gap)
        if room < tight:
            gap = narrow
            room = min(_room(scene, env, slot, qpos, option, gap), tight)
        cost = TURN_COST * dims.fine * abs(option - yaw) - room
        if cost < lowest:
            best, best_gap, lowest = option, gap, cost
    return best, best_gap
