"""What a policy is, and what the controllers of staged models share. Nothing imports torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from simgym.errors import UserError, require_finite
from simgym.latency.delays import finished_at
from simgym.utils.arrays import Array, Observation

RunStage = Callable[..., Sequence[Array]]
"""Takes a stage's name and its inputs, and returns its outputs."""


class Policy(ABC):
    """Decides on actions from observations alone. Any object with `decide` will also do."""

    details: Mapping[str, Array] = MappingProxyType({})
    """What else the last decision gave, with a row an env, such as its "experts" and "gates"."""

    @abstractmethod
    def decide(self, obs: Observation, time: Array) -> Array:
        """Return actions [batch, horizon, action] for a batch of observations.

        `time` [batch] is each episode's simulated seconds so far.
        """

    def reset(self, mask: Array) -> None:  # noqa: B027 (a policy with no memory needs none)
        """Forget the episodes of the rows where `mask` [batch] is set."""

    @cached_property
    def stage_seconds(self) -> dict[str, float]:
        """The time in each named stage. The runner reads and empties it after each decision."""
        return {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a part of `decide`, for the reports of latency."""
        start = finished_at()
        yield
        self.stage_seconds[name] = self.stage_seconds.get(name, 0.0) + finished_at() - start


class ChunkedPolicy(Policy):
    """A policy that decides again before its chunk runs out. The rest of it bridges a delay."""

    execute: int
    """Actions that are taken from one decision to the next."""

    @abstractmethod
    def decide_for(self, asking: Array, obs: Observation, time: Array) -> Array:
        """Do as `decide`, where only the rows of the mask `asking` [batch] will use their
        answers."""

    def decide(self, obs: Observation, time: Array) -> Array:
        return self.decide_for(np.ones(len(time), bool), obs, time)

    def join(self, taken: Array, chunk: Array) -> Array:
        """Align a late `chunk` [horizon, action] with the actions `taken` [steps, action] during
        inference. Return those still to execute."""
        return chunk[min(len(taken), len(chunk) - 1) :]

    def join_after(self, ending: Array, share: float, taken: Array, chunk: Array) -> Array:
        """Do as `join`, for a chunk that arrives inside a step. The robot has then executed the
        last `share` of the action `ending`, and after it the actions `taken`, which may be none."""
        return self.join(taken, chunk) if len(taken) else chunk

    def counts(self) -> dict[str, int]:
        """Count the events of interest in the last decision, for evaluations to report."""
        return {}

    def overlay(self, row: int) -> dict[str, Any]:
        """Return what a task may draw of the last decision. The arm takes "waypoints" [points, 3]
        and "notes", and driving an "answer" and "samples" [rollouts, points, 2]."""
        return {}


def ask(policy: Policy, asking: Array, obs: Observation, time: Array) -> Array:
    """Ask any policy for actions [batch, horizon, action], of which the rows `asking` are used."""
    if isinstance(policy, ChunkedPolicy):
        return np.asarray(policy.decide_for(asking, obs, time))
    return np.asarray(policy.decide(obs, time))


def checked_part(values: ArrayLike, name: str, kind: type) -> Array:
    """Return a part of an observation as a writable, contiguous array of the type `kind`."""
    part = np.asarray(values)
    if part.dtype.kind == "f":
        require_finite(part, "observation")
        if kind is np.uint8 and 0 < part.max() <= 1:
            raise UserError(f"The observation's {name!r} must run from 0 to 255, not to 1.")
    return np.require(part, kind, ["C", "W"])
