"""Which of the grasps that were found for an object of the user's the expert takes."""

import math

from simgym.jit import called, kernel
from simgym.jit.spatial import Vec, put
from simgym.utils.arrays import Array

from ..model.geometry import BIN_WALL, Dimensions
from ..model.kinds import lying
from ..model.kinematics import yaw_range
from ..model.objects import OWN
from ..sim.state import ArmScene, is_present, orientation_of, position_of
from .grasping import ENOUGH_ROOM, TURN_COST, YAW_MARGIN

_STAY = 0.1
"""The room that a metre of travel is worth, so that a grasp under way is kept."""


@called
def choose_own_grasp(
    scene: ArmScene, env: int, slot: int, qpos: Array, tool: Vec, yaw: float
) -> tuple[Vec, float, float, float]:
    """Return the tool's point and yaw for the grasp that has the most room for the least motion,
    the object's width there, and the gap to open to."""
    dims, kind = scene.dims, scene.kinds[scene.shape[env, slot] - OWN]
    index, heading = lying(kind, orientation_of(scene, qpos, slot))
    pose, centre, fine = kind.poses[index], position_of(scene, qpos, slot), dims.fine
    others, (low, high) = _survey(scene, env, slot, qpos), yaw_range(dims, centre[0], centre[1])
    cosine, sine, tight = math.cos(heading), math.sin(heading), 0.004 * fine
    best, lowest = (centre, yaw, 0.0, dims.stroke), math.inf
    for number in range(-pose.is_round, pose.grasp_count):
        grasp = pose.grasps[max(number, 0)]
        x, y, z = grasp.point[0], grasp.point[1], centre[2] + grasp.point[2]
        point = centre[0] + x * cosine - y * sine, centre[1] + x * sine + y * cosine, z
        narrow = min(grasp.width + 0.018 * fine, dims.stroke)
        wide = narrow if dims.lopsided else dims.stroke
        option = yaw if number < 0 else heading + grasp.angle
        option += math.pi * round((yaw - option) / math.pi)
        option += math.pi * ((option < low + YAW_MARGIN) - (option > high - YAW_MARGIN))
        gap, room = wide, _room(dims, others, point, option, wide)
        if room < tight:
            gap, room = narrow, min(_room(dims, others, point, option, narrow), tight)
        if number < 0 and room > 0.5 * ENOUGH_ROOM * fine:
            return point, yaw, grasp.width, gap
        travel = min(math.hypot(point[0] - tool[0], point[1] - tool[1]), 0.05 * fine)
        cost = grasp.cost + TURN_COST * fine * abs(option - yaw) + _STAY * travel - room
        cost += number < 0 or not low <= option <= high
        if cost < lowest:
            best, lowest = (point, option, grasp.width, gap), cost
    return best


@kernel
def _survey(scene: ArmScene, env: int, slot: int, qpos: Array) -> int:
    """Fill the first rows of `dims.footprints` with what is in the way, and return their number.
    A row is a rectangle's middle, its top, its half sides and its heading's cosine and sine."""
    dims, count = scene.dims, 0
    for other in range(scene.shape.shape[1]):
        if other == slot or not is_present(scene, env, other):
            continue
        (x, y, z), row, heading = position_of(scene, qpos, other), dims.footprints[count], 0.0
        row[3] = row[4] = scene.radius[env, other]
        put(row, 0, (x, y, z + scene.half_height[env, other]))
        if scene.shape[env, other] >= OWN:
            kind = scene.kinds[scene.shape[env, other] - OWN]
            index, heading = lying(kind, orientation_of(scene, qpos, other))
            pose, cosine, sine = kind.poses[index], math.cos(heading), math.sin(heading)
            x += pose.centre[0] * cosine - pose.centre[1] * sine
            y += pose.centre[0] * sine + pose.centre[1] * cosine
            put(row, 0, (x, y, z - pose.rest + pose.top))
            row[3], row[4] = pose.half[0], pose.half[1]
        row[5], row[6], count = math.cos(heading), math.sin(heading), count + 1
    for index in range(scene.bins.shape[1]):
        row, place, half = (
            dims.footprints[count + index],
            scene.bins[env, index],
            dims.bin_half[index],
        )
        put(row, 0, (place[0], place[1], dims.bin_height[index]))
        row[3], row[4], row[5], row[6] = half[0] + BIN_WALL, half[1] + BIN_WALL, 1.0, 0.0
    return int(count + scene.bins.shape[1])


@kernel
def _room(dims: Dimensions, others: int, point: Vec, yaw: float, gap: float) -> float:
    """Return the least distance from the fingers, and from the palm where it is low enough to
    touch, to the first `others` of `dims.footprints`."""
    room, along_x, along_y = ENOUGH_ROOM * dims.fine, -math.sin(yaw), math.cos(yaw)
    finger = (
        gap / 2 + dims.finger_thickness / 2,
        max(dims.finger_half_width, dims.finger_thickness / 2),
    )
    palm = max(dims.palm_half[0] - dims.palm_half[1], 0.0), dims.palm_half[1]
    for other in range(others):
        row = dims.footprints[other]
        for part in range(1 + (row[2] > point[2] + dims.palm - 0.003)):
            out, radius = palm if part else finger
            for side in (-out, out):
                x, y = point[0] + side * along_x - row[0], point[1] + side * along_y - row[1]
                x, y = abs(x * row[5] + y * row[6]) - row[3], abs(y * row[5] - x * row[6]) - row[4]
                distance = math.hypot(max(x, 0.0), max(y, 0.0)) + min(max(x, y), 0.0)
                room = min(room, distance - radius)
    return float(room)
