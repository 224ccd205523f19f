"""The kernels that draw one image, a row at a time.

A shape is tested only inside its rectangle on the screen, and for shadows only inside its
rectangle as the sun sees it.
"""

import math
from typing import NamedTuple

from simgym.arrays import Array
from simgym.camera.intersect import MISS, PLANE, half_extents, intersect, normal
from simgym.jit import kernel
from simgym.spatial import Vec, add, cross, dot, put, scale, sub, vec

# Columns of a shape's row, and of a view's.
KIND, SIZE, POSITION, ROTATION, RGB, ALPHA = 0, 1, 4, 7, 16, 19
EYE, AXES, FOVY, SUN, AMBIENT, DIFFUSE, SKY, VISIBILITY, TILE = 0, 3, 12, 13, 16, 17, 18, 21, 22
_NEAR = 1e-3


class Scratch(NamedTuple):
    """One thread's working memory."""

    screen: Array
    """[shapes, 4]: left, right, top and bottom, in samples."""
    shade: Array
    """[shapes + 1, 4]: the same across the sun's rays. The last row holds all the others."""
    distance: Array
    """[2, samples a row]: to the nearest solid shape, and to the nearest see-through one."""
    nearest: Array
    """[2, samples a row]: those shapes, or -1."""
    colour: Array
    """[width, 3]"""


@kernel
def _to_world(row: Array, at: int, v: Vec) -> Vec:
    return dot(vec(row, at), v), dot(vec(row, at + 3), v), dot(vec(row, at + 6), v)


@kernel
def _to_local(row: Array, at: int, v: Vec) -> Vec:
    first, second = scale(vec(row, at), v[0]), scale(vec(row, at + 3), v[1])
    return add(add(first, second), scale(vec(row, at + 6), v[2]))


@kernel
def _sun_axes(sun: Vec) -> tuple[Vec, Vec]:
    across = cross(sun, (1.0, 0.0, 0.0) if abs(sun[2]) > 0.99 else (0.0, 0.0, 1.0))
    across = scale(across, 1.0 / math.sqrt(dot(across, across)))
    return across, cross(sun, across)


@kernel
def _clear(box: Array) -> None:
    box[0], box[1], box[2], box[3] = MISS, -MISS, MISS, -MISS


@kernel
def _grow(box: Array, x: float, y: float) -> None:
    box[0], box[1], box[2], box[3] = min(box[0], x), max(box[1], x), min(box[2], y), max(box[3], y)


@kernel
def _holds(box: Array, x: float, y: float) -> bool:
    return bool(box[0] <= x <= box[1] and box[2] <= y <= box[3])


@kernel
def _bound(shapes: Array, view: Array, focal: float, centre: Vec, scratch: Scratch) -> None:
    """Fill `scratch.screen` and `scratch.shade` from the corners of each shape's box."""
    across, along = _sun_axes(vec(view, SUN))
    _clear(scratch.shade[-1])
    for index in range(len(shapes)):
        shape, screen, shade = shapes[index], scratch.screen[index], scratch.shade[index]
        _clear(screen)
        _clear(shade)
        if shape[ALPHA] <= 0.0:
            continue
        half = half_extents(int(shape[KIND]), vec(shape, SIZE))
        behind = 0
        for corner in range(0 if shape[KIND] == PLANE else 8):
            x, y, z = 2 * (corner & 1) - 1, (corner & 2) - 1, (corner & 4) // 2 - 1
            offset = _to_world(shape, ROTATION, (x * half[0], y * half[1], z * half[2]))
            point = add(vec(shape, POSITION), offset)
            if shape[ALPHA] >= 1.0:
                _grow(shade, dot(point, across), dot(point, along))
                _grow(scratch.shade[-1], dot(point, across), dot(point, along))
            seen = _to_local(view, AXES, sub(point, vec(view, EYE)))
            if seen[2] > -_NEAR:
                behind += 1
            else:
                zoom = focal / -seen[2]
                _grow(screen, centre[0] + seen[0] * zoom, centre[1] - seen[1] * zoom)
        if shape[KIND] == PLANE or 0 < behind < 8:
            _grow(screen, -MISS, -MISS)
            _grow(screen, MISS, MISS)


@kernel
def _trace_row(shapes: Array, eye: Vec, first: Vec, step: Vec, y: int, scratch: Scratch) -> None:
    """Find the nearest shapes along the rays `first + x * step`."""
    distance, nearest = scratch.distance, scratch.nearest
    columns = distance.shape[1]
    for x in range(columns):
        distance[0, x] = distance[1, x] = MISS
        nearest[0, x] = nearest[1, x] = -1
    for index in range(len(shapes)):
        shape, box = shapes[index], scratch.screen[index]
        if not (box[2] <= y <= box[3] and box[0] < columns and box[1] >= 0):
            continue
        kind, size, layer = int(shape[KIND]), vec(shape, SIZE), int(shape[ALPHA] < 1.0)
        origin = _to_local(shape, ROTATION, sub(eye, vec(shape, POSITION)))
        start, stride = _to_local(shape, ROTATION, first), _to_local(shape, ROTATION, step)
        for x in range(int(max(box[0], 0.0)), int(min(box[1] + 1.0, columns))):
            t = intersect(kind, size, origin, add(start, scale(stride, float(x))))
            if t < distance[layer, x]:
                distance[layer, x], nearest[layer, x] = t, index


