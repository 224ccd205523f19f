"""Waypoints as tokens: one for each axis of each second's acceleration, in bins."""

import numpy as np

from simgym.utils.arrays import Array

HALF = 60
BINS = 2 * HALF + 1
KNEE, STEP = 2.0, 0.04
ACCELERATIONS = KNEE * np.sinh(STEP * np.arange(-HALF, HALF + 1))
"""Each bin's, in m/s². They are 0.08 apart around zero, and further apart up to 10.9."""
_EDGES = (ACCELERATIONS[1:] + ACCELERATIONS[:-1]) / 2


def effects(points: int) -> Array:
    """Return how far each acceleration moves each waypoint [points, points], in s².

    The first acts for the half second from now, and each other for the second around a waypoint.
    """
    seconds = np.subtract.outer(np.arange(1.0, points + 1), np.arange(points)).clip(0)
    seconds[:, 0] /= 2
    return np.asarray(seconds)


def integrate(accelerations: Array, velocity: Array) -> Array:
    """Return waypoints [..., points, 2] in metres, a second apart, from `velocity` [..., 2]."""
    points = accelerations.shape[-2]
    coasting = np.arange(1, points + 1)[:, None] * velocity[..., None, :]
    return np.asarray(coasting + effects(points) @ accelerations)


def to_bins(waypoints: Array, velocity: Array) -> Array:
    """Quantise waypoints. Each bin makes up for the rounding of those before it."""
    bins, moves = np.full(waypoints.shape, HALF), effects(waypoints.shape[-2])
    for point in range(waypoints.shape[-2]):
        short = (waypoints - to_waypoints(bins, velocity))[..., point, :]
        bins[..., point, :] = np.searchsorted(_EDGES, short / moves[point, point])
    return bins


def to_waypoints(bins: Array, velocity: Array) -> Array:
    """Return the waypoints [..., points, 2] of `bins`, in metres."""
    return integrate(ACCELERATIONS[bins], velocity)
