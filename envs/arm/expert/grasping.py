"""Where the expert grips an object, and where it puts one down."""

import math

from simgym.jit import kernel
from simgym.jit.spatial import Vec, matrix
from simgym.utils.arrays import Array

from ..model import geometry as g
from ..model.objects import CUBE, CYLINDER, ROD
from ..sim.state import (
    ArmScene,
    cube_yaw,
    has_belt,
    is_present,
    orientation_of,
    position_of,
)

_YAW_LIMIT = g.MAX_YAW - 0.1
_ENOUGH_ROOM, _RELEASE_HEIGHT = 0.012, 0.09
_TURN_COST = 0.004
"""The room for the fingers, in metres, that is worth turning a radian for."""


@kernel
def _symmetry(scene: ArmScene, env: int, slot: int, qpos: Array) -> tuple[float, float]:
    """Return a yaw at which the fingers lie flat on the object, and the angle to the next such yaw.
    That angle is 0 if any yaw will do."""
    shape = scene.shape[env, slot]
    if shape == CUBE:
        return cube_yaw(qpos, slot), math.pi / 2
    x, y, z = matrix(orientation_of(qpos, slot))
    if shape in (CYLINDER, ROD) and abs(z[2]) < 0.7:
        return math.atan2(y[2], x[2]), math.pi
    return 0.0, 0.0


@kernel
def _room(scene: ArmScene, env: int, slot: int, qpos: Array, yaw: float, gap: float) -> float:
    """Return the least distance from fingers that are `gap` apart to other objects and bins."""
    centre, room = position_of(qpos, slot), _ENOUGH_ROOM
    along_x, along_y, outer = -math.sin(yaw), math.cos(yaw), gap / 2 + g.FINGER_THICKNESS
    for other in range(scene.shape.shape[1]):
        if other != slot and is_present(scene, env, other):
            x, y, _ = position_of(qpos, other)
            x, y = x - centre[0], y - centre[1]
            along, across = abs(x * along_x + y * along_y), abs(x * along_y - y * along_x)
            off = max(along - outer, scene.radius[env, slot] - along, 0.0)
            extent = scene.radius[env, other] * (1.25 if scene.shape[env, other] == CUBE else 1.0)
            room = min(room, math.hypot(off, max(across - g.FINGER_HALF_WIDTH, 0.0)) - extent)
    for index in range(scene.bins.shape[1]):
        for side in (-outer, outer):
            x = abs(centre[0] + side * along_x - scene.bins[env, index, 0])
            y = abs(centre[1] + side * along_y - scene.bins[env, index, 1])
            room = min(room, abs(max(x, y) - g.BIN_HALF) - g.FINGER_HALF_WIDTH)
    return room


@kernel
def choose_grasp(
    scene: ArmScene, env: int, slot: int, qpos: Array, yaw: float
) -> tuple[float, float]:
    """Return the yaw that has the most room for the least rotation from `yaw`, in radians, and the
    gap to open to, in metres."""
    flat, period = _symmetry(scene, env, slot, qpos)
    narrow = 2 * scene.radius[env, slot] + 0.014
    best, best_gap, lowest = yaw, g.STROKE, math.inf
    if period == 0.0 and _room(scene, env, slot, qpos, yaw, g.STROKE) > 0.5 * _ENOUGH_ROOM:
        return best, best_gap
    period = period or math.pi / 12
    first = flat + period * math.ceil((-_YAW_LIMIT - flat) / period)
    for turn in range(int((_YAW_LIMIT - first) / period) + 1):
        option, gap = first + turn * period, g.STROKE
        room = _room(scene, env, slot, qpos, option, gap)
        if room < 0.004:
            gap = narrow
            room = min(_room(scene, env, slot, qpos, option, gap), 0.004)
        cost = _TURN_COST * abs(option - yaw) - room
        if cost < lowest:
            best, best_gap, lowest = option, gap, cost
    return best, best_gap


@kernel
def _clearance(scene: ArmScene, env: int, slot: int, qpos: Array, x: float, y: float) -> float:
    """Return the distance from a point to the nearest object but `slot`."""
    nearest = math.inf
    for other in range(scene.shape.shape[1]):
        if other != slot and is_present(scene, env, other):
            point = position_of(qpos, other)
            nearest = min(nearest, math.hypot(point[0] - x, point[1] - y))
    return nearest


@kernel
def place_in_bin(scene: ArmScene, env: int, slot: int, qpos: Array) -> Vec:
    """Return where to let the object go, in metres in the world. That is over the middle of its bin
    if that is free, and otherwise over the freest corner, clear of whatever is piled there."""
    middle = scene.bins[env, scene.goal[env, slot]]
    best, most = (middle[0], middle[1]), _clearance(scene, env, slot, qpos, middle[0], middle[1])
    for corner in range(4 if most < 0.05 else 0):
        x, y = middle[0] + 0.04 * (1 - (corner & 2)), middle[1] + 0.04 * (2 * (corner & 1) - 1)
        room = min(_clearance(scene, env, slot, qpos, x, y), 0.05)
        if room > most + 0.002:
            best, most = (x, y), room
    height = _RELEASE_HEIGHT
    for other in range(scene.shape.shape[1]):
        x, y, z = position_of(qpos, other)
        in_bin = max(abs(x - middle[0]), abs(y - middle[1])) < g.BIN_HALF
        if other != slot and in_bin and is_present(scene, env, other):
            height = max(height, z + 1.7 * scene.radius[env, other] + scene.half_height[env, slot])
    return best[0], best[1], height


@kernel
def free_place(scene: ArmScene, env: int, slot: int, qpos: Array, tool: Vec) -> tuple[float, float]:
    """Return the x and y of the nearest point of a grid over the table or the belt that has room
    for an object."""
    (x0, x1), (y0, y1) = (g.BELT.x, g.TABLE.y) if has_belt(scene, env) else (g.TABLE.x, g.TABLE.y)
    best, lowest = (x0, y0), math.inf
    for row in range(7):
        for column in range(17):
            x, y = x0 + (x1 - x0) * row / 6, y0 + (y1 - y0) * column / 16
            crowding = max(0.08 - _clearance(scene, env, slot, qpos, x, y), 0.0)
            cost = math.hypot(x - tool[0], y - tool[1]) + 20 * crowding
            if cost < lowest:
                best, lowest = (x, y), cost
    return best
