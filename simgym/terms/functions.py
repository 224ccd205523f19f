"""Calling a user's terms on a batched env, and checking what they return."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import gymnasium as gym
import numpy as np

from simgym.errors import NonFiniteError, UserError, unknown
from simgym.inputs.trust import TERM_MARK
from simgym.registry import resolve
from simgym.utils.arrays import Array, Info

from .settings import Observations, Rewards, Terminations, TermSettings, UserTerm

F = TypeVar("F", bound=Callable[..., Any])


def term(function: F) -> F:
    """Mark a function in an installed package as a term, so that a stored run may name it."""
    setattr(function, TERM_MARK, True)
    return function


class BoundTerm:
    """One of the user's terms, bound to its keyword arguments."""

    def __init__(self, key: str, settings: UserTerm) -> None:
        self.key, self.settings, self.arguments = key, settings, settings.model_extra or {}
        try:
            found = resolve(settings.func) if isinstance(settings.func, str) else settings.func
            inspect.signature(found).bind(None, **self.arguments)
        except UserError as error:
            raise UserError(f"{key}: {error}") from None
        except TypeError as error:
            call = ", ".join(["env", *(f"{name}=..." for name in self.arguments)])
            raise UserError(
                f"{key}: its function cannot be called with ({call}): {error}."
            ) from None
        self.function = found

    def __call__(self, env: Any, shape: tuple[int | None, ...], rows: Array | slice) -> Array:
        """Return the term's values. They must have `shape`, where `None` is any size, and be
        finite in `rows`."""
        try:
            returned = self.function(env, **self.arguments)
        except Exception as error:
            error.add_note(f"It was raised by the term {self.key}.")
            raise
        values = np.asarray(returned)
        sizes = zip(shape, values.shape, strict=False)
        fits = values.ndim == len(shape) and all(got == (size or got or 1) for size, got in sizes)
        if values.dtype.kind not in "biuf" or not fits:
            wanted = ", ".join(str(size or "size") for size in shape)
            found = f"the shape {list(values.shape)}" if not fits else f"{values.dtype} values"
            raise UserError(
                f"The term {self.key} returned {'None' if returned is None else found}, but it "
                f"must return numbers of the shape [{wanted}], with a row for each env."
            )
        if not np.isfinite(values[rows]).all():
            raise NonFiniteError(f"The term {self.key} returned NaN or infinity.")
        return values


class Terms:
    """The user's terms of one batched env. The task computes its built-in terms itself."""

    def __init__(self, settings: Any, num_envs: int) -> None:
        self.rewards = _functions(settings, "rewards", Rewards)
        self.observations = _functions(settings, "observations", Observations)
        self.terminations = _functions(settings, "terminations", Terminations)
        given = settings.observations
        parts = given.model_extra or {} if isinstance(given, Observations) else {}
        self.removed = [name for name, part in parts.items() if part is None]
        """The task's own observation parts that the user has removed."""
        self.failures = np.full(num_envs, "", object)
        """The name [envs] of the user's rule that has ended each env's episode, or ""."""
        self.sizes: dict[str, int] = {}
        """The number of values in each of the user's parts."""
        self.mirrors: dict[str, list[list[int]]] = {}
        """For each part with a `mirror`, the [index, sign] that replaces each of its values."""

    def extend(self, space: gym.Space[Any], env: Any) -> gym.spaces.Dict:
        """Return the task's observation space with the user's parts. Each of their functions is
        called once, to learn its size."""
        if not isinstance(space, gym.spaces.Dict):
            raise UserError(f"observations needs a task that observes a Dict, and not {space}.")
        for name in self.removed:
            if name not in space.spaces:
                raise unknown("observation part", name, space.spaces)
        parts = dict(space.spaces)
        for name, function in self.observations.items():
            if name in parts:
                raise UserError(f"{function.key}: the task has a part of that name. Rename yours.")
            size = self.sizes[name] = function(env, (env.num_envs, None), slice(None)).shape[1]
            parts[name] = gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)
            if (mirror := getattr(function.settings, "mirror", None)) is not None:
                self.mirrors[name] = _pairing(function.key, mirror, size)
        if not parts.keys() - self.removed:
            raise UserError("observations removes every part. Keep one, or add your own.")
        return gym.spaces.Dict(list(parts.items()))

    def observe(self, env: Any) -> dict[str, Array]:
        """Return the user's observation parts as new arrays of float32 [envs, size]."""
        return {
            name: function(env, (env.num_envs, self.sizes[name]), slice(None)).astype(np.float32)
            for name, function in self.observations.items()
        }

    def reward(self, env: Any, rows: Array, info: Info) -> Array:
        """Return the sum [envs] of the user's weighted rewards, which is 0 outside the mask `rows`.
        Each term is also put in `info["reward_terms"]`."""
        total, shown = np.zeros(len(rows)), info.setdefault("reward_terms", {})
        for name, function in self.rewards.items():
            weight = getattr(function.settings, "weight", 1.0)
            shown[name] = weight * np.where(rows, function(env, rows.shape, rows), 0.0)
            total += shown[name]
        return total

    def terminate(self, env: Any, rows: Array, info: Info) -> Array:
        """Return the mask [envs] of those in `rows` that a user's rule ends. `info` then shows them
        as failures, under the name of the first such rule."""
        ended = np.zeros(len(rows), bool)
        for name, function in self.terminations.items():
            values = function(env, rows.shape, rows)
            if values.dtype != bool:
                raise UserError(f"The term {function.key} returned {values.dtype}, and not bool.")
            self.failures[values & rows & ~ended] = name
            ended |= values & rows
        failed = self.failures != ""
        info["failure"] = np.where(failed, self.failures, info.get("failure", ""))
        info["is_success"] = info["is_success"] & ~failed
        return ended


def _functions(settings: Any, key: str, kind: type[TermSettings]) -> dict[str, BoundTerm]:
    # A user's task may have a setting of the same name, with a meaning of its own.
    terms = found.own if isinstance(found := getattr(settings, key), kind) else {}
    return {name: BoundTerm(f"{key}.{name}", one) for name, one in terms.items()}


def _pairing(key: str, mirror: Any, size: int) -> list[list[int]]:
    """Return the [index, sign] of each value, from any of the forms that `mirror` may have."""
    try:
        if isinstance(mirror, dict):
            mirror = list(zip(mirror["index"], mirror["sign"], strict=True))
        table = np.asarray(mirror, float)
        if table.ndim < 2:
            table = np.stack([np.arange(size), np.broadcast_to(table, size)], 1)
        index, sign = table.reshape(size, 2).T.astype(int)
        is_whole = table.shape == (size, 2) and (table == table.astype(int)).all()
        if is_whole and (index[index] == range(size)).all() and (sign * sign[index] == 1).all():
            return [[int(at) % size, int(factor)] for at, factor in zip(index, sign, strict=True)]
    except (IndexError, KeyError, TypeError, ValueError):
        pass
    raise UserError(
        f"{key}.mirror must be 1 or -1, or a list with such a sign or an [index, sign] for each of "
        f"its {size} values. Mirroring twice must restore them (got {mirror!r:.80})."
    )
