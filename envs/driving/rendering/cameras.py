"""The car's cameras, and the past frames that the observation keeps."""

import math

import numpy as np
from gymnasium import spaces

from simgym.camera import Camera, Lighting
from simgym.camera.rig import Rig
from simgym.utils.arrays import Array
from simgym.utils.threads import share_out

from ..model.optics import EYE_HEIGHT, TILT, YAWS
from ..model.scene import EGO, Scene
from ..settings import DriveSettings
from .images import MOST_BOXES, about_z, render
from .shapes import Boxes

FRAME_SECONDS = 0.5
LIGHTING = Lighting(sun=(0.55, 0.0, 0.8))
_CHUNK = 64
"""Envs that are drawn at once. Fewer pay more for Python, and more would need much memory."""


class Cameras:
    """The cameras of a batch. `image` has them side by side, and the past frames below."""

    def __init__(self, scenes: Scene, settings: DriveSettings, control_dt: float) -> None:
        self.scenes, self._settings, self._dt = scenes, settings, control_dt
        count, (width, height) = len(scenes.status), settings.image_size
        self.rig = Rig(count, ["image"], LIGHTING)
        yaws, tilt = np.radians([YAWS[name] for name in settings.cameras]), math.radians(TILT)
        level = Camera.look_at((0, 0, 0), (math.cos(tilt), 0, -math.sin(tilt)))
        self._mounts = about_z(yaws) @ np.asarray(level.rotation)
        self._stride = round(FRAME_SECONDS / control_dt)
        kept = 1 + settings.past_frames * self._stride
        self.frames = np.zeros((count, kept, height, len(yaws) * width, 3), np.uint8)
        """A ring of each env's last steps."""
        self.drawn = np.full(count, -1)
        """The step that each env's newest frame is of, or -1 if its episode has none."""
        rows = (1 + settings.past_frames) * height
        self.space = spaces.Box(0, 255, (rows, len(yaws) * width, 3), np.uint8)
        self._spare: list[Boxes] = []

    def of(self, scenes: Scene) -> "Cameras":
        """Return cameras for other scenes, which are disturbed as these are."""
        cameras = Cameras(scenes, self._settings, self._dt)
        cameras.rig = self.rig
        return cameras

    def observe(self, steps: Array) -> Array:
        """Return the images [envs, height, width, 3], given the `steps` [envs] of each episode."""
        due, kept = np.flatnonzero(self.drawn != steps), self.frames.shape[1]

        def draw(ids: Array) -> None:
            boxes = self._working_memory()
            for start in range(0, len(ids), _CHUNK):
                chunk = ids[start : start + _CHUNK]
                self.frames[chunk, steps[chunk] % kept] = self.render(chunk, 0.0, boxes)
            begun = ids[self.drawn[ids] < 0]
            for start in range(0, len(begun), _CHUNK):
                for back in range(1, kept):
                    chunk = begun[start : start + _CHUNK]
                    self.frames[chunk, -back] = self.render(chunk, back * self._dt, boxes)
            self._spare.append(boxes)

        share_out(draw, due, self._settings.num_threads, least=4)
        self.drawn[:] = steps
        slots = (steps[:, None] - np.arange(0, kept, self._stride)) % kept
        images = self.frames[np.arange(len(steps))[:, None], slots]
        return np.asarray(images.reshape(-1, *self.space.shape))

    def look(self, env: int) -> Array:
        """Render one env's present frame, which is not kept."""
        boxes = Boxes.empty(len(self._mounts), MOST_BOXES)
        return np.asarray(self.render(np.array([env]), 0.0, boxes)[0])

    def _working_memory(self) -> Boxes:
        try:
            return self._spare.pop()
        except IndexError:
            return Boxes.empty(min(_CHUNK, len(self.drawn)) * len(self._mounts), MOST_BOXES)

    def render(self, ids: Array, ago: float, boxes: Boxes) -> Array:
        """Render frames [ids, height, cameras x width, 3], as they were `ago` seconds earlier if
        everyone kept their velocity."""
        size, each = self._settings.image_size, len(self._mounts)
        envs = np.repeat(ids, each)
        ego = self.scenes.users[envs, EGO]
        position = np.full((len(envs), 3), EYE_HEIGHT)
        position[:, 0], position[:, 1] = ego["x"] - ago * ego["vx"], ego["y"] - ago * ego["vy"]
        rotation = about_z(self.scenes.status["heading"][ids])[:, None] @ self._mounts
        camera = Camera(position, rotation.reshape(-1, 3, 3), self._settings.vertical_field)
        camera = self.rig.mounted("image", camera, envs)
        images = render(self.scenes, envs, camera, size, self.rig.sun[envs], boxes, ago=ago)
        side_by_side = images.reshape(len(ids), each, *images.shape[1:]).swapaxes(1, 2)
        return side_by_side.reshape(len(ids), size[1], -1, 3)
