"""How well a clip suits its robot: the figures by which to choose among clips."""

from typing import NamedTuple

import numpy as np

from simgym.utils.arrays import Array

from ...model.hull import Hull
from ...model.kinematics import link_positions
from ...model.robot import Robot
from ...model.scene import Scene
from ..clip import FPS
from ..signals import runs, smooth, speed
from ..targets import flat_ground

TOUCHING = 0.03
"""A link this near the ground, in metres on a robot of the G1's size, is on it."""
_PLANTED = 0.003
_AT_LIMIT = 1e-3


class Quality(NamedTuple):
    """A clip's figures, with their units in their names."""

    seconds: float
    penetration_cm: float
    """The greatest depth of any link in the ground."""
    foot_slide_cm_per_s: float
    """The mean speed of the feet along the ground while they stand on it."""
    joint_limits_percent: float
    """The share of frames in which `limited_joint` is at an end of its range."""
    limited_joint: str
    """The joint that is there most often."""
    speed_limits_percent: float
    """The share of frames in which any joint is at its speed limit, or past it."""
    self_overlap_cm: float
    """The deepest overlap of two limbs."""
    overlapping_links: str
    airborne_seconds: float
    """The longest time with no link on the ground."""
    floor_work_percent: float
    """The share of frames in which more than the feet is on the ground."""
    top_speed_m_per_s: float
    travel_m: float
    """The root's greatest distance along the floor from where it began."""


class Clearance(NamedTuple):
    """Heights above the ground, in metres. They are negative inside it."""

    links: Array
    """[frames, links]: of each link's lowest point."""
    soles: Array
    """[frames, side, point]: of the spheres that the feet stand on."""


def clearance(qpos: Array, robot: Robot, scene: Scene | None = None) -> Clearance:
    """Measure how far poses [frames, nq] are above the floor, or the surfaces of `scene`."""
    ground = scene.heights if scene else flat_ground
    points = Hull.of(robot).lowest_points(qpos), robot.soles(qpos) - [0, 0, robot.sole_radius]
    links, soles = (part[..., 2] - ground(part) for part in points)
    # On the edge of a step, a foot's lowest point need not be the one that it stands on.
    links[:, robot.feet] = np.minimum(links[:, robot.feet], soles.min(axis=2))
    return Clearance(links, soles)


def floor_work(gaps: Clearance, robot: Robot) -> Array:
    """Mark the frames [frames] in which a link above the ankles is on the ground."""
    upright = link_positions(robot.tree, robot.model.qpos0[None])[0, :, 2]
    above = upright > upright[robot.feet].max() + 0.1 * robot.size
    return np.asarray(gaps.links[:, above].min(axis=1) < TOUCHING * robot.size)


def longest(mask: Array) -> tuple[float, float]:
    """Return the start and the length, in seconds, of the longest stretch of a mask [frames]."""
    span = max(runs(mask), key=lambda span: span.stop - span.start, default=slice(0, 0))
    return span.start / FPS, (span.stop - span.start) / FPS


def root_speed(qpos: Array) -> Array:
    """Return the root's speed along the floor [frames] in m/s, without the capture's jitter."""
    return speed(smooth(qpos[:, :2], 0.04))


def measure(qpos: Array, robot: Robot, scene: Scene | None = None) -> Quality:
    """Measure the quality of a clip's poses [frames, nq]."""
    gaps, joints = clearance(qpos, robot, scene), qpos[:, 7:]
    limited = (np.minimum(joints - robot.lower, robot.upper - joints) < _AT_LIMIT).mean(axis=0)
    slowed = np.abs(np.diff(joints, axis=0)) * FPS > 0.98 * robot.max_speed
    depths, pairs = Hull.of(robot).overlaps(qpos)
    overlapping = pairs[depths.argmax()] if depths.max() > 0 else ()
    return Quality(
        seconds=(len(qpos) - 1) / FPS,
        penetration_cm=100 * max(0.0, -gaps.links.min()),
        foot_slide_cm_per_s=100 * _foot_slide(robot.soles(qpos), gaps.soles / robot.size),
        joint_limits_percent=100 * limited.max(),
        limited_joint=robot.joint_names[limited.argmax()] if limited.any() else "",
        speed_limits_percent=100 * slowed.any(axis=1).mean(),
        self_overlap_cm=100 * max(0.0, depths.max()),
        overlapping_links=" and ".join(robot.link_names[link] for link in overlapping),
        airborne_seconds=longest(gaps.links.min(axis=1) > TOUCHING * robot.size)[1],
        floor_work_percent=100 * floor_work(gaps, robot).mean(),
        top_speed_m_per_s=root_speed(qpos).max(),
        travel_m=np.linalg.norm(qpos[:, :2] - qpos[0, :2], axis=1).max(),
    )


def _foot_slide(soles: Array, gaps: Array) -> float:
    """A foot moves as its slowest point on the ground does, so to roll or pivot is not to slide.
    The lower foot of a clip that hovers a little counts as standing."""
    level = gaps.min(axis=(1, 2), keepdims=True).clip(0, TOUCHING)
    down = gaps < level + _PLANTED
    speeds = FPS * np.linalg.norm(np.diff(soles[..., :2], axis=0), axis=-1)
    slowest = np.where(down[1:] & down[:-1], speeds, np.inf).min(axis=2)
    standing = slowest[np.isfinite(slowest)]
    return float(standing.mean()) if len(standing) else 0.0
