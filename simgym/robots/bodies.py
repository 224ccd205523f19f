"""Merging a maker's parts into fewer and simpler bodies."""

import mujoco
import numpy as np
from scipy.spatial import ConvexHull, QhullError

from simgym.utils.arrays import Array


def corners(points: Array, most: int = 80) -> Array:
    """Return at most `most` of `points` [n, 3] that span most of their convex hull. Flat ones give
    none."""
    try:
        # Qhull adds the furthest point of all to its first four, and stops after so many.
        hull = ConvexHull(points, qhull_options=f"Q9 TA{most - 4}")
    except (QhullError, ValueError):
        return np.empty((0, 3))
    return np.asarray(points[hull.vertices])


def combined_inertia(
    model: mujoco.MjModel, pose: mujoco.MjData, parts: Array, origin: Array, axes: Array
) -> tuple[float, Array, Array]:
    """Return the mass of the bodies `parts` as one, its centre [3], and its inertia [6] as MJCF's
    `fullinertia`. They are in the frame at `origin` whose columns are `axes`."""
    masses, points = model.body_mass[parts], (pose.xipos[parts] - origin) @ axes
    centre = np.average(points, 0, masses)
    turns = axes.T @ pose.ximat[parts].reshape(-1, 3, 3)
    spread = (points - centre).T * masses @ (points - centre)
    tensor = np.sum(turns * model.body_inertia[parts, None] @ turns.mT, axis=0)
    # The last term keeps a thin rod's rounded tensor a possible one.
    tensor += (spread.trace() + 1e-9) * np.eye(3) - spread
    return float(masses.sum()), centre, tensor[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
