"""Disturbances of observations and actions, which fit any env."""

from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pydantic import Field, NonNegativeFloat

from simgym.arrays import Array
from simgym.config import Config, OneOrMore
from simgym.disturbances.base import Disturbance, Parts, World
from simgym.disturbances.parts import ARRAY_SPACES, action_type, split
from simgym.disturbances.rows import Noiser, delay, repeat_lost
from simgym.errors import unknown
from simgym.spaces import Space, rest_action

MAX_DELAY_MS = 10_000


class Noise(Config):
    std: NonNegativeFloat = 0.0


class Dropout(Config):
    probability: float = Field(0.0, ge=0, le=1)


class Delay(Config):
    ms: float = Field(0.0, ge=0, le=MAX_DELAY_MS)


class Sensors(Config):
    parts: OneOrMore[str] | None = Field(None, min_length=1)
    """The parts of a Dict observation to disturb. By default, all but `privileged`."""


def _sensed(world: World, names: tuple[str, ...] | None = None) -> dict[str, Space]:
    parts = split(world.observation_space, world.observation_space)
    for name in set(names or ()) - parts.keys():
        raise unknown("part of the observation", name, filter(None, parts))
    return {name: parts[name] for name in names or parts if names or name != "privileged"}


def _is_measured(space: Space) -> bool:
    """Real numbers and images are. Categories and token ids are not."""
    return isinstance(space, spaces.Box) and space.dtype in (np.float32, np.float64, np.uint8)


class _OnObservations(Disturbance):
    needs = "an observation that holds arrays"

    @classmethod
    def fits(cls, world: World) -> bool:
        return bool(_sensed(world))

    def keep_parts(self, *leading: int) -> Parts:
        return {
            name: self.keep(f"part/{name}", *leading, *(space.shape or ()), dtype=space.dtype)
            for name, space in _sensed(self.world, self.values.parts).items()
        }


class _OnActions(Disturbance):
    needs = "an action that is one array"

    @classmethod
    def fits(cls, world: World) -> bool:
        return isinstance(world.action_space, ARRAY_SPACES)

    def keep_actions(self, *leading: int) -> Array:
        space = self.world.action_space
        self.rest = rest_action(space)
        return self.keep("actions", *leading, *(space.shape or ()), dtype=action_type(space))


class _Delayed(Disturbance):
    """Delays by the nearest whole number of steps, and by one at least."""

    harsh: ClassVar = {"ms": 100.0}

    def setup(self) -> None:
        self.longest = max(1, int(self.values.ms / 1000 / self.world.control_dt + 0.5))
        self.steps, self.age = self.keep("steps", dtype=int), self.keep("age", dtype=int)
        self.ms = self.keep("ms", report=True)

    def reset(self, ids: Array) -> None:
        # A uniform strength makes every number of steps, none included, equally likely.
        steps = np.minimum(self.strength[ids] * (self.longest + 1), self.longest).astype(int)
        self.steps[ids], self.age[ids] = steps, 0
        self.ms[ids] = 1000 * self.world.control_dt * steps


class Noisy(Disturbance):
    """Adds Gaussian noise of `values.std` to parts of the observation."""

    def make_noisers(self) -> dict[str, Noiser]:
        raise NotImplementedError

    def setup(self) -> None:
        self.std, self.noisers = self.keep("std", report=True), self.make_noisers()

    def reset(self, ids: Array) -> None:
        self.std[ids] = self.values.std * self.strength[ids]

    def observation(self, parts: Parts, ids: Array, first: Array) -> None:
        for name, noiser in self.noisers.items():
            noiser.add(parts[name], ids, self.std, self.random)


class ObservationNoise(_OnObservations, Noisy):
    """Gaussian noise on what the sensors measure."""

    class Values(Noise, Sensors): ...

    harsh: ClassVar = {"std": 0.2}
    needs = "an observation that holds real numbers or images"

    @classmethod
    def fits(cls, world: World) -> bool:
        return any(map(_is_measured, _sensed(world).values()))

    def make_noisers(self) -> dict[str, Noiser]:
        noisers = {}
        for name, space in _sensed(self.world, self.values.parts).items():
            if isinstance(space, spaces.Box) and _is_measured(space):
                unit = space.high - space.low if space.dtype == np.uint8 else 1
                if (scale := np.asarray(self.world.noise_scales.get(name, unit))).any():
                    noisers[name] = Noiser(scale, space.low, space.high)
        return noisers


class ObservationDropout(_OnObservations):
    """An observation is lost, and the one before it repeats."""

    class Values(Dropout, Sensors): ...

    harsh: ClassVar = {"probability": 0.8}

    def setup(self) -> None:
        self.last, self.lost = self.keep_parts(), self.keep("lost", dtype=bool, report=True)

    def observation(self, parts: Parts, ids: Array, first: Array) -> None:
        chance = self.values.probability * self.strength[ids] * ~first
        self.lost[ids] = self.random.random(len(ids)) < chance
        for name, last in self.last.items():
            repeat_lost(parts[name], ids, last, self.lost)


class ObservationDelay(_OnObservations, _Delayed):
    """Observations arrive late."""

    class Values(Delay, Sensors): ...

    def setup(self) -> None:
        super().setup()
        self.rings = self.keep_parts(self.longest + 1)

    def observation(self, parts: Parts, ids: Array, first: Array) -> None:
        self.age[ids] += ~first
        for name, ring in self.rings.items():
            delay(parts[name], ids, ring, self.age, self.steps)


class ActionDropout(_OnActions):
    """An action is lost, and the one before it repeats."""

    Values = Dropout
    harsh: ClassVar = {"probability": 0.8}

    def setup(self) -> None:
        self.last, self.lost = self.keep_actions(), self.keep("lost", dtype=bool, report=True)

    def reset(self, ids: Array) -> None:
        self.last[ids], self.lost[ids] = self.rest, False

    def action(self, actions: Array, ids: Array) -> Array:
        chance = self.values.probability * self.strength[ids]
        self.lost[ids] = self.random.random(len(ids)) < chance
        repeat_lost(actions, ids, self.last, self.lost)
        return actions


class ActionDelay(_OnActions, _Delayed):
    """Actions arrive late."""

    Values = Delay

    def setup(self) -> None:
        super().setup()
        self.ring = self.keep_actions(self.longest + 1)

    def reset(self, ids: Array) -> None:
        super().reset(ids)
        self.ring[ids, 0] = self.rest

    def action(self, actions: Array, ids: Array) -> Array:
        self.age[ids] += 1
        delay(actions, ids, self.ring, self.age, self.steps)
        return actions


class ActionNoise(_OnActions):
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
        self.std = self.keep("std", report=True)
        if isinstance(space := self.world.action_space, spaces.Box):
            bounded = space.bounded_below & space.bounded_above
            half_range = np.where(bounded, space.high / 2 - space.low / 2, 1)
            self.noiser = Noiser(half_range, space.low, space.high)

    def reset(self, ids: Array) -> None:
        self.std[ids] = self.values.std * self.strength[ids]

    def action(self, actions: Array, ids: Array) -> Array:
        space = self.world.action_space
        if isinstance(space, spaces.Discrete):  # `std` is the chance of a random choice instead
            choices = space.start + self.random.integers(space.n, size=len(ids))
            return np.where(self.random.random(len(ids)) < self.std[ids], choices, actions)
        self.noiser.add(actions, ids, self.std, self.random)
        return actions
