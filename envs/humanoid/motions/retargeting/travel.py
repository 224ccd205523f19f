"""The travel of a motion that was exported in place, or captured on a treadmill."""

import numpy as np
from scipy import ndimage

from simgym.utils.arrays import Array

from ...model.robot import Robot
from ..clip import FPS
from ..signals import fill_gaps
from ..targets import Targets
from .footing import sole_points

_LEAST_SPEED = 0.15
"""In m/s at the G1's size. Feet that slide more slowly are merely badly captured."""
_MOST_SWAY, _MOST_SHARE = 0.5, 0.3
"""A pelvis is in place if it stays within these metres, and this share of the feet's travel."""
_GROUNDED = 0.025


def restore_travel(targets: Targets, robot: Robot) -> tuple[Targets, tuple[str, ...]]:
    """Move a body that stays in place while its standing feet slide steadily, and say so."""
    sway = np.ptp(targets.pelvis_position[:, :2], axis=0).max()
    if sway > _MOST_SWAY * robot.size:
        return targets, ()
    velocity = _ground_velocity(targets, robot)
    path = np.cumsum(velocity, axis=0) / FPS
    reach, seconds = np.linalg.norm(np.ptp(path, axis=0)), len(path) / FPS
    pace = np.linalg.norm(velocity, axis=1).sum() / FPS / seconds
    if pace < _LEAST_SPEED * robot.size or sway > _MOST_SHARE * reach:
        return targets, ()
    note = "It moves in place while its feet slide, so its travel was restored from the feet."
    return targets.shifted(np.pad(path - path[0], [(0, 0), (0, 1)])), (note,)


def _ground_velocity(targets: Targets, robot: Robot) -> Array:
    """Return the velocity [frames, 2] at which the body must move for its support to stand."""
    points = sole_points(targets, robot).reshape(len(targets.foot_position), -1, 3)
    if targets.body_points is not None:
        points = np.hstack([points, targets.body_points])
    frames, lowest = np.arange(len(points)), points[..., 2].argmin(axis=1)
    heights = points[frames, lowest, 2]
    velocity = -FPS * np.gradient(points[..., :2], axis=0)[frames, lowest]
    floor = ndimage.minimum_filter1d(heights, FPS + 1, mode="nearest")
    grounded = heights < floor + _GROUNDED * robot.size
    # A swinging foot is sometimes the lower one, so this is a median.
    velocity[grounded] = ndimage.median_filter(velocity[grounded], (FPS // 2, 1), mode="reflect")
    steady: Array = ndimage.gaussian_filter1d(fill_gaps(velocity, grounded), 0.15 * FPS, axis=0)
    return steady
