"""Finding what the rays of a band hit."""

from simgym.camera import stage as s
from simgym.camera.intersect import (
    BOX,
    MESH,
    MISS,
    PLANE,
    SimdVec,
    box_side,
    enter_box,
    face_axis,
    intersect,
)
from simgym.camera.meshes import Forest
from simgym.camera.raster import rasterise
from simgym.camera.shading import face_normal
from simgym.camera.stage import DISTANCE, DOWN, LABEL, RIGHT, Band, Scratch, broadcast_vec
from simgym.jit import called, kernel
from simgym.jit.simd import (
    SIDE,
    SimdFloat,
    any_of,
    broadcast,
    load,
    reduce_max,
    store,
    where,
)
from simgym.jit.spatial import add, clamp, dot, scale, vec
from simgym.utils.arrays import Array

_WIDE = 5


@kernel
def rays_of(band: Band, row: int, column: int) -> SimdVec:
    """Return the directions of one square's rays in the camera's frame, with a z of -1."""
    x = (load(RIGHT) + SIDE * column) * band.width + band.left
    return x, -band.top - (load(DOWN) + SIDE * row) * band.height, broadcast(-1.0)


@kernel
def _squares(low: float, high: float, pixel: float, count: int) -> tuple[int, int]:
    """Return the range of squares that have a ray between `low` and `high`."""
    first, last = (low / pixel + 0.95) / SIDE, (high / pixel + 0.05) / SIDE + 1.0
    return int(clamp(first, 0.0, count)), int(clamp(last, 0.0, count))


@kernel
def _cover(shape: Array, grid: SimdVec, near: float) -> tuple[SimdFloat, float]:
    """The distances along a `grid` of rays that spans a band, and the face that they all hit, or
    -1. A face is flat and convex, so every ray between them hits it too."""
    kind, origin = int(shape[s.KIND]), broadcast_vec(vec(shape, s.ORIGIN))
    if kind != BOX and kind != PLANE:
        return broadcast(MISS), -1.0
    t, faces = intersect(kind, vec(shape, s.SIZE), origin, s.transform(shape, s.ROTATION, grid))
    face = reduce_max(faces)
    return t, -1.0 if any_of((t >= MISS) | (t <= near) | (faces != face)) else face


@kernel
def _lay_backdrop(shapes: Array, band: Band, grid: SimdVec, layer: int, hits: Array) -> SimdFloat:
    """Begin `hits` with the nearest face that fills the band, such as a table's top, if there is
    one. Return its distances along `grid`."""
    nearest, label, right = broadcast(MISS), -1.0, reduce_max(grid[0])
    for index in range(len(shapes)):
        shape = shapes[index]
        wide = shape[s.SCREEN] <= band.left and shape[s.SCREEN + 1] >= right
        if wide and (shape[s.ALPHA] < 1.0) == layer:
            t, face = _cover(shape, grid, band.near)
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
def _enter(square: Array, t: SimdFloat, labels: SimdFloat, band: Band) -> None:
    nearest = load(square[DISTANCE])
    won = (t < nearest) & (t > band.near)
    store(square[LABEL], where(won, labels, load(square[LABEL])))
    store(square[DISTANCE], where(won, t, nearest))


@called
def trace(scratch: Scratch, forest: Forest, band: Band, layer: int, still: Array) -> None:
    """Fill `hits` with each ray's nearest shape of one layer: 0 is solid, and 1 translucent. If
    there are rows of a `still` picture, only what lies before it counts."""
    shapes, hits = scratch.shapes, scratch.hits[layer]
    across = load(RIGHT) * ((SIDE * band.columns - 1) / (SIDE - 1) * band.width) + band.left
    down = load(DOWN) * ((SIDE * band.rows - 1) / (SIDE - 1) * band.height) + band.top
    grid = across, -down, broadcast(-1.0)
    backdrop = broadcast(MISS)
    if len(still):
        for row in range(band.rows):
            for column in range(band.columns):
                store(hits[row, column, DISTANCE], load(still[row, column, DISTANCE]))
                store(hits[row, column, LABEL], -1.0)
    else:
        backdrop = _lay_backdrop(shapes, band, grid, layer, hits)
    for index in range(len(shapes)):
        shape = shapes[index]
        left, right = shape[s.SCREEN] - band.left, shape[s.SCREEN + 1] - band.left
        top, bottom = shape[s.SCREEN + 2] - band.top, shape[s.SCREEN + 3] - band.top
        first_row, last_row = _squares(top, bottom, band.height, band.rows)
        if first_row >= last_row or (shape[s.ALPHA] < 1.0) != layer:
            continue
        first, last = _squares(left, right, band.width, band.columns)
        if shape[s.KIND] == MESH:
            if first < last:
                rasterise(forest, shape, index, band, scratch.stack, scratch.work, hits)
            continue
        if last - first == band.columns:
            t, covering = _cover(shape, grid, band.near)
            if covering >= 0.0 and not any_of(t < backdrop * 0.99999):
                continue
        kind, size = int(shape[s.KIND]), vec(shape, s.SIZE)
        origin = broadcast_vec(vec(shape, s.ORIGIN))
        x, y, z = vec(shape, s.ORIGIN)
        if kind == BOX and abs(x) <= size[0] and abs(y) <= size[1] and abs(z) <= size[2]:
            continue
        sides = box_side(x, size[0]), box_side(y, size[1]), box_side(z, size[2])
        step = broadcast_vec(s.transform(shape, s.ROTATION, (SIDE * band.width, 0.0, 0.0)))
        # A long shape that lies aslant fills little of its rectangle.
        narrow = shape[s.IN_FRONT] > 0.0 and last - first > _WIDE
        for row in range(first_row, last_row):
            if narrow:
                y = band.top + (SIDE * row - 0.05) * band.height
                low, high = s.width_between(shape, y, y + (SIDE - 0.9) * band.height)
                first, last = _squares(low - band.left, high - band.left, band.width, band.columns)
            start = s.transform(shape, s.ROTATION, rays_of(band, row, 0))
            if kind == BOX:
                for column in range(first, last):
                    t, face = enter_box(sides, add(start, scale(step, broadcast(column))))
                    _enter(hits[row, column], t, face + index, band)
            else:
                for column in range(first, last):
                    rays = add(start, scale(step, broadcast(column)))
                    t, face = intersect(kind, size, origin, rays)
                    _enter(hits[row, column], t, face + index, band)
