"""The colour of sixteen rays' hits. Vectors are in the camera's frame."""

from typing import Any

import numpy as np

from simgym.camera import stage as s
from simgym.camera.intersect import (
    BOX,
    HULL,
    MISS,
    PLANE,
    SimdVec,
    face_axis,
    hull_normal,
    intersect,
    normal,
)
from simgym.jit import kernel
from simgym.jit.simd import (
    SimdFloat,
    SimdMask,
    any_of,
    broadcast,
    floor,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    sqrt,
    where,
)
from simgym.jit.spatial import Vec, add, dot, scale, sub, vec
from simgym.utils.arrays import Array


@kernel
def broadcast_vec(v: Any) -> SimdVec:
    return broadcast(v[0]), broadcast(v[1]), broadcast(v[2])


@kernel
def _where_vec(mask: SimdMask, yes: Any, no: SimdVec) -> SimdVec:
    return where(mask, yes[0], no[0]), where(mask, yes[1], no[1]), where(mask, yes[2], no[2])


@kernel
def _facing_the_eye(shape: Array, axis: int) -> Vec:
    return scale(vec(shape, s.ROTATION + 3 * axis), np.sign(shape[s.ORIGIN + axis]))


@kernel
def face_normal(shape: Array, label: float) -> SimdVec:
    """Return the normal of the face of a box or a plane that `label` names."""
    return broadcast_vec(_facing_the_eye(shape, face_axis(label)))


@kernel
def _brightness(light: s.Light, facing: Any, sunlit: Any) -> Any:
    return light.ambient * (0.8 + 0.2 * dot(facing, light.up)) + light.diffuse * sunlit


@kernel
def light_faces(shapes: Array, light: s.Light) -> None:
    """Store the brightness of each box's visible faces where no shadow falls."""
    for index in range(len(shapes)):
        shape = shapes[index]
        for axis in range(3 if shape[s.KIND] == BOX and shape[s.ALPHA] > 0.0 else 0):
            facing = _facing_the_eye(shape, axis)
            shape[s.FACES + axis] = _brightness(light, facing, max(dot(facing, light.sun), 0.0))


@kernel
def flat_colours(shapes: Array, labels: SimdFloat, first: float) -> tuple[SimdVec, bool]:
    """Return the colours of unshadowed hits, and whether they hold, which needs all hits to be on
    boxes. `first` is any one of the labels."""
    colour, label = broadcast_vec((0.0, 0.0, 0.0)), first
    while label >= 0.0 and shapes[int(label), s.KIND] == BOX:
        shape, here = shapes[int(label)], labels == label
        brightness = shape[s.FACES + face_axis(label)]
        colour = _where_vec(here, scale(vec(shape, s.RGB), brightness), colour)
        labels = where(here, -2.0, labels)
        if not any_of(labels > -2.0):
            return colour, True
        label = reduce_max(labels)
    return colour, False


@kernel
def fade(light: s.Light, colour: SimdVec, t: SimdFloat) -> SimdVec:
    """Blend `colour` into the sky's, by the depth `t` in metres."""
    return add(colour, scale(sub(light.sky, colour), t * t / (t * t + light.squared_visibility)))


