"""Pictures of a clip beside its source, which is drawn as a stick figure of the robot's size."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from simgym.camera import Camera, Shape, Shapes, render
from simgym.camera.sight import Sight
from simgym.files import atomic, read_bytes
from simgym.output.captions import add_caption
from simgym.output.progress import track
from simgym.output.video import write_video
from simgym.utils.arrays import Array

from ..model.kinematics import link_positions
from ..model.robot import Robot
from ..model.scene import Scene
from ..motions.bvh import Bvh
from ..motions.clip import FPS, Clip
from ..motions.formats import max_bytes, read_motions
from ..motions.hints import Hints
from ..motions.library.listing import Source
from ..motions.library.notices import as_sentence
from ..motions.retargeting.retarget import human_figure
from ..motions.signals import smooth
from .appearance import Appearance

KINDS = ("png", "mp4", "gif")
_STRIP_FRAMES, _VIDEO_STRIDE = 8, 2
_STRIP_SIZE, _VIDEO_SIZE = (280, 320), (384, 400)
_EYE_OFFSET = np.array([1.9, -2.1, 0.55])
_ASIDE = np.array([-0.75, -0.65, 0.0])
_BONE_RADIUS = 0.022
"""These lengths are metres beside a robot of the G1's size."""
_BONE_RGBA = (0.95, 0.45, 0.1, 1.0)


class Comparison:
    """Draws the source and the robot in a panel each, in one scene and from one viewpoint."""

    def __init__(self, robot: Robot, hints: Hints, scene: Scene | None) -> None:
        self._robot, self._hints = robot, hints
        self._appearance = Appearance(robot, scene, with_ghost=False)
        model = self._appearance.model
        self._robot_geoms = np.flatnonzero(model.body_weldid[model.geom_bodyid])
        self._humans = lru_cache(1)(self._read_humans)

    def write(self, path: Path, clip: Clip, source: Source, overwrite: bool) -> None:
        """Write a strip of frames with the source above the robot if `path` is a PNG file, and
        otherwise a video with the source on the left. A robot's motion is drawn alone."""
        bones, focus = self._figure(clip, source)

        def panels(frame: int, size: tuple[int, int]) -> list[Array]:
            figure = None if bones is None else bones[min(frame, len(bones) - 1)]
            images = self._draw(clip.qpos[frame], figure, focus[frame], size)
            return [add_caption(images[0], f"{frame / FPS:.1f} s"), *images[1:]]

        if path.suffix == ".png":
            frames = np.linspace(0, len(clip.qpos) - 1, _STRIP_FRAMES).round().astype(int)
            strip = np.hstack([np.vstack(panels(frame, _STRIP_SIZE)) for frame in frames])
            with atomic(path, overwrite=overwrite) as temporary:
                Image.fromarray(strip).save(temporary)
        else:
            shown = track(range(0, len(clip.qpos), _VIDEO_STRIDE), f"Drawing {path.name}")
            pictures = (np.hstack(panels(frame, _VIDEO_SIZE)) for frame in shown)
            write_video(path, pictures, FPS / _VIDEO_STRIDE, overwrite)

    def sights(self, clip: Clip, source: Source) -> Iterator[Sight]:
        """Yield each frame of the robot, with the source beside it."""
        (bones, focus), scale = self._figure(clip, source), self._robot.size
        aside = scale * _ASIDE * (bones is not None)
        notes = {"Warnings": " ".join(map(as_sentence, clip.warnings))} if clip.warnings else {}
        for frame, qpos in enumerate(clip.qpos):
            self._appearance.pose(qpos)
            shapes = self._appearance.shapes
            if bones is not None:
                figure = bones[min(frame, len(bones) - 1)] + aside
                shapes = _with_bones(shapes, figure, _BONE_RADIUS * scale)
            about = {"Clip": f"{clip.name}   {frame / FPS:.1f} s"} | notes
            yield Sight(shapes, focus[frame] + aside / 2, scale * _EYE_OFFSET, about)

    def _figure(self, clip: Clip, source: Source) -> tuple[Array | None, Array]:
        """Return the source's bones, if it is a human, and the point [frames, 3] to look at."""
        human = self._humans(source).get(clip.name)
        links = link_positions(self._robot.tree, clip.qpos)
        focus = smooth((links.min(axis=1) + links.max(axis=1)) / 2, 0.15)
        focus[:, 2] += 0.1 * self._robot.size  # the head is above the highest joint
        return self._bones(human, str(source.place)) if human else None, focus

    def _read_humans(self, source: Source) -> dict[str, Bvh]:
        if isinstance(path := source.place, str):
            return {}
        found = read_motions(read_bytes(path, max_bytes(path)), path, self._robot, self._hints)
        return {
            source.prefix + one.name: one.motion for one in found if isinstance(one.motion, Bvh)
        }

    def _bones(self, human: Bvh, source: str) -> Array:
        """Return the ends [frames, bones, 2, 3] of the source's bones."""
        points, parents = human_figure(human, self._robot, source, self._hints)
        pairs = [(parent, child) for child, parent in enumerate(parents) if parent >= 0]
        return np.asarray(points[:, pairs])

    def _draw(
        self, qpos: Array, bones: Array | None, focus: Array, size: tuple[int, int]
    ) -> list[Array]:
        self._appearance.pose(qpos)
        scale, world = self._robot.size, self._appearance.shapes
        views = [world]
        if bones is not None:
            rgba = np.array(world.rgba)
            rgba[self._robot_geoms, 3] = 0
            views.insert(0, _with_bones(replace(world, rgba=rgba), bones, _BONE_RADIUS * scale))
        camera = Camera.look_at(focus + scale * _EYE_OFFSET, focus, fovy=38)
        return [render(shapes, camera, size, samples=2).rgb[0] for shapes in views]


def _with_bones(shapes: Shapes, bones: Array, radius: float) -> Shapes:
    """Add a capsule for each bone, given by its ends [bones, 2, 3]."""
    count, along = len(bones), bones[:, 1] - bones[:, 0]
    sizes = np.zeros((count, 3))
    sizes[:, 0], sizes[:, 1] = radius, np.linalg.norm(along, axis=1) / 2
    # A capsule lies along its z, as a camera's back does. A bone of no length stands upright.
    rotations = Camera.look_at(along + np.array([0, 0, 1e-9]), np.zeros(3)).rotation
    return Shapes(
        np.r_[shapes.kind, [Shape.CAPSULE] * count],
        np.r_[shapes.size, sizes],
        np.r_[shapes.position, bones.mean(axis=1)],
        np.r_[shapes.rotation, rotations],
        np.r_[shapes.rgba, [_BONE_RGBA] * count],
        shapes.looks,
    )
