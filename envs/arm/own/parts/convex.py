"""Cutting a concave mesh into convex pieces, since MuJoCo's contacts see only hulls."""

from itertools import product

import numpy as np
from scipy.spatial import ConvexHull, QhullError
from trimesh.intersections import slice_faces_plane

from simgym.robots.bodies import corners
from simgym.utils.arrays import Array

from ..meshes import Mesh, surface_points

MAX_PIECES, _CORNERS = 12, 48
_TOLERANCE, _LEAST_TOLERANCE = 0.025, 0.001
"""How deep in its piece's hull the surface may lie: a share of the diagonal, or in metres."""
_KERF = 2e-5
"""Cut away on both sides, so that a face in the plane of a cut goes with neither."""


def convex_pieces(mesh: Mesh) -> list[Array]:
    """Return the corners of at most `MAX_PIECES` hulls that together cover `mesh`. The piece that
    fits the worst is cut again, until all fit."""
    tolerance, pieces = max(_TOLERANCE * mesh.scale, _LEAST_TOLERANCE), [_measured(mesh)]
    while len(pieces) < MAX_PIECES:
        pieces.sort(key=lambda piece: piece[0])
        depth, deepest, worst = pieces[-1]
        if depth < tolerance:
            break
        pieces[-1:] = map(_measured, _cut(worst, deepest))
    return [hull for *_, piece in pieces if len(hull := corners(piece.vertices, _CORNERS))]


def _volume(points: Array) -> float:
    try:
        return float(ConvexHull(points).volume)
    except (QhullError, ValueError):
        return 0.0


def _measured(mesh: Mesh) -> tuple[float, Array, Mesh]:
    """Return how deep in its hull the surface lies at most, the point where it does, and `mesh`."""
    if not _volume(mesh.vertices):
        return 0.0, np.zeros(3), mesh
    planes, points = ConvexHull(mesh.vertices).equations, surface_points(mesh, 1500)
    depths = -(points @ planes[:, :3].T + planes[:, 3]).max(1)
    return float(depths.max()), points[depths.argmax()], mesh


def _halves(mesh: Mesh, axis: int, at: float) -> list[Mesh]:
    normal = np.eye(3)[axis]
    parts = (
        slice_faces_plane(mesh.vertices, mesh.faces, side * normal, normal * (at + side * _KERF))
        for side in (1, -1)
    )
    return [Mesh(vertices, faces, process=False) for vertices, faces, _ in parts if len(faces)]


def _cut(mesh: Mesh, deepest: Array) -> list[Mesh]:
    """Cut where the hulls shrink the most. If no cut helps at once, as in a ring, halve it."""
    (low, _), sides, whole = mesh.bounds, mesh.extents, _volume(mesh.vertices)
    options = []
    for axis, share in product(range(3), (None, 0.25, 0.5, 0.75)):
        at = deepest[axis] if share is None else low[axis] + share * sides[axis]
        halves = _halves(mesh, axis, at)
        evenness = min(at - low[axis], low[axis] + sides[axis] - at) / sides.max()
        if len(halves) == 2:
            options.append(
                (sum(_volume(half.vertices) for half in halves) / whole - 0.1 * evenness, halves)
            )
    return min(options, key=lambda option: option[0])[1]
