"""Noisy and lost observations and actions, which fit any env."""

from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pydantic import Field, NonNegativeFloat

from simgym.config import Config
from simgym.disturbances.base import Disturbance, Parts, World
from simgym.disturbances.channels import OnActions, OnObservations, Sensors, sensed
from simgym.disturbances.rows import Noiser, repeat_lost
from simgym.utils.arrays import Array
from simgym.utils.spaces import Space


class Noise(Config):
    """The value of Gaussian noise."""

    std: NonNegativeFloat = 0.0
    """The standard deviation. On observations it is in their units, or a share of an image's range.
    On actions their range counts as [-1, 1], and for a discrete action it is the probability of a
    random one."""


class Dropout(Config):
    """The value of a dropout."""

    probability: float = Field(0.0, ge=0, le=1)
    """The probability at each step that the signal is lost, and the one before repeats."""


def _is_measured(space: Space) -> bool:
    """Real numbers and images are. Categories and token ids are not."""
    return isinstance(space, spaces.Box) and space.dtype in (np.float32, np.float64, np.uint8)


class Noisy(Disturbance):
    """Adds Gaussian noise of `values.std` to parts of the observation."""

    remembers = False

    def make_noisers(self) -> dict[str, Noiser]:
        raise NotImplementedError

    def setup(self) -> None:
        self.std, self.noisers = self.keep_size("std"), self.make_noisers()

    def observation(self, parts: Parts, ids: Array, first: Array) -> None:
        for name, noiser in self.noisers.items():
            noiser.add(parts[name], ids, self.std, self.streams)


class ObservationNoise(OnObservations, Noisy):
    """Gaussian noise on what the sensors measure."""

    class Values(Noise, Sensors): ...

    harsh: ClassVar = {"std": 0.2}
    needs = "an observation that holds real numbers or images"

    @classmethod
    def fits(cls, world: World) -> bool:
        return any(map(_is_measured, sensed(world).values()))

    def make_noisers(self) -> dict[str, Noiser]:
        noisers = {}
        for name, space in sensed(self.world, self.values.parts).items():
            if isinstance(space, spaces.Box) and _is_measured(space):
                unit = space.high - space.low if space.dtype == np.uint8 else 1
                if (scale := np.asarray(self.world.noise_scales.get(name, unit))).any():
                    noisers[name] = Noiser(scale, space.low, space.high)
        return noisers


class ObservationDropout(OnObservations):
    """An observation is lost, and the one before it repeats."""

    class Values(Dropout, Sensors): ...

    harsh: ClassVar = {"probability": 0.8}

    def setup(self) -> None:
        self.last, self.lost = self.keep_parts(), self.keep("lost", dtype=bool, report=True)

    def observation(self, parts: Parts, ids: Array, first: Array) -> None:
        self.lost[ids] = self.streams.random(ids) < self.size_of("probability", ids) * ~first
        for name, last in self.last.items():
            repeat_lost(parts[name], ids, last, self.lost)


class ActionDropout(OnActions):
    """An action is lost, and the one before it repeats."""

    Values = Dropout
    harsh: ClassVar = {"probability": 0.8}

    def setup(self) -> None:
        self.last, self.lost = self.keep_actions(), self.keep("lost", dtype=bool, report=True)

    def reset(self, ids: Array) -> None:
        self.last[ids], self.lost[ids] = self.world.held(ids), False

    def action(self, actions: Array, ids: Array) -> Array:
        self.lost[ids] = self.streams.random(ids) < self.size_of("probability", ids)
        repeat_lost(actions, ids, self.last, self.lost)
        return actions


class ActionNoise(OnActions):
    """Gaussian noise on actions, with their range as [-1, 1]."""

    Values = Noise
    harsh: ClassVar = {"std": 0.5}
    needs = "actions that are real numbers or one choice"

    @classmethod
    def fits(cls, world: World) -> bool:
        space = world.action_space
        is_real = isinstance(space, spaces.Box) and space.dtype.kind == "f"
        return is_real or isinstance(space, spaces.Discrete)

    def setup(self) -> None:
        self.std = self.keep_size("std")
        if isinstance(space := self.world.action_space, spaces.Box):
            bounded = space.bounded_below & space.bounded_above
            half_range = np.where(bounded, space.high / 2 - space.low / 2, 1)
            self.noiser = Noiser(half_range, space.low, space.high)

    def action(self, actions: Array, ids: Array) -> Array:
        space = self.world.action_space
        if isinstance(space, spaces.Discrete):  # `std` is the probability of a random choice
            choices = space.start + self.streams.integers(ids, space.n)
            return np.where(self.streams.random(ids) < self.std[ids], choices, actions)
        self.noiser.add(actions, ids, self.std, self.streams)
        return actions
