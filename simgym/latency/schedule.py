"""Time inside a step: when actions take effect in it, and what was seen part of the way through.

Times here are in steps, so a quarter of any task's step is 0.25.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from simgym.utils.arrays import Array

_PASSIVE = (
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.TimeLimit,
    gym.wrappers.vector.RecordEpisodeStatistics,
)


class LateActions(np.ndarray[Any, Any]):
    """Actions that take effect only `late` [envs] steps after their step has begun."""

    late: Array | None

    def __array_finalize__(self, source: Any) -> None:
        # Actions are no earlier for being clipped or converted.
        is_same = getattr(source, "shape", None) == self.shape
        self.late = getattr(source, "late", None) if is_same else None


def with_lateness(actions: ArrayLike, late: Array | None) -> Array:
    """Mark `actions` as taking effect `late` [envs] steps into their step, unless that is
    `None`."""
    if late is None:
        return np.asarray(actions)
    marked = np.asarray(actions).view(LateActions)
    marked.late = late
    return marked


def lateness_of(actions: object) -> Array | None:
    """Return how many steps [envs] into their step `actions` take effect, or `None` for at once."""
    return actions.late if isinstance(actions, LateActions) else None


def in_steps(ms: ArrayLike, control_dt: float, splits: bool) -> tuple[Array, Array]:
    """Return the whole steps of a delay, and the share of one more. Unless the env `splits` its
    steps, that is the nearest whole number."""
    steps = np.round(np.divide(ms, 1000 * control_dt), 9)
    whole, share = np.divmod(steps if splits else np.floor(steps + 0.5), 1)
    return whole.astype(np.int64), share


def nearest_ms(ms: float, control_dt: float) -> float:
    """Return what an env of whole steps makes of a delay."""
    return round(float(1000 * control_dt * in_steps(ms, control_dt, splits=False)[0]), 9)


def is_task_id(env_id: str | None) -> bool:
    """Return whether a registered simgym task has this id."""
    spec = gym.registry.get((env_id or "").rpartition(":")[2])
    return spec is not None and spec.entry_point == "simgym.adapters.single:SingleEnv"


def splits_steps(env: Any) -> bool:
    """Return whether `LateActions` reach a simgym task through `env`'s wrappers, and so act on
    time."""
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        if not (type(env) in _PASSIVE or getattr(type(env), "passes_lateness", False)):
            return False
        env = env.env
    return isinstance(getattr(getattr(env, "batch", env), "action_line", None), ActionLine)


class Schedule(NamedTuple):
    """The actions that are in force during one step. Each holds until the next arrives."""

    actions: Array
    """[envs, slots, actions], oldest first."""
    arrivals: Array
    """[envs, slots], from the step's start. One below 0 came in an earlier step."""

    def shares(self, substeps: int) -> Array:
        """Return for how much of each substep each action is in force: [envs, substeps, slots]."""
        ends = np.arange(1, substeps + 1)[:, None]
        since = (ends - substeps * self.arrivals[:, None]).clip(0, 1)
        since[..., :-1] -= since[..., 1:].copy()
        return np.asarray(since)

    def mean(self) -> Array:
        """Return the step's actions [envs, actions], averaged over time."""
        return np.asarray((self.shares(1) @ self.actions)[:, 0])


class ActionLine:
    """Remembers the actions that are still in force, or still on their way, as a step begins."""

    def __init__(self, num_envs: int, size: int) -> None:
        self._actions = np.zeros((num_envs, 3, size))
        self._arrivals = np.zeros((num_envs, 3))
        self.filled = np.zeros(num_envs, bool)
        """False where no action is on the line, as when an episode begins."""

    def fill(self, live: Array, hold: Callable[[], Array]) -> None:
        """Until an episode's first action arrives, the robot does as `hold` says."""
        if (empty := live & ~self.filled).any():
            self._actions[empty], self._arrivals[empty] = hold()[empty, None], (0, 0, 1)
            self.filled |= empty

    def send(self, actions: Array, late: Array | None, live: Array) -> Schedule | None:
        """Return the step's schedule, or `None` if `actions` are in force all through it. They are
        less than two steps `late`."""
        if late is None:
            self.filled[:] = False
            return None
        self._actions[live, :2], self._actions[live, 2] = self._actions[live, 1:], actions[live]
        self._arrivals[live, :2], self._arrivals[live, 2] = self._arrivals[live, 1:] - 1, late[live]
        return Schedule(self._actions, self._arrivals) if late[live].any() else None

    def state(self) -> dict[str, Array]:
        arrays = {"actions": self._actions, "arrivals": self._arrivals, "filled": self.filled}
        return {f"timing/{name}": array for name, array in arrays.items()}


class LookBack:
    """Shows each env as it was `ago` [envs] before the end of its last step."""

    def __init__(self, ago: Array) -> None:
        self.ago = ago
        self.state: dict[str, Array] = {}
        """What snapshots must hold."""

    def observe(self, present: Mapping[str, Array], ids: Array, first: Array) -> dict[str, Array]:
        """Return the earlier values of the parts `present`, which hold the rows `ids`. Those masked
        by `first` begin an episode, and what is returned for them is not used."""
        raise NotImplementedError


class Interpolation(LookBack):
    """Real numbers lie on the line between two steps' values. Others are the nearer step's."""

    def __init__(self, ago: Array, parts: Mapping[str, gym.Space[Any]]) -> None:
        super().__init__(ago)
        for name, space in parts.items():
            self.state[name] = np.zeros((len(ago), *(space.shape or ())), space.dtype)

    def observe(self, present: Mapping[str, Array], ids: Array, first: Array) -> dict[str, Array]:
        earlier = {}
        for name, now in present.items():
            before, ago = self.state[name][ids], self.ago[ids].reshape(-1, *[1] * (now.ndim - 1))
            is_real = now.dtype.kind == "f"
            earlier[name] = (
                now + ago * (before - now) if is_real else np.where(ago > 0.5, before, now)
            )
            self.state[name][ids] = now
        return earlier


class Rewind(LookBack):
    """For a task that can put itself back: `observe_at(ids, ago)` gives the whole batch's parts."""

    def __init__(
        self, ago: Array, observe_at: Callable[[Array, Array], Mapping[str, Array]]
    ) -> None:
        super().__init__(ago)
        self._observe_at = observe_at

    def observe(self, present: Mapping[str, Array], ids: Array, first: Array) -> dict[str, Array]:
        if first.all():
            return dict(present)
        earlier = self._observe_at(ids[~first], self.ago[ids[~first]])
        return {name: earlier[name][ids] for name in present}
