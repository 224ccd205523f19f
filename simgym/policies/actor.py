"""The base of the networks that train under PPO."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import gymnasium as gym
import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from simgym.config import Config
from simgym.errors import UserError
from simgym.policies.layers import ActionRange, InputSettings, Normaliser, select_inputs
from simgym.policies.losses import Losses
from simgym.policies.stateful import SteppedModel, Tensors
from simgym.utils.spaces import Space, shapes


class ActorSettings(InputSettings):
    """The settings that every actor has, also one whose own `Settings` lacks them."""

    initial_noise: PositiveFloat = 0.5
    """The exploration's first standard deviation, with the action range as [-1, 1]."""


class Replayed(dict[str, Tensor]):
    """The parts of observations in training, with what has been computed from them already."""

    def __init__(self, parts: Mapping[str, Tensor], recorded: Tensors) -> None:
        super().__init__(parts)
        self.recorded = recorded
        """Holds their "features", and in an update also the details that `advance` gave."""


class Actor(SteppedModel):
    """A Gaussian policy, with or without a state. A subclass writes `action_mean`.

    It explores with noise around the mean in training, and acts on the mean elsewhere. `obs` is a
    dict of float tensors by part, and an observation that is no Dict is the part "".
    """

    Defaults: ClassVar[type[Config]] = ActorSettings
    symmetric = False
    """Whether it treats a state and its mirror image alike, so that its critic must too."""

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        label_spec: dict[str, Any],
        settings: Any,
    ) -> None:
        if not (isinstance(action_space, gym.spaces.Box) and action_space.is_bounded()):
            raise UserError(
                f"{type(self).__name__} needs bounded continuous actions, not {action_space}."
            )
        given = dict(self.Defaults()) | dict(settings)
        self.input_keys, observation_space = select_inputs(observation_space, given["inputs"])
        super().__init__(observation_space, action_space, label_spec, settings)
        self.input_size = gym.spaces.flatdim(observation_space)
        self.action_size = gym.spaces.flatdim(action_space)
        self.action_range = ActionRange(action_space)
        self.normaliser = Normaliser(self.input_size)
        self.log_std: nn.Parameter | None = self.new_log_std(given["initial_noise"])
        """The log of the exploration's deviation. With None, the trainer keeps one instead."""
        self._shapes = {key: shape or () for key, shape in shapes(observation_space).items()}

    @abstractmethod
    def action_mean(self, obs: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        """Return the mean action [batch, action_size] and the new state.

        The mean is on a scale where [-1, 1] spans the env's bounds, to which the base clips it.
        """

    def unroll(self, obs: Tensors, state: Tensors, first: Tensor) -> Any:
        """Return the means [batch, time, action_size] of whole segments, and their last state.

        The parts of `obs` are [batch, time, ...], `state` is that before the segments, and `first`
        [batch, time] marks the steps that begin an episode, before which the state is reset.
        A subclass may return the means alone, or follow them with the state, a dict of scalar
        losses, or both. PPO adds those losses to its own, and logs each as `loss/NAME`.
        """
        means = []
        for time, starts in enumerate(first.unbind(1)):
            state = {name: tensor.clone() for name, tensor in state.items()}
            self.clear_state(state, starts)
            mean, state = self.action_mean({k: part[:, time] for k, part in obs.items()}, state)
            means.append(mean)
        return torch.stack(means, 1), state

    def repeat(self, obs: Tensors, states: Tensors, labels: Tensors) -> tuple[Tensor, Losses]:
        """Return the means of segments that it has played, and further losses to learn from.

        All tensors are [batch, time, ...], and no episode begins inside a segment. `states` are
        those that it had before each step, and `labels` are the task's. By default it goes through
        each segment again from its first state, so that the gradient reaches its memory.
        """
        first = torch.zeros(obs[self.input_keys[0]].shape[:2], dtype=torch.bool, device=self.device)
        state = {
            name: part[:, 0].movedim(0, self.batch_axes[name]) for name, part in states.items()
        }
        if self.learns_from_segments:
            return unrolled(self.unroll(dict(obs), state, first))
        rows = {name: part.flatten(0, 1) for name, part in obs.items()}
        return self.action_mean(rows, state)[0].unflatten(0, first.shape), {}

    @cached_property
    def learns_from_segments(self) -> bool:
        """Whether training must keep steps in order, for a state or for an `unroll` of its own."""
        return bool(self.batch_axes) or type(self).unroll is not Actor.unroll

    def features(self, obs: Tensors) -> Tensor:
        """Return the parts side by side [..., input_size], standardised by running statistics."""
        features: Tensor = self.normaliser(self.join_parts(obs))
        return features

    def recorded_features(self, obs: Tensors) -> Tensor:
        """Return `features`, which in training are computed once a rollout and have no gradient."""
        return obs.recorded["features"] if isinstance(obs, Replayed) else self.features(obs)

    def update_statistics(self, obs: Tensors) -> None:
        """Add observations [batch, ...] to the statistics behind `features`."""
        self.normaliser.update(self.join_parts(obs))

    def join_parts(self, obs: Tensors) -> Tensor:
        """Flatten the parts that it reads, and put them side by side as [..., input_size]."""
        columns = []
        for key in self.input_keys:
            part, shape = obs[key], self._shapes[key]
            columns.append(part.reshape(*part.shape[: part.ndim - len(shape)], math.prod(shape)))
        return torch.cat(columns, -1)

    def split_parts(self, flat: Tensor) -> Tensors:
        """Undo `join_parts` without a copy. Columns beyond `input_size` are left out."""
        sizes = [math.prod(self._shapes[key]) for key in self.input_keys]
        columns = zip(self.input_keys, flat[..., : self.input_size].split(sizes, -1), strict=True)
        lead, own = flat.shape[:-1], self._shapes
        return {k: part if len(own[k]) == 1 else part.reshape(lead + own[k]) for k, part in columns}

    def new_log_std(self, deviation: float, device: torch.device | None = None) -> nn.Parameter:
        """Make the log [action_size] of an exploration that starts at `deviation`."""
        return nn.Parameter(torch.full((self.action_size,), math.log(deviation), device=device))

    def split_sparse(self, weights: list[nn.Parameter]) -> tuple[list[Any], list[Any]]:
        """Split `weights` into the dense ones, and those that only a few rows of a batch use.

        The sparse ones, such as routed experts, get Adam, since SOAP would not repay its cost.
        """
        return weights, []

    def advance(self, obs: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        """Take one step, and change `state` in place. Return the mean, and the step's details."""
        mean, new = self.action_mean(obs, dict(state))
        # All are copied before any is written, since one may be another's old value.
        for name, tensor in {name: new[name].clone() for name in state}.items():
            state[name].copy_(tensor)
        return mean, {}

    def step(self, obs: Tensors, state: Tensors) -> Tensors:
        mean, details = self.advance(obs, state)
        return {"action": self.action_range(mean)[:, None]} | details


def unrolled(result: Any) -> tuple[Tensor, Losses]:
    """Pick the means and the losses out of what `Actor.unroll` returned. No state is a scalar."""
    new_means, *rest = [result] if isinstance(result, Tensor) else result
    named = (part if isinstance(part, Mapping) else {"further": part} for part in rest)
    return new_means, {name: v for part in named for name, v in part.items() if v.ndim == 0}
