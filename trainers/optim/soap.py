"""SOAP: Adam in the eigenbasis of each weight matrix's gradients. NOTICE credits the method.

A robot's observations are strongly correlated. Adam then spends each update's KL budget on a few
directions of weight space, and barely moves along the others.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from simgym.devices import in_shards
from simgym.utils.arrays import Array

_FIRST_DECAY, _SECOND_DECAY = 0.9, 0.99
_REFRESH_STEPS = 32
"""Steps between eigendecompositions."""


class Soap(torch.optim.Optimizer):
    """Parameters that are not matrices get plain Adam. With `kernels`, a convolution's is one.

    A side of a matrix that is longer than `longest_side` keeps its own basis, which saves time.
    `threads` share out the parameters.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        learning_rate: float,
        kernels: bool = False,
        longest_side: float = math.inf,
        threads: int = 1,
    ) -> None:
        super().__init__(parameters, {"lr": learning_rate})
        self.kernels, self.longest_side, self.threads = kernels, longest_side, threads

    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        due = [
            (weights, self.state[weights], group["lr"])
            for group in self.param_groups
            for weights in group["params"]
            if weights.grad is not None and weights.numel()
        ]
        waiting = iter(sorted(due, key=lambda entry: -entry[0].numel()))

        @torch.no_grad()
        def work(_: Array) -> None:
            for entry in waiting:  # the threads share it, and each takes the next
                self._move(*entry)

        in_shards(work, self.threads, self.threads, least=1)

    def _move(self, weights: Tensor, state: dict[str, Any], rate: float) -> None:
        assert weights.grad is not None
        gradient = weights.grad.flatten(1) if self.kernels and weights.ndim > 2 else weights.grad
        weights.sub_(_direction(gradient, state, self.longest_side).view_as(weights), alpha=rate)


def _direction(gradient: Tensor, state: dict[str, Any], longest_side: float) -> Tensor:
    if not state:
        state.update(step=0, first=torch.zeros_like(gradient), second=torch.zeros_like(gradient))
    if gradient.ndim != 2:
        return _adam(gradient, state)
    for side, rows in (("left", gradient), ("right", gradient.T)):
        if len(rows) <= longest_side:
            _follow_basis(side, rows, state)
    left, right = state.get("left_basis"), state.get("right_basis")
    turned = gradient if left is None else left.T @ gradient
    direction = _adam(turned if right is None else turned @ right, state)
    direction = direction if left is None else left @ direction
    return direction if right is None else direction @ right.T


def _adam(gradient: Tensor, state: dict[str, Any]) -> Tensor:
    state["step"] += 1
    first = state["first"].lerp_(gradient, 1 - _FIRST_DECAY)
    second = state["second"].lerp_(gradient.square(), 1 - _SECOND_DECAY)
    scale = (1 - _SECOND_DECAY ** state["step"]) ** 0.5 / (1 - _FIRST_DECAY ** state["step"])
    direction: Tensor = (first * scale).div_(second.sqrt().add_(1e-10))
    return direction


def _follow_basis(side: str, rows: Tensor, state: dict[str, Any]) -> None:
    """Track the covariance of the gradient's rows or columns, and now and then its eigenvectors."""
    step = state["step"]
    if not step:
        state[side] = rows.new_zeros(len(rows), len(rows))
        state[f"{side}_basis"] = torch.eye(len(rows)).to(rows)
    state[side].addmm_(rows, rows.T, beta=_SECOND_DECAY)
    if step and step % _REFRESH_STEPS == 0:
        basis = torch.linalg.eigh(state[side].cpu().double()).eigenvectors.to(rows)
        turn = basis.T @ state[f"{side}_basis"]
        for name, matrix in (("first", turn), ("second", turn.square())):
            state[name] = matrix @ state[name] if side == "left" else state[name] @ matrix.T
        state[f"{side}_basis"] = basis.contiguous()
