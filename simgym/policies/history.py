"""A feed-forward policy that also reads a moving average of its inputs, and its own odometry."""

from typing import Any

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from simgym.config import OneOrMore
from simgym.errors import UserError, unknown
from simgym.policies.actor import Actor, ActorSettings
from simgym.policies.layers import mlp
from simgym.policies.losses import Losses
from simgym.policies.stateful import Tensors
from simgym.utils.spaces import Space

_DRIFT_SECONDS = 0.5
"""The drift is kept in units of the distance that a velocity of 1 covers in this time."""
_ODOMETRY_WEIGHT = 0.003


class HistorySettings(ActorSettings):
    """The settings of the policy `history`."""

    hidden: OneOrMore[PositiveInt] = (256, 128)
    """The widths of the hidden layers."""
    averaged: OneOrMore[str] | None = Field(None, min_length=1)
    """The parts of the observation that are averaged. By default, all that the policy reads."""
    decay: float = Field(0.8, ge=0, lt=1)
    """The share of the average that is kept at each step."""
    odometry_seconds: PositiveFloat | None = None
    """If given, the network also estimates its velocity's error, and reads the sum of that over
    about these seconds. It needs an env with a gyro, and `world_model` supplies the labels."""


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
        parts = list(dict.fromkeys(settings.averaged or self.input_keys))
        for part in set(parts) - set(self.input_keys):
            raise unknown("policy.averaged part", part, filter(None, self.input_keys))
        places = self.split_parts(torch.arange(self.input_size))
        self.columns: Tensor = nn.Buffer(
            torch.cat([places[k].flatten() for k in parts]), persistent=False
        )
        self._sizes, self._gyro = {"average": len(self.columns)}, label_spec.get("gyro", {})
        if settings.odometry_seconds:
            if self._gyro.get("part") not in self.input_keys:
                raise UserError("policy.odometry_seconds needs a gyro among the policy's inputs.")
            self._sizes |= {"velocity": 3, "drift": 3}
        inputs, outputs = self.input_size + sum(self._sizes.values()), self.action_size
        self.network = mlp(
            [inputs, *settings.hidden, outputs + self._sizes.get("velocity", 0)], 0.01
        )

    def empty_state(self, batch: int) -> Tensors:
        return {name: torch.zeros(batch, size) for name, size in self._sizes.items()}

    def _outputs(self, features: Tensor, state: Tensors) -> tuple[Tensor, Tensor]:
        """Return the mean action, and the estimate of the velocity's error."""
        outputs = self.network(torch.cat([features, *(state[name] for name in self._sizes)], -1))
        return outputs[..., : self.action_size], outputs[..., self.action_size :]

    def _averaged(self, average: Tensor, features: Tensor) -> Tensor:
        return average.lerp(features.index_select(1, self.columns), 1 - self.settings.decay)

    def action_mean(self, obs: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        features = self.recorded_features(obs)
        mean, velocity = self._outputs(features, state)
        new = {"average": self._averaged(state["average"], features)}
        if seconds := self.settings.odometry_seconds:
            # The drift is in the body's frame, so it turns against the body.
            gyro, drift = self._gyro, state["drift"]
            spin, step = obs[gyro["part"]].detach().narrow(1, gyro["column"], 3), gyro["seconds"]
            kept = drift.lerp(torch.linalg.cross(drift, spin) * seconds, step / seconds)
            new |= {"velocity": velocity, "drift": kept.add(velocity, alpha=step / _DRIFT_SECONDS)}
        return mean, new

    def unroll(self, obs: Tensors, state: Tensors, first: Tensor) -> Any:
        if self.settings.odometry_seconds:
            return super().unroll(obs, state, first)
        features, average, averages = self.recorded_features(obs), state["average"], []
        for now, starts in zip(features.unbind(1), first.unbind(1), strict=True):
            averages.append(average * ~starts[:, None])
            average = self._averaged(averages[-1], now)
        return self._outputs(features, {"average": torch.stack(averages, 1)})[0]

    def repeat(self, obs: Tensors, states: Tensors, labels: Tensors) -> tuple[Tensor, Losses]:
        means, velocity = self._outputs(self.recorded_features(obs), states)
        if not self.settings.odometry_seconds:
            return means, {}
        error = nn.functional.mse_loss(velocity, labels["velocity_error"])
        return means, {"odometry": _ODOMETRY_WEIGHT * error}
