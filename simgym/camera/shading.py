"""The colour of sixteen rays' hits. Vectors are in the camera's frame."""

from typing import Any

import numpy as np

from simgym.camera.intersect import (
    BOX,
    HULL,
    MISS,
    PLANE,
    Vecs,
    face_axis,
    hull_normal,
    intersect,
    normal,
)
from simgym.camera.stage import (
    ALPHA,
    FACES,
    KIND,
    ORIGIN,
    PLANES,
    RGB,
    SHADE,
    SIZE,
    TURN,
    Light,
    turn,
    turn_back,
)
from simgym.jit import kernel
from simgym.jit.simd import (
    Lanes,
    Mask,
    any_of,
    floor,
    highest,
    lowest,
    maximum,
    minimum,
    spread,
    sqrt,
    where,
)
from simgym.jit.spatial import Vec, add, dot, scale, sub, vec
from simgym.utils.arrays import Array


@kernel
def spread_vec(v: Any) -> Vecs:
    return spread(v[0]), spread(v[1]), spread(v[2])


@kernel
def _choose(mask: Mask, yes: Any, no: Vecs) -> Vecs:
    return where(mask, yes[0], no[0]), where(mask, yes[1], no[1]), where(mask, yes[2], no[2])


@kernel
def _facing_the_eye(shape: Array, axis: int) -> Vec:
    return scale(vec(shape, TURN + 3 * axis), np.sign(shape[ORIGIN + axis]))


@kernel
def face_normal(shape: Array, label: float) -> Vecs:
    return spread_vec(_facing_the_eye(shape, face_axis(label)))


@kernel
def _brightness(light: Light, facing: Any, sunlit: Any) -> Any:
    return light.ambient * (0.8 + 0.2 * dot(facing, light.up)) + light.diffuse * sunlit


@kernel
def light_faces(shapes: Array, light: Light) -> None:
    """Note how bright the faces of boxes are where no shadow falls."""
    for index in range(len(shapes)):
        shape = shapes[index]
        for axis in range(3 if shape[KIND] == BOX and shape[ALPHA] > 0.0 else 0):
            facing = _facing_the_eye(shape, axis)
            shape[FACES + axis] = _brightness(light, facing, max(dot(facing, light.sun), 0.0))


@kernel
def flat_colours(shapes: Array, labels: Lanes, first: float) -> tuple[Vecs, bool]:
    """The colours of unshadowed hits, and whether all of them are on boxes, as they must be.
    `first` is any one of the labels."""
    colour, label = spread_vec((0.0, 0.0, 0.0)), first
    while label >= 0.0 and shapes[int(label), KIND] == BOX:
        shape, here = shapes[int(label)], labels == label
        colour = _choose(here, scale(vec(shape, RGB), shape[FACES + face_axis(label)]), colour)
        labels = where(here, -2.0, labels)
        if not any_of(labels > -2.0):
            return colour, True
        label = highest(labels)
    return colour, False


@kernel
def fade(light: Light, colour: Vecs, t: Lanes) -> Vecs:
    return add(colour, scale(sub(light.sky, colour), t * t / (t * t + light.squared_visibility)))


@kernel
def shade(
    shapes: Array, light: Light, rays: Vecs, t: Lanes, labels: Lanes, shadows: bool, pitch: float
) -> tuple[Vecs, Lanes]:
    """The colour and the alpha at `t` along `rays`, which are `pitch` apart at a depth of 1.
    Where `labels` is -1, the alpha is 0. Curved shapes have a highlight."""
    t, zero = where(labels >= 0.0, minimum(t, 1e9), 0.0), spread(0.0)
    point, facing, surface = scale(rays, t), (zero, zero, zero), (zero, zero, zero)
    alpha, gloss, left = zero, zero, labels
    while any_of(left >= 0.0):
        label = highest(left)
        shape, here = shapes[int(label)], left == label
        left, kind = where(here, -1.0, left), int(shape[KIND])
        colour, outward = spread_vec(vec(shape, RGB)), face_normal(shape, label)
        if kind != BOX:
            local = add(vec(shape, ORIGIN), turn(shape, TURN, point))
            if kind == HULL:
                outward = turn_back(shape, TURN, hull_normal(shape[PLANES:], local))
            elif kind != PLANE:
                outward = turn_back(shape, TURN, normal(kind, vec(shape, SIZE), local))
                gloss = where(here, 1.0, gloss)
            elif light.tile > 0.0:
                # A sample covers a long patch at a grazing angle.
                footprint = t * pitch / maximum(abs(dot(outward, rays)), 1e-6)
                colour = scale(colour, _checker(local, footprint, 1.0 / light.tile))
        facing, surface = _choose(here, outward, facing), _choose(here, colour, surface)
        alpha = where(here, shape[ALPHA], alpha)

    sunlit = maximum(dot(facing, light.sun), 0.0)
    if shadows and any_of(sunlit > 0.0):
        sunlit = _cast_shadows(
            shapes, light, add(point, scale(facing, 1e-4)), floor(labels), sunlit
        )
    colour = scale(surface, _brightness(light, facing, sunlit))
    if any_of(gloss > 0.0):
        gleam = where(sunlit > 0.0, gloss * _gleam(light, facing, rays), 0.0)
        colour = add(colour, (gleam, gleam, gleam))
    return fade(light, colour, t), alpha


@kernel
def _stripe(position: Lanes, sharpness: Lanes) -> Lanes:
    """A square wave between -1 and 1, of period 2."""
    triangle = abs(position + 0.5 - 2.0 * floor(0.5 * position + 0.75)) - 0.5
    return minimum(maximum(triangle * sharpness, -1.0), 1.0)


@kernel
def _checker(local: Vecs, footprint: Lanes, per_tile: float) -> Lanes:
    """Its edges are blurred by what a sample covers, or they would shimmer."""
    sharpness = 2.0 / (footprint * per_tile)
    return 1.0 + 0.1 * _stripe(local[0] * per_tile, sharpness) * _stripe(
        local[1] * per_tile, sharpness
    )


@kernel
def _cast_shadows(shapes: Array, light: Light, point: Vecs, ids: Lanes, sunlit: Lanes) -> Lanes:
    u, v, lit = dot(point, light.across), dot(point, light.along), sunlit > 0.0
    left, right = lowest(where(lit, u, MISS)), highest(where(lit, u, -MISS))
    top, bottom = lowest(where(lit, v, MISS)), highest(where(lit, v, -MISS))
    for index in range(len(shapes)):
        shape = shapes[index]
        beside = shape[SHADE] > right or shape[SHADE + 1] < left
        if not (beside or shape[SHADE + 2] > bottom or shape[SHADE + 3] < top):
            origin = add(vec(shape, ORIGIN), turn(shape, TURN, point))
            towards = spread_vec(turn(shape, TURN, light.sun))
            t = intersect(int(shape[KIND]), vec(shape, SIZE), shape[PLANES:], origin, towards)[0]
            sunlit = where((t >= MISS) | (ids == index), sunlit, 0.0)
    return sunlit


@kernel
def _gleam(light: Light, facing: Vecs, rays: Vecs) -> Lanes:
    halfway = sub(light.sun, scale(rays, 1.0 / sqrt(dot(rays, rays))))
    alignment = maximum(dot(facing, halfway), 0.0)
    # The floor keeps the powers out of the denormal numbers, which are slow.
    gleam = maximum(alignment * alignment / (dot(halfway, halfway) + 1e-12), 0.1)
    for _ in range(4):
        gleam = gleam * gleam
    return 0.3 * gleam * light.diffuse
