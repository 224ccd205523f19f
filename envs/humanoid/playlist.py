"""The clips that an env plays: its motions, their windows, mirror images and variations."""

from collections.abc import Iterator

import numpy as np

from simgym.errors import UserError

from .model.kinematics import link_positions
from .model.robot import Robot
from .model.scene import Scene
from .motions.clip import FPS, Clip
from .motions.library.sources import load_clips
from .motions.variations import vary_clips
from .settings import HumanoidSettings

_SAME_HEIGHT, _RARELY = 0.01, 0.001
"""A scene is symmetric if the ground differs by more than these metres under at most this share of
a clip's links and their mirror images."""


def load_playlist(
    settings: HumanoidSettings, robot: Robot, scene: Scene | None
) -> tuple[list[Clip], dict[str, Clip]]:
    """Return the clips, and for the content of each window its whole clip. Envs share a loaded
    clip for as long as one of them holds it."""
    clips = load_clips(settings.motions, robot, settings.hints(), settings.num_threads)
    wholes: dict[str, Clip] = {}
    if seconds := settings.window_seconds:
        cut = [(window, clip) for clip in clips for window in windows(clip, seconds)]
        clips, wholes = [window for window, _ in cut], {w.content: clip for w, clip in cut}
    if settings.mirror:
        if scene and (odd := next((c for c in clips if not _mirrors(c, robot, scene)), None)):
            raise UserError(
                f"{settings.scene}: the mirror image of {odd.name} would meet other ground than "
                "the clip does. Set env.mirror=false, or make the scene symmetric about y = 0."
            )
        clips += [Clip(f"{clip.name}-mirrored", robot.mirror(clip.qpos)) for clip in clips]
    if settings.variations:
        clips += vary_clips(clips, robot, settings.variations)
    return clips, wholes


def windows(clip: Clip, seconds: float) -> Iterator[Clip]:
    """Cut a clip into consecutive windows, each of which begins with the last frame of the one
    before, where that is in the world. A clip that is no longer stays whole."""
    steps, total = round(min(seconds, clip.seconds) * FPS), len(clip.qpos) - 1
    if steps == total:
        yield clip
        return
    for first in range(0, total - steps + 1, steps):
        name = f"{clip.name}@{first / FPS:g}-{(first + steps) / FPS:g}s"
        yield Clip(name, clip.qpos[first : first + steps + 1])


def _mirrors(clip: Clip, robot: Robot, scene: Scene) -> bool:
    points = link_positions(robot.tree, clip.qpos)
    gaps = np.abs(scene.heights(points) - scene.heights(points * [1, -1, 1]))
    return bool((gaps > _SAME_HEIGHT).mean() <= _RARELY)
