"""A memory that needs no training: a moving average of the inputs, and the robot's own odometry."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from simgym.config import Config
from simgym.errors import UserError, unknown
from simgym.policies.losses import Losses
from simgym.policies.stateful import Tensors

_DRIFT_SECONDS = 0.5
"""The drift is kept in units of the distance that a velocity of 1 covers in this time."""
_ODOMETRY_WEIGHT = 0.003
_LARGEST = 50.0
"""The odometry feeds itself, and a fast spin makes it grow. This is far beyond any sound value."""


class RecallSettings(Config):
    """The settings that a policy with this memory has."""

    decay: float = Field(0.8, ge=0, lt=1)
    """The share of the average that is kept at each step."""
    odometry_seconds: PositiveFloat | None = None
    """If given, the network also estimates its velocity's error, and reads the sum of that over
    about these seconds. It needs an env with a gyro, and `world_model` supplies the labels."""


class Recall(nn.Module):
    """Says what a policy keeps in its state, and how a step changes that."""

    def __init__(
        self,
        settings: RecallSettings,
        averaged: Sequence[str],
        places: Tensors,
        label_spec: Mapping[str, Any],
    ) -> None:
        """`places` has the columns of the policy's features for each part that can be averaged."""
        super().__init__()
        for part in set(averaged) - places.keys():
            raise unknown("policy.averaged part", part, filter(None, places))
        columns = [c for part in dict.fromkeys(averaged) for c in places[part].flatten().tolist()]
        self.columns: Tensor = nn.Buffer(torch.tensor(columns, dtype=torch.int64), persistent=False)
        self.settings, self._gyro = settings, label_spec.get("gyro", {})
        self.sizes = {"average": len(columns)} if columns else {}
        if settings.odometry_seconds:
            if self._gyro.get("part") not in places:
                raise UserError("policy.odometry_seconds needs a gyro among the policy's inputs.")
            self.sizes |= {"velocity": 3, "drift": 3}
        self.size, self.estimates = sum(self.sizes.values()), self.sizes.get("velocity", 0)
        """How many values it adds to the network's inputs, and to its outputs."""

    def empty(self, batch: int) -> Tensors:
        """Return its part of `empty_state`."""
        return {name: torch.zeros(batch, size) for name, size in self.sizes.items()}

    def extend(self, features: Tensor, state: Tensors) -> Tensor:
        """Put what `state` recalls behind `features` [..., size]."""
        return (
            torch.cat([features, *map(state.__getitem__, self.sizes)], -1)
            if self.size
            else features
        )

    def split(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the means, and the odometry's estimates. With no odometry, those mean nothing."""
        if not self.estimates:
            return outputs, outputs
        actions = outputs.shape[-1] - self.estimates
        return outputs[..., :actions], outputs[..., actions:]

    def averaged(self, average: Tensor, features: Tensor) -> Tensor:
        """Return the average after a step with `features` [batch, size]."""
        return average.lerp(features.index_select(1, self.columns), 1 - self.settings.decay)

    def after(self, state: Tensors, obs: Tensors, features: Tensor, velocity: Tensor) -> Tensors:
        """Return its part of the next state, given the network's estimate `velocity`."""
        new = {"average": self.averaged(state["average"], features)} if len(self.columns) else {}
        if seconds := self.settings.odometry_seconds:
            # The drift is in the body's frame, so it turns against the body.
            gyro, drift = self._gyro, state["drift"]
            spin, step = obs[gyro["part"]].detach().narrow(1, gyro["column"], 3), gyro["seconds"]
            kept = drift.lerp(torch.linalg.cross(drift, spin) * seconds, step / seconds)
            found = {"velocity": velocity, "drift": kept.add(velocity, alpha=step / _DRIFT_SECONDS)}
            new |= {name: part.clamp(-_LARGEST, _LARGEST) for name, part in found.items()}
        return new

    def losses(self, velocity: Tensor, labels: Tensors) -> Losses:
        """Return the weighted error of the estimates."""
        if not self.estimates:
            return {}
        error = nn.functional.mse_loss(velocity, labels["velocity_error"])
        return {"odometry": _ODOMETRY_WEIGHT * error}
