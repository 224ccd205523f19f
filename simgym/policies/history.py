"""A feed-forward policy that also reads a moving average of its inputs, and its own odometry."""

from typing import Any

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from simgym.config import OneOrMore
from simgym.policies.actor import Actor, ActorSettings
from simgym.policies.layers import mlp
from simgym.policies.losses import Losses
from simgym.policies.recall import Recall, RecallSettings
from simgym.policies.stateful import Tensors
from simgym.utils.spaces import Space


class HistorySettings(RecallSettings, ActorSettings):
    """The settings of the policy `history`."""

    hidden: OneOrMore[PositiveInt] = (256, 128)
    """The widths of the hidden layers."""
    averaged: OneOrMore[str] | None = Field(None, min_length=1)
    """The parts of the observation that are averaged. By default, all that the policy reads."""


class HistoryPolicy(Actor):
    """An MLP over the observation and its recent average. That filters a sensor's noise and shows
    what no single reading does, at a far lower cost than a recurrent layer."""

    Settings = HistorySettings

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        label_spec: dict[str, Any],
        settings: HistorySettings,
    ) -> None:
        super().__init__(observation_space, action_space, label_spec, settings)
        places = self.split_parts(torch.arange(self.input_size))
        self.recall = Recall(settings, settings.averaged or self.input_keys, places, label_spec)
        sizes = self.input_size + self.recall.size, self.action_size + self.recall.estimates
        self.network = mlp([sizes[0], *settings.hidden, sizes[1]], 0.01)

    def empty_state(self, batch: int) -> Tensors:
        return self.recall.empty(batch)

    def _outputs(self, features: Tensor, state: Tensors) -> tuple[Tensor, Tensor]:
        """Return the mean action, and the estimate of the velocity's error."""
        return self.recall.split(self.network(self.recall.extend(features, state)))

    def action_mean(self, obs: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        features = self.recorded_features(obs)
        mean, velocity = self._outputs(features, state)
        return mean, self.recall.after(state, obs, features, velocity)

    def unroll(self, obs: Tensors, state: Tensors, first: Tensor) -> Any:
        if self.recall.estimates:
            return super().unroll(obs, state, first)
        features, average, averages = self.recorded_features(obs), state["average"], []
        for now, starts in zip(features.unbind(1), first.unbind(1), strict=True):
            averages.append(average * ~starts[:, None])
            average = self.recall.averaged(averages[-1], now)
        return self._outputs(features, {"average": torch.stack(averages, 1)})[0]

    def repeat(self, obs: Tensors, states: Tensors, labels: Tensors) -> tuple[Tensor, Losses]:
        means, velocity = self._outputs(self.features(obs), states)
        return means, self.recall.losses(velocity, labels)
