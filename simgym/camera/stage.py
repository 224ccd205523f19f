"""Preparing one image: its shapes and its light in the camera's frame, with their rectangles.

A shape is tested only inside its rectangle on the screen, and for shadows only inside its
rectangle as the sun sees it. This is done in 64 bits, so a scene may lie far from the origin.
"""

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from simgym.camera.intersect import MISS, PLANE, SimdVec, half_extents
from simgym.jit import kernel
from simgym.jit.simd import (
    SIDE,
    WIDTH,
    SimdFloat,
    any_of,
    broadcast,
    load,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    store,
    where,
)
from simgym.jit.spatial import Vec, add, cross, dot, put, scale, sub, vec
from simgym.utils.arrays import Array

# Columns of a view. A pixel is ASPECT times as wide as it is high, and the picture's MIDDLE lies
# that many focal lengths right of the axis and below it. Nothing closer than NEAR is seen.
EYE, AXES, FOVY, SUN, AMBIENT, DIFFUSE, SKY, VISIBILITY, TILE = 0, 3, 12, 13, 16, 17, 18, 21, 22
ASPECT, MIDDLE, NEAR, VIEW_COLUMNS = 23, 24, 26, 27
# Columns of a staged shape. ORIGIN is the eye in the shape's frame, ROTATION takes directions from
# the camera's frame to the shape's, and FACES holds a box's three brightnesses. If all of the
# shape's box is IN_FRONT of the camera, the next four are its edges on the screen.
KIND, SIZE, ORIGIN, ROTATION, RGB, ALPHA, SCREEN, SHADOW = 0, 1, 4, 7, 16, 19, 20, 24
FACES, IN_FRONT = 28, 31
_TOPS, _BOTTOMS, _STARTS, _SLOPES, LOOK, COLUMNS = range(2 * WIDTH, 8 * WIDTH, WIDTH)
# Its LOOK is the same in every image: a mesh's ROOT node, a plane's EXTENT, a material, and a
# TEXTURE's first level, or 0 for none. A point times ZOOM gives a place in that by the MAPPING,
# which is multiplied by REPEAT and moved by SHIFT. A metre spans about DENSITY of its sides.
ROOT, EXTENT, SPECULAR, SHININESS, EMISSION, TEXTURE = (LOOK + at for at in (0, 1, 3, 4, 5, 6))
MAPPING, ZOOM, REPEAT, SHIFT, DENSITY = (LOOK + at for at in (7, 8, 11, 13, 15))
# Rows of a square's hits. On a mesh, the WEIGHTS are those of the TRIANGLE's last two corners.
DISTANCE, LABEL, TRIANGLE, WEIGHTS, HIT_ROWS = 0, 1, 2, 3, 5
COLOUR = 2
"""In a still picture, three rows from this one on take the place of the triangle's."""
DOWN, RIGHT = np.indices((SIDE, SIDE), np.float32).reshape(2, WIDTH).copy()
"""Where each ray lies in its square, in pixels."""
_NEAR = 1e-3
_NOWHERE, _EVERYWHERE = (MISS, -MISS, MISS, -MISS), (-MISS, MISS, -MISS, MISS)

_CORNERS = np.array(list(product((-1, 1), repeat=3)), np.float32)
_PAIRS = [(a, b) for a in _CORNERS for b in _CORNERS if (b - a).sum() == abs(b - a).sum() == 2]
_EDGES = np.resize(_PAIRS, (WIDTH, 2, 3)).transpose(1, 2, 0).copy()
"""[2, 3, 16]: the ends of a cube's twelve edges."""


class Scenes(NamedTuple):
    """`Shapes` as arrays [rows, shapes, values], and the views as [images, columns]. The
    lamps [rows, lamps, columns] are a MuJoCo model's own lights, and with none the sun shines.

    An array with fewer rows than there are images repeats.
    """

    kind: Array
    size: Array
    position: Array
    rotation: Array
    rgba: Array
    views: Array
    lamps: Array


class Band(NamedTuple):
    """A horizontal strip of an image: `rows` by `columns` squares of 4 by 4 pixels."""

    y: int
    """Its first row of pixels."""
    rows: int
    columns: int
    left: float
    """This, `top`, and a pixel's `width` and `height` are in units of the focal length."""
    top: float
    width: float
    height: float
    near: float


