"""A video frame: the cell, what its cameras see, the instruction and the outcome."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from simgym.camera import Camera, render
from simgym.camera.sight import Sight
from simgym.output import captions
from simgym.output.captions import Status
from simgym.utils.arrays import Array

from ..sim.cell import Cell
from .cameras import LIGHTING, NAMES

_EYE, _FOCUS = np.array([(1.9, 0.5, 0.92), (0.4, 0.12, 0.215)])
_ROUTE, _NOTE = (255, 64, 190), (42, 104, 210)


def _viewpoint(cell: Cell) -> tuple[Array, Array]:
    """Return the eye and the focus of the side view. It draws back from a larger cell."""
    design, dims = cell.design, cell.design.dims
    if design.is_builtin:
        return _EYE, _FOCUS
    zoom = max(design.arm.length / 0.82, (dims.reach_high[1] - dims.reach_low[1]) / 1.1)
    return zoom * _EYE, zoom * _FOCUS


def side_view(cell: Cell) -> Camera:
    """Return the camera of videos."""
    return Camera.look_at(*_viewpoint(cell), fovy=33.5)


def render_cell(
    cell: Cell, env: int, qpos: Array, sun: Any, size: tuple[int, int], threads: int | None
) -> Image.Image:
    """Render one env from the side, at the true positions `qpos` [envs, nq].

    `sun` is the direction toward the light, and `size` is the width and the height in pixels.
    """
    shapes, light = cell.pose_all(np.array([env]), qpos)[0], replace(LIGHTING, sun=sun)
    return Image.fromarray(
        render(shapes, side_view(cell), size, light, samples=2, num_threads=threads).rgb[0]
    )


def sight(
    cell: Cell,
    env: int,
    qpos: Array,
    waypoints: Array | None = None,
    notes: Sequence[str] = (),
    **_: Any,
) -> Sight:
    """Return one env for the browser view. The arguments are those of `render_cell` and
    `draw_plan`."""
    objects = ", ".join(map(str, cell.items(env)))
    texts = {"Instruction": cell.texts[env], "Objects": objects, "Policy": ", ".join(notes)}
    paths = () if waypoints is None else (np.array(waypoints),)
    eye, focus = _viewpoint(cell)
    return Sight(cell.pose_all(np.array([env]), qpos)[0], focus, eye - focus, texts, paths)


def draw_plan(
    image: Image.Image,
    view: Camera,
    waypoints: Array | None = None,
    notes: Sequence[str] = (),
    **_: Any,
) -> None:
    """Draw a policy's `notes`, and its `waypoints` [count, 3] in metres in the world."""
    pen, (width, height) = ImageDraw.Draw(image, "RGBA"), image.size
    unit = captions.text_height(height)
    if waypoints is not None:
        spots = (view.project(waypoints) * height + (width, height)) / 2
        pen.line(spots.ravel().tolist(), _ROUTE, max(1, unit // 10), "curve")
        for spot in spots.tolist():
            pen.circle(spot, unit / 5, _ROUTE, captions.BAND)
    for row, note in enumerate(notes, 1):
        captions.badge(pen, note, _NOTE, unit, row)


def annotate(image: Image.Image, instruction: str, status: Status, seen: dict[str, Array]) -> None:
    """Draw the instruction and the status on `image`, and inset the cameras' images in `seen`."""
    pen, (width, height) = ImageDraw.Draw(image, "RGBA"), image.size
    unit = captions.text_height(height)
    font, margin = captions.font(unit), unit // 2
    lines = captions.wrap(instruction, font, width - 2 * margin)
    top = height - len(lines) * (unit + margin // 2) - 3 * margin // 2
    pen.rectangle((0, top, width, height), captions.BAND)
    for number, line in enumerate(lines):
        y = top + margin + number * (unit + margin // 2)
        pen.text((width / 2, y), line, captions.INK, font, "mt")
    captions.badge(pen, *status, unit, 0)
    side = max(1, height * 4 // 15)
    for number, inset in enumerate(seen[name] for name in NAMES if name in seen):
        x, y = width - margin - side, margin + number * (side + margin)
        pen.rectangle((x - 1, y - 1, x + side, y + side), captions.BAND)
        image.paste(Image.fromarray(inset).resize((side, side), Image.Resampling.BOX), (x, y))
