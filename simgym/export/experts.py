"""A layer's experts as ONNX nodes that read only the chosen experts' weights."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from simgym.arrays import Array
from simgym.export.builder import Builder, quantise

LARGEST_GATHERED = 65_536
"""The weights of an expert up to which copying it out costs less than branching to it."""


class Expert(NamedTuple):
    up: Array
    down: Array


def write_experts(
    out: Builder, experts: Sequence[Expert], active: int, rows: str, chosen: str, gates: str
) -> str:
    """The gated sum [batch, width] for `rows` [batch, width], `chosen` and `gates` [batch, active]."""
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
    """Each expert behind an If, so that it is a constant which the runtime packs once.

    The Ifs lie in groups behind further Ifs. Two of 64 experts then cost 24 tests, and not 64.
    """
    count = len(experts)
    picks = out.op("Unsqueeze", chosen, out.constant([2]))
    hits = out.op(
        "Cast", out.op("Equal", picks, out.constant(np.arange(count))), to=TensorProto.FLOAT
    )
    gated = out.op("Mul", hits, out.op("Unsqueeze", gates, out.constant([2])))
    shares = out.op("ReduceSum", gated, out.constant([1]), keepdims=0)
    needed = out.op("ReduceMax", hits, out.constant([0, 1]), keepdims=0)

    def add(scope: Builder, total: str, members: range) -> str:
        if len(members) == 1:
            up, down = (partial(scope.matmul, weights=w) for w in experts[members[0]])
            share = scope.op("Gather", shares, scope.constant([members[0]]), axis=1)
            return scope.op("Add", total, scope.op("Mul", _swiglu(scope, rows, up, down), share))
        size = math.isqrt(count) if len(members) == count else 1
        for part in (members[start : start + size] for start in range(0, len(members), size)):
            if active == count:
                total = add(scope, total, part)
                continue
            wanted = scope.op("Gather", needed, scope.constant(list(part)))
            wanted = scope.op("ReduceMax", wanted) if len(part) > 1 else wanted
            after, branch = scope.when(
                scope.op("Cast", wanted, to=TensorProto.BOOL), otherwise=total
            )
            branch.finish(add(branch, total, part))
            total = after
        return total

    return add(out, out.op("ConstantOfShape", out.op("Shape", rows)), range(count))
