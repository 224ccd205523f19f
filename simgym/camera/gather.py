"""Checking what the camera is given, and laying it out as the kernels are compiled for."""

import math
from collections.abc import Sequence

import numpy as np

from simgym.camera import lamps
from simgym.camera.meshes import plant
from simgym.camera.scene import Camera, Lighting, Looks, Shape, Shapes
from simgym.camera.stage import ASPECT, SUN, VIEW_COLUMNS, Scenes
from simgym.camera.textures import pack
from simgym.errors import UserError, require_finite
from simgym.jit import kernel
from simgym.jit.simd import WIDTH
from simgym.utils.arrays import Array

# Each field with the shape of one value. The views' fields are in the order of their columns.
_SHAPES = {"kind": (), "size": (3,), "position": (3,), "rotation": (3, 3), "rgba": (4,)}
_CAMERA = {"position": (3,), "rotation": (3, 3), "fovy": ()}
_LIGHTING = {"sun": (3,), "ambient": (), "diffuse": (), "sky": (3,), "visibility": (), "tile": ()}
_KINDS = tuple(map(float, Shape))
_PLAIN = Looks(np.zeros((0, WIDTH)), plant([])[0], pack([])[0], 0)
_NO_LAMPS = np.zeros((1, 0, lamps.COLUMNS))

Field = tuple[Array, tuple[int, ...], tuple[int, ...]]
"""Its values, their leading axes, and the shape of one."""


def _fields(owner: object, shapes: dict[str, tuple[int, ...]]) -> list[Field]:
    arrays = [(np.asarray(getattr(owner, name), np.float64), own) for name, own in shapes.items()]
    return [(array, array.shape[: array.ndim - len(own)], own) for array, own in arrays]


@kernel
def _are_known(kinds: Array) -> bool:
    known = True
    for at in range(len(kinds)):
        known &= kinds[at] in _KINDS
    return known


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
    if not _are_known(arrays[0].ravel()):
        raise UserError(f"The camera draws only {', '.join(kind.name for kind in Shape)}.")

    light = _fields(lighting, _LIGHTING)
    each = [_fields(camera, _CAMERA) + light for camera in cameras]
    batches = {leading for view in each for _, leading, _ in view}
    (batch,) = np.broadcast_shapes(*batches, *{array.shape[:1] for array in arrays})
    views = np.zeros((len(cameras), batch, VIEW_COLUMNS))
    views[..., ASPECT] = 1
    for rows_of_view, view in zip(views, each, strict=True):
        at = 0
        for array, leading, own in view:
            width = math.prod(own)
            rows_of_view[:, at : at + width] = array.reshape(*leading, width)
            at += width
        require_finite(rows_of_view, "camera's view")
    if not views[..., SUN : SUN + 3].any(-1).all():
        raise UserError("The direction toward the sun must not be zero.")
    return Scenes._make([*arrays, views.reshape(-1, VIEW_COLUMNS), _NO_LAMPS])


def looks_of(shapes: Shapes, scenes: Scenes) -> Looks:
    """Return the shapes' looks, with plain ones for those that `Shapes.looks` does not reach."""
    looks, table = shapes.looks or _PLAIN, np.zeros((scenes.kind.shape[1], WIDTH), np.float32)
    table[: len(looks.table)] = looks.table[: len(table)]
    if not len(looks.forest.nodes) and scenes.kind.max(initial=0) == Shape.MESH:
        raise UserError("A MESH needs the `looks` that `shapes_from_mujoco` gives.")
    return Looks(table, *looks[1:])
