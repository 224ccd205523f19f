"""Running a traced formula on many rows, 32 at a time in SIMD registers.

The formula is data for one small kernel, so a new robot or a new formula compiles nothing.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from simgym.jit import kernel, simd
from simgym.jit.simd import WIDTH, SimdFloat, load, store
from simgym.jit.tracing import INPUT, INVERSE, ONE, SINE, SQRT, STEP, SUM, Tape
from simgym.utils.arrays import Array

_VECTORS = 2
_ROWS = _VECTORS * WIDTH


class Program:
    """Computes some values of a tape, and only what they depend on."""

    def __init__(self, tape: Tape, outputs: Sequence[Any]) -> None:
        ends, nodes = [tape.traced(output).node() for output in outputs], tape.nodes
        last_use = dict.fromkeys([ONE, *ends], len(nodes))
        for index in range(max(ends), ONE, -1):
            if index in last_use and nodes[index].kind != INPUT:
                for operand in nodes[index][1:5]:
                    last_use.setdefault(operand, index)
        needed = sorted(last_use)
        read = [index for index in needed if nodes[index].kind == INPUT]
        computed = [index for index in needed if nodes[index].kind != INPUT]
        register = {index: place for place, index in enumerate(read)}
        self._registers, code = len(read), []
        free: list[int] = []
        for index in computed:
            operands = nodes[index][1:5]
            free += {register[one] for one in operands if last_use[one] == index}
            register[index] = free.pop() if free else self._registers
            self._registers = max(self._registers, register[index] + 1)
            code.append([nodes[index].kind, *(register[one] for one in (index, *operands))])
        self._parts = (
            np.array(code, np.uint32).reshape(-1, 6),
            np.array([nodes[index][5:] for index in computed], np.float32).reshape(-1, 2),
            np.array([nodes[index].a for index in read[1:]], np.uint32),
            np.array([register[end] for end in ends], np.uint32),
        )

    def __call__(self, inputs: Array) -> Array:
        """Return float32 [rows, outputs] for float32 `inputs` [rows, columns]."""
        out = np.empty((len(inputs), len(self._parts[3])), np.float32)
        registers = simd.empty(self._registers, _VECTORS)
        lanes = registers.reshape(-1, _ROWS)
        _run(*self._parts, np.ascontiguousarray(inputs), registers, lanes, out)
        return out


@kernel
def _sine(x: SimdFloat) -> SimdFloat:
    """It is exact to 2e-6."""
    x = x - simd.floor(x * (0.5 / math.pi) + 0.5) * (2 * math.pi)
    square, series = x * x, simd.broadcast(1.0)
    for n in range(16, 0, -2):
        series = 1.0 - square * series * (1 / (n * (n + 1)))
    return x * series


@kernel
def _function(kind: int, x: SimdFloat) -> SimdFloat:
    if kind == SQRT:
        return simd.sqrt(x)
    if kind == INVERSE:
        return 1.0 / x
    if kind == STEP:
        return simd.where(x > 0.0, 1.0, 0.0)
    return _sine(x) if kind == SINE else x


@kernel
def _run(
    code: Array,
    factors: Array,
    columns: Array,
    ends: Array,
    inputs: Array,
    registers: Array,
    lanes: Array,
    out: Array,
) -> None:
    """`lanes` [registers, rows] is the memory of `registers` [registers, vectors, width]."""
    for start in range(0, len(inputs), _ROWS):
        for lane in range(_ROWS):
            row = inputs[min(start + lane, len(inputs) - 1)]
            lanes[0, lane] = 1
            for i in range(len(columns)):
                lanes[i + 1, lane] = row[columns[i]]
        for i in range(len(code)):
            kind, result, a = code[i, 0], registers[code[i, 1]], registers[code[i, 2]]
            if kind == SUM:
                b, c, d = registers[code[i, 3]], registers[code[i, 4]], registers[code[i, 5]]
                first, second = factors[i, 0], factors[i, 1]
                for v in range(_VECTORS):
                    value = load(a[v]) * load(b[v]) * first + load(c[v]) * load(d[v]) * second
                    store(result[v], value)
            else:
                for v in range(_VECTORS):
                    store(result[v], _function(kind, load(a[v])))
        for lane in range(min(_ROWS, len(inputs) - start)):
            row = out[start + lane]
            for i in range(len(ends)):
                row[i] = lanes[ends[i], lane]
