"""Checking what the camera is given, and laying it out as the kernels are compiled for."""

import math
from collections.abc import Sequence

import numpy as np

from simgym.camera.scene import HULL, Camera, Lighting, Shape, Shapes
from simgym.camera.stage import SUN, VIEW_COLUMNS, Scenes
from simgym.errors import UserError, require_finite
from simgym.utils.arrays import Array

# Each field with the shape of one value. The views' fields are in the order of their columns.
_SHAPES = {"kind": (), "size": (3,), "position": (3,), "rotation": (3, 3), "rgba": (4,)}
_CAMERA = {"position": (3,), "rotation": (3, 3), "fovy": ()}
_LIGHTING = {"sun": (3,), "ambient": (), "diffuse": (), "sky": (3,), "visibility": (), "tile": ()}
_KINDS = np.array([*Shape, HULL], float)[:, None, None, None]

Field = tuple[Array, tuple[int, ...], tuple[int, ...]]
"""Its values, their leading axes, and the shape of one."""


def _fields(owner: object, shapes: dict[str, tuple[int, ...]]) -> list[Field]:
    arrays = [(np.asarray(getattr(owner, name), np.float64), own) for name, own in shapes.items()]
    return [(array, array.shape[: array.ndim - len(own)], own) for array, own in arrays]


def gather(shapes: Shapes, cameras: Sequence[Camera], lighting: Lighting) -> Scenes:
    """Validate and pack the scenes. Images are ordered by camera, and then by batch row."""
    fields, arrays = _fields(shapes, _SHAPES), []
    count = np.broadcast_shapes(*{leading for _, leading, _ in fields})[-1]
    for array, leading, own in fields:
        rows = leading[-2] if len(leading) > 1 else 1
        if array.shape != (rows, count, *own) or not array.flags.carray:
            array = np.broadcast_to(array, (rows, count, *own)).copy()
        require_finite(array, "camera's shapes")
        arrays.append(array.reshape(rows, count, math.prod(own)))
    if not (arrays[0] == _KINDS[: len(Shape) + (shapes.planes is not None)]).any(0).all():
        names = ", ".join(kind.name for kind in Shape)
        raise UserError(f"The camera draws only {names}, and with `Shapes.planes` HULL.")

    light = _fields(lighting, _LIGHTING)
    each = [_fields(camera, _CAMERA) + light for camera in cameras]
    batches = {leading for view in each for _, leading, _ in view}
    (batch,) = np.broadcast_shapes(*batches, *{array.shape[:1] for array in arrays})
    views = np.empty((len(cameras), batch, VIEW_COLUMNS))
    for rows_of_view, view in zip(views, each, strict=True):
        at = 0
        for array, leading, own in view:
            width = math.prod(own)
            rows_of_view[:, at : at + width] = array.reshape(*leading, width)
            at += width
        require_finite(rows_of_view, "camera's view")
    if not views[..., SUN : SUN + 3].any(-1).all():
        raise UserError("The direction toward the sun must not be zero.")
    return Scenes._make([*arrays, views.reshape(-1, VIEW_COLUMNS)])


def gather_planes(shapes: Shapes, scenes: Scenes) -> Array:
    """Return [shapes, values]: each shape's number of planes, and then the planes. Its bounding
    box gives the first six."""
    count = scenes.kind.shape[1]
    if shapes.planes is None:
        return np.zeros((count, 0))
    planes = np.asarray(shapes.planes, np.float64)
    if planes.ndim != 3 or planes.shape[::2] != (count, 4):
        raise UserError(f"The planes have shape {planes.shape}, not ({count}, any, 4).")
    require_finite(planes, "camera's planes")
    normals = np.broadcast_to(np.vstack([np.eye(3), -np.eye(3)]), (count, 6, 3))
    box = np.dstack([normals, np.tile(scenes.size.max(0), 2)])
    planes, empty = np.hstack([box, planes]), np.pad(~planes[..., :3].any(2), ((0, 0), (6, 0)))
    planes = np.take_along_axis(planes, empty.argsort(1, stable=True)[..., None], 1)
    return np.column_stack([(~empty).sum(1), planes.reshape(count, -1)])
