"""SOAP: Adam in the eigenbasis of each weight matrix's gradients. NOTICE credits the method.

A robot's observations are strongly correlated. Adam then spends each update's KL budget on a few
directions of weight space, and barely moves along the others.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from simgym.devices import in_shards
from simgym.utils.arrays import Array
from simgym.utils.threads import available_threads

State = dict[str, Any]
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
        due.sort(key=lambda entry: -entry[0].numel())
        # A GPU takes all at once, since launching its kernels costs more than running them.
        waiting = iter([[one] for one in due] if not due or due[0][0].is_cpu else [due])

        @torch.no_grad()
        def work(_: Array) -> None:
            for entries in waiting:  # the threads share it, and each takes the next
                self._move(*zip(*entries, strict=True))

        in_shards(work, self.threads, self.threads, least=1)

    def _move(
        self, weights: Sequence[Tensor], states: Sequence[State], rates: Sequence[float]
    ) -> None:
        turned, stale = [], []
        for one, state in zip(weights, states, strict=True):
            assert one.grad is not None
            gradient = one.grad.flatten(1) if self.kernels and one.ndim > 2 else one.grad
            stale += [(side, state) for side in _follow(gradient, state, self.longest_side)]
            turned.append(gradient)
        if stale:
            _refresh_bases(stale, 1 if weights[0].is_cpu else available_threads())
        turned = [_turn(one, state, True) for one, state in zip(turned, states, strict=True)]
        moves = zip(_adam(turned, states, rates), states, weights, strict=True)
        steps = [_turn(move, state, False).view_as(one) for move, state, one in moves]
        torch._foreach_sub_(list(weights), steps)


def _follow(gradient: Tensor, state: State, longest_side: float) -> list[str]:
    """Track the covariances of a matrix's rows and columns. Return the sides whose basis is due."""
    if not state:
        state.update(step=0, first=torch.zeros_like(gradient), second=torch.zeros_like(gradient))
    sides = {"left": gradient, "right": gradient.T} if gradient.ndim == 2 else {}
    sides = {side: rows for side, rows in sides.items() if len(rows) <= longest_side}
    for side, rows in sides.items():
        if not state["step"]:
            state[side] = rows.new_zeros(len(rows), len(rows))
            state[f"{side}_basis"] = torch.eye(len(rows)).to(rows)
        state[side].addmm_(rows, rows.T, beta=_SECOND_DECAY)
    return list(sides) if state["step"] and state["step"] % _REFRESH_STEPS == 0 else []


def _refresh_bases(stale: list[tuple[str, State]], threads: int) -> None:
    """Take the covariances' eigenvectors, which a CPU finds sooner than a GPU at these sizes."""
    found = [state[side].cpu().double() for side, state in stale]
    waiting = iter(range(len(found)))

    def work(_: Array) -> None:
        for index in waiting:
            found[index] = torch.linalg.eigh(found[index]).eigenvectors

    in_shards(work, threads, threads, least=1)
    for (side, state), basis in zip(stale, found, strict=True):
        basis = basis.to(state[side])
        turn = basis.T @ state[f"{side}_basis"]
        for name, matrix in (("first", turn), ("second", turn.square())):
            state[name] = matrix @ state[name] if side == "left" else state[name] @ matrix.T
        state[f"{side}_basis"] = basis.contiguous()


def _turn(matrix: Tensor, state: State, into: bool) -> Tensor:
    """Rotate a matrix `into` the eigenbases that it has, or else back."""
    left, right = state.get("left_basis"), state.get("right_basis")
    matrix = matrix if left is None else (left.T if into else left) @ matrix
    return matrix if right is None else matrix @ (right if into else right.T)


def _adam(
    gradients: list[Tensor], states: Sequence[State], rates: Sequence[float]
) -> Sequence[Tensor]:
    first, second = ([state[name] for state in states] for name in ("first", "second"))
    torch._foreach_lerp_(first, gradients, 1 - _FIRST_DECAY)
    torch._foreach_lerp_(second, torch._foreach_mul(gradients, gradients), 1 - _SECOND_DECAY)
    scales = []
    for state, rate in zip(states, rates, strict=True):
        step = state["step"] = state["step"] + 1
        scales.append(rate * (1 - _SECOND_DECAY**step) ** 0.5 / (1 - _FIRST_DECAY**step))
    moves, spreads = torch._foreach_mul(first, scales), torch._foreach_sqrt(second)
    torch._foreach_add_(spreads, 1e-10)
    torch._foreach_div_(moves, spreads)
    return moves