@kernel
def shade(
    shapes: Array,
    light: s.Light,
    rays: SimdVec,
    t: SimdFloat,
    labels: SimdFloat,
    shadows: bool,
    pitch: float,
) -> tuple[SimdVec, SimdFloat]:
    """Return the colour and the alpha at `t` along `rays`, which are `pitch` apart at a depth of 1.

    Where `labels` is -1, the alpha is 0. Curved shapes have a specular highlight.
    """
    t, zero = where(labels >= 0.0, minimum(t, 1e9), 0.0), broadcast(0.0)
    point, facing, surface = scale(rays, t), (zero, zero, zero), (zero, zero, zero)
    alpha, gloss, left = zero, zero, labels
    while any_of(left >= 0.0):
        label = reduce_max(left)
        shape, here = shapes[int(label)], left == label
        left, kind = where(here, -1.0, left), int(shape[s.KIND])
        colour, outward = broadcast_vec(vec(shape, s.RGB)), face_normal(shape, label)
        if kind != BOX:
            local = add(vec(shape, s.ORIGIN), s.transform(shape, s.ROTATION, point))
            if kind == HULL:
                outward = s.transform_back(shape, s.ROTATION, hull_normal(shape[s.PLANES :], local))
            elif kind != PLANE:
                local_normal = normal(kind, vec(shape, s.SIZE), local)
                outward = s.transform_back(shape, s.ROTATION, local_normal)
                gloss = where(here, 1.0, gloss)
            elif light.tile > 0.0:
                # A sample covers a long patch at a grazing angle.
                footprint = t * pitch / maximum(abs(dot(outward, rays)), 1e-6)
                colour = scale(colour, _checker(local, footprint, 1.0 / light.tile))
        facing, surface = _where_vec(here, outward, facing), _where_vec(here, colour, surface)
        alpha = where(here, shape[s.ALPHA], alpha)

    sunlit = maximum(dot(facing, light.sun), 0.0)
    if shadows and any_of(sunlit > 0.0):
        lifted = add(point, scale(facing, 1e-4))
        sunlit = _cast_shadows(shapes, light, lifted, floor(labels), sunlit)
    colour = scale(surface, _brightness(light, facing, sunlit))
    if any_of(gloss > 0.0):
        specular = where(sunlit > 0.0, gloss * _specular(light, facing, rays), 0.0)
        colour = add(colour, (specular, specular, specular))
    return fade(light, colour, t), alpha


@kernel
def _stripe(position: SimdFloat, sharpness: SimdFloat) -> SimdFloat:
    """A square wave between -1 and 1, of period 2."""
    triangle = abs(position + 0.5 - 2.0 * floor(0.5 * position + 0.75)) - 0.5
    return minimum(maximum(triangle * sharpness, -1.0), 1.0)


@kernel
def _checker(local: SimdVec, footprint: SimdFloat, per_tile: float) -> SimdFloat:
    """Return a checkerboard's brightness, blurred by a sample's `footprint` against aliasing."""
    sharpness = 2.0 / (footprint * per_tile)
    across = _stripe(local[0] * per_tile, sharpness)
    return 1.0 + 0.1 * across * _stripe(local[1] * per_tile, sharpness)


@kernel
def _cast_shadows(
    shapes: Array, light: s.Light, point: SimdVec, ids: SimdFloat, sunlit: SimdFloat
) -> SimdFloat:
    u, v, lit = dot(point, light.across), dot(point, light.along), sunlit > 0.0
    left, right = reduce_min(where(lit, u, MISS)), reduce_max(where(lit, u, -MISS))
    top, bottom = reduce_min(where(lit, v, MISS)), reduce_max(where(lit, v, -MISS))
    for index in range(len(shapes)):
        shape = shapes[index]
        beside = shape[s.SHADOW] > right or shape[s.SHADOW + 1] < left
        if not (beside or shape[s.SHADOW + 2] > bottom or shape[s.SHADOW + 3] < top):
            origin = add(vec(shape, s.ORIGIN), s.transform(shape, s.ROTATION, point))
            towards = broadcast_vec(s.transform(shape, s.ROTATION, light.sun))
            kind, size = int(shape[s.KIND]), vec(shape, s.SIZE)
            t = intersect(kind, size, shape[s.PLANES :], origin, towards)[0]
            sunlit = where((t >= MISS) | (ids == index), sunlit, 0.0)
    return sunlit


@kernel
def _specular(light: s.Light, facing: SimdVec, rays: SimdVec) -> SimdFloat:
    halfway = sub(light.sun, scale(rays, 1.0 / sqrt(dot(rays, rays))))
    alignment = maximum(dot(facing, halfway), 0.0)
    # The floor keeps the powers out of the denormal numbers, which are slow.
    specular = maximum(alignment * alignment / (dot(halfway, halfway) + 1e-12), 0.1)
    for _ in range(4):
        specular = specular * specular
    return 0.3 * specular * light.diffuse
