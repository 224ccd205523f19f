"""Finding what the rays of a band hit. A band is rows of squares of 4 by 4 pixels."""

from typing import NamedTuple

import numpy as np

from simgym.camera import stage as s
from simgym.camera.intersect import BOX, MISS, PLANE, SimdVec, face_axis, intersect
from simgym.camera.shading import broadcast_vec, face_normal
from simgym.jit import kernel
from simgym.jit.simd import (
    SIDE,
    WIDTH,
    SimdFloat,
    any_of,
    broadcast,
    load,
    minimum,
    reduce_max,
    store,
    where,
)
from simgym.jit.spatial import add, clamp, dot, scale, vec
from simgym.utils.arrays import Array

DISTANCE, LABEL = 0, 1
_WIDE = 5
_DOWN, _RIGHT = np.indices((SIDE, SIDE), np.float32).reshape(2, WIDTH).copy()


class Band(NamedTuple):
    """A horizontal strip of an image, `rows` by `columns` squares in size."""

    y: int
    """Its first row of pixels."""
    rows: int
    columns: int
    left: float
    """This, `top` and a `pixel`'s width are in units of the focal length."""
    top: float
    pixel: float


@kernel
def rays_of(band: Band, row: int, column: int) -> SimdVec:
    """Return the directions of one square's rays in the camera's frame, with a z of -1."""
    x = (load(_RIGHT) + SIDE * column) * band.pixel + band.left
    return x, -band.top - (load(_DOWN) + SIDE * row) * band.pixel, broadcast(-1.0)


@kernel
def _squares(low: float, high: float, pixel: float, count: int) -> tuple[int, int]:
    """Return the range of squares that have a ray between `low` and `high`."""
    first, last = (low / pixel + 0.95) / SIDE, (high / pixel + 0.05) / SIDE + 1.0
    return int(clamp(first, 0.0, count)), int(clamp(last, 0.0, count))


@kernel
def _cover(shape: Array, grid: SimdVec) -> tuple[SimdFloat, float]:
    """The distances along a `grid` of rays that spans a band, and the face that they all hit, or
    -1. A face is flat and convex, so every ray between them hits it too."""
    kind, origin = int(shape[s.KIND]), broadcast_vec(vec(shape, s.ORIGIN))
    if kind != BOX and kind != PLANE:
        return broadcast(MISS), -1.0
    size, planes = vec(shape, s.SIZE), shape[s.PLANES :]
    t, faces = intersect(kind, size, planes, origin, s.transform(shape, s.ROTATION, grid))
    face = reduce_max(faces)
    return t, -1.0 if any_of((t >= MISS) | (faces != face)) else face


@kernel
def _lay_backdrop(shapes: Array, band: Band, grid: SimdVec, layer: int, hits: Array) -> SimdFloat:
    """Begin `hits` with the nearest face that fills the band, such as a table's top, if there is
    one. Return its distances along `grid`."""
    nearest, label = broadcast(MISS), -1.0
    for index in range(len(shapes)):
        shape = shapes[index]
        wide = shape[s.SCREEN] <= band.left and shape[s.SCREEN + 1] >= -band.left - band.pixel
        if wide and (shape[s.ALPHA] < 1.0) == layer:
            t, face = _cover(shape, grid)
            if face >= 0.0 and not any_of(t >= nearest):
                nearest, label = t, index + face
    facing, height = broadcast_vec((0.0, 0.0, 0.0)), 0.0
    if label >= 0.0:
        shape, axis = shapes[int(label)], face_axis(label)
        facing = face_normal(shape, label)
        height = shape[s.SIZE + axis] * (shape[s.KIND] == BOX) - abs(shape[s.ORIGIN + axis])
    for row in range(band.rows):
        for column in range(band.columns):
            t = broadcast(MISS)
            if label >= 0.0:
                t = height / dot(facing, rays_of(band, row, column))
            store(hits[row, column, DISTANCE], t)
            store(hits[row, column, LABEL], label)
    return nearest


@kernel
def trace(shapes: Array, band: Band, layer: int, hits: Array) -> None:
    """Fill `hits` with each ray's nearest shape of one layer: 0 is solid, and 1 translucent."""
    across = load(_RIGHT) * ((SIDE * band.columns - 1) / (SIDE - 1) * band.pixel) + band.left
    down = load(_DOWN) * ((SIDE * band.rows - 1) / (SIDE - 1) * band.pixel) + band.top
    grid = across, -down, broadcast(-1.0)
    backdrop = _lay_backdrop(shapes, band, grid, layer, hits)
    for index in range(len(shapes)):
        shape = shapes[index]
        left, right = shape[s.SCREEN] - band.left, shape[s.SCREEN + 1] - band.left
        top, bottom = shape[s.SCREEN + 2] - band.top, shape[s.SCREEN + 3] - band.top
        first_row, last_row = _squares(top, bottom, band.pixel, band.rows)
        if first_row >= last_row or (shape[s.ALPHA] < 1.0) != layer:
            continue
        first, last = _squares(left, right, band.pixel, band.columns)
        if last - first == band.columns:
            t, covering = _cover(shape, grid)
            if covering >= 0.0 and not any_of(t < backdrop * 0.99999):
                continue
        kind, size = int(shape[s.KIND]), vec(shape, s.SIZE)
        origin = broadcast_vec(vec(shape, s.ORIGIN))
        step = broadcast_vec(s.transform(shape, s.ROTATION, (SIDE * band.pixel, 0.0, 0.0)))
        # A long shape that lies aslant fills little of its rectangle.
        narrow = shape[s.IN_FRONT] > 0.0 and last - first > _WIDE
        for row in range(first_row, last_row):
            if narrow:
                y = band.top + (SIDE * row - 0.05) * band.pixel
                low, high = s.width_between(shape, y, y + (SIDE - 0.9) * band.pixel)
                first, last = _squares(low - band.left, high - band.left, band.pixel, band.columns)
            start = s.transform(shape, s.ROTATION, rays_of(band, row, 0))
            for column in range(first, last):
                rays = add(start, scale(step, broadcast(column)))
                t, face = intersect(kind, size, shape[s.PLANES :], origin, rays)
                distance, label = hits[row, column, DISTANCE], hits[row, column, LABEL]
                store(label, where(t < load(distance), face + index, load(label)))
                store(distance, minimum(t, load(distance)))