class Scratch(NamedTuple):
    """One thread's working memory."""

    shapes: Array
    lamps: Array
    hits: Array
    """[2, rows, columns, values, 16]: those of the nearest solid shape, whose label is -1 if there
    is none, and then the same for see-through shapes."""
    sums: Array
    """[rows, columns, 3, 16]: the colours of a pixel's samples so far."""
    squares: Array
    """The rows and columns of those that are still to be painted."""
    stack: Array
    """The nodes of a BVH that are still to be visited."""
    work: Array
    still: Array
    """[images, rows, columns, values, 16], or empty: the distance, the label and the colour of the
    shapes that stand still, which are then not drawn anew."""


class Light(NamedTuple):
    """Directions are in the camera's frame. `across` and `along` are normal to the sun's rays."""

    sun: Vec
    across: Vec
    along: Vec
    up: Vec
    sky: Vec
    ambient: float
    diffuse: float
    squared_visibility: float
    tile: float


@kernel
def row_of(array: Array, image: int) -> int:
    """Return the row of one of the `Scenes`' arrays that an image has."""
    return image % len(array)


@kernel
def broadcast_vec(v: Any) -> SimdVec:
    return broadcast(v[0]), broadcast(v[1]), broadcast(v[2])


@kernel
def transform(row: Array, at: int, v: Any) -> Any:
    """Multiply `v` by the row-major 3 by 3 matrix at `row[at]`."""
    return dot(vec(row, at), v), dot(vec(row, at + 3), v), dot(vec(row, at + 6), v)


@kernel
def transform_back(row: Array, at: int, v: Any) -> Any:
    """Multiply `v` by the transpose of that matrix."""
    first, second = scale(vec(row, at), v[0]), scale(vec(row, at + 3), v[1])
    return add(add(first, second), scale(vec(row, at + 6), v[2]))


@kernel
def light_of(view: Array) -> Light:
    """Return a view's light in the camera's frame, in 32 bits."""
    sun = transform_back(view, AXES, vec(view, SUN))
    sun = scale(sun, 1.0 / math.sqrt(dot(sun, sun)))
    up = vec(view, AXES + 6)
    across = cross(sun, vec(view, AXES) if abs(dot(sun, up)) > 0.99 else up)
    across = scale(across, 1.0 / math.sqrt(dot(across, across)))
    ambient, diffuse, haze = single((view[AMBIENT], view[DIFFUSE], view[VISIBILITY] ** 2 + 1e-12))
    along = single(cross(sun, across))
    sky = single(vec(view, SKY))
    return Light(
        single(sun), single(across), along, single(up), sky, ambient, diffuse, haze, view[TILE]
    )


@kernel
def single(v: Vec) -> Any:
    """Round a vector to 32 bits."""
    return np.float32(v[0]), np.float32(v[1]), np.float32(v[2])


@kernel
def stage(scenes: Scenes, image: int, light: Light, shadows: bool, staged: Array) -> None:
    """Fill `staged` [shapes, columns]. The screen is measured in focal lengths."""
    view, kinds = scenes.views[image], scenes.kind[row_of(scenes.kind, image)]
    sizes = scenes.size[row_of(scenes.size, image)]
    colours = scenes.rgba[row_of(scenes.rgba, image)]
    positions = scenes.position[row_of(scenes.position, image)]
    rotations = scenes.rotation[row_of(scenes.rotation, image)]
    for index in range(len(staged)):
        shape, rgba = staged[index], colours[index]
        shape[KIND], shape[ALPHA] = kinds[index, 0], min(rgba[3], 1.0)
        _set_rectangle(shape, SCREEN, _NOWHERE)
        _set_rectangle(shape, SHADOW, _NOWHERE)
        if shape[ALPHA] <= 0.0:
            continue
        size, rotation = vec(sizes[index], 0), rotations[index]
        offset = sub(vec(positions[index], 0), vec(view, EYE))
        put(shape, SIZE, size)
        put(shape, RGB, vec(rgba, 0))
        put(shape, ORIGIN, transform_back(rotation, 0, scale(offset, -1.0)))
        for axis in range(3):
            in_world = rotation[axis], rotation[3 + axis], rotation[6 + axis]
            put(shape, ROTATION + 3 * axis, transform_back(view, AXES, in_world))
        if shape[KIND] == PLANE:
            shape[SIZE], shape[SIZE + 1] = shape[EXTENT], shape[EXTENT + 1]
            _set_rectangle(shape, SCREEN, _EVERYWHERE)
            shape[IN_FRONT] = False
            continue
        centre, half = transform_back(view, AXES, offset), half_extents(int(shape[KIND]), size)
        starts, ends = _corners(shape, centre, half, 0), _corners(shape, centre, half, 1)
        _bound_on_screen(shape, starts, ends)
        if shadows and shape[ALPHA] >= 1.0:
            across = dot(starts, light.across), dot(ends, light.across)
            _bound(shape, SHADOW, across, (dot(starts, light.along), dot(ends, light.along)))


