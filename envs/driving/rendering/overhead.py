"""The scene from above, with the ego heading up."""

import numpy as np
from PIL import Image, ImageDraw

from simgym.utils.arrays import Array

from ..model import kinds as k
from ..model.scene import EGO, SPACING, Record, Scene, positions_of
from . import parts as p

EGO_COLOUR, PLAN_COLOUR, SAMPLE_COLOUR = (255, 255, 255), (255, 64, 190), (255, 235, 170)
_METRES, _BEHIND, _FINE = 84.0, 0.2, 2
_CORNERS = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)])
_KIND_COLOURS = [(90, 160, 255)] * 4 + [(255, 70, 70), (90, 160, 255)]
_KIND_COLOURS += [(255, 230, 60)] * 3 + [(255, 140, 30)] * 4


def _outlines(records: Array, centres: Array, least: float = 0.0) -> Array:
    """Return the corners [records, 4, 2] of boxes, whose halves are at least `least` metres."""
    half = np.maximum(np.stack([records["half_length"], records["half_width"]], 1), least)
    ahead, left = (_CORNERS * half[:, None]).transpose(2, 0, 1)
    cos, sin = records["cos"][:, None], records["sin"][:, None]
    corners = np.stack([ahead * cos - left * sin, ahead * sin + left * cos], -1)
    return np.asarray(centres[:, None] + corners)


def _colour(rgb: Array | tuple[float, ...]) -> tuple[int, ...]:
    return tuple(int(230 * value) for value in rgb)


def draw_overhead(scene: Scene, size: tuple[int, int], paths: Array, ago: float) -> Image.Image:
    """Draw one scene as it was `ago` seconds earlier, with `paths` [paths, points, 2] in the
    world."""
    width, height = _FINE * size[0], _FINE * size[1]
    image = Image.new("RGB", (width, height), _colour(p.GRASS))
    pen, zoom = ImageDraw.Draw(image), height / _METRES
    status: Record = scene.status
    users = scene.users[: status["users"]]
    centres = positions_of(users) - ago * np.stack([users["vx"], users["vy"]], 1)
    cos, sin = users["cos"][EGO], users["sin"][EGO]

    def on_screen(points: Array) -> Array:
        seen = (points - centres[EGO]) @ np.array([[sin, -cos], [-cos, -sin]]) * zoom
        return np.asarray(seen + np.array([width / 2, height * (1 - _BEHIND)]))

    blocks = np.sort(scene.blocks[: status["blocks"]], order="paint", kind="stable")
    blocks = blocks[np.hypot(*(positions_of(blocks) - centres[EGO]).T) < _METRES + 30]
    for block, outline in zip(
        blocks, on_screen(_outlines(blocks, positions_of(blocks))), strict=True
    ):
        pen.polygon(outline.ravel().tolist(), _colour(p.PAINTS[block["paint"]]))

    lane = scene.lanes[status["route"]]
    route = positions_of(scene.points[lane["first"] :][: lane["count"]])
    first, last = max(int(status["progress"] / SPACING), 0), int(status["goal"] / SPACING)
    for spot in on_screen(route[first : last + 2]):
        pen.circle(spot.tolist(), 0.18 * zoom, (120, 220, 220))
    clock = min(status["light_clock"], scene.colours.shape[1] - 1)
    for index, spot in enumerate(on_screen(positions_of(scene.signals[: status["signals"]]))):
        pen.circle(
            spot.tolist(), 0.9 * zoom, _colour(p.LAMPS[scene.colours[index, clock]]), "black"
        )
    for index, outline in enumerate(on_screen(_outlines(users, centres, 0.35))):
        if users["mode"][index] != k.ABSENT:
            colour = EGO_COLOUR if index == EGO else _KIND_COLOURS[users["kind"][index]]
            pen.polygon(outline.ravel().tolist(), colour, "black")
    draw_paths(pen, list(on_screen(paths)), 0.5 * zoom)
    return image.resize(size, Image.Resampling.BOX)


def draw_paths(pen: ImageDraw.ImageDraw, paths: list[Array], radius: float) -> None:
    """Draw each path as a line from its first pixel, with a dot at the others.

    All but the last are faint.
    """
    for number, spots in enumerate(paths, 1):
        colour, size = (
            (PLAN_COLOUR, radius) if number == len(paths) else (SAMPLE_COLOUR, radius / 2)
        )
        pen.line(spots.ravel().tolist(), colour, max(1, round(0.7 * size)), "curve")
        for spot in spots[1:].tolist():
            pen.circle(spot, size, colour, "black" if number == len(paths) else None)
