"""Which points of a fitted robot must stay put or reach the ground: feet, hands, knees and more."""

from functools import lru_cache

import numpy as np

from simgym.utils.arrays import Array

from ...model.hull import Hull
from ...model.kinematics import ORIGIN, link_positions, local_poses, to_world
from ...model.robot import Robot
from ..signals import smooth, smoothstep, speed
from ..targets import Ground, unit
from .footing import STANCE_SPEED, stop_sliding
from .settling import Pins

TOUCHING, CLEAR = 0.05, 0.11
"""At the G1's size, a part this near the ground in metres is on it, and one this far is left be."""
_LIMB_PARTS, _ARM_PARTS, _BY_SHAPE = 6, [0, 1, 4, 5], [0, 1, 7]
"""The hands and the chest reach as low as their links do. The other parts are spheres."""
_FLESH = np.array([0, 0, 0.01, 0.01, 0.01, 0.01, 0.05, 0.05])
"""How far each of the human's parts reaches below its joint, in metres at the G1's size. A robot's
ankles are lower than a human's, which raises the floor by about 3 cm, and that is taken off."""
_RADII = np.array([0, 0, 0.04, 0.04, 0.025, 0.025, 0.05, 0])
"""The same for the robot. They are on the small side, since the ground stops a link anyway."""
_PLANTED_WEIGHT, _SWING_WEIGHT, _PART_WEIGHT = 2.5, 0.12, 1.5


def body_points(legs: Array, arms: Array, hands: Array, size: float) -> Array:
    """Return `Targets.body_points`, from a human's `legs` and `arms` [frames, side, 3 joints, 3]
    and the hands' directions [frames, side, 3], all scaled to a robot of this `size`."""
    hips, chest = legs[:, :, 0].mean(axis=1), arms[:, :, 0].mean(axis=1)
    head = chest + 0.2 * size * unit(chest - hips)
    palms = arms[:, :, 2] + 0.04 * size * hands
    points = np.hstack([palms, legs[:, :, 1], arms[:, :, 1], hips[:, None], chest[:, None]])
    points[..., 2] -= size * _FLESH
    # On its side or its head, a body rests on a hip, a shoulder or the crown.
    for part, ends in ((6, legs[:, :, 0, 2]), (7, np.column_stack([arms[:, :, 0, 2], head[:, 2]]))):
        points[:, part, 2] = ends.min(axis=1) - size * _FLESH[part]
    return points


def find_pins(qpos: Array, robot: Robot, body: Array | None, ground: Ground) -> Pins:
    """Pin the soles where the poses `qpos` [frames, nq] have them, and bring to the ground each
    part that the human's `body` [frames, parts, 3] has there."""
    links, local = _pinned_points(robot)
    target = to_world(local_poses(robot.tree, qpos, qpos[:, :7])[:, links], local)
    weight, soles = np.zeros_like(target), target[:, len(_RADII) :]
    heights = (soles[..., 2] - ground(soles)).reshape(len(qpos), 2, -1)
    planted = 1 - smoothstep(heights.min(axis=2) - robot.sole_radius, 0.003, 0.03)
    if body is not None:
        clearance = body[..., 2] - ground(body)
        near = 1 - smoothstep(clearance / robot.size, TOUCHING, CLEAR)
        near[:, _ARM_PARTS] *= robot.has_arms
        # Feet that trail behind knees or a back bear no weight, and may give way.
        tilted = smoothstep(np.ptp(heights, axis=2) / robot.size, 0.04, 0.1)
        planted *= 1 - 0.7 * tilted * near[:, 2:].max(axis=1, keepdims=True)
        if near.any():
            wanted, parts = body - (near * clearance)[..., None] * [0, 0, 1], slice(len(_RADII))
            _reach_down(target[:, parts], weight[:, parts], part_points(qpos, robot), wanted, near)
    firmness = _SWING_WEIGHT + (_PLANTED_WEIGHT - _SWING_WEIGHT) * planted
    weight[:, len(_RADII) :] = firmness.repeat(soles.shape[1] // 2, axis=1)[..., None]
    return Pins(links, local, np.ascontiguousarray(target), np.ascontiguousarray(weight))


def part_points(qpos: Array, robot: Robot) -> Array:
    """Return `Targets.body_points` for the robot's own poses [frames, nq]."""
    links, local = (part[: len(_RADII)] for part in _pinned_points(robot))
    points = to_world(local_poses(robot.tree, qpos, qpos[:, :7])[:, links], local)
    lowest = Hull.of(robot).heights(qpos)[:, links[_BY_SHAPE]]
    points[..., 2] -= robot.size * _RADII
    points[:, _BY_SHAPE, 2] = np.minimum(points[:, _BY_SHAPE, 2], lowest)
    return points


def _reach_down(target: Array, weight: Array, own: Array, body: Array, near: Array) -> None:
    """Set the parts' pins, so that their lowest points `own` come to the heights of `body`."""
    target[..., 2] += near * (body[..., 2] - own[..., 2])
    weight[..., 2] = _PART_WEIGHT * near
    if len(body) > 1:
        resting = (near > 0.9) & (speed(body[..., :2]) < STANCE_SPEED)
        for part in np.flatnonzero(resting[:, :_LIMB_PARTS].any(axis=0)):
            target[:, part, :2] += stop_sliding(target[:, part, None], resting[:, part])
            weight[:, part, :2] = smooth(resting[:, part, None], 0.06).clip(0, 1) ** 2


@lru_cache(4)
def _pinned_points(robot: Robot) -> tuple[Array, Array]:
    """Return the links and local points of the parts of `body_points`, and then of the soles."""
    hull, (_, (forearms, _), (_, along)) = Hull.of(robot), robot.arm_segments
    places = link_positions(robot.tree, np.r_[ORIGIN, 0 * robot.default_pose][None])[0]
    palms, knees = [], []
    for side, (hand, foot) in enumerate(zip(robot.hands, robot.feet, strict=True)):
        spheres = hull.spheres[hull.first_sphere[hand] : hull.first_sphere[hand + 1]]
        length = (spheres @ [*along[side], 1]).max(initial=0)
        palms.append(max(length - 0.06 * robot.size, 0) * along[side])
        leg = robot.tree.path(robot.pelvis, foot)
        off_middle = np.linalg.norm(places[leg] - (places[leg[0]] + places[foot]) / 2, axis=1)
        knees.append(leg[(off_middle - np.abs(robot.tree.mount[leg, 4]) * robot.size).argmin()])
    shoulders = places[[[*robot.tree.path(robot.torso, hand), hand][0] for hand in robot.hands]]
    trunk = [
        robot.hip_points.mean(0) - places[robot.pelvis],
        shoulders.mean(0) - places[robot.torso],
    ]
    links = [*robot.hands, *knees, *forearms, robot.pelvis, robot.torso]
    links += robot.feet.repeat(robot.sole_points.shape[1]).tolist()
    local = [*palms, *np.zeros((4, 3)), *trunk, *robot.sole_points.reshape(-1, 3)]
    return np.array(links, np.int64), np.array(local)
