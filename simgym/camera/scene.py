"""What the camera is given: shapes, a viewpoint and a light.

Every array may have a leading batch axis. One that has none is shared by the whole batch.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from simgym.camera.meshes import Forest
from simgym.camera.textures import Atlas
from simgym.utils.arrays import Array


class Shape(IntEnum):
    """The numbers are MuJoCo's `mjtGeom`, and `Shapes.size` means what MuJoCo's size does."""

    PLANE = 0
    """Endless, facing +z, with a checker pattern."""
    SPHERE = 2
    CAPSULE = 3
    ELLIPSOID = 4
    CYLINDER = 5
    BOX = 6
    MESH = 7
    """Triangles from `Shapes.looks`. Its size is that of a box around them."""


class Looks(NamedTuple):
    """What is the same in every image of a batch, and so is shared."""

    table: Array
    """[shapes, 16]: each shape's columns from `stage.LOOK` on. Zeros are a plain shape."""
    forest: Forest
    atlas: Atlas
    sky: int
    """The skybox's first level in the atlas, or 0 for none."""


@dataclass(frozen=True)
class Shapes:
    """The shapes of a scene, in metres and in the world frame."""

    kind: ArrayLike
    """[shapes]: values of `Shape`."""
    size: ArrayLike
    """[shapes, 3]: radii and half-lengths, as in MuJoCo."""
    position: ArrayLike
    """[shapes, 3]: the centres."""
    rotation: ArrayLike
    """[shapes, 3, 3]: columns are the shape's axes in the world."""
    rgba: ArrayLike
    """[shapes, 4] from 0 to 1. Alpha 0 hides a shape. Below 1, it is seen through."""
    looks: Looks | None = None
    """The meshes and textures, as `shapes_from_mujoco` gives them."""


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
