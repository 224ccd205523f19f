"""Warnings of what in a clip suggests a wrong file or option, or needs a scene or a cut.

What only makes a clip hard to follow, such as joints at their limits, is in its `Quality`.
"""

import numpy as np

from simgym.utils.arrays import Array

from ...model.kinematics import link_positions
from ...model.robot import Robot
from ...model.scene import Scene
from ..clip import FPS
from ..signals import runs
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
_FAULTS = (
    # For how long a fault is borne, and the warning.
    (
        MAX_FLIGHT_SECONDS,
        "No link is near the ground for {}. If it is a jump, check the frame rate. "
        f"Otherwise {_SCENE}, or {_CUT}.",
    ),
    (
        MAX_SUNK_SECONDS,
        "The robot is inside the ground for {}. Check that the motion is for this robot and this "
        f"scene, or {_CUT}.",
    ),
    (
        MAX_SEATED_SECONDS,
        f"The robot sits or leans on nothing for {{}}. Either {_SCENE}, or {_CUT}.",
    ),
)


def find_problems(qpos: Array, robot: Robot, scene: Scene | None = None) -> tuple[str, ...]:
    """Write a warning, with its remedy, for each fault of poses [frames, nq]."""
    problems, (masks, speeds) = [], _faulty(qpos, robot, scene)
    for mask, (borne, warning) in zip(masks, _FAULTS, strict=True):
        start, seconds = longest(mask)
        if seconds > borne:
            problems.append(warning.format(f"{seconds:.1f} s from {start:.1f} s"))
    if speeds.max() > MAX_SPEED:
        problems.append(
            f"The root moves faster than anyone runs: {speeds.max() * robot.size:.0f} m/s at "
            f"{speeds.argmax() / FPS:.1f} s. Check the frame rate and the unit. If the capture "
            f"jumps there, {_CUT}."
        )
    return tuple(problems)


def impossible(qpos: Array, robot: Robot) -> Array:
    """Mark the frames [frames] that `find_problems` would warn of on a flat floor."""
    masks, speeds = _faulty(qpos, robot, None)
    found: Array = speeds > MAX_SPEED
    for mask, (borne, _) in zip(masks, _FAULTS, strict=True):
        for run in runs(mask):
            found[run] |= run.stop - run.start > borne * FPS
    return found


def _faulty(qpos: Array, robot: Robot, scene: Scene | None) -> tuple[list[Array], Array]:
    """Return a mask [frames] for each of `_FAULTS`, and the root's speeds at the G1's size."""
    gaps, speeds = clearance(qpos, robot, scene), root_speed(qpos) / robot.size
    lowest = gaps.links.min(axis=1) / robot.size
    standing = (lowest < NEAR_GROUND) & ~floor_work(gaps, robot) & (speeds < _STILL)
    seated = standing & (_overhang(qpos, robot) > MAX_OVERHANG * robot.size) & (scene is None)
    return [lowest > NEAR_GROUND, lowest < -MAX_DEPTH, seated], speeds


def _overhang(qpos: Array, robot: Robot) -> Array:
    """How far the centre of mass is beyond the feet [frames], with masses at the joints."""
    masses = robot.model.body_mass[robot.model.jnt_bodyid]
    centre = np.average(link_positions(robot.tree, qpos)[..., :2], 1, masses)
    outward = centre[:, None] - robot.soles(qpos)[..., :2].reshape(len(qpos), -1, 2)
    return np.asarray(np.einsum("fpi,fi->fp", outward, unit(outward.mean(axis=1))).min(axis=1))
