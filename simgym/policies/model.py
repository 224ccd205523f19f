"""The base of the policies that are learned and kept in checkpoints."""

from typing import Any, ClassVar

import torch
from torch import nn

from simgym.config import Config
from simgym.policies.base import Policy
from simgym.utils.spaces import Space


class Model(nn.Module, Policy):
    """A network that takes its sizes from one env's spaces and its `label_spec`.

    Its `state_dict` holds all that it needs to act, statistics of its inputs included.
    """

    Settings: ClassVar[type[Config]]

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        label_spec: dict[str, Any],
        settings: Any,
    ) -> None:
        super().__init__()
        self.observation_space = observation_space
        """The parts of the env's observation that the model reads."""
        self.action_space = action_space
        self.label_spec = label_spec
        self.settings = settings

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device