@kernel
def _corners(shape: Array, centre: Vec, half: Vec, end: int) -> Any:
    signs = _EDGES[end]
    local = load(signs[0]) * half[0], load(signs[1]) * half[1], load(signs[2]) * half[2]
    return add(centre, transform_back(shape, ROTATION, local))


@kernel
def _bound_on_screen(shape: Array, starts: SimdVec, ends: SimdVec) -> None:
    seen = (starts[2] < -_NEAR) | (ends[2] < -_NEAR)
    (x0, y0), (x1, y1) = _project(starts, ends), _project(ends, starts)
    left, right = where(seen, minimum(x0, x1), MISS), where(seen, maximum(x0, x1), -MISS)
    top, bottom = where(seen, minimum(y0, y1), MISS), where(seen, maximum(y0, y1), -MISS)
    sides = reduce_min(left), reduce_max(right), reduce_min(top), reduce_max(bottom)
    _set_rectangle(shape, SCREEN, sides)
    shape[IN_FRONT] = not any_of(maximum(starts[2], ends[2]) > -_NEAR)
    store(shape[_TOPS:], top)
    store(shape[_BOTTOMS:], bottom)
    store(shape[_STARTS:], where(y0 < y1, x0, x1))
    store(shape[_SLOPES:], where(y0 < y1, x1 - x0, x0 - x1) / (abs(y1 - y0) + 1e-12))


@kernel
def width_between(shape: Array, above: float, below: float) -> tuple[float, float]:
    """Return the left and right of a box that is `IN_FRONT`, between two heights on the screen."""
    tops, bottoms = load(shape[_TOPS:]), load(shape[_BOTTOMS:])
    starts, slopes = load(shape[_STARTS:]), load(shape[_SLOPES:])
    a = starts + slopes * (maximum(tops, above) - tops)
    b = starts + slopes * (minimum(bottoms, below) - tops)
    crossing = (tops <= below) & (bottoms >= above)
    left, right = where(crossing, minimum(a, b), MISS), where(crossing, maximum(a, b), -MISS)
    return reduce_min(left), reduce_max(right)


@kernel
def _project(points: SimdVec, others: SimdVec) -> tuple[SimdFloat, SimdFloat]:
    """Return screen coordinates, right and down. A point behind the camera is first clipped to the
    near plane, along its edge to `others`."""
    behind = points[2] > -_NEAR
    share = where(behind, (points[2] + _NEAR) / maximum(points[2] - others[2], 1e-9), 0.0)
    x, y, _ = add(points, scale(sub(others, points), share))
    zoom = 1.0 / maximum(-points[2], _NEAR)
    return x * zoom, -y * zoom


@kernel
def _bound(
    shape: Array, at: int, x: tuple[SimdFloat, SimdFloat], y: tuple[SimdFloat, SimdFloat]
) -> None:
    left, right = reduce_min(minimum(x[0], x[1])), reduce_max(maximum(x[0], x[1]))
    top, bottom = reduce_min(minimum(y[0], y[1])), reduce_max(maximum(y[0], y[1]))
    _set_rectangle(shape, at, (left, right, top, bottom))


@kernel
def _set_rectangle(shape: Array, at: int, sides: tuple[float, float, float, float]) -> None:
    """Store the left, right, top and bottom of a rectangle."""
    shape[at], shape[at + 1], shape[at + 2], shape[at + 3] = sides
