"""A mesh as the planes of its convex hull."""

from functools import lru_cache

import numpy as np

from simgym.utils.arrays import Array

MAX_FACES = 128


def hull_planes(points: Array) -> Array:
    """Return the outward normals and distances [faces, 4] of the hull of `points` [n, 3].

    A hull with over `MAX_FACES` keeps the largest face in each of that many directions, and so
    grows a little.
    """
    return _hull_planes(np.ascontiguousarray(points, np.float32).tobytes())


@lru_cache(128)
def _hull_planes(data: bytes) -> Array:
    from scipy.spatial import ConvexHull, QhullError  # only models with meshes wait for it

    points = np.frombuffer(data, np.float32).reshape(-1, 3)
    try:
        hull = ConvexHull(points)
    except QhullError:
        return np.zeros((0, 4))  # a flat mesh is drawn as its box
    a, b, c = points[hull.simplices.T]
    largest_first = np.linalg.norm(np.cross(b - a, c - a), axis=1).argsort()[::-1]
    planes = hull.equations[largest_first] * [1, 1, 1, -1]
    kept = np.unique(planes[:, :3].round(3) + 0.0, axis=0, return_index=True)[1]
    if len(kept) > MAX_FACES:
        kept = np.unique((planes[:, :3] @ _directions().T).argmax(1), return_index=True)[1]
    return np.asarray(planes[np.sort(kept)])


def _directions() -> Array:
    """Unit vectors that a Fibonacci spiral spreads evenly."""
    z, angle = np.linspace(-1, 1, MAX_FACES), np.pi * (3 - 5**0.5) * np.arange(MAX_FACES)
    return np.column_stack(
        [np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z]
    )
