"""The measurements of one robot that rewards, observations, terminations and metrics share."""

import math
from typing import NamedTuple

from simgym.jit import kernel
from simgym.jit.spatial import (
    Quat,
    Vec,
    add,
    apply,
    dot,
    matrix,
    put,
    quat,
    rotate,
    squared_distance,
    sub,
    vec,
)
from simgym.utils.arrays import Array

from ..model.ground import Ground, height_under
from ..model.kinematics import pose_links, put_pose
from ..motions.clip import FPS
from .heading import heading_error, heading_frames, to_frame
from .state import TRAVEL_FRAMES, Episodes, Reference, RobotArrays

TRAVEL_METRES, TRAVEL_SHARE = 0.3, 0.25
"""By the task's own rule, a G1's travel may be off by these metres and this share of its length."""
_TOUCHING = 0.002
"""A sole point this near the ground, in metres, counts for foot slide."""
_STEP_FRAMES = 25
"""The robot may reach a new level of the ground this long before or after its reference."""


class Frame(NamedTuple):
    """The robot or its reference at one moment."""

    qpos: Array
    qvel: Array
    links: Array
    """[links, 3 or more]: each row begins with a link's position in the pelvis frame."""
    heading: Quat


class Errors(NamedTuple):
    """How far the robot is from its reference, in metres and radians."""

    global_links: float
    """The links' mean distance in the world."""
    local_links: float
    """The links' mean distance in the pelvis frame."""
    link_height: float
    """The largest difference in a link's height."""
    level: float
    """The difference in the height of the ground that they stand on."""
    heading: float
    travel: float
    distance: float
    """How far the reference has travelled in the time over which `travel` is measured."""


@kernel
def foot_in_heading_frame(qpos: Array, heading: Quat, local: Vec) -> Vec:
    """Convert a foot's place in the pelvis frame to the heading frame, with the point at z = 0
    under the pelvis as its origin."""
    return to_frame(heading, add(rotate(quat(qpos, 3), local), (0.0, 0.0, qpos[2])))


@kernel
def sole_point(qpos: Array, foot: Array, point: Array) -> Vec:
    """Place a `point` [3] of a link, whose pose in the pelvis frame is `foot` [7], in the world."""
    local = add(vec(foot, 0), rotate(quat(foot, 3), vec(point, 0)))
    return add(vec(qpos, 0), rotate(quat(qpos, 3), local))


@kernel
def clearance(ground: Ground, point: Array) -> float:
    """Return how far a `point` [3] is above the ground."""
    return float(point[2]) - height_under(ground, vec(point, 0))


@kernel
def ground_level(ground: Ground, soles: Array) -> float:
    """Return the z of the ground under the sole points [side, point, 3] of the foot for which it is
    lower."""
    level = math.inf
    for side in range(2):
        under = -math.inf
        for point in range(soles.shape[1]):
            under = max(under, height_under(ground, vec(soles[side, point], 0)))
        level = min(level, under)
    return level


@kernel
def level_error(ground: Ground, soles: Array, reference: Reference, frame: int) -> float:
    """Return how far the robot's `ground_level` is from those that the reference has around
    `frame`, while that stands on a foot."""
    features, joints = reference.features, reference.qpos.shape[1] - 7
    if not len(ground.solids) or not (features[frame, -1] or features[frame, -2]):
        return 0.0
    own, lowest, highest = ground_level(ground, soles), math.inf, -math.inf
    for near in range(frame - _STEP_FRAMES, frame + _STEP_FRAMES + 1, _STEP_FRAMES):
        row = min(max(near, reference.clip_start[frame]), reference.clip_end[frame])
        level = reference.qpos[row, 2] - features[row, joints]
        lowest, highest = min(lowest, level), max(highest, level)
    return max(lowest - own, own - highest, 0.0)


@kernel
def travel_error(episodes: Episodes, env: int, goals: Array) -> tuple[Vec, float]:
    """Return the reference's travel over the last two seconds minus the pelvis's, each in the
    heading frame that it had then, and the reference's distance. `goals` is its `qpos`."""
    trail, frame = episodes.trail[env], episodes.frame[env]
    earlier = max(episodes.start[env], frame - TRAVEL_FRAMES)
    then, now = trail[earlier % len(trail)], trail[frame % len(trail)]
    own_heading, goal_heading = heading_frames(quat(then, 3), quat(goals[earlier], 3))
    moved = to_frame(own_heading, (now[0] - then[0], now[1] - then[1], 0.0))
    then, now = goals[earlier], goals[frame]
    wanted = to_frame(goal_heading, (now[0] - then[0], now[1] - then[1], 0.0))
    return sub(wanted, moved), math.sqrt(dot(wanted, wanted))


@kernel
def measure_errors(own: Frame, goal: Frame, level: float, travel: Vec, distance: float) -> Errors:
    """Compare the robot with its reference. The last three arguments are from `level_error` and
    `travel_error`."""
    offset, count = sub(vec(own.qpos, 0), vec(goal.qpos, 0)), len(own.links)
    rotation, goal_rotation = matrix(quat(own.qpos, 3)), matrix(quat(goal.qpos, 3))
    world = local = height = 0.0
    for link in range(count):
        here, there = vec(own.links[link], 0), vec(goal.links[link], 0)
        gap = add(offset, sub(apply(rotation, here), apply(goal_rotation, there)))
        world += math.sqrt(dot(gap, gap))
        local += math.sqrt(squared_distance(here, there))
        height = max(height, abs(gap[2]))
    heading = heading_error(quat(own.qpos, 3), quat(goal.qpos, 3), own.heading, goal.heading)
    drift = math.sqrt(dot(travel, travel))
    return Errors(world / count, local / count, height, level, heading, drift, distance)


@kernel
def update_kinematics(
    robot: RobotArrays, ground: Ground, episodes: Episodes, env: int, qpos: Array
) -> tuple[float, int]:
    """Update an env's trail, feet and soles from its new pose, and leave its links in
    `robot.poses[0]`. Return the summed speed (m/s) of the sole points on the ground, and their
    number."""
    poses, trail = robot.poses[0], episodes.trail[env]
    pose_links(robot.tree, qpos, poses)
    put_pose(trail[episodes.frame[env] % len(trail)], vec(qpos, 0), quat(qpos, 3))
    slide, touching = 0.0, 0
    for side in range(2):
        foot, points = poses[robot.feet[side]], robot.sole_points[side]
        put(episodes.feet[env, side], 0, vec(foot, 0))
        for point in range(len(points)):
            now, before = sole_point(qpos, foot, points[point]), episodes.soles[env, side, point]
            height = max(now[2] - height_under(ground, now), clearance(ground, before))
            if height < robot.sole_radius + _TOUCHING:
                slide += math.sqrt((now[0] - before[0]) ** 2 + (now[1] - before[1]) ** 2) * FPS
                touching += 1
            put(before, 0, now)
    return slide, touching
