"""What the camera is given: shapes, a viewpoint and a light.

Every array may have a leading batch axis. One that has none is shared by the whole batch.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from simgym.utils.arrays import Array

MAX_FACES = 128


class Shape(IntEnum):
    """The numbers are MuJoCo's `mjtGeom`, and `Shapes.size` means what MuJoCo's size does."""

    PLANE = 0
    """Endless, facing +z, with a checker pattern."""
    SPHERE = 2
    CAPSULE = 3
    ELLIPSOID = 4
    CYLINDER = 5
    BOX = 6


HULL = 7
"""A further kind, for MuJoCo's meshes: the part of a box that lies within its `Shapes.planes`."""


@dataclass(frozen=True)
class Shapes:
    """The shapes of a scene, in metres and in the world frame."""

    kind: ArrayLike
    """[shapes]: values of `Shape`, or `HULL`."""
    size: ArrayLike
    """[shapes, 3]: radii and half-lengths, as in MuJoCo."""
    position: ArrayLike
    """[shapes, 3]: the centres."""
    rotation: ArrayLike
    """[shapes, 3, 3]: columns are the shape's axes in the world."""
    rgba: ArrayLike
    """[shapes, 4] from 0 to 1. Alpha 0 hides a shape. Below 1, it is seen through."""
    planes: ArrayLike | None = None
    """[shapes, planes, 4], with no batch axis: for a `HULL`, each face's outward unit normal and
    its distance along that from the shape's origin. Rows of zeros fill up."""


@dataclass(frozen=True)
class Camera:
    """A pinhole camera that looks along its -z axis with +y up, as MuJoCo's do."""

    position: ArrayLike
    """[3]: metres in the world frame."""
    rotation: ArrayLike
    """[3, 3]: columns are the camera's axes in the world."""
    fovy: ArrayLike = 45.0
    """The vertical field of view, in degrees."""

    @classmethod
    def look_at(cls, eye: ArrayLike, target: ArrayLike, fovy: ArrayLike = 45.0) -> Self:
        """Aim an upright camera. Looking straight down, it has +y at the top of its picture."""
        back = np.subtract(eye, target, dtype=float)
        back /= np.linalg.norm(back, axis=-1, keepdims=True)
        right = np.cross([0, 0, 1], back)
        length = np.linalg.norm(right, axis=-1, keepdims=True)
        right = np.where(length > 1e-9, right / np.maximum(length, 1e-9), [1, 0, 0])
        return cls(eye, np.stack([right, np.cross(back, right), back], axis=-1), fovy)

    def project(self, points: ArrayLike) -> Array:
        """Project world points [..., n, 3] into a square image: right and down, from -1 to 1."""
        seen = (points - np.asarray(self.position)[..., None, :]) @ np.asarray(self.rotation)
        half = np.tan(np.radians(self.fovy) / 2)[..., None, None]
        return np.asarray(seen[..., :2] * [1, -1] / (np.maximum(-seen[..., 2:], 1e-6) * half))


@dataclass(frozen=True)
class Lighting:
    """One sun, ambient light and haze. Colours and strengths run from 0 to 1."""

    sun: ArrayLike = (0.5, -0.15, 0.85)
    """[3]: the direction toward the sun."""
    ambient: ArrayLike = 0.5
    """The strength of the light that reaches every surface."""
    diffuse: ArrayLike = 0.65
    """The strength of the sun on a surface that faces it."""
    sky: ArrayLike = (0.8, 0.86, 0.93)
    """[3]: the colour of the sky, into which distant shapes fade."""
    visibility: ArrayLike = 18.0
    """The distance in metres at which shapes have half faded."""
    tile: ArrayLike = 0.5
    """The side of a plane's squares in metres, or 0 for a plain one."""


def shapes_from_mujoco(model: Any, geom_xpos: Array, geom_xmat: Array) -> Shapes:
    """Return a model's visible geoms, posed by the arrays of an `MjData` or of a `Batch`.

    Shape `i` is geom `i`. As in MuJoCo's viewer, groups 3 and up are hidden. A mesh becomes its
    convex hull.
    """
    rgba = model.geom_rgba.copy()
    has_material = (model.geom_matid >= 0) & (rgba == [0.5, 0.5, 0.5, 1]).all(axis=1)
    rgba[has_material] = model.mat_rgba[model.geom_matid[has_material]]
    drawable = np.isin(model.geom_type, [*Shape, HULL])
    rgba[~drawable | (model.geom_group > 2), 3] = 0
    kind = np.where(np.isin(model.geom_type, list(Shape)), model.geom_type, Shape.BOX)
    size, planes = model.geom_size, None
    if len(meshes := np.flatnonzero((model.geom_type == HULL) & (rgba[:, 3] > 0))):
        kind[meshes] = HULL
        size, planes = size.copy(), np.zeros((len(kind), MAX_FACES, 4))
        for geom, mesh in zip(meshes, model.geom_dataid[meshes], strict=True):
            points = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
            faces = hull_planes(points)
            size[geom], planes[geom, : len(faces)] = np.abs(points).max(0), faces
    return Shapes(kind, size, geom_xpos, geom_xmat.reshape(*geom_xpos.shape, 3), rgba, planes)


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
