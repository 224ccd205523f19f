"""The clips that an env plays: its motions, their windows, mirror images and variations."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simgym.batched import Case
from simgym.errors import UserError

from .model.kinematics import link_positions
from .model.robot import Robot
from .model.scene import Scene
from .motions.clip import FPS, Clip
from .motions.library.kinds import kinds_of
from .motions.library.listing import Source
from .motions.library.sources import load_sourced
from .motions.steered import steered_clips
from .motions.varying.variations import vary_clips
from .settings import HumanoidSettings

_SAME_HEIGHT, _RARELY = 0.01, 0.001
"""A scene is symmetric if the ground differs by more than these metres under at most this share of
a clip's links and their mirror images."""


class Playlist(NamedTuple):
    """An env's clips, and where they come from."""

    clips: list[Clip]
    origins: list[tuple[Source, Clip]]
    """The source and the whole clip of each, but for mirror images and variations, which come last.
    Envs share a loaded clip for as long as one of them holds it."""

    def cases(self) -> list[Case]:
        """Return each clip or window, from its first frame."""
        kinds = kinds_of({source for source, _ in self.origins})
        cases = []
        for index, clip in enumerate(self.clips):
            source, whole = self.origins[index] if index < len(self.origins) else (None, clip)
            case = Case(
                clip.name,
                {"clip": index, "frame": 0},
                content=clip.content,
                shares_batch=True,
                steps=len(clip.qpos) - 1,
                part_of="" if whole is clip else whole.content,
                kind=kinds[source] if source else "",
            )
            cases.append(case)
        return cases


def load_playlist(settings: HumanoidSettings, robot: Robot, scene: Scene | None) -> Playlist:
    """Load the motions, and cut, thin out, mirror and vary them."""
    if settings.command == "velocity":
        steady = () if settings.velocities == "changing" else settings.velocities
        loaded = [(Source(clip.name), clip) for clip in steered_clips(robot, steady)]
    else:
        loaded = load_sourced(settings.motions, robot, settings.hints(), settings.num_threads)
    seconds = settings.window_seconds or math.inf
    cut = [(window, origin) for origin in loaded for window in windows(origin[1], seconds)]
    if (most := settings.max_clips) and len(cut) > most:
        cut = [cut[number * len(cut) // most] for number in range(most)]
    clips = [window for window, _ in cut]
    if settings.mirror:
        if scene and (odd := next((c for c in clips if not _mirrors(c, robot, scene)), None)):
            raise UserError(
                f"{settings.scene}: the mirror image of {odd.name} would meet other ground than "
                "the clip does. Set env.mirror=false, or make the scene symmetric about y = 0."
            )
        clips += [Clip(f"{clip.name}-mirrored", robot.mirror(clip.qpos)) for clip in clips]
    if settings.variations:
        clips += vary_clips(clips, robot, settings.variations)
    return Playlist(clips, [origin for _, origin in cut])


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
