"""SOAP: Adam in the eigenbasis of each weight matrix's gradients. NOTICE credits the method.

A robot's observations are strongly correlated. Adam then spends each update's KL budget on a few
directions of weight space, and barely moves along the others.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_FIRST_DECAY, _SECOND_DECAY = 0.9, 0.99
_REFRESH_STEPS = 32
"""Steps between eigendecompositions."""


class Soap(torch.optim.Optimizer):
    """Parameters that are not matrices get plain Adam. With `kernels`, a convolution's is one."""

    def __init__(
        self, parameters: Iterable[Tensor], learning_rate: float, kernels: bool = False
    ) -> None:
        super().__init__(parameters, {"lr": learning_rate})
        self.kernels = kernels

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weights in group["params"]:
                if weights.grad is not None and weights.numel():
                    flat = self.kernels and weights.ndim > 2
                    gradient = weights.grad.flatten(1) if flat else weights.grad
                    direction = _direction(gradient, self.state[weights])
                    weights.sub_(direction.view_as(weights), alpha=group["lr"])


def _direction(gradient: Tensor, state: dict[str, Any]) -> Tensor:
    if not state:
        state.update(step=0, first=torch.zeros_like(gradient), second=torch.zeros_like(gradient))
    if gradient.ndim != 2:
        return _adam(gradient, state)
    _follow_bases(gradient, state)
    left, right = state["left_basis"], state["right_basis"]
    direction: Tensor = left @ _adam(left.T @ gradient @ right, state) @ right.T
    return direction


def _adam(gradient: Tensor, state: dict[str, Any]) -> Tensor:
    state["step"] += 1
    first = state["first"].lerp_(gradient, 1 - _FIRST_DECAY)
    second = state["second"].lerp_(gradient.square(), 1 - _SECOND_DECAY)
    scale = (1 - _SECOND_DECAY ** state["step"]) ** 0.5 / (1 - _FIRST_DECAY ** state["step"])
    direction: Tensor = (first * scale).div_(second.sqrt().add_(1e-10))
    return direction


def _follow_bases(gradient: Tensor, state: dict[str, Any]) -> None:
    """Track the covariance of the rows and of the columns, and now and then their eigenvectors."""
    step = state["step"]
    for side, rows in (("left", gradient), ("right", gradient.T)):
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
