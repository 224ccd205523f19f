"""Textures with their mipmaps, and the colours that sixteen rays find in them.

They lie on shapes as in MuJoCo's renderer, and cube maps follow OpenGL's convention.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from simgym.camera import stage as s
from simgym.camera.intersect import BOX, CAPSULE, CYLINDER, SimdVec
from simgym.jit import kernel
from simgym.jit.simd import (
    SimdFloat,
    SimdMask,
    broadcast,
    floor,
    gather_colours,
    maximum,
    minimum,
    reduce_min,
    sqrt,
    where,
)
from simgym.jit.spatial import add, scale, sub, vec
from simgym.utils.arrays import Array

FLAT, WRAPPED, GIVEN, CUBE = range(4)
"""How a texture lies: on x and y or on a box's faces, around a curved shape, by a mesh's own
coordinates, or as a cube map."""
MAX_SIDE = 1024
"""A larger texture begins at its first mipmap that fits."""
_START, _WIDTH, _HEIGHT, _FACE_STRIDE = range(4)


class Atlas(NamedTuple):
    """Several textures. Each mipmap has a border of one texel, for blending across its edges."""

    texels: Array
    """[texels] uint32: red is the lowest byte."""
    levels: Array
    """[mipmaps, 4]: the first texel, the width, the height, and the texels from face to face."""


def pack(textures: Sequence[tuple[Array, bool]]) -> tuple[Atlas, list[int]]:
    """Return an atlas, and each texture's first level. A texture is its bytes
    [faces, height, width, 3], and whether it is a cube map."""
    texels, firsts, start = [np.empty(0, np.uint32)], [], 0
    levels = [(0, 0, 0, 0)]  # so that the level 0 can stand for no texture
    for faces, is_cube in textures:
        firsts.append(len(levels))
        images = [Image.fromarray(face).convert("RGBA") for face in faces]
        while True:
            width, height = images[0].size
            if max(width, height) <= MAX_SIDE:
                words = np.array(images).view("<u4")[..., 0]
                words = np.pad(words, [(0, 0), (1, 1), (1, 1)], "edge" if is_cube else "wrap")
                levels.append((start, width, height, words[0].size * (len(faces) > 1)))
                texels.append(words.ravel())
                start += words.size
            if width == height == 1:
                break
            half = max(1, width // 2), max(1, height // 2)
            images = [image.resize(half, Image.Resampling.BOX) for image in images]
    return Atlas(np.concatenate(texels), np.array(levels, np.int64).reshape(-1, 4)), firsts


def mean_colour(atlas: Atlas, first: int) -> Array:
    """Return the mean colour [3] of the texture whose first level is `first`, from 0 to 1."""
    start = next(level[_START] for level in atlas.levels[first:] if level[1] * level[2] == 1)
    return np.asarray(atlas.texels[start : start + 1].view(np.uint8)[:3] / 255)


@kernel
def _sample(
    atlas: Atlas, first: int, u: SimdFloat, v: SimdFloat, face: SimdFloat, footprint: float
) -> SimdVec:
    """Blend the four texels around (u, v), from 0 to 1, in the mipmap whose texels are about as
    wide as `footprint`, which is a share of the texture's side."""
    level = atlas.levels[first]
    while footprint * max(level[_WIDTH], level[_HEIGHT]) > 1.5 and level[1] * level[2] > 1:
        first += 1
        level = atlas.levels[first]
    # The bounds also turn NaN into a texel that exists.
    x = minimum(maximum(u, 0.0), 1.0) * level[_WIDTH] + 0.5
    y = minimum(maximum(v, 0.0), 1.0) * level[_HEIGHT] + 0.5
    stride, texels = level[_WIDTH] + 2, atlas.texels[level[_START] :]
    at = face * level[_FACE_STRIDE] + floor(y) * stride + floor(x)
    x, y = x - floor(x), y - floor(y)
    upper, lower = gather_colours(texels, at), gather_colours(texels[stride:], at)
    return scale(_mix(_mix(upper[:3], upper[3:], x), _mix(lower[:3], lower[3:], x), y), 1 / 255)


@kernel
def _mix(a: SimdVec, b: SimdVec, share: SimdFloat) -> SimdVec:
    return add(a, scale(sub(b, a), share))


