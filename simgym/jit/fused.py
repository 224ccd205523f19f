"""A numpy formula of one row as a single differentiable torch operation on a batch."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from simgym.jit.programs import Program
from simgym.jit.tracing import Tape


class Fused:
    """Traces `formula` once. A call is then one torch operation, where the same formula in torch
    could take thousands. It computes on the CPU, in float32.

    Args:
        formula: Takes an object array for each input, and returns a sequence of outputs, each an
            array or a number. It may use arithmetic, `abs`, `np.sqrt`, `np.sin`, `np.cos` and the
            functions of `simgym.jit.tracing`, but no comparison.
        variables: The sizes of the first inputs, which get gradients.
        constants: The sizes of the other inputs.
    """

    def __init__(
        self,
        formula: Callable[..., Sequence[Any]],
        variables: Sequence[int],
        constants: Sequence[int] = (),
    ) -> None:
        self._tape = tape = Tape()
        self._inputs = [tape.inputs(size) for size in (*variables, *constants)]
        outputs = [np.ravel(output) for output in formula(*self._inputs)]
        self.variables, self.sizes = list(variables), [len(output) for output in outputs]
        self._outputs = list(np.concatenate(outputs))
        self.forward = Program(tape, self._outputs)
        self._gradients = partial(
            tape.gradients, self._outputs, list(tape.inputs(len(self._outputs)))
        )
        self._backward: dict[tuple[int, ...], Program] = {}
        self._lock = threading.Lock()

    def backward(self, wanted: tuple[int, ...]) -> Program:
        """Return what gives the gradients of the inputs `wanted`, from all inputs and then the
        outputs' gradients."""
        with self._lock:
            if wanted not in self._backward:
                variables = np.concatenate([self._inputs[index] for index in wanted])
                self._backward[wanted] = Program(self._tape, self._gradients(variables))
        return self._backward[wanted]

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Return each output [rows, size], for float32 `inputs` [rows, size]."""
        if (sizes := [x.shape[1] for x in inputs]) != (wanted := list(map(len, self._inputs))):
            raise ValueError(f"The formula takes inputs of the sizes {wanted}, not {sizes}.")
        outputs: tuple[Tensor, ...] = _Call.apply(self, *inputs)  # type: ignore[no-untyped-call]
        return outputs


def _run(program: Program, inputs: Sequence[Tensor], sizes: list[int]) -> tuple[Tensor, ...]:
    joined = torch.cat(list(inputs), 1)
    result = torch.from_numpy(program(joined.cpu().numpy())).to(joined.device)
    return tuple(result.split_with_sizes(sizes, 1))


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, fused: Fused, *inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.fused = fused
        ctx.save_for_backward(*inputs)
        return _run(fused.forward, inputs, fused.sizes)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        fused, inputs = ctx.fused, ctx.saved_tensors
        wanted = tuple(i for i in range(len(fused.variables)) if ctx.needs_input_grad[i + 1])
        sizes = [fused.variables[index] for index in wanted]
        found = dict(
            zip(wanted, _run(fused.backward(wanted), (*inputs, *gradients), sizes), strict=True)
        )
        return None, *map(found.get, range(len(inputs)))
