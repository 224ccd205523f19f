"""Rendering a batch of scenes on several threads."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from simgym.arrays import Array
from simgym.camera.raycast import Options, Scratch, draw
from simgym.camera.scene import Camera, Lighting, Shape, Shapes
from simgym.camera.stage import VIEW_COLUMNS, Scenes
from simgym.errors import UserError, require_finite
from simgym.jit import kernel
from simgym.lanes import SIDE
from simgym.threads import available_threads

_DAYLIGHT = Lighting()
_RAYS_A_THREAD = 100_000
"""Fewer are drawn before another thread has started."""


class Images(NamedTuple):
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
    *,
    samples: int = 1,
    shadows: bool = True,
    num_threads: int | None = None,
) -> Images:
    """Draw images of `size` (width, height), with `samples` by `samples` rays a pixel."""
    return render_views(
        shapes, [camera], size, lighting, samples=samples, shadows=shadows, num_threads=num_threads
    )[0]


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
    """`render` from several cameras at once. With `colour_only`, `depth` and `ids` are empty."""
    if min(*size, samples) < 1:
        raise UserError(f"Image size and samples must be 1 or more, not {size} and {samples}.")
    scenes = _gather(shapes, cameras, lighting)
    batch = len(scenes.views)
    options = Options(int(size[0]), int(size[1]), int(samples), bool(shadows))
    bands, squares = -(-options.height // SIDE), -(-options.width // SIDE)
    padded = batch, SIDE * bands, SIDE * squares
    extra = (batch, 0, 0) if colour_only else padded
    images = Images(
        np.empty((*padded, 3), np.uint8), np.empty(extra, np.float32), np.empty(extra, np.int32)
    )
    worthwhile = 1 + math.prod(padded) * samples**2 // _RAYS_A_THREAD
    threads = min(num_threads or available_threads(), worthwhile)

    # Whole images when there are plenty, and otherwise bands of each. Threads take the jobs as
    # they come free, so the jobs get smaller towards the end.
    cuts = np.unique(
        np.rint(batch * (1 - np.linspace(1, 0, 6 * threads) ** 2)).astype(int)
    ).tolist()
    by_image = [(pair, (0, 1)) for pair in pairwise(cuts if threads > 1 else (0, batch))]
    by_band = [((0, batch), (thread, threads)) for thread in range(threads)]
    jobs = iter(by_image if batch >= 4 * threads else by_band)

    def work() -> None:
        scratch = Scratch.empty(scenes.kind.shape[1], squares)
        for job in jobs:
            _draw_share(scenes, options, *job, scratch, images)

    with ThreadPoolExecutor(threads) as pool:
        others = [pool.submit(work) for _ in range(1, threads)]
        work()
        for other in others:
            other.result()
    cropped = [np.ascontiguousarray(array[:, : size[1], : size[0]]) for array in images]
    each = batch // len(cameras)
    return [
        Images(*(array[at : at + each] for array in cropped))
        for at in range(0, batch or 1, each or 1)
    ]


def _gather(shapes: Shapes, cameras: Sequence[Camera], lighting: Lighting) -> Scenes:
    """Check the input, and give every array the one layout that the kernels are compiled for."""
    fields = [
        (shapes.kind, ()),
        (shapes.size, (3,)),
        (shapes.position, (3,)),
        (shapes.rotation, (3, 3)),
        (shapes.rgba, (4,)),
    ]
    arrays = [np.asarray(value, np.float64) for value, _ in fields]
    leading = [a.shape[: a.ndim - len(own)] for a, (_, own) in zip(arrays, fields, strict=True)]
    count = np.broadcast_shapes(*leading)[-1]
    for index, (outer, (_, own)) in enumerate(zip(leading, fields, strict=True)):
        rows = (outer[-2] if len(outer) > 1 else 1), count
        if (array := arrays[index]).shape != rows + own:
            array = np.broadcast_to(array, rows + own)
        arrays[index] = np.require(array, requirements=["C", "W"]).reshape(*rows, math.prod(own))
        require_finite(arrays[index], "camera's shapes")
    if not np.logical_or.reduce([arrays[0] == int(kind) for kind in Shape]).all():
        raise UserError(f"The camera draws only {', '.join(kind.name for kind in Shape)}.")
    views = [_view(camera, lighting) for camera in cameras]
    batch = np.broadcast_shapes(*(array.shape[:1] for array in (*arrays, *views)))
    views = [np.broadcast_to(view, (*batch, VIEW_COLUMNS)) for view in views]
    return Scenes._make([*arrays, np.ascontiguousarray(np.concatenate(views))])


def _view(camera: Camera, lighting: Lighting) -> Array:
    views = _join(
        (camera.position, 1),
        (camera.rotation, 2),
        (camera.fovy, 0),
        (lighting.sun / np.linalg.norm(lighting.sun, axis=-1, keepdims=True), 1),
        (lighting.ambient, 0),
        (lighting.diffuse, 0),
        (lighting.sky, 1),
        (lighting.visibility, 0),
        (lighting.tile, 0),
    )
    require_finite(views, "camera's view")
    if views.shape[-1] != VIEW_COLUMNS:
        raise UserError("A position, a sun and a sky have 3 values, and a rotation 3 by 3.")
    return np.atleast_2d(views)


def _join(*fields: tuple[ArrayLike, int]) -> Array:
    """Lay fields side by side. Each comes with how many trailing axes are its own."""
    arrays = [(np.asarray(value, np.float64), axes) for value, axes in fields]
    flat = [array.reshape(*array.shape[: array.ndim - axes], -1) for array, axes in arrays]
    ends = np.cumsum([array.shape[-1] for array in flat]).tolist()
    joined = np.empty((*np.broadcast_shapes(*(array.shape[:-1] for array in flat)), ends[-1]))
    for array, end in zip(flat, ends, strict=True):
        joined[..., end - array.shape[-1] : end] = array
    return joined


@kernel
def _draw_share(
    scenes: Scenes,
    options: Options,
    span: tuple[int, int],
    bands: tuple[int, int],
    scratch: Scratch,
    images: Images,
) -> None:
    for i in range(span[0], span[1]):
        draw(scenes, i, options, bands, scratch, images.rgb[i], images.depth[i], images.ids[i])
