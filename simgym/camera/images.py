"""Rendering a batch of scenes on several threads."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from simgym.arrays import Array
from simgym.camera.raycast import SUN, Scratch, draw
from simgym.camera.scene import Camera, Lighting, Shape, Shapes
from simgym.errors import UserError, require_finite
from simgym.jit import kernel
from simgym.threads import available_threads

_DAYLIGHT = Lighting()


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
    if min(*size, samples) < 1:
        raise UserError(f"Image size and samples must be 1 or more, not {size} and {samples}.")
    if not np.isin(shapes.kind, list(Shape)).all():
        raise UserError(f"The camera draws only {', '.join(kind.name for kind in Shape)}.")
    rows = _join(
        (shapes.kind, 0),
        (shapes.size, 1),
        (shapes.position, 1),
        (shapes.rotation, 2),
        (shapes.rgba, 1),
    )
    views = _join(
        (camera.position, 1),
        (camera.rotation, 2),
        (camera.fovy, 0),
        (lighting.sun, 1),
        (lighting.ambient, 0),
        (lighting.diffuse, 0),
        (lighting.sky, 1),
        (lighting.visibility, 0),
        (lighting.tile, 0),
    )
    views[..., SUN : SUN + 3] /= np.linalg.norm(views[..., SUN : SUN + 3], axis=-1, keepdims=True)
    (batch,) = np.broadcast_shapes(rows.shape[:-2], views.shape[:-1], (1,))
    rows = np.broadcast_to(rows, (batch, *rows.shape[-2:])).copy()
    views = np.broadcast_to(views, (batch, views.shape[-1])).copy()
    require_finite(rows, "camera's shapes")
    require_finite(views, "camera's view")

    width, height = size
    images = Images(
        np.empty((batch, height, width, 3), np.uint8),
        np.empty((batch, height, width), np.float32),
        np.empty((batch, height, width), np.int32),
    )
    threads = num_threads or available_threads()

    def work(thread: int) -> None:
        scratch = Scratch(
            np.empty((rows.shape[1], 4)),
            np.empty((rows.shape[1] + 1, 4)),
            np.empty((2, width * samples)),
            np.empty((2, width * samples), np.int32),
            np.empty((width, 3)),
        )
        _draw_share(rows, views, samples, shadows, thread, threads, scratch, images)

    with ThreadPoolExecutor(threads) as pool:
        others = [pool.submit(work, thread) for thread in range(1, threads)]
        work(0)
        for other in others:
            other.result()
    return images


def _join(*fields: tuple[ArrayLike, int]) -> Array:
    """Lay fields side by side. Each comes with how many trailing axes are its own."""
    arrays = [(np.asarray(value, np.float64), axes) for value, axes in fields]
    splits = [(a.shape[: a.ndim - axes], a.shape[a.ndim - axes :]) for a, axes in arrays]
    leading = np.broadcast_shapes(*(outer for outer, _ in splits))
    columns = [
        np.broadcast_to(array, leading + own).reshape(*leading, int(np.prod(own)))
        for (array, _), (_, own) in zip(arrays, splits, strict=True)
    ]
    return np.concatenate(columns, axis=-1)


@kernel
def _draw_share(
    shapes: Array,
    views: Array,
    samples: int,
    shadows: bool,
    thread: int,
    threads: int,
    scratch: Scratch,
    images: Images,
) -> None:
    """Draw this thread's share: whole images when there are plenty, and otherwise rows of each."""
    by_image = len(shapes) >= 4 * threads
    first, step = (0, 1) if by_image else (thread, threads)
    for i in range(len(shapes)):
        if not by_image or i % threads == thread:
            rgb, depth, ids = images.rgb[i], images.depth[i], images.ids[i]
            draw(shapes[i], views[i], samples, shadows, first, step, scratch, rgb, depth, ids)
