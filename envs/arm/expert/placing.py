"""Where the expert puts an object down."""

import math

from simgym.jit import kernel
from simgym.jit.spatial import Vec
from simgym.utils.arrays import Array

from ..model.kinds import lying
from ..model.kinematics import yaw_range
from ..model.objects import OWN
from ..sim.state import ArmScene, is_present, orientation_of, position_of
from ..sim.task_state import is_in_bin

_OVER_THE_RIM, _OFF_THE_WALL = 0.035, 0.035
"""How far from a bin's rim and from its walls a built-in object's centre is let go, at least."""


@kernel
def _clearance(scene: ArmScene, env: int, slot: int, qpos: Array, x: float, y: float) -> float:
    """Return the distance from a point to the nearest object but `slot`."""
    nearest = math.inf
    for other in range(scene.shape.shape[1]):
        if other != slot and is_present(scene, env, other):
            point = position_of(scene, qpos, other)
            nearest = min(nearest, math.hypot(point[0] - x, point[1] - y))
    return nearest


@kernel
def _must_turn(scene: ArmScene, env: int, slot: int) -> bool:
    """Return whether an object is so long that it has to be laid along its bin."""
    half = scene.dims.bin_half[scene.goal[env, slot]]
    is_long = scene.radius[env, slot] > 0.6 * min(half[0], half[1])
    return bool(is_long and scene.shape[env, slot] >= OWN)


@kernel
def turn_to_fit(scene: ArmScene, env: int, slot: int, qpos: Array, yaw: float) -> float:
    """Return the least turn in radians of a tool at `yaw` that lays its object along the bin."""
    if not _must_turn(scene, env, slot):
        return 0.0
    kind, index = scene.kinds[scene.shape[env, slot] - OWN], scene.goal[env, slot]
    pose, heading = lying(kind, orientation_of(scene, qpos, slot))
    if kind.poses[pose].is_round:
        return 0.0
    low, high = yaw_range(scene.dims, scene.bins[env, index, 0], scene.bins[env, index, 1])
    half, best = scene.dims.bin_half[index], math.inf
    for quarters in range(-4, 5):
        turn = quarters * math.pi / 2 - heading
        is_along = half[quarters % 2] > half[1 - quarters % 2] - 1e-3
        if is_along and low + 0.2 < yaw + turn < high - 0.2 and abs(turn) < abs(best):
            best = turn
    return best if best < math.inf else 0.0


@kernel
def _leeway(scene: ArmScene, env: int, slot: int, qpos: Array) -> tuple[float, float]:
    """Return how far along x and y from its bin's middle an object may be let go."""
    half, fine = scene.dims.bin_half[scene.goal[env, slot]], scene.dims.fine
    along_x = along_y = _OFF_THE_WALL * fine
    if scene.shape[env, slot] >= OWN:
        along_x = along_y = scene.radius[env, slot] + 0.01 * fine
        if _must_turn(scene, env, slot):
            kind = scene.kinds[scene.shape[env, slot] - OWN]
            index, heading = lying(kind, orientation_of(scene, qpos, slot))
            length, width = kind.poses[index].half[0], kind.poses[index].half[1]
            cosine, sine = abs(math.cos(heading)), abs(math.sin(heading))
            along_x = min(along_x, length * cosine + width * sine + 0.015 * fine)
            along_y = min(along_y, length * sine + width * cosine + 0.015 * fine)
    return max(half[0] - along_x, 0.0), max(half[1] - along_y, 0.0)


@kernel
def place_in_bin(scene: ArmScene, env: int, slot: int, qpos: Array) -> Vec:
    """Return where to let the object go, in metres in the world. That is over the middle of its bin
    if that is free, and otherwise over the freest corner, clear of whatever is piled there."""
    index, dims = scene.goal[env, slot], scene.dims
    middle, enough = scene.bins[env, index], 0.05 * dims.fine
    if dims.fills_corners:
        enough = 2 * max(dims.bin_half[index, 0], dims.bin_half[index, 1])
    best, most = (middle[0], middle[1]), _clearance(scene, env, slot, qpos, middle[0], middle[1])
    if dims.fills_corners:
        most = min(most, 0.8 * enough)
    for corner in range(4 if most < enough else 0):
        x, y = _leeway(scene, env, slot, qpos)
        x, y = middle[0] + x * (1 - (corner & 2)), middle[1] + y * (2 * (corner & 1) - 1)
        room = min(_clearance(scene, env, slot, qpos, x, y), enough)
        if room > most + 0.002:
            best, most = (x, y), room
    height = dims.bin_height[index] + _OVER_THE_RIM * dims.fine + dims.hang
    for other in range(scene.shape.shape[1]):
        point = position_of(scene, qpos, other)
        if other != slot and is_in_bin(scene, env, index, point) and is_present(scene, env, other):
            top = point[2] + 1.7 * min(scene.radius[env, other], scene.half_height[env, other])
            height = max(height, top + scene.half_height[env, slot])
    return best[0], best[1], height


@kernel
def free_place(scene: ArmScene, env: int, slot: int, qpos: Array, tool: Vec) -> tuple[float, float]:
    """Return the x and y of the nearest point of a grid over the table or the belt that has room
    for an object."""
    (x0, x1), (y0, y1) = scene.dims.spare[0], scene.dims.spare[1]
    best, lowest = (x0, y0), math.inf
    enough = max(0.08 * scene.dims.fine, 2.5 * scene.radius[env, slot])
    for row in range(7):
        for column in range(17):
            x, y = x0 + (x1 - x0) * row / 6, y0 + (y1 - y0) * column / 16
            crowding = max(enough - _clearance(scene, env, slot, qpos, x, y), 0.0)
            cost = math.hypot(x - tool[0], y - tool[1]) + 20 * crowding
            if cost < lowest:
                best, lowest = (x, y), cost
    return best
