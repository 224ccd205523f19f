"""The kernels that draw one image, a band at a time."""

import math
from typing import Any, NamedTuple, Self

from simgym.camera import stage as s
from simgym.camera.intersect import MISS, SimdVec
from simgym.camera.shading import broadcast_vec, fade, flat_colours, light_faces, shade
from simgym.camera.tracing import DISTANCE, LABEL, Band, rays_of, trace
from simgym.jit import kernel
from simgym.jit.simd import (
    SIDE,
    WIDTH,
    SimdFloat,
    any_of,
    empty,
    load,
    maximum,
    minimum,
    store,
    store_colours,
    store_floats,
    store_integers,
    where,
)
from simgym.jit.spatial import add, scale, sub
from simgym.utils.arrays import Array

_BAND_ROWS = 8
"""As many as fit the CPU's first cache, for a small image."""
_SOLID, _CLEAR = 0, 1


class Scratch(NamedTuple):
    """One thread's working memory."""

    shapes: Array
    hits: Array
    """[2, rows, columns, 2, 16]: the distance to the nearest solid shape and its label, or -1,
    and then the same for see-through shapes."""
    sums: Array
    """[rows, columns, 3, 16]: the colours of a pixel's samples so far."""

    @classmethod
    def empty(cls, planes: Array, columns: int) -> Self:
        """Allocate for `columns` squares, given each shape's hull `planes` [shapes, values]."""
        (shapes, values), vectors = planes.shape, -(-(s.PLANES + planes.shape[1]) // WIDTH)
        staged = empty(shapes, vectors).reshape(shapes, vectors * WIDTH)
        staged[:, s.PLANES : s.PLANES + values] = planes
        return cls(staged, empty(2, _BAND_ROWS, columns, 2), empty(_BAND_ROWS, columns, 3))


class Options(NamedTuple):
    """The size of an image in pixels, and the rays along each side of a pixel."""

    width: int
    height: int
    samples: int
    shadows: bool


@kernel
def _blend(
    shapes: Array, light: s.Light, rays: SimdVec, hits: Array, shadows: bool, pitch: float
) -> Any:
    """The colours of one square: its layers of `hits` over the sky."""
    colour = broadcast_vec(light.sky)
    for layer in range(len(hits)):
        t = load(hits[layer, DISTANCE])
        labels = where(t <= load(hits[_SOLID, DISTANCE]), load(hits[layer, LABEL]), -1.0)
        if any_of(labels >= 0.0):
            lit, alpha = shade(shapes, light, rays, t, labels, shadows, pitch)
            colour = add(colour, scale(sub(lit, colour), alpha))
    return colour


@kernel
def _level(total: SimdFloat, gain: float) -> SimdFloat:
    return minimum(maximum(total * gain + 0.5, 0.0), 255.0)


@kernel
def _paint(
    scratch: Scratch, light: s.Light, band: Band, options: Options, sample: int, rgb: Array
) -> None:
    """Colour the hits. The last sample writes the mean of them all to `rgb`."""
    (shapes, hits, sums), pitch, count = scratch, band.pixel / options.samples, options.samples**2
    plain = len(hits) == 1 and not options.shadows
    for row in range(band.rows):
        for column in range(band.columns):
            square, total = hits[:, row, column], sums[row, column]
            # Most squares show only faces of boxes, which without shadows have one colour each.
            labels = square[_SOLID, LABEL]
            colour, flat = flat_colours(shapes, load(labels), labels[0] if plain else -1.0)
            if flat:
                colour = fade(light, colour, load(square[_SOLID, DISTANCE]))
            else:
                rays = rays_of(band, row, column)
                colour = _blend(shapes, light, rays, square, options.shadows, pitch)
            if sample:
                colour = add(colour, (load(total[0]), load(total[1]), load(total[2])))
            red, green, blue = colour
            if sample < count - 1:
                store(total[0], red)
                store(total[1], green)
                store(total[2], blue)
            else:
                gain = 255 / count
                levels = _level(red, gain), _level(green, gain), _level(blue, gain)
                store_colours(rgb, (band.y + SIDE * row, SIDE * column), levels)


@kernel
def _record(hits: Array, band: Band, depth: Array, ids: Array) -> None:
    for row in range(band.rows):
        for column in range(band.columns):
            t, corner = load(hits[row, column, DISTANCE]), (band.y + SIDE * row, SIDE * column)
            store_floats(depth, corner, where(t < MISS, t, math.inf))
            store_integers(ids, corner, load(hits[row, column, LABEL]))


@kernel
def draw(
    scenes: s.Scenes,
    image: int,
    options: Options,
    bands: tuple[int, int],
    scratch: Scratch,
    rgb: Array,
    depth: Array,
    ids: Array,
) -> None:
    """Draw every `bands[1]`th band, from `bands[0]` on. The outputs are padded to whole squares,
    or for `depth` and `ids` may be empty."""
    view, (shapes, hits, sums) = scenes.views[image], scratch
    light, samples, last_layer = s.light_of(view), options.samples, _SOLID
    s.stage(scenes, image, light, options.shadows, shapes)
    light_faces(shapes, light)
    for index in range(len(shapes)):
        last_layer = _CLEAR if 0.0 < shapes[index, s.ALPHA] < 1.0 else last_layer
    used = Scratch(shapes, hits[: last_layer + 1], sums)
    pixel = 2.0 * math.tan(math.radians(view[s.FOVY]) / 2) / options.height

    for y in range(SIDE * _BAND_ROWS * bands[0], len(rgb), SIDE * _BAND_ROWS * bands[1]):
        rows = min(_BAND_ROWS, (len(rgb) - y) // SIDE)
        for sample in range(samples * samples):
            left = (sample % samples + 0.5) / samples - options.width / 2
            top = (sample // samples + 0.5) / samples + y - options.height / 2
            band = Band(y, rows, sums.shape[1], left * pixel, top * pixel, pixel)
            for layer in range(last_layer + 1):
                trace(shapes, band, layer, hits[layer])
            _paint(used, light, band, options, sample, rgb)
            if len(depth) and sample == samples // 2 * (samples + 1):
                _record(hits[_SOLID], band, depth, ids)