@kernel
def _on_cube(direction: SimdVec) -> tuple[SimdFloat, SimdFloat, SimdFloat, SimdFloat]:
    """The places and the faces that directions meet, and the share of a side that a step of 1
    across a direction covers."""
    x, y, z = direction
    on_x, on_y = abs(x) >= maximum(abs(y), abs(z)), abs(y) >= abs(z)
    major = where(on_x, x, where(on_y, y, z))
    sign, zoom = where(major < 0.0, -1.0, 1.0), 0.5 / abs(major)
    u = where(on_x, -sign * z, where(on_y, x, sign * x))
    v = where(on_x, -y, where(on_y, sign * z, -y))
    face = where(on_x, 0.5, where(on_y, 2.5, 4.5)) - 0.5 * sign
    return u * zoom + 0.5, v * zoom + 0.5, face, zoom


@kernel
def _turns(y: SimdFloat, x: SimdFloat) -> SimdFloat:
    """The angle of (x, y) as a share of a whole turn, from 0 to 1, within 0.0003."""
    ratio = minimum(abs(x), abs(y)) / (maximum(abs(x), abs(y)) + 1e-20)
    angle = ratio * (math.pi / 4 + (1.0 - ratio) * (0.2447 + 0.0663 * ratio)) * (1 / math.tau)
    angle = where(abs(y) > abs(x), 0.25 - angle, angle)
    angle = where(x < 0.0, 0.5 - angle, angle)
    return where(y < 0.0, 1.0 - angle, angle)


@kernel
def _wrapped(shape: Array, point: SimdVec) -> tuple[SimdFloat, SimdFloat]:
    """Places from -0.5 to 0.5 on a curved shape, whose half sides `point` is measured in."""
    (x, y, z), kind = point, shape[s.KIND]
    u, radius = _turns(y, x) - 0.5, sqrt(x * x + y * y)
    if kind == CYLINDER:
        on_end = abs(z) > radius
        return where(on_end, 0.5 * x, u), where(on_end, 0.5 * y, -0.5 * z)
    rise = (abs(z) - 1.0) * (shape[s.SIZE + 1] / shape[s.SIZE]) if kind == CAPSULE else abs(z)
    latitude = where(z < 0.0, 1.0, -1.0) * _turns(abs(rise), radius)
    if kind == CAPSULE:
        return u, where(rise < 0.0, -0.5 * z, 4.0 * latitude + where(z < 0.0, -0.5, 0.5))
    return u, 2.0 * latitude


@kernel
def texture_colours(
    atlas: Atlas,
    shape: Array,
    axis: int,
    local: SimdVec,
    given: tuple[SimdFloat, SimdFloat],
    footprint: SimdFloat,
    here: SimdMask,
) -> SimdVec:
    """Return the colours at the points `local` of a shape, on the face `axis` if it is a box.

    `given` are a mesh's own coordinates. A sample is `footprint` metres wide, and only those that
    are `here` count.
    """
    zoom, mapping, (u, v) = vec(shape, s.ZOOM), shape[s.MAPPING], given
    point, face = (local[0] * zoom[0], local[1] * zoom[1], local[2] * zoom[2]), broadcast(0.0)
    if mapping == CUBE:
        u, v, face, share = _on_cube(point)
        footprint = footprint * share
    else:
        if mapping == WRAPPED:
            u, v = _wrapped(shape, point)
        elif mapping == FLAT:
            axis = axis if shape[s.KIND] == BOX else 2
            u = 0.5 * (point[1] if axis == 0 else point[0])
            v = -0.5 * (point[1] if axis == 2 else point[2])
        u = u * shape[s.REPEAT] + shape[s.SHIFT]
        v = v * shape[s.REPEAT + 1] + shape[s.SHIFT + 1]
        u, v = u - floor(u), v - floor(v)
    width = reduce_min(where(here, footprint, 1e9)) * shape[s.DENSITY]
    return _sample(atlas, int(shape[s.TEXTURE]), u, v, face, width)


@kernel
def sky_colours(atlas: Atlas, first: int, directions: SimdVec, pitch: float) -> SimdVec:
    """Return a skybox's colours in the world's `directions`, which are `pitch` apart."""
    u, v, face, _ = _on_cube((directions[0], directions[2], -directions[1]))
    return _sample(atlas, first, u, v, face, 0.5 * pitch)
