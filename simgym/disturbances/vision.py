"""Disturbances of cameras. Those that change only pixels fit any env that observes images."""

from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pydantic import Field, PositiveFloat
from scipy.spatial.transform import Rotation

from simgym.config import Config, OneOrMore
from simgym.disturbances.base import Disturbance, Parts, World
from simgym.disturbances.events import directions
from simgym.disturbances.rows import Noiser, paint, tint
from simgym.disturbances.signals import Noisy
from simgym.errors import unknown
from simgym.utils.arrays import Array
from simgym.utils.spaces import split


class Images(Config):
    """The value that chooses images."""

    parts: OneOrMore[str] | None = Field(None, min_length=1)
    """The images to disturb, by their names in the observation. By default they are all of them, or
    for `camera_shift` the scene camera's."""


def _images(world: World, names: tuple[str, ...] | None = None) -> dict[str, spaces.Box]:
    """Parts [height, width, 1 or 3] of bytes."""
    parts = split(world.observation_space, world.observation_space).items()
    images = {
        name: space
        for name, space in parts
        if space.dtype == np.uint8 and len(space.shape) == 3 and space.shape[2] in (1, 3)
    }
    for name in set(names or ()) - images.keys():
        raise unknown("image in the observation", name, filter(None, images))
    return {name: images[name] for name in names or images}


class _OnImages(Disturbance):
    needs = "an observation that holds images"
    reads_ranges = True
    remembers = False

    @classmethod
    def fits(cls, world: World) -> bool:
        return bool(_images(world))


class CameraShift(Disturbance):
    """The scene camera has been knocked out of place."""

    class Values(Images):
        metres: float = Field(0.0, ge=0, le=10)
        """How far the camera moves in a random direction, in metres."""
        degrees: float = Field(0.0, ge=0, le=180)
        """How far it turns about a random axis, in degrees."""

    harsh: ClassVar = {"metres": 0.06, "degrees": 6.0}
    needs = "the cameras of `AddCameras`, or a simgym task's as its own `disturbances` setting"
    reads_ranges = moves_rig = True

    @classmethod
    def fits(cls, world: World) -> bool:
        return world.rig is not None

    def setup(self) -> None:
        assert self.world.rig
        self.rig = rig = self.world.rig
        self.names = list(_images(self.world, self.values.parts or (next(iter(rig.shift)),)))
        for name in self.names:
            if name not in rig.shift:
                raise unknown("camera that can be moved", name, rig.shift)
            self.state |= {f"shift/{name}": rig.shift[name], f"turn/{name}": rig.rotation[name]}
        self.metres = self.keep_size("metres")
        self.degrees = self.keep_size("degrees")

    def reset(self, ids: Array) -> None:
        for name in self.names:
            self.rig.shift[name][ids] = self.metres[ids, None] * directions(self.random, len(ids))
            turn = self.degrees[ids, None] * directions(self.random, len(ids))
            self.rig.rotation[name][ids] = Rotation.from_rotvec(turn, degrees=True).as_matrix()


class LightingChange(_OnImages):
    """The light is dimmer or brighter, has a tint, and comes from elsewhere."""

    class Values(Config):
        brightness: float = Field(0.0, ge=0, le=1)
        """Images are multiplied by 1 + brightness or by 1 - brightness."""
        tint: float = Field(0.0, ge=0, le=1)
        """Each colour channel is multiplied by a factor within this far of 1."""
        degrees: float = Field(0.0, ge=0, le=90)
        """How far the sun moves in a simgym task, or the lights under `AddCameras`, in degrees."""

    harsh: ClassVar = {"brightness": 0.6, "tint": 0.25, "degrees": 45.0}
    moves_rig = True

    def setup(self) -> None:
        self.names, self.gain = list(_images(self.world)), self.keep("gain", 3, report=True)
        self.rig = self.world.rig
        if self.rig:
            self.state["sun"] = self.rig.sun

    def reset(self, ids: Array) -> None:
        random, size = self.random, {name: self.size_of(name, ids)[:, None] for name in self.harsh}
        brightness = 1 + size["brightness"] * random.choice([-1, 1], (len(ids), 1))
        self.gain[ids] = brightness * (1 + size["tint"] * random.uniform(-1, 1, (len(ids), 3)))
        if self.rig:
            sun = np.asarray(self.rig.usual_lighting.sun, float)
            axes = np.cross(sun, directions(random, len(ids)))
            axes *= size["degrees"] / np.linalg.norm(axes, axis=1, keepdims=True)
            self.rig.sun[ids] = Rotation.from_rotvec(axes, degrees=True).apply(sun)

    def observation(self, parts: Parts, ids: Array, first: Array) -> None:
        for name in self.names:
            tint(parts[name], ids, self.gain)


class Occlusion(_OnImages):
    """Something of one colour covers a part of each image, and now and then moves."""

    class Values(Images):
        share: float = Field(0.0, ge=0, le=1)
        """The share of each image that is covered, from 0 to 1."""
        interval: PositiveFloat = Field(1.0, le=1e6)
        """The seconds between moves."""

    harsh: ClassVar = {"share": 0.3}

    def setup(self) -> None:
        self.images, self.age = _images(self.world, self.values.parts), self.keep("age", dtype=int)
        self.patches = {name: self.keep(f"patch/{name}", 7, dtype=int) for name in self.images}
        """Top, left, height, width and colour."""
        self.share = self.keep_size("share")

    def reset(self, ids: Array) -> None:
        self.age[ids] = 0

    def observation(self, parts: Parts, ids: Array, first: Array) -> None:
        due = ids[self.age[ids] % self.world.steps(self.value_of("interval", ids)) == 0]
        self.age[ids] += 1
        for name, patches in self.patches.items():
            if len(due):
                patches[due] = self._draw(due, np.array(self.images[name].shape[:2]))
            paint(parts[name], ids, patches)

    def _draw(self, ids: Array, size: Array) -> Array:
        # The exponents of the sides sum to 1, so that they fit and their product is the share.
        exponent, shares = self.streams.uniform(ids, 0.3, 0.7), self.share[ids, None]
        sides = np.rint(size * shares ** np.stack([exponent, 1 - exponent], 1)).astype(int)
        corner = self.streams.integers(ids, size - sides + 1, 2)
        return np.hstack([corner, sides, self.streams.integers(ids, 256, 3)])


class ImageNoise(_OnImages, Noisy):
    """Gaussian noise on every pixel."""

    class Values(Images):
        std: float = Field(0.0, ge=0, le=10)
        """The standard deviation, as a share of the images' range."""

    harsh: ClassVar = {"std": 0.2}

    def make_noisers(self) -> dict[str, Noiser]:
        return {
            name: Noiser(space.high - space.low, space.low, space.high)
            for name, space in _images(self.world, self.values.parts).items()
        }
