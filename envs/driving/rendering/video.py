"""A video frame: what the cameras see, a chase view, a top view, and the plan in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from simgym.camera import Camera
from simgym.camera.sight import Sight
from simgym.output import captions
from simgym.utils.arrays import Array

from ..model.scene import DT, EGO, Scene
from .cameras import LIGHTING
from .images import MOST_BOXES, render
from .overhead import draw_overhead, draw_paths
from .shapes import Boxes, fill, light

_STRIP, _CHASE, _OVERHEAD = 0.3, 0.46, 0.24
"""The cameras' share of the height, and the views' shares of the width."""
_FAINT = (150, 160, 176)


def draw_frames(
    scenes: Scene,
    env: int,
    size: tuple[int, int],
    agos: Array,
    seen: Array,
    paths: Array,
    notes: Mapping[str, Any],
) -> list[Array]:
    """Draw a frame [height, width, 3] for each of the seconds `agos` before now.

    Args:
        seen: The cameras' present frame.
        paths: [paths, points, 2] in the world. The last is the plan, and any others are samples.
        notes: The `scene`, the `command`, any `failure`, and a `speaker` with an answer like that
            of `Drive.describe`.
    """
    scene, (width, height) = Scene._make(array[env] for array in scenes), size
    top, chase, overhead = (
        max(1, round(share * side))
        for share, side in ((_STRIP, height), (_CHASE, width), (_OVERHEAD, width))
    )
    still = Image.new("RGB", size, captions.BAND[:3])
    zoom = min(width / seen.shape[1], top / seen.shape[0])
    fitted = max(1, round(zoom * seen.shape[1])), max(1, round(zoom * seen.shape[0]))
    strip = Image.fromarray(seen).resize(fitted, Image.Resampling.NEAREST)
    still.paste(strip, ((width - fitted[0]) // 2, (top - fitted[1]) // 2))
    _write(still, chase + overhead, top, notes)

    frames, boxes, rest = [], Boxes.empty(1, MOST_BOXES), max(1, height - top)
    for ago in agos:
        image = still.copy()
        view = _chase(scenes, env, (chase, rest), paths, ago, boxes)
        pen = ImageDraw.Draw(view, "RGBA")
        captions.badge(pen, *_status(scene, notes["failure"], ago), captions.text_height(rest), 0)
        image.paste(view, (0, top))
        image.paste(draw_overhead(scene, (overhead, rest), paths, ago), (chase, top))
        frames.append(np.array(image))
    return frames


def _chase(
    scenes: Scene, env: int, size: tuple[int, int], paths: Array, ago: float, boxes: Boxes
) -> Image.Image:
    ego = scenes.users[env, EGO]
    here = np.array([ego["x"] - ago * ego["vx"], ego["y"] - ago * ego["vy"], 0.0])
    ahead = np.array([ego["cos"], ego["sin"], 0.0])
    camera = Camera.look_at([here - 12 * ahead + (0, 0, 8.0)], [here + 15 * ahead], 50.0)
    sun = np.array([LIGHTING.sun])
    rgb = render(
        scenes, np.array([env]), camera, size, sun, boxes, ago=ago, with_ego=True, samples=2
    )
    image = Image.fromarray(rgb[0])
    fronts = [path[(path - here) @ ahead > -11] for path in np.pad(paths, ((0, 0), (0, 0), (0, 1)))]
    spots = [(camera.project(points[None])[0] * size[1] + size) / 2 for points in fronts]
    draw_paths(ImageDraw.Draw(image), spots, size[1] / 100)
    return image


def sight(scenes: Scene, env: int, ago: float, paths: Array, notes: Mapping[str, Any]) -> Sight:
    """Return one env for the browser view, `ago` seconds before now. The rest is as for
    `draw_frames`."""
    ego, envs = scenes.users[env, EGO], np.array([env])
    here = np.array([ego["x"] - ago * ego["vx"], ego["y"] - ago * ego["vy"], 0.0])
    ahead = np.array([ego["cos"], ego["sin"], 0.0])
    boxes, lights = Boxes.empty(1, MOST_BOXES), np.empty((1, 6))
    light(scenes, envs, lights)
    # Only what lies before a viewpoint is listed, so this one is well behind and very wide.
    eyes = np.array([[*(here - 25 * ahead)[:2], *ahead[:2]]])
    fill(scenes, envs, eyes, lights, (1e3, 1e-3, float(ago)), 0, boxes)
    texts = {"speed": f"{3.6 * ego['speed']:.0f} km/h"} | _sections(notes)
    lines = list(np.pad(paths, ((0, 0), (0, 0), (0, 1)), constant_values=0.15))
    return Sight(boxes.shapes(1), here, (0, 0, 14.0) - 28 * ahead, texts, lines, lights[0, 3:])


def _status(scene: Scene, failure: str, ago: float) -> tuple[str, tuple[int, ...]]:
    seconds = max(scene.status["tick"] * DT - ago, 0.0)
    speed = f"   {3.6 * scene.users['speed'][EGO]:.0f} km/h"
    return captions.status(seconds, scene.episode["finished"] and not ago, failure, speed)


def _sections(notes: Mapping[str, Any]) -> dict[str, str]:
    behaviour = notes["future_meta_behavior"]
    flags = [name for name, answer in notes["critical_objects"].items() if answer == "yes"]
    return {
        notes["scene"]: f"command: {notes['command']}",
        f"the {notes['speaker']} sees": ", ".join(flags).replace("_", " ") or "nothing of note",
        "and explains": notes["explanation"],
        "it will": f"{behaviour['longitudinal']}, {behaviour['lateral']}".replace("_", " "),
        "by way of": " ".join(f"({x:z.1f},{y:z.1f})" for x, y in notes["trajectory"]),
    }


def _write(image: Image.Image, left: int, top: int, notes: Mapping[str, Any]) -> None:
    unit = captions.text_height(image.height * 2 // 3)
    pen, font, y = ImageDraw.Draw(image), captions.font(unit), top + unit * 0.7
    for title, text in _sections(notes).items():
        lines = captions.wrap(text, font, image.width - left - 3 * unit // 2)
        for number, line in enumerate([title, *lines]):
            pen.text((left + 0.75 * unit, y), line, captions.INK if number else _FAINT, font)
            y += 1.2 * unit
        y += 0.5 * unit
