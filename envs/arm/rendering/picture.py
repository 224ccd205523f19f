"""The picture of an episode: the cell, what its cameras see, the instruction and the outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from simgym.camera import Camera, render
from simgym.envs.arm.model.geometry import CONTROL_DT
from simgym.envs.arm.sim.cell import Cell
from simgym.envs.arm.terminations import FAILURES, METRICS, Record
from simgym.output import captions
from simgym.utils.arrays import Array

from .cameras import LIGHTING, NAMES, Cameras

VIEW = Camera.look_at((1.9, 0.5, 0.92), (0.4, 0.12, 0.215), fovy=33.5)
_ROUTE, _NOTE = (255, 64, 190), (42, 104, 210)


class Picture:
    def __init__(self, cell: Cell, cameras: Cameras | None, num_threads: int | None) -> None:
        self._cell, self._cameras, self._num_threads = cell, cameras, num_threads

    def frames(
        self,
        env: int,
        size: tuple[int, int],
        poses: tuple[Array, Array],
        count: int,
        record: Record,
        seen: dict[str, Array],
        overlay: Mapping[str, Any] | None = None,
    ) -> list[Array]:
        """`count` frames from the first of `poses` to the second, with the images `seen` inset."""
        cell, (before, now) = self._cell, poses
        ids, qpos = np.array([env]), cell.physics.qpos.copy()
        light = replace(LIGHTING, sun=self._cameras.rig.sun[env]) if self._cameras else LIGHTING
        frames = []
        for left in np.arange(count)[::-1] / count:
            qpos[env] = now + left * (before - now)
            shapes = cell.look(ids, qpos)[0]
            if cell.conveyor and record.metrics[env, METRICS.index("seconds")]:
                slats = cell.model.geom_bodyid == cell.model.body("slats").id
                np.asarray(shapes.position)[0, slats, 1] -= (
                    left * CONTROL_DT * cell.scene.belt_speed[env]
                )
            rgb = render(shapes, VIEW, size, light, samples=2, num_threads=self._num_threads).rgb
            image = Image.fromarray(rgb[0])
            _show_plan(image, **overlay or {})
            _annotate(
                image,
                cell.texts[env],
                *_status(record, env, left),
                [seen[n] for n in NAMES if n in seen],
            )
            frames.append(np.array(image))
        return frames


def _status(record: Record, env: int, steps_early: float) -> tuple[str, tuple[int, ...]]:
    seconds = max(record.metrics[env, METRICS.index("seconds")] - steps_early * CONTROL_DT, 0)
    if not steps_early and record.success[env]:
        return f"success in {seconds:.1f} s", captions.GOOD
    if not steps_early and record.failure[env]:
        return f"failed: {FAILURES[record.failure[env]].replace('_', ' ')}", captions.BAD
    return f"{seconds:.1f} s", captions.BAND


def _show_plan(
    image: Image.Image, waypoints: Array | None = None, notes: Sequence[str] = (), **_: Any
) -> None:
    """A policy's waypoints in the cell, and its notes under the clock."""
    pen, (width, height) = ImageDraw.Draw(image, "RGBA"), image.size
    unit = captions.text_height(height)
    if waypoints is not None:
        spots = (VIEW.project(waypoints) * height + (width, height)) / 2
        pen.line(spots.ravel().tolist(), _ROUTE, max(1, unit // 10), "curve")
        for spot in spots.tolist():
            pen.circle(spot, unit / 5, _ROUTE, captions.BAND)
    for row, note in enumerate(notes, 1):
        captions.badge(pen, note, _NOTE, unit, row)


def _annotate(
    image: Image.Image, instruction: str, status: str, colour: tuple[int, ...], insets: list[Array]
) -> None:
    pen, (width, height) = ImageDraw.Draw(image, "RGBA"), image.size
    unit = captions.text_height(height)
    font, margin = captions.font(unit), unit // 2
    lines = captions.wrap(instruction, font, width - 2 * margin)
    top = height - len(lines) * (unit + margin // 2) - 3 * margin // 2
    pen.rectangle((0, top, width, height), captions.BAND)
    for number, line in enumerate(lines):
        pen.text(
            (width / 2, top + margin + number * (unit + margin // 2)),
            line,
            captions.INK,
            font,
            "mt",
        )
    captions.badge(pen, status, colour, unit, 0)
    side = max(1, height * 4 // 15)
    for number, inset in enumerate(insets):
        x, y = width - margin - side, margin + number * (side + margin)
        pen.rectangle((x - 1, y - 1, x + side, y + side), captions.BAND)
        image.paste(Image.fromarray(inset).resize((side, side), Image.Resampling.BOX), (x, y))