@kernel
def _in_shadow(shapes: Array, shade: Array, point: Vec, sun: Vec, u: float, v: float) -> bool:
    for index in range(len(shapes)):
        if _holds(shade[index], u, v):
            shape = shapes[index]
            origin = _to_local(shape, ROTATION, sub(point, vec(shape, POSITION)))
            towards = _to_local(shape, ROTATION, sun)
            if intersect(int(shape[KIND]), vec(shape, SIZE), origin, towards) < MISS:
                return True
    return False


@kernel
def _stripe(position: float, blur: float) -> float:
    """A square wave between -1 and 1 of period 2, with edges `blur` wide."""
    triangle = abs(position + 0.5 - 2.0 * math.floor(0.5 * position + 0.75)) - 0.5
    return min(max(2.0 * triangle / blur, -1.0), 1.0)


@kernel
def draw(
    shapes: Array,
    view: Array,
    samples: int,
    shadows: bool,
    first_row: int,
    row_step: int,
    scratch: Scratch,
    rgb: Array,
    depth: Array,
    ids: Array,
) -> None:
    """Draw every `row_step`th row of one image, from `first_row` on."""
    height, width = depth.shape
    focal = 0.5 * height * samples / math.tan(math.radians(view[FOVY]) / 2)
    centre = (0.5 * width * samples - 0.5, 0.5 * height * samples - 0.5, 0.0)
    _bound(shapes, view, focal, centre, scratch)
    eye, sun, sky = vec(view, EYE), vec(view, SUN), vec(view, SKY)
    across, along = _sun_axes(sun)
    step = _to_world(view, AXES, (1.0 / focal, 0.0, 0.0))
    distance, nearest, shade, colours = (
        scratch.distance,
        scratch.nearest,
        scratch.shade,
        scratch.colour,
    )

    for row in range(first_row, height, row_step):
        for column in range(width):
            put(colours[column], 0, (0.0, 0.0, 0.0))
        for y in range(row * samples, (row + 1) * samples):
            first = _to_world(view, AXES, (-centre[0] / focal, (centre[1] - y) / focal, -1.0))
            _trace_row(shapes, eye, first, step, y, scratch)
            for column in range(width):
                for x in range(column * samples, (column + 1) * samples):
                    ray, colour = add(first, scale(step, float(x))), sky
                    for layer in range(2):
                        t = distance[layer, x]
                        if nearest[layer, x] < 0 or t > distance[0, x]:
                            continue
                        shape, point = shapes[nearest[layer, x]], add(eye, scale(ray, t))
                        surface, facing = _surface(shape, view, point, ray, t / focal)
                        sunlit = max(dot(facing, sun), 0.0)
                        u, v = dot(point, across), dot(point, along)
                        if shadows and sunlit > 0.0 and _holds(shade[-1], u, v):
                            lifted = add(point, scale(facing, 1e-4))
                            sunlit *= not _in_shadow(shapes, shade, lifted, sun, u, v)
                        lit = _light(view, surface, facing, ray, t, sunlit, shape[KIND] != PLANE)
                        colour = add(colour, scale(sub(lit, colour), min(shape[ALPHA], 1.0)))
                    put(colours[column], 0, add(vec(colours[column], 0), colour))
        for column in range(width):
            x = column * samples + samples // 2
            depth[row, column] = distance[0, x] if nearest[0, x] >= 0 else math.inf
            ids[row, column] = nearest[0, x]
            for channel in range(3):
                level = colours[column, channel] * (255.0 / (samples * samples))
                rgb[row, column, channel] = int(min(max(level, 0.0), 255.0) + 0.5)


@kernel
def _surface(shape: Array, view: Array, point: Vec, ray: Vec, footprint: float) -> tuple[Vec, Vec]:
    """The colour and the world normal at a point. `footprint` is a sample's width there."""
    local = _to_local(shape, ROTATION, sub(point, vec(shape, POSITION)))
    facing = _to_world(shape, ROTATION, normal(int(shape[KIND]), vec(shape, SIZE), local))
    if shape[KIND] != PLANE or view[TILE] <= 0.0:
        return vec(shape, RGB), facing
    # Blur the squares by what a sample covers, which is long at a grazing angle, or they shimmer.
    per_tile = 1.0 / view[TILE]
    blur = footprint * per_tile / max(abs(dot(facing, ray)), 1e-6)
    checker = _stripe(local[0] * per_tile, blur) * _stripe(local[1] * per_tile, blur)
    return scale(vec(shape, RGB), 1.0 + 0.1 * checker), facing


@kernel
def _light(
    view: Array, surface: Vec, facing: Vec, ray: Vec, t: float, sunlit: float, glossy: bool
) -> Vec:
    """Light from the sky and the sun, a highlight, and haze."""
    colour = scale(surface, view[AMBIENT] * (0.8 + 0.2 * facing[2]) + view[DIFFUSE] * sunlit)
    if glossy and sunlit > 0.0:
        halfway = sub(vec(view, SUN), scale(ray, 1.0 / math.sqrt(dot(ray, ray))))
        alignment = max(dot(facing, halfway), 0.0) ** 2 / (dot(halfway, halfway) + 1e-12)
        gleam = 0.3 * view[DIFFUSE] * alignment**16
        colour = add(colour, (gleam, gleam, gleam))
    haze = t * t / (t * t + view[VISIBILITY] ** 2)
    return add(colour, scale(sub(vec(view, SKY), colour), haze))
