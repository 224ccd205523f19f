"""The learned model of one step, and its errors."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from simgym.batched.differentiable import Differentiable

from .replay import Runs

_LARGEST_INPUT = 10.0
"""Inputs are clipped to this, so that a rollout that has left all data behind stays finite."""
_SMOOTH_WITHIN = 0.3


class Dynamics(nn.Module):
    """Predicts a task's `change` with an MLP beside a linear map."""

    def __init__(self, task: Differentiable, inputs: int, hidden: Sequence[int]) -> None:
        super().__init__()
        sizes = pairwise([inputs, *hidden, task.change_size])
        layers = [part for pair in sizes for part in (nn.Linear(*pair), nn.SiLU())][:-1]
        for weights in layers[-1].parameters():
            nn.init.zeros_(weights)
        self.task, self.network = task, nn.Sequential(*layers)
        self.linear = nn.Parameter(torch.zeros(inputs, task.change_size))

    def forward(self, features: Tensor, action: Tensor) -> Tensor:
        inputs = self.task.model_inputs(features, action).clamp(-_LARGEST_INPUT, _LARGEST_INPUT)
        return torch.addmm(self.network(inputs), inputs, self.linear)

    def losses(self, runs: Runs) -> list[Tensor]:
        """Replay the actions of `runs` from their first states, and return each step's loss."""
        task, state, losses = self.task, runs.states[0], []
        for action, real in zip(runs.actions, runs.states[1:], strict=True):
            state = task.advance(state, action, self(task.features(state), action), None)
            measures = task.measure(state), task.measure(real)
            losses.append(nn.functional.smooth_l1_loss(*measures, beta=_SMOOTH_WITHIN))
        return losses
