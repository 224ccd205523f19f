"""Models whose decision is one function of tensors, with their memory as an explicit argument."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from simgym.errors import require_finite
from simgym.policies.model import Model
from simgym.utils.arrays import Array, Observation
from simgym.utils.parts import as_parts
from simgym.utils.spaces import shapes

Tensors = dict[str, Tensor]


class SteppedModel(Model):
    """A model that `simgym export` can trace. A subclass writes `step`, and gets `decide`."""

    keep_float: ClassVar[tuple[str, ...]] = ()
    """The submodules that an INT8 export leaves in floating point."""

    def rings(self) -> list[str]:
        """The parts of the state that `step` writes a slot of before it reads them."""
        return []

    def empty_state(self, batch: int) -> Tensors:
        """The memory of episodes that have not begun. It is all zeros, with a row an env."""
        return {}

    @abstractmethod
    def step(self, obs: Tensors, state: Tensors) -> Tensors:
        """Decide, and change the tensors of `state` in place.

        The result holds "action" [batch, horizon, action], and whatever else is worth a look. An
        observation that is no Dict is the part "".
        """

    @cached_property
    def state(self) -> Tensors:
        """The memory that `decide` uses. It is no part of a checkpoint."""
        return {}

    def reset(self, mask: Array) -> None:
        self._fit_state(len(mask))
        for tensor in self.state.values():
            tensor[torch.as_tensor(mask)] = 0

    def _fit_state(self, batch: int) -> None:
        if not self.state or len(next(iter(self.state.values()))) != batch:
            self.state.update(self.empty_state(batch))

    @torch.no_grad()
    def decide(self, obs: Observation, time: Array) -> Array:
        with self.stage("inputs"):
            given = as_parts(obs)
            parts = {}
            for key in shapes(self.observation_space):
                part = np.array(given[key], np.float32)
                require_finite(part, "observation")
                parts[key] = torch.from_numpy(part).to(self.device)
            self._fit_state(len(part))
        with self.stage("network"):
            outputs = self.step(parts, self.state)
            self.details = arrays = {name: part.cpu().numpy() for name, part in outputs.items()}
            return arrays.pop("action")
