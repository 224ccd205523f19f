"""A feed-forward Gaussian policy."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import nn

from simgym.config import Config, OneOrMore
from simgym.errors import UserError
from simgym.policies.layers import Normaliser, mlp, select_inputs
from simgym.policies.stateful import SteppedModel, Tensors
from simgym.policies.symmetry import SymmetricMlp, SymmetricNormaliser, pairings
from simgym.utils.arrays import Array
from simgym.utils.spaces import Space


class MlpSettings(Config):
    hidden: OneOrMore[PositiveInt] = (256, 128)
    """The widths of the hidden layers."""
    inputs: OneOrMore[str] | None = Field(None, min_length=1)
    """The parts of a Dict observation that the policy reads. By default, all but `privileged`."""
    initial_noise: PositiveFloat = 0.5
    """The exploration's first standard deviation, with the action range as [-1, 1]."""
    symmetric: bool = False
    """Acts alike to the left and to the right, for an env that describes its mirror symmetry."""


class MlpPolicy(SteppedModel):
    """A feed-forward network. It explores with Gaussian noise, and acts on its mean."""

    Settings = MlpSettings

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        label_spec: dict[str, Any],
        settings: MlpSettings,
    ) -> None:
        if not (isinstance(action_space, gym.spaces.Box) and action_space.is_bounded()):
            raise UserError(f"The mlp policy needs bounded continuous actions, not {action_space}.")
        keys, observation_space = select_inputs(observation_space, settings.inputs)
        super().__init__(observation_space, action_space, label_spec, settings)

        self.keys = keys
        self.input_size = gym.spaces.flatdim(observation_space)
        actions = gym.spaces.flatdim(action_space)
        self.network: nn.Module
        if settings.symmetric:
            inputs, outputs = pairings(label_spec, keys)
            self.normaliser: Normaliser = SymmetricNormaliser(inputs)
            self.network = SymmetricMlp(inputs, settings.hidden, outputs, output_gain=0.01)
        else:
            self.normaliser = Normaliser(self.input_size)
            self.network = mlp([self.input_size, *settings.hidden, actions], output_gain=0.01)
        self.log_std = nn.Parameter(torch.full((actions,), math.log(settings.initial_noise)))
        self._centre = (action_space.high + action_space.low) / 2
        self._half_range = (action_space.high - action_space.low) / 2

    def to_env(self, outputs: Array) -> Array:
        """Network outputs [batch, actions], clipped to [-1, 1] and mapped to the env's range."""
        unit = outputs.clip(-1, 1).reshape(-1, *self._centre.shape)
        return np.asarray(self._centre + self._half_range * unit)

    def step(self, obs: Tensors, state: Tensors) -> Tensors:
        flat = torch.cat([obs[key].reshape(obs[key].shape[0], -1) for key in self.keys], 1)
        unit = self.network(self.normaliser(flat)).clamp(-1, 1).unflatten(1, self._centre.shape)
        centre, half_range = (
            torch.from_numpy(v).to(unit) for v in (self._centre, self._half_range)
        )
        return {"action": (centre + half_range * unit)[:, None]}
