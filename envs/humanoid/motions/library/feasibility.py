"""Warnings of what in a clip suggests a wrong file or option, or needs a scene or a cut.

What only makes a clip hard to follow, such as joints at their limits, is in its `Quality`.
"""

import numpy as np

from simgym.utils.arrays import Array

from ...model.kinematics import link_positions
from ...model.robot import Robot
from ...model.scene import Scene
from ..clip import FPS
from ..targets import unit
from .quality import clearance, floor_work, longest, root_speed

NEAR_GROUND = 0.08
"""This and the other lengths are metres on a robot of the G1's size."""
MAX_FLIGHT_SECONDS = 1.0
MAX_DEPTH, MAX_SUNK_SECONDS = 0.06, 0.5
MAX_OVERHANG, MAX_SEATED_SECONDS = 0.1, 1.5
MAX_SPEED = 8.0
"""In m/s. It is that of a sprinter who is scaled to the G1."""

_STILL = 0.3
_SCENE = "give what it rests on with --scene or env.scene"
_CUT = "cut that part with `simgym retarget --start S --end S`"


def find_problems(qpos: Array, robot: Robot, scene: Scene | None = None) -> tuple[str, ...]:
    """Write a warning, with its remedy, for each fault of poses [frames, nq]."""
    problems, gaps, speeds = [], clearance(qpos, robot, scene), root_speed(qpos) / robot.size
    lowest = gaps.links.min(axis=1) / robot.size

    start, seconds = longest(lowest > NEAR_GROUND)
    if seconds > MAX_FLIGHT_SECONDS:
        problems.append(
            f"No link is near the ground for {seconds:.1f} s from {start:.1f} s. If it is a jump, "
            f"check the frame rate. Otherwise {_SCENE}, or {_CUT}."
        )
    start, seconds = longest(lowest < -MAX_DEPTH)
    if seconds > MAX_SUNK_SECONDS:
        problems.append(
            f"The robot is inside the ground for {seconds:.1f} s from {start:.1f} s. Check that "
            f"the motion is for this robot and this scene, or {_CUT}."
        )
    standing = (lowest < NEAR_GROUND) & ~floor_work(gaps, robot) & (speeds < _STILL)
    start, seconds = longest(standing & (_overhang(qpos, robot) > MAX_OVERHANG * robot.size))
    if seconds > MAX_SEATED_SECONDS and scene is None:
        problems.append(
            f"The robot sits or leans on nothing for {seconds:.1f} s from {start:.1f} s. Either "
            f"{_SCENE}, or {_CUT}."
        )
    if speeds.max() > MAX_SPEED:
        problems.append(
            f"The root moves faster than anyone runs: {speeds.max() * robot.size:.0f} m/s at "
            f"{speeds.argmax() / FPS:.1f} s. Check the frame rate and the unit. If the capture "
            f"jumps there, {_CUT}."
        )
    return tuple(problems)


def _overhang(qpos: Array, robot: Robot) -> Array:
    """How far the centre of mass is beyond the feet [frames], with masses at the joints."""
    masses = robot.model.body_mass[robot.model.jnt_bodyid]
    centre = np.average(link_positions(robot.tree, qpos)[..., :2], 1, masses)
    outward = centre[:, None] - robot.soles(qpos)[..., :2].reshape(len(qpos), -1, 2)
    return np.asarray(np.einsum("fpi,fi->fp", outward, unit(outward.mean(axis=1))).min(axis=1))
