"""The measurements of one robot that rewards, observations, terminations and metrics share."""

import math
from typing import NamedTuple

from simgym.jit import kernel
from simgym.jit.spatial import (
    Vec,
    add,
    apply,
    difference,
    dot,
    heading,
    inverse,
    matrix,
    put,
    quat,
    rotate,
    squared_distance,
    sub,
    vec,
)
from simgym.utils.arrays import Array

from ..model.kinematics import pose_links, put_pose
from ..motions.clip import FPS
from .state import TRAVEL_FRAMES, Episodes, RobotArrays

TRAVEL_METRES, TRAVEL_SHARE = 0.3, 0.25
"""The task's own rule lets the travel be off by these metres, plus this share of the distance."""
_TOUCHING = 0.002
"""A sole point this near the floor, in metres, counts for foot slide."""


class Frame(NamedTuple):
    """The robot or its reference at one moment."""

    qpos: Array
    qvel: Array
    links: Array
    """[links, 3 or more]: each row begins with a link's position in the pelvis frame."""


class Errors(NamedTuple):
    """How far the robot is from its reference, in metres and radians."""

    global_links: float
    """The links' mean distance in the world."""
    local_links: float
    """The links' mean distance in the pelvis frame."""
    link_height: float
    """The largest difference in a link's height."""
    heading: float
    travel: float
    distance: float
    """How far the reference has travelled in the time over which `travel` is measured."""


@kernel
def to_heading_frame(pose: Array, v: Vec) -> Vec:
    """Express a world vector in the frame that turns with `pose` [7] about the vertical alone."""
    return rotate(inverse(heading(quat(pose, 3))), v)


@kernel
def foot_in_heading_frame(qpos: Array, local: Vec) -> Vec:
    """Convert a foot's place in the pelvis frame to its offset from the pelvis in the heading
    frame, with its height above the floor as z."""
    return add(to_heading_frame(qpos, rotate(quat(qpos, 3), local)), (0.0, 0.0, qpos[2]))


@kernel
def travel_error(episodes: Episodes, env: int, goals: Array) -> tuple[Vec, float]:
    """Return the reference's travel over the last two seconds minus the pelvis's, each in the
    heading frame that it had then, and the reference's distance. `goals` is its `qpos`."""
    trail, frame = episodes.trail[env], episodes.frame[env]
    earlier = max(episodes.start[env], frame - TRAVEL_FRAMES)
    then, now = trail[earlier % len(trail)], trail[frame % len(trail)]
    moved = to_heading_frame(then, (now[0] - then[0], now[1] - then[1], 0.0))
    then, now = goals[earlier], goals[frame]
    wanted = to_heading_frame(then, (now[0] - then[0], now[1] - then[1], 0.0))
    return sub(wanted, moved), math.sqrt(dot(wanted, wanted))


@kernel
def _heading_error(own: Frame, goal: Frame) -> float:
    chord = difference(heading(quat(own.qpos, 3)), heading(quat(goal.qpos, 3)))[2]
    return 2.0 * math.asin(min(1.0, abs(chord) / 2.0))


@kernel
def measure_errors(own: Frame, goal: Frame, travel: Vec, distance: float) -> Errors:
    """Compare the robot with its reference. The last two arguments are from `travel_error`."""
    offset, count = sub(vec(own.qpos, 0), vec(goal.qpos, 0)), len(own.links)
    rotation, goal_rotation = matrix(quat(own.qpos, 3)), matrix(quat(goal.qpos, 3))
    world = local = height = 0.0
    for link in range(count):
        here, there = vec(own.links[link], 0), vec(goal.links[link], 0)
        gap = add(offset, sub(apply(rotation, here), apply(goal_rotation, there)))
        world += math.sqrt(dot(gap, gap))
        local += math.sqrt(squared_distance(here, there))
        height = max(height, abs(gap[2]))
    drift = math.sqrt(dot(travel, travel))
    return Errors(world / count, local / count, height, _heading_error(own, goal), drift, distance)


@kernel
def update_kinematics(
    robot: RobotArrays, episodes: Episodes, env: int, qpos: Array
) -> tuple[float, int]:
    """Update an env's trail, feet and soles from its new pose, and leave its links in
    `robot.poses`. Return the summed speed (m/s) of the sole points on the floor, and their number.
    """
    poses, trail = robot.poses, episodes.trail[env]
    root, pelvis = vec(qpos, 0), quat(qpos, 3)
    pose_links(robot.tree, qpos, poses)
    put_pose(trail[episodes.frame[env] % len(trail)], root, pelvis)
    slide, touching = 0.0, 0
    for side in range(2):
        foot, points = poses[robot.feet[side]], robot.sole_points[side]
        put(episodes.feet[env, side], 0, vec(foot, 0))
        for point in range(len(points)):
            local = add(vec(foot, 0), rotate(quat(foot, 3), vec(points[point], 0)))
            now, before = add(root, rotate(pelvis, local)), episodes.soles[env, side, point]
            if max(now[2], before[2]) < robot.sole_radius + _TOUCHING:
                slide += math.sqrt((now[0] - before[0]) ** 2 + (now[1] - before[1]) ** 2) * FPS
                touching += 1
            put(before, 0, now)
    return slide, touching
