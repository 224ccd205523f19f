"""Small network pieces that models and trainers share."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from simgym import ranks
from simgym.config import Config, OneOrMore
from simgym.errors import unknown
from simgym.utils.arrays import Array, Observation
from simgym.utils.spaces import Space, as_parts, holds_text, shapes


class InputSettings(Config):
    """The setting of a policy that reads only some parts of the observation."""

    inputs: OneOrMore[str] | None = Field(None, min_length=1)
    """The parts of a Dict observation that the policy reads. By default, all but `privileged` and
    `text`."""


def select_inputs(space: Space, inputs: Sequence[str] | None) -> tuple[list[str], Space]:
    """Return the parts that a policy reads, and their space. By default they are all but
    `privileged` and `text`."""
    parts = list(shapes(space))
    usual = (k for k, v in as_parts(space).items() if k != "privileged" and not holds_text(k, v))
    keys = list(dict.fromkeys(inputs or usual))
    for key in set(keys) - set(parts):
        raise unknown("policy.inputs part", key, filter(None, parts))
    if isinstance(space, gym.spaces.Dict):
        space = gym.spaces.Dict([(key, space[key]) for key in keys])
    return keys, space


def flatten(obs: Observation, keys: Sequence[str]) -> Array:
    """Put the parts `keys` of a batch of observations side by side, as float32 [batch, values]."""
    parts = as_parts(obs)
    columns = [np.reshape(parts[key], (len(parts[key]), -1)) for key in keys]
    return np.concatenate(columns, axis=1, dtype=np.float32)


def mlp(sizes: Sequence[int], output_gain: float) -> nn.Sequential:
    """Build linear layers with SiLUs between. `output_gain` scales the last one's first weights.

    Layer norm keeps the SiLUs in their curved range. Without it a small network stays nearly
    linear for long, and a critic cannot learn that an error is bad in either direction.
    """
    layers: list[nn.Module] = []
    for index, (inputs, outputs) in enumerate(pairwise(sizes), 2):
        linear = nn.Linear(inputs, outputs)
        nn.init.orthogonal_(linear.weight, output_gain if index == len(sizes) else 1.0)
        nn.init.zeros_(linear.bias)
        layers += [linear, nn.LayerNorm(outputs, elementwise_affine=False), nn.SiLU()]
    return nn.Sequential(*layers[:-2])


class ActionRange(nn.Module):
    """Clips a network's outputs [..., actions] to [-1, 1], and maps that to an env's bounds."""

    def __init__(self, space: gym.spaces.Box) -> None:
        super().__init__()
        low, high = (torch.tensor(end).float() for end in (space.low, space.high))
        self.centre = nn.Buffer((high + low) / 2, persistent=False)
        self.half_range = nn.Buffer((high - low) / 2, persistent=False)
        self._is_unit = low.ndim == 1 and bool(((low == -1) & (high == 1)).all())

    def forward(self, outputs: Tensor) -> Tensor:
        unit = outputs.clamp(-1, 1)
        if self._is_unit:
            return unit
        return self.centre + self.half_range * unit.reshape(unit.shape[:-1] + self.centre.shape)

    def to_unit(self, actions: Tensor) -> Tensor:
        """Map an env's actions to [-1, 1]. One whose bounds are equal becomes 0."""
        return ((actions - self.centre) / self.half_range.clamp(min=1e-12)).clamp(-1, 1)


class Normaliser(nn.Module):
    """Standardises columns by running statistics. They change only when `update` is called."""

    FLOOR = 0.01
    """Added to each deviation, so that a constant column is not divided by zero."""
    LIMIT = 10.0

    def __init__(self, size: int) -> None:
        super().__init__()
        self.mean: Tensor = nn.Buffer(torch.zeros(size))
        self.variance: Tensor = nn.Buffer(torch.ones(size))
        self.count: Tensor = nn.Buffer(torch.zeros((), dtype=torch.int64))

    @property
    def deviation(self) -> Tensor:
        """What each column is divided by."""
        return self.variance.sqrt() + self.FLOOR

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.deviation).clamp_(-self.LIMIT, self.LIMIT)

    @torch.no_grad()
    def update(self, values: Tensor) -> None:
        """Take in rows [count, size], and in a job of several ranks those of all."""
        rows, mean = len(values), values.mean(0)
        variance = (values - mean).square_().mean(0)
        if ranks.count > 1:
            rows, mean, variance = _pooled(rows, mean, variance)
        self.count += rows
        share, shift = rows / self.count, mean - self.mean
        self.variance += share * (variance - self.variance + (1 - share) * shift**2)
        self.mean += share * shift


def _pooled(rows: int, mean: Tensor, variance: Tensor) -> tuple[int, Tensor, Tensor]:
    """Return the count, mean and variance of all ranks' rows together."""
    centre, spread = mean.cpu().double(), variance.cpu().double()
    sums = rows * torch.cat([centre.new_ones(1), centre, spread + centre**2])
    sums = ranks.add_up(sums if rows else torch.zeros_like(sums))
    centre, squares = (sums[1:] / sums[0]).view(2, len(mean))
    return int(sums[0]), centre.to(mean), (squares - centre**2).clamp(min=0).to(mean)


def convolution(inputs: int, outputs: int, *geometry: Any) -> nn.Conv2d:
    """Make a layer that is initialised for a ReLU. `geometry` is `nn.Conv2d`'s, from the kernel."""
    layer = nn.Conv2d(inputs, outputs, *geometry)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return layer
