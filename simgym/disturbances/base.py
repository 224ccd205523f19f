"""What a disturbance is, and what it may touch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from simgym.arrays import Array
from simgym.config import Config
from simgym.spaces import Space

Parts = dict[str, Array]
"""An observation's arrays by name. One that is a single array is the part ""."""


class Simulator(Protocol):
    """A batch of MuJoCo simulations of one model."""

    model: Any
    """The `MjModel` with no disturbance in it."""

    def expand(self, name: str) -> Array:
        """Each simulation's own values [envs, ...] of a model field, to be written to."""

    def commit(self, ids: Array) -> None:
        """Make the simulations `ids` use what was written to their expanded fields."""

    def set_const(self, ids: Array) -> None:
        """Work out again what MuJoCo derives from those fields, which takes several steps' time."""

    def add(self, name: str, ids: Array, columns: Array, values: Array) -> None:
        """Add `values` [ids, columns] to `qpos` or `qvel`."""


@dataclass(frozen=True)
class World:
    """The batch of envs that is disturbed. The spaces are one env's."""

    num_envs: int
    control_dt: float
    observation_space: Space
    action_space: Space
    task: Any = None
    """The unwrapped env."""
    simulator: Simulator | None = None
    noise_scales: Mapping[str, ArrayLike] = field(default_factory=dict)
    """For a part of the observation, how much noise each value gets. By default, 1."""
    wrapped: bool = False
    """Whether a wrapper disturbs the env, and so meets its observations only once they are made."""

    def steps(self, seconds: float) -> int:
        """The nearest whole number of steps, and one at least."""
        return max(1, round(seconds / self.control_dt))


class Disturbance:
    """One way to disturb a batch of envs. A subclass overrides the hooks that it needs.

    Hooks get the rows `ids` that they are to act on, and arrays that hold only those rows. They
    draw only from `self.random`, and keep whatever outlives a call in arrays from `self.keep`.
    """

    Values: ClassVar[type[Config]] = Config
    """The physical values. Their defaults do nothing."""
    harsh: ClassVar[Mapping[str, float]] = {}
    """The values at level 1. Lower levels lie on the line from the defaults to these."""
    needs: ClassVar[str] = ""
    """What an env must have for `fits`, to complete "It needs ..."."""

    def __init__(self, values: Any, world: World) -> None:
        self.values, self.world = values, world
        self.random = np.random.default_rng()
        self.state: dict[str, Array] = {}
        self.report: dict[str, Array] = {}
        self.strength = self.keep("strength", report=True)
        """The share of the values that applies to each env's episode. It is 1, unless `vary` or a
        curriculum lowers it."""
        self.setup()

    @classmethod
    def fits(cls, world: World) -> bool:
        return True

    @classmethod
    def values_at(cls, level: float) -> dict[str, float]:
        defaults = cls.Values()
        return {
            name: round((1 - level) * getattr(defaults, name) + level * value, 12)
            for name, value in cls.harsh.items()
        }

    def keep(
        self, name: str, *shape: int, dtype: DTypeLike | None = np.float64, report: bool = False
    ) -> Array:
        """Zeros [envs, *shape] that snapshots hold, and that `info` shows if `report` is set."""
        array = self.state[name] = np.zeros((self.world.num_envs, *shape), dtype)
        if report:
            self.report[name] = array
        return array

    def setup(self) -> None:
        """Allocate, once."""

    def reset(self, ids: Array) -> None:
        """New episodes have just begun."""

    def action(self, actions: Array, ids: Array) -> Array:
        """The actions that reach the robot. The given ones may be written to."""
        return actions

    def before_step(self, ids: Array) -> None:
        """The world is about to move on by a step."""

    def observation(self, parts: Parts, ids: Array, first: Array) -> None:
        """Change new observations in place. `first` masks those that begin an episode."""
