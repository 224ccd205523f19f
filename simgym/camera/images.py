"""Rendering a batch of scenes on several threads."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from simgym.camera.gather import gather, looks_of
from simgym.camera.raycast import Options, draw, new_scratch
from simgym.camera.scene import Camera, Lighting, Looks, Shapes
from simgym.camera.stage import Scenes, Scratch
from simgym.errors import UserError
from simgym.jit.simd import SIDE
from simgym.utils.arrays import Array
from simgym.utils.threads import available_threads, run_on_threads

_DAYLIGHT = Lighting()
_RAYS_A_THREAD = 100_000
"""Fewer are drawn before another thread has started."""


class Images(NamedTuple):
    """One camera's images of a batch of scenes."""

    rgb: Array
    """[batch, height, width, 3] uint8"""
    depth: Array
    """[batch, height, width]: metres along the view to the nearest solid shape, or infinity."""
    ids: Array
    """[batch, height, width]: that shape's index, or -1."""


def render(
    shapes: Shapes,
    camera: Camera,
    size: tuple[int, int],
    lighting: Lighting = _DAYLIGHT,
    **options: Any,
) -> Images:
    """Draw images from one camera. The other arguments are those of `render_views`."""
    return render_views(shapes, [camera], size, lighting, **options)[0]


def render_views(
    shapes: Shapes,
    cameras: Sequence[Camera],
    size: tuple[int, int],
    lighting: Lighting = _DAYLIGHT,
    *,
    samples: int = 1,
    shadows: bool = True,
    colour_only: bool = False,
    num_threads: int | None = None,
) -> list[Images]:
    """Draw each camera's images of `size` (width, height), with `samples` by `samples` rays a
    pixel. With `colour_only`, `depth` and `ids` are empty."""
    if min(*size, samples) < 1:
        raise UserError(f"Image size and samples must be 1 or more, not {size} and {samples}.")
    scenes = gather(shapes, cameras, lighting)
    options = Options(int(size[0]), int(size[1]), int(samples), bool(shadows), False)
    images = draw_scenes(scenes, looks_of(shapes, scenes), options, colour_only, num_threads)
    each = len(scenes.views) // len(cameras)
    return [Images(*(array[n * each :][:each] for array in images)) for n in range(len(cameras))]


def draw_scenes(
    scenes: Scenes,
    looks: Looks,
    options: Options,
    colour_only: bool,
    num_threads: int | None,
    scratch: Scratch | None = None,
) -> Images:
    """Draw all views of scenes that are laid out for the kernels. With a `scratch`, this thread
    draws them alone."""
    batch, width, height = len(scenes.views), options.width, options.height
    bands, squares = -(-height // SIDE), -(-width // SIDE)
    padded = batch, SIDE * bands, SIDE * squares
    extra = (batch, 0, 0) if colour_only else padded
    images = np.empty((*padded, 3), np.uint8), np.empty(extra, "f4"), np.empty(extra, np.int32)
    worthwhile = 1 + math.prod(padded) * options.samples**2 // _RAYS_A_THREAD
    threads = 1 if scratch else min(num_threads or available_threads(), worthwhile)
    jobs = iter(_jobs(batch, threads))

    def work(_: int) -> None:
        own = scratch or new_scratch(looks, scenes.lamps.shape[1], squares)
        for job in jobs:
            draw(scenes, looks, options, *job, own, images)

    run_on_threads(work, range(threads))
    return Images(*(np.ascontiguousarray(array[:, :height, :width]) for array in images))


@lru_cache(64)
def _jobs(batch: int, threads: int) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    """Spans of whole images when there are plenty, and otherwise bands of each. Threads take the
    jobs as they come free, so the spans get shorter towards the end."""
    if threads == 1 or batch < 4 * threads:
        return [((0, batch), (thread, threads)) for thread in range(threads)]
    cuts = sorted({round(batch * (1 - left**2)) for left in np.linspace(0, 1, 6 * threads)})
    return [(span, (0, 1)) for span in pairwise(cuts)]
