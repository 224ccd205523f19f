"""Models whose decision is one function of tensors, with their state as an explicit argument."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from simgym.errors import require_finite
from simgym.policies.model import Model
from simgym.utils.arrays import Array, Observation
from simgym.utils.spaces import as_parts, shapes

Tensors = dict[str, Tensor]


class SteppedModel(Model):
    """A model that `simgym export` can trace. A subclass writes `step`, and gets `decide`."""

    def rings(self) -> list[str]:
        """List the parts of the state that `step` writes a slot of before it reads them."""
        return []

    def empty_state(self, batch: int) -> Tensors:
        """Return the state of `batch` episodes that have not begun: zeros, on any device.

        Each tensor has one axis of length `batch`, which is usually its first.
        """
        return {}

    def new_state(self, batch: int) -> Tensors:
        """Return `empty_state` on the model's device, with no memory shared between its parts."""
        return {k: v.to(self.device, copy=True) for k, v in self.empty_state(batch).items()}

    @cached_property
    def batch_axes(self) -> dict[str, int]:
        """The axis of each part of the state that runs over envs. In torch's RNNs it is 1."""
        two, three = self.empty_state(2), self.empty_state(3)
        return {k: int(np.subtract(three[k].shape, v.shape).argmax()) for k, v in two.items()}

    def batch_first(self, state: Tensors) -> Tensors:
        """Return views of the state's tensors with a row an env."""
        return {name: tensor.movedim(self.batch_axes[name], 0) for name, tensor in state.items()}

    def clear_state(self, state: Tensors, mask: Tensor) -> None:
        """Zero, in place, the state of the envs where `mask` [batch] is set."""
        rows = mask.nonzero()[:, 0]
        for tensor in self.batch_first(state).values():
            tensor[rows] = 0

    @abstractmethod
    def step(self, obs: Tensors, state: Tensors) -> Tensors:
        """Decide, and change the tensors of `state` in place.

        The result holds "action" [batch, horizon, action], and whatever else is worth a look. An
        observation that is no Dict is the part "".
        """

    @cached_property
    def state(self) -> Tensors:
        """The state that `decide` uses. It is no part of a checkpoint."""
        return {}

    def reset(self, mask: Array) -> None:
        self._fit_state(len(mask))
        self.clear_state(self.state, torch.as_tensor(mask))

    def _fit_state(self, batch: int) -> None:
        lengths = (tensor.shape[self.batch_axes[name]] for name, tensor in self.state.items())
        if next(lengths, None) != batch:
            self.state.update(self.new_state(batch))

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
