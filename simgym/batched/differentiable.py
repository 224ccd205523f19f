"""What a task offers the trainer `world_model`: its state, and formulas of that state."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import torch
from torch import Generator, Tensor


class View(NamedTuple):
    """What follows from a batch of states. Each tensor has a row for each."""

    observation: dict[str, Tensor]
    """The parts that the policy reads, as the env gives them. An observation that is no Dict is
    the part ""."""
    features: Tensor
    """What the dynamics model reads beside the action. Its values should be about 1 in size."""
    loss: Tensor
    """[rows]: the cost of a step into this state, from 0 when perfect to about 1 when useless."""
    cues: Tensor | None = None
    """What the critic reads. By default it is `features`."""
    safety: Tensor | None = None
    """[rows]: the log-odds that the episode does not fail here. By default none fails."""
    final: Tensor | None = None
    """[rows]: where an episode ends without failing, so that nothing can be imagined beyond it."""
    labels: Mapping[str, Tensor] = MappingProxyType({})
    """What a policy may learn to estimate, since it cannot observe it. See `Actor.repeat`."""


class Differentiable(ABC):
    """A task as torch formulas, which serve real and imagined steps alike.

    A state is a float32 row that holds all that the future depends on. Only `read` may touch the
    env, since the rest runs while the env steps on another thread. Random numbers must come from
    the generator `random`, which is on the CPU.
    """

    change_size: int
    """How many values the dynamics model predicts. They should be about 1 in size."""
    moving_size: int | None = None
    """If only the first columns of a state change by degrees, how many those are."""
    lifetime: int | None = None
    """If a state loses its meaning after some steps of the env, how many those are."""
    first_rehearsing: int = 0
    """If not 0, the envs from this one on play what a trained policy is only to keep doing."""

    @abstractmethod
    def read(self, before: Tensor | None) -> Tensor:
        """Return the env's states [envs, size]. `before` is the result of one step earlier, for a
        state with a history, and `None` after the first reset."""

    @abstractmethod
    def view(self, state: Tensor, random: Generator) -> View:
        """Work out the observation, with any sensor noise, and the loss."""

    @abstractmethod
    def advance(
        self, state: Tensor, action: Tensor, change: Tensor, random: Generator | None
    ) -> Tensor:
        """Return the next states, given the model's `change`. Actions are in [-1, 1]. With
        `random`, it may add events that no model can foresee, such as pushes."""

    @abstractmethod
    def measure(self, state: Tensor) -> Tensor:
        """Return what the model must get right, each in units of an error that would matter."""

    def features(self, state: Tensor) -> Tensor:
        """Return the `features` of `view`. A task may have a quicker way."""
        return self.view(state, Generator()).features

    def model_inputs(self, features: Tensor, action: Tensor) -> Tensor:
        """Join features and actions for the model. A task may know a more telling form."""
        return torch.cat([features, action], 1)
