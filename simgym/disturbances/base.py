"""What a disturbance is, and what it may touch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from simgym.camera.rig import Rig
from simgym.config import Config
from simgym.disturbances.streams import Streams
from simgym.utils.arrays import Array
from simgym.utils.spaces import Space, rest_action

Parts = dict[str, Array]
"""An observation's arrays by name. One that is a single array is the part ""."""


class Simulator(Protocol):
    """A batch of MuJoCo simulations of one model."""

    model: Any
    """The `MjModel` with no disturbance in it."""

    def expand(self, name: str) -> Array:
        """Return each simulation's own values [envs, ...] of a model field, to be written to."""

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
    splits_steps: bool = False
    """Whether `task` is simgym's and is reached directly, so that delays can end inside a step."""
    rig: Rig | None = None
    """The cameras and the sun, where they can be moved."""

    def steps(self, seconds: ArrayLike) -> Any:
        """Return the nearest whole number of steps, and one at least."""
        return np.maximum(1, np.rint(np.divide(seconds, self.control_dt))).astype(int)

    def held(self, ids: Array) -> Array:
        """Return what the envs `ids` do while no action has reached them."""
        if self.splits_steps:
            return np.asarray(self.task.hold_action()[ids])
        return rest_action(self.action_space)


class Disturbance:
    """One way to disturb a batch of envs. A subclass overrides the hooks that it needs.

    Hooks get the rows `ids` that they are to act on, and arrays that hold only those rows. They
    draw only from `self.random` or, after `reset`, from each env's own `self.streams`. They keep
    whatever outlives a call in arrays from `self.keep`.
    """

    Values: ClassVar[type[Config]] = Config
    """The physical values. Their defaults do nothing."""
    harsh: ClassVar[Mapping[str, float]] = {}
    """The values at level 1. Lower levels lie on the line from the defaults to these."""
    needs: ClassVar[str] = ""
    """What an env must have for `fits`, to complete "It needs ..."."""
    is_random: ClassVar[bool] = True
    """False if equal values always have an equal effect."""
    reads_ranges: ClassVar[bool] = False
    """Whether the hooks read values through `value_of` and `size_of`. If not, a range makes them
    run for one env at a time."""
    remembers: ClassVar[bool] = True
    """False if what it makes of an observation owes nothing to earlier ones. Scoring may then leave
    out the images of steps at which the policy does not look."""
    moves_rig: ClassVar[bool] = False
    """Whether `reset` changes `world.rig`. A wrapper then calls it before the env's own reset,
    which draws the first images."""

    def __init__(self, values: Any, world: World) -> None:
        self.values, self.world = values, world
        self.random = np.random.default_rng()
        self.state: dict[str, Array] = {}
        self.report: dict[str, Array] = {}
        self.strength = self.keep("strength", report=True)
        """The share of the values that applies to each env's episode. It is 1, unless `vary` or a
        curriculum lowers it."""
        self.streams = Streams(self.keep("stream", dtype=np.int64))
        self.drawn_values: dict[str, Array] = {}
        """Each episode's own values, of those that are ranges. `values` has their upper ends."""
        self.kept_sizes: dict[str, Array] = {}
        self.setup()

    @classmethod
    def fits(cls, world: World) -> bool:
        """Return whether it can act on `world`."""
        return True

    @classmethod
    def values_at(cls, level: float) -> dict[str, float]:
        """Return the physical values at a level from 0 to 1."""
        defaults = cls.Values()
        return {
            name: round((1 - level) * getattr(defaults, name) + level * value, 12)
            for name, value in cls.harsh.items()
        }

    @classmethod
    def applied(cls, values: Mapping[str, Any], world: World) -> dict[str, Any]:
        """Return what `world` really makes of physical values."""
        return dict(values)

    def value_of(self, name: str, ids: Array) -> Array:
        """Return a physical value, for each of the episodes `ids`."""
        if name in self.drawn_values:
            return np.asarray(self.drawn_values[name][ids])
        return np.full(len(ids), getattr(self.values, name))

    def size_of(self, name: str, ids: Array) -> Array:
        """Return `value_of`, lowered toward the value's default by each episode's strength."""
        drawn, idle = self.drawn_values.get(name), self.Values.model_fields[name].default
        value = getattr(self.values, name) if drawn is None else drawn[ids]
        return np.asarray(idle + (value - idle) * self.strength[ids])

    def keep(
        self, name: str, *shape: int, dtype: DTypeLike | None = np.float64, report: bool = False
    ) -> Array:
        """Allocate zeros [envs, *shape] that snapshots hold, and that `info` shows with
        `report`."""
        array = self.state[name] = np.zeros((self.world.num_envs, *shape), dtype)
        if report:
            self.report[name] = array
        return array

    def keep_size(self, name: str) -> Array:
        """Keep and report an array [envs] that is given `size_of(name)` before each `reset`."""
        self.kept_sizes[name] = self.keep(name, report=True)
        return self.kept_sizes[name]

    def setup(self) -> None:
        """Allocate, once."""

    def reset(self, ids: Array) -> None:
        """Prepare the episodes `ids`, which have just begun."""

    def action(self, actions: Array, ids: Array) -> Array:
        """Return the actions that reach the robot. The given ones may be written to."""
        return actions

    def before_step(self, ids: Array) -> None:
        """Change the envs `ids` just before they take a step."""

    def sense(self, parts: Parts, present: Parts, ids: Array, first: Array) -> None:
        """Change what the sensors read, before any `observation` hook. `present` is the whole
        batch's undisturbed observation."""

    def observation(self, parts: Parts, ids: Array, first: Array) -> None:
        """Change new observations in place. `first` masks those that begin an episode."""
