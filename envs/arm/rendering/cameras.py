"""The scene camera and the wrist camera."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces

from simgym.camera import Camera, Images, Lighting, Shapes, render_views
from simgym.camera.models.opengl import OpenGlCameras
from simgym.camera.rig import Rig
from simgym.utils.arrays import Array

from ..model.objects import MAX_OBJECTS
from ..settings import ArmSettings
from ..sim.cell import Cell

NAMES = ("image", "wrist_image")
LIGHTING = Lighting(sun=(0.35, -0.45, 0.82), ambient=0.55, diffuse=0.55)
MAX_DEPTH = 3.0


def segment_names(bins: Sequence[str]) -> tuple[str, ...]:
    """Return what each id of a segmentation stands for, in a cell with these `bins`."""
    objects = (f"object_{slot}" for slot in range(MAX_OBJECTS))
    return (
        "background",
        "robot",
        "belt",
        "obstacle",
        *(f"{name}_bin" for name in bins),
        *objects,
        "clutter",
    )


class Cameras:
    """Renders both cameras. An env keeps its last images until it is marked `stale`."""

    def __init__(self, cell: Cell, settings: ArmSettings) -> None:
        self._cell, self._settings = cell, settings
        count, side = len(cell.texts), settings.image_size
        self.rig, self.stale = Rig(count, NAMES, LIGHTING), np.ones(count, bool)
        segments = segment_names(cell.design.bin_names)
        self._segments = _segment_of_geoms(cell.model, segments)
        uses_opengl = settings.renderer == "mujoco"
        self._opengl = OpenGlCameras(cell.physics.batch, (side, side)) if uses_opengl else None

        kinds: dict[str, spaces.Box[Any]] = {"image": spaces.Box(0, 255, (side, side, 3), np.uint8)}
        if settings.depth:
            kinds["depth"] = spaces.Box(0, MAX_DEPTH, (side, side), np.float32)
        if settings.segmentation:
            kinds["segmentation"] = spaces.Box(0, len(segments) - 1, (side, side), np.int32)
        self.spaces = {
            name.replace("image", kind): box for name in NAMES for kind, box in kinds.items()
        }
        self._is_kept = np.zeros(count, bool)
        self._kept = {
            name: np.zeros((count, *box.shape), box.dtype) for name, box in self.spaces.items()
        }

    def views(self, ids: Array) -> tuple[Shapes, dict[str, Camera], Lighting]:
        """Return the present shapes, mounted cameras and lighting of the envs `ids`."""
        shapes, cameras = self._cell.pose_all(ids, self._cell.physics.true_qpos())
        mounted = {name: self.rig.mounted(name, cameras[name], ids) for name in NAMES}
        return shapes, mounted, replace(LIGHTING, sun=self.rig.sun[ids])

    def render(self, ids: Array) -> dict[str, Images]:
        """Render the images [ids, side, side, ...] of the envs `ids`, by the camera's name."""
        shapes, cameras, lighting = self.views(ids)
        settings, size = self._settings, (self._settings.image_size,) * 2
        if self._opengl:
            return self._opengl.render(
                ids, cameras, lighting, settings.depth, settings.segmentation
            )
        images = render_views(
            shapes,
            list(cameras.values()),
            size,
            lighting,
            shadows=False,
            colour_only=not (settings.depth or settings.segmentation),
            num_threads=settings.num_threads,
        )
        return dict(zip(cameras, images, strict=True))

    def observe(self) -> dict[str, Array]:
        """Return the observation's image parts [envs, side, side, ...], in new arrays."""
        everyone = self.stale.all()
        ids = (self.stale | ~self._is_kept).nonzero()[0]
        seen = self._draw(ids) if len(ids) else {}
        self.stale[:], self._is_kept[:] = False, not everyone
        if everyone:  # as at most steps, and then a copy would be wasted
            return seen
        for name, images in seen.items():
            self._kept[name][ids] = images
        return {name: images.copy() for name, images in self._kept.items()}

    def _draw(self, ids: Array) -> dict[str, Array]:
        seen = {}
        for name, images in self.render(ids).items():
            seen[name] = images.rgb
            if self._settings.depth:
                seen[name.replace("image", "depth")] = np.minimum(images.depth, MAX_DEPTH)
            if self._settings.segmentation:
                seen[name.replace("image", "segmentation")] = self._segments[images.ids]
        return seen

    def close(self) -> None:
        """Release the OpenGL context, if there is one."""
        if self._opengl:
            self._opengl.close()


def _segment_of_geoms(model: mujoco.MjModel, segments: Sequence[str]) -> Array:
    """Return each geom's segment, with one more entry at the end for a ray that hits nothing."""
    aliases = {"world": "background", "base": "robot", "slats": "belt"}
    names = [model.body(model.body_rootid[body]).name for body in model.geom_bodyid]
    names = [aliases.get(name, name if name in segments else "clutter") for name in names]
    return np.array([*map(segments.index, names), 0], np.int32)
