"""How well the robot follows its reference: errors, metrics and the rule for failure."""

import math

from simgym.envs.humanoid.model.kinematics import pose_links, put_pose
from simgym.envs.humanoid.motions.clip import FPS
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

from .episodes import HEADING, HEIGHT, POSE, TRAVEL, TRAVEL_FRAMES, Body, Episodes
from .reference import Reference

MAX_HEIGHT_ERROR = 0.25
MAX_LOCAL_ERROR = 0.15
MAX_HEADING_ERROR = math.radians(45)
MAX_TRAVEL_ERROR = 0.3
TRAVEL_SHARE = 0.25
_TOUCHING = 0.002
"""A sole point this near the floor, in metres, counts for foot slide."""


@kernel
def unturn(pose: Array, v: Vec) -> Vec:
    """A world vector in the heading frame of `pose`."""
    return rotate(inverse(heading(quat(pose, 3))), v)


@kernel
def link_errors(qpos: Array, poses: Array, goal: Array, goal_links: Array) -> tuple[Vec, float]:
    """The mean global, mean local and mean squared local link error, and the largest in height."""
    offset = sub(vec(qpos, 0), vec(goal, 0))
    turn, goal_turn = matrix(quat(qpos, 3)), matrix(quat(goal, 3))
    world = local = squared = height = 0.0
    for link in range(len(poses)):
        here, there = vec(poses[link], 0), vec(goal_links[link], 0)
        gap = add(offset, sub(apply(turn, here), apply(goal_turn, there)))
        world += math.sqrt(dot(gap, gap))
        height = max(height, abs(gap[2]))
        square = squared_distance(here, there)
        squared += square
        local += math.sqrt(square)
    return (world / len(poses), local / len(poses), squared / len(poses)), height


@kernel
def joint_errors(qpos: Array, goal: Array) -> tuple[float, float]:
    """The mean absolute and the mean squared joint error."""
    absolute = squared = 0.0
    for i in range(7, len(qpos)):
        absolute += abs(qpos[i] - goal[i])
        squared += (qpos[i] - goal[i]) ** 2
    return absolute / (len(qpos) - 7), squared / (len(qpos) - 7)


@kernel
def foot_place(qpos: Array, local: Vec) -> Vec:
    """A foot's offset from the pelvis in the heading frame, with its height above the floor."""
    return add(unturn(qpos, rotate(quat(qpos, 3), local)), (0.0, 0.0, qpos[2]))


@kernel
def heading_error(qpos: Array, goal: Array) -> float:
    chord = difference(heading(quat(qpos, 3)), heading(quat(goal, 3)))[2]
    return 2.0 * math.asin(min(1.0, abs(chord) / 2.0))


@kernel
def travel(trail: Array, goals: Array, start: int, frame: int) -> tuple[Vec, float]:
    """How far the reference's travel over the last two seconds is from the pelvis's, each in the
    heading frame that it had then, and the reference's distance."""
    earlier = max(start, frame - TRAVEL_FRAMES)
    then, now = trail[earlier % len(trail)], trail[frame % len(trail)]
    moved = unturn(then, (now[0] - then[0], now[1] - then[1], 0.0))
    then, now = goals[earlier], goals[frame]
    wanted = unturn(then, (now[0] - then[0], now[1] - then[1], 0.0))
    return sub(wanted, moved), math.sqrt(dot(wanted, wanted))


@kernel
def follow(body: Body, episodes: Episodes, env: int, qpos: Array) -> tuple[float, int]:
    """Take in a new pose, and leave its links in `body.poses`.

    Return the summed speed of the sole points on the floor, and their number.
    """
    poses, trail = body.poses, episodes.trail[env]
    root, turn = vec(qpos, 0), quat(qpos, 3)
    pose_links(body.tree, qpos, poses)
    put_pose(trail[episodes.frame[env] % len(trail)], root, turn)
    slide, touching = 0.0, 0
    for side in range(2):
        foot = poses[body.feet[side]]
        put(episodes.feet[env, side], 0, vec(foot, 0))
        for point in range(body.sole_points.shape[1]):
            local = add(vec(foot, 0), rotate(quat(foot, 3), vec(body.sole_points[side, point], 0)))
            now, before = add(root, rotate(turn, local)), episodes.soles[env, side, point]
            if max(now[2], before[2]) < body.sole_radius + _TOUCHING:
                slide += math.sqrt((now[0] - before[0]) ** 2 + (now[1] - before[1]) ** 2) * FPS
                touching += 1
            put(before, 0, now)
    return slide, touching


@kernel
def judge(
    body: Body,
    reference: Reference,
    episodes: Episodes,
    env: int,
    qpos: Array,
    qvel: Array,
    errors: Array,
) -> None:
    """Move an episode on by a frame, add to its metrics, and see whether it has failed.

    `errors` gets the squared error of each tracking term of `settings.Rewards`.
    """
    episodes.frame[env] += 1
    frame, poses = episodes.frame[env], body.poses
    goal, goal_qvel, links = reference.qpos[frame], reference.qvel[frame], reference.links[frame]
    slide, touching = follow(body, episodes, env, qpos)

    (world, local, local_squared), height = link_errors(qpos, poses, goal, links)
    joint, joint_squared = joint_errors(qpos, goal)
    feet = 0.0
    for foot in body.feet:
        here, there = foot_place(qpos, vec(poses[foot], 0)), foot_place(goal, vec(links[foot], 0))
        feet += squared_distance(here, there) / 2
    tilt = difference(quat(qpos, 3), quat(goal, 3))
    errors[0] = local_squared
    errors[1] = feet
    errors[2] = joint_squared
    errors[3] = dot(tilt, tilt)
    errors[4] = squared_distance(unturn(qpos, vec(qvel, 0)), unturn(goal, vec(goal_qvel, 0)))
    errors[5] = squared_distance(vec(qvel, 3), vec(goal_qvel, 3))
    errors[6] = squared_distance(vec(qpos, 0), vec(goal, 0))
    gap, distance = travel(episodes.trail[env], reference.qpos, episodes.start[env], frame)
    errors[7] = dot(gap, gap) / (MAX_TRAVEL_ERROR + TRAVEL_SHARE * distance) ** 2

    sums, counts = episodes.totals[env, 0], episodes.totals[env, 1]
    put(sums, 0, add(vec(sums, 0), (1000 * world, 1000 * local, joint)))
    put(counts, 0, add(vec(counts, 0), (1.0, 1.0, 1.0)))
    sums[3] += 1000 * slide
    counts[3] += touching

    if height > MAX_HEIGHT_ERROR:
        episodes.failure[env] = HEIGHT
    elif local >= MAX_LOCAL_ERROR:
        episodes.failure[env] = POSE
    elif heading_error(qpos, goal) > MAX_HEADING_ERROR:
        episodes.failure[env] = HEADING
    elif errors[7] > 1:
        episodes.failure[env] = TRAVEL
