"""The height of the ground under a point, for kernels."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import Vec, vec
from simgym.utils.arrays import Array

REACH = 0.1
"""A surface that is less than this far above a point, in metres, still counts as its ground."""
PLANE, CONVEX, FIELD = range(3)
_FAR = 1e9


class Solid(NamedTuple):
    """One shape, in the world."""

    kind: int
    values: Array
    """For a `PLANE` or a `CONVEX` shape, the outward normal and the distance of each face. For a
    `FIELD`, its numbers of columns and rows, the map [2, 3] from (x, y, 1) to a column and a row,
    the z of its base, and the z of each sample."""
    corners: Array = np.array([[-_FAR, -_FAR], [_FAR, _FAR]])
    """[2, 2]: the least and the greatest x and y."""


class Ground(NamedTuple):
    """The solids as two arrays. With none, the ground is the floor at z = 0."""

    solids: Array
    """[solids, 7]: the corners, the kind, and the span of `values`."""
    values: Array

    @classmethod
    def of(cls, solids: Sequence[Solid] = ()) -> Self:
        """Pack `solids`. If there are any, one must be a plane."""
        ends = np.cumsum([solid.values.size for solid in solids])
        rows = [
            [*solid.corners.flat, solid.kind, end - solid.values.size, end]
            for solid, end in zip(solids, ends, strict=True)
        ]
        values = np.concatenate([np.zeros(0), *(solid.values.ravel() for solid in solids)])
        return cls(np.array(rows, float).reshape(-1, 7), values)


@kernel
def _convex_span(faces: Array, x: float, y: float) -> tuple[float, float]:
    """Return the z at which a vertical line enters a solid, and the z at which it leaves. The
    first is the greater if the line misses."""
    bottom, top = -_FAR, _FAR
    for at in range(0, len(faces), 4):
        room, up = faces[at + 3] - faces[at] * x - faces[at + 1] * y, faces[at + 2]
        if up < -1e-9:
            bottom = max(bottom, room / up)
        else:
            top = min(top, room / max(up, 1e-9))
    return bottom, top


@kernel
def _field_span(field: Array, x: float, y: float) -> tuple[float, float]:
    columns, rows = int(field[0]), int(field[1])
    u, v = field[2] * x + field[3] * y + field[4], field[5] * x + field[6] * y + field[7]
    if not (0 <= u <= columns - 1 and 0 <= v <= rows - 1):
        return _FAR, -_FAR
    column, row = min(int(u), columns - 2), min(int(v), rows - 2)
    u, v, at = u - column, v - row, 9 + row * columns + column
    # MuJoCo splits a cell into two triangles, along the diagonal from its first corner.
    first, side, last = field[at], field[at + (1 if u > v else columns)], field[at + columns + 1]
    return field[8], first + max(u, v) * (side - first) + min(u, v) * (last - side)


@kernel
def _surface(ground: Ground, point: Vec, buried: bool) -> float:
    """With `buried`, the top of a solid that holds the point counts however high it is."""
    if not len(ground.solids):
        return 0.0
    (x, y, z), highest = point, -math.inf
    for index in range(len(ground.solids)):
        solid = ground.solids[index]
        if solid[0] <= x <= solid[2] and solid[1] <= y <= solid[3]:
            kind, values = solid[4], ground.values[int(solid[5]) : int(solid[6])]
            bottom, top = _field_span(values, x, y) if kind == FIELD else _convex_span(values, x, y)
            if bottom <= top and (kind == PLANE or top < z + REACH or (buried and bottom < z)):
                highest = max(highest, top)
    return highest


@kernel
def height_under(ground: Ground, point: Vec) -> float:
    """Return the z of the highest surface that is under `point`, or within `REACH` above it."""
    return _surface(ground, point, False)


@kernel
def heights_under(ground: Ground, points: Array, heights: Array) -> None:
    """Fill `heights` [n] with `height_under` each of `points` [n, 3]."""
    for i in range(len(points)):
        heights[i] = height_under(ground, vec(points[i], 0))


@kernel
def lift_needed(ground: Ground, point: Vec) -> float:
    """Return how far `point` must rise to be out of the ground. One that is much nearer to a side
    of its solid, as a toe against a step is, need not rise."""
    x, y, z = point
    depth = _surface(ground, point, True) - z
    if depth <= 0.0:
        return 0.0
    for dx, dy in ((0.5, 0.0), (-0.5, 0.0), (0.0, 0.5), (0.0, -0.5)):
        if _surface(ground, (x + dx * depth, y + dy * depth, z), True) < z + 0.25 * depth:
            return 0.0
    return depth
