"""The base of the policies that are learned and kept in checkpoints."""

from collections.abc import Collection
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

    Settings: ClassVar[type[Config]] = Config
    Defaults: ClassVar[type[Config]] = Config
    """The settings that a base class reads. A subclass's `Settings` gains those that it lacks."""
    keep_float: ClassVar[tuple[str, ...]] = ()
    """The submodules that an INT8 export leaves in floating point."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        own = cls.Settings
        if issubclass(cls.Defaults, own):
            cls.Settings = cls.Defaults
        elif cls.Defaults.model_fields.keys() - own.model_fields.keys():
            names = {"__module__": own.__module__, "__doc__": own.__doc__}
            cls.Settings = type(own.__name__, (own, cls.Defaults), names)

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
        """The device that holds the weights."""
        return next(self.parameters()).device

    def fresh_parts(self, stored: Collection[str]) -> tuple[str, ...]:
        """Return the submodules that begin afresh, given the names of the weights that the policy
        of `trainer.init_from` has `stored`."""
        return ()
