"""A feed-forward Gaussian policy."""

from typing import Any

from pydantic import PositiveInt
from torch import Tensor, nn

from simgym.config import OneOrMore
from simgym.policies.actor import Actor, ActorSettings
from simgym.policies.layers import mlp
from simgym.policies.stateful import Tensors
from simgym.policies.symmetry import SymmetricMlp, SymmetricNormaliser, pairings
from simgym.utils.spaces import Space


class MlpSettings(ActorSettings):
    """The settings of the policy `mlp`."""

    hidden: OneOrMore[PositiveInt] = (256, 128)
    """The widths of the hidden layers."""
    symmetric: bool = False
    """Whether the policy and its critic treat a state and its mirror image alike, so that each
    side learns from the other. Widths must be even, and the env must describe the symmetry of every
    part of its observation, as the humanoid does."""


class MlpPolicy(Actor):
    """A feed-forward network. It explores with Gaussian noise, and acts on its mean."""

    Settings = MlpSettings

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        label_spec: dict[str, Any],
        settings: MlpSettings,
    ) -> None:
        super().__init__(observation_space, action_space, label_spec, settings)
        self.symmetric = settings.symmetric
        self.network: nn.Module
        if settings.symmetric:
            inputs, outputs = pairings(label_spec, self.input_keys)
            self.normaliser = SymmetricNormaliser(inputs)
            self.network = SymmetricMlp(inputs, settings.hidden, outputs, output_gain=0.01)
        else:
            sizes = [self.input_size, *settings.hidden, self.action_size]
            self.network = mlp(sizes, output_gain=0.01)

    def action_mean(self, obs: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        return self.network(self.recorded_features(obs)), state
