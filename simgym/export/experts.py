"""A layer's experts as ONNX nodes that read only the chosen experts' weights."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from simgym.export.builder import Builder, quantise
from simgym.utils.arrays import Array

LARGEST_GATHERED = 65_536
"""The weights of an expert up to which copying it out costs less than branching to it."""


class Expert(NamedTuple):
    """A SwiGLU's weights, [width, 2 * hidden] and [hidden, width]."""

    up: Array
    down: Array


def write_experts(
    out: Builder, experts: Sequence[Expert], active: int, rows: str, chosen: str, gates: str
) -> str:
    """Write the gated sum for `rows` [batch, width], by `chosen` and `gates` [batch, active]."""
    if sum(weights.size for weights in experts[0]) <= LARGEST_GATHERED and active < len(experts):
        return _gathered(out, experts, rows, chosen, gates)
    return _branched(out, experts, active, rows, chosen, gates)


def _swiglu(out: Builder, rows: str, up: Callable[[str], str], down: Callable[[str], str]) -> str:
    gate, value = out.halves(up(rows))
    return down(out.op("Mul", out.op("Mul", gate, out.op("Sigmoid", gate)), value))


def _gathered(out: Builder, experts: Sequence[Expert], rows: str, chosen: str, gates: str) -> str:
    def times(stack: Array, values: str) -> str:
        def pick(table: Array) -> str:
            return out.op("Gather", out.constant(table), chosen)

        if not out.int8:
            return out.op("MatMul", values, pick(stack))
        whole, scales = quantise(stack)
        product = out.op("MatMul", values, out.op("Cast", pick(whole), to=TensorProto.FLOAT))
        return out.op("Mul", product, pick(scales[:, None]))

    up, down = (partial(times, np.stack(weights)) for weights in zip(*experts, strict=True))
    outputs = _swiglu(out, out.op("Unsqueeze", rows, out.constant([1, 2])), up, down)
    weighted = out.op("Mul", outputs, out.op("Unsqueeze", gates, out.constant([2, 3])))
    return out.op("ReduceSum", weighted, out.constant([1, 2]), keepdims=0)


def _branched(
    out: Builder, experts: Sequence[Expert], active: int, rows: str, chosen: str, gates: str
) -> str:
    """Write a loop over the chosen experts, each of which a binary tree of Ifs leads to.

    So every expert is a constant that the runtime packs once, and none is copied.
    """

    def run(scope: Builder, expert: Expert) -> str:
        return _swiglu(scope, rows, *(partial(scope.matmul, weights=w) for w in expert))

    def find(scope: Builder, number: str, low: int, high: int) -> str:
        if high - low == 1:
            return run(scope, experts[low])
        middle = (low + high) // 2
        value, below, above = scope.either(scope.op("Less", number, scope.constant(middle)))
        below.give(find(below, number, low, middle))
        above.give(find(above, number, middle, high))
        return value

    def add(scope: Builder, total: str, number: str, outputs: str) -> str:
        own = scope.op(
            "Where", scope.op("Equal", chosen, number), gates, scope.constant(np.float32(0))
        )
        share = scope.op("ReduceSum", own, scope.constant([1]))
        return scope.op("Add", total, scope.op("Mul", outputs, share))

    total = out.op("ConstantOfShape", out.op("Shape", rows))
    if active == len(experts):
        for index, expert in enumerate(experts):
            total = add(out, total, out.constant(index), run(out, expert))
        return total
    needed = out.op("Unique", chosen)
    last, body, turn, total = out.repeat(out.op("Size", needed), total)
    number = body.op("Gather", needed, turn)
    body.give(add(body, total, number, find(body, number, 0, len(experts))))
    return last
