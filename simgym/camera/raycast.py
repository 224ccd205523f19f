"""The kernels that draw one image, a band at a time."""

import math
from typing import Any, NamedTuple

import numpy as np

from simgym.camera import lamps
from simgym.camera import stage as s
from simgym.camera.intersect import MISS, SimdVec
from simgym.camera.raster import WORK_ROWS, load_vec, store_vec
from simgym.camera.scene import Looks
from simgym.camera.shading import fade, flat_colours, light_faces, shade
from simgym.camera.stage import DISTANCE, LABEL, Band
from simgym.camera.textures import sky_colours
from simgym.camera.tracing import rays_of, trace
from simgym.jit import called, kernel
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
_SOLID = 0


def new_scratch(looks: Looks, lamp_count: int, columns: int) -> s.Scratch:
    """Allocate one thread's working memory, for images that are `columns` squares wide."""
    shapes = empty(len(looks.table), s.COLUMNS // WIDTH).reshape(-1, s.COLUMNS)
    shapes[:, s.LOOK :] = looks.table
    staged_lamps = np.empty((lamp_count, lamps.COLUMNS), np.float32)
    hits, sums = empty(2, _BAND_ROWS, columns, s.HIT_ROWS), empty(_BAND_ROWS, columns, 3)
    stack, squares = np.empty(8 * WIDTH, np.int64), np.empty((_BAND_ROWS * columns, 2), np.int64)
    return s.Scratch(shapes, staged_lamps, hits, sums, squares, stack, empty(WORK_ROWS), hits[:0])


class Options(NamedTuple):
    """The size of an image in pixels, and the rays along each side of a pixel."""

    width: int
    height: int
    samples: int
    shadows: bool
    keeps_still: bool
    """Whether to write the scratch's still picture, in place of reading it."""


@called
def _sky(looks: Looks, view: Array, rays: SimdVec, pitch: float) -> SimdVec:
    return sky_colours(looks.atlas, looks.sky, s.transform(view, s.AXES, rays), pitch)


@kernel
def _blend(
    scratch: s.Scratch,
    looks: Looks,
    colour: SimdVec,
    light: s.Light,
    rays: SimdVec,
    hits: Array,
    shadows: bool,
    pitch: float,
) -> Any:
    """The colours of one square: its layers of `hits` over the `colour` behind them."""
    for layer in range(len(hits)):
        labels = _unhidden(hits, layer)
        if any_of(labels >= 0.0):
            lit, alpha = shade(scratch, looks, light, rays, hits[layer], labels, shadows, pitch)
            colour = add(colour, scale(sub(lit, colour), alpha))
    return colour


@kernel
def _unhidden(hits: Array, layer: int) -> SimdFloat:
    """A layer's labels in one square, and -1 where a solid shape is nearer."""
    in_front = load(hits[layer, DISTANCE]) <= load(hits[_SOLID, DISTANCE])
    return where(in_front, load(hits[layer, LABEL]), -1.0)


@kernel
def _level(total: SimdFloat, gain: float) -> SimdFloat:
    return minimum(maximum(total * gain + 0.5, 0.0), 255.0)


@kernel
def _store(rgb: Array, band: Band, row: int, column: int, colour: SimdVec, gain: float) -> None:
    levels = _level(colour[0], gain), _level(colour[1], gain), _level(colour[2], gain)
    store_colours(rgb, (band.y + SIDE * row, SIDE * column), levels)


@called
def _paint_flat(
    shapes: Array, hits: Array, light: s.Light, band: Band, rgb: Array, left: Array
) -> int:
    """Paint the squares that show only faces of boxes, as most do. Without shadows those have one
    colour each. List the other squares in `left`, and return their number."""
    count, known, colour = 0, np.float32(-1.0), s.broadcast_vec((0.0, 0.0, 0.0))
    for row in range(band.rows):
        for column in range(band.columns):
            labels, flat = hits[row, column, LABEL], True
            if known < 0.0 or any_of(load(labels) != known):
                colour, flat = flat_colours(shapes, load(labels), labels[0])
                is_one_face = flat and not any_of(load(labels) != labels[0])
                known = labels[0] if is_one_face else np.float32(-1.0)
            if flat:
                faded = fade(light, colour, load(hits[row, column, DISTANCE]))
                _store(rgb, band, row, column, faded, 255.0)
            else:
                left[count, 0], left[count, 1], count = row, column, count + 1
    return count


@called
def _paint(
    scratch: s.Scratch,
    looks: Looks,
    view: Array,
    band: Band,
    options: Options,
    sample: int,
    layers: int,
    still: Array,
    rgb: Array,
) -> None:
    """Colour the hits. The last sample writes the mean of them all to `rgb`."""
    shapes, hits, sums, light = scratch.shapes, scratch.hits, scratch.sums, s.light_of(view)
    pitch, count = band.height / options.samples, options.samples**2
    squares = band.rows * band.columns
    sifted = layers == count == 1 and not options.shadows and not len(scratch.lamps)
    if sifted:
        squares = _paint_flat(shapes, hits[_SOLID], light, band, rgb, scratch.squares)
    row, column = 0, -1
    for number in range(squares):
        if sifted:
            row, column = scratch.squares[number, 0], scratch.squares[number, 1]
        else:
            row, column = (row, column + 1) if column + 1 < band.columns else (row + 1, 0)
        square, rays = hits[:layers, row, column], rays_of(band, row, column)
        colour, labels = s.broadcast_vec(light.sky), load(square[_SOLID, LABEL])
        if len(still) and not options.keeps_still:
            colour = load_vec(still[row, column], s.COLOUR)
        elif looks.sky and any_of(labels < 0.0):
            colour = _sky(looks, view, rays, pitch)
        colour = _blend(scratch, looks, colour, light, rays, square, options.shadows, pitch)
        if options.keeps_still:
            store(still[row, column, DISTANCE], load(square[_SOLID, DISTANCE]))
            store(still[row, column, LABEL], labels)
            store_vec(still[row, column], s.COLOUR, colour)
        if sample:
            colour = add(colour, load_vec(sums[row, column], 0))
        if sample < count - 1:
            store_vec(sums[row, column], 0, colour)
        else:
            _store(rgb, band, row, column, colour, 255 / count)


@kernel
def _record(hits: Array, still: Array, band: Band, depth: Array, ids: Array) -> None:
    """Write the nearest of the layers of `hits`."""
    for row in range(band.rows):
        for column in range(band.columns):
            square, corner = hits[:, row, column], (band.y + SIDE * row, SIDE * column)
            t = minimum(load(square[_SOLID, DISTANCE]), load(square[-1, DISTANCE]))
            labels = _unhidden(square, len(square) - 1)
            store_floats(depth, corner, where(t < MISS, t, math.inf))
            labels = where(labels < 0.0, load(square[_SOLID, LABEL]), labels)
            if len(still):
                labels = where(labels < 0.0, load(still[row, column, LABEL]), labels)
            store_integers(ids, corner, labels)


@kernel
def draw(
    scenes: s.Scenes,
    looks: Looks,
    options: Options,
    span: tuple[int, int],
    bands: tuple[int, int],
    scratch: s.Scratch,
    images: tuple[Array, Array, Array],
) -> None:
    """Draw the images in `span`: of each, every `bands[1]`th band from `bands[0]` on. The colours,
    depths and ids are padded to whole squares, and the last two may be empty."""
    (rgb, depth, ids), shapes, samples = images, scratch.shapes, options.samples
    for image in range(span[0], span[1]):
        view, layers = scenes.views[image], 1
        light = s.light_of(view)
        s.stage(scenes, image, light, options.shadows, shapes)
        lamps.stage_lamps(scenes.lamps[s.row_of(scenes.lamps, image)], view, scratch.lamps)
        light_faces(shapes, light)
        for index in range(len(shapes)):
            layers = 2 if 0.0 < shapes[index, s.ALPHA] < 1.0 else layers
        height = 2.0 * math.tan(math.radians(view[s.FOVY]) / 2) / options.height
        width, columns = height * view[s.ASPECT], scratch.sums.shape[1]
        recorded = scratch.hits[: layers if len(scratch.lamps) else 1]

        for y in range(SIDE * _BAND_ROWS * bands[0], rgb.shape[1], SIDE * _BAND_ROWS * bands[1]):
            rows = min(_BAND_ROWS, (rgb.shape[1] - y) // SIDE)
            still = scratch.still[image, y // SIDE :] if len(scratch.still) else recorded[0, :0]
            for sample in range(samples * samples):
                left = ((sample % samples + 0.5) / samples - options.width / 2) * width
                top = ((sample // samples + 0.5) / samples + y - options.height / 2) * height
                left, top = left + view[s.MIDDLE], top + view[s.MIDDLE + 1]
                band = Band(y, rows, columns, left, top, width, height, view[s.NEAR])
                for layer in range(layers):
                    trace(
                        scratch,
                        looks.forest,
                        band,
                        layer,
                        still[: 0 if options.keeps_still else rows],
                    )
                _paint(scratch, looks, view, band, options, sample, layers, still, rgb[image])
                if depth.shape[1] and sample == samples // 2 * (samples + 1):
                    _record(recorded, still, band, depth[image], ids[image])
