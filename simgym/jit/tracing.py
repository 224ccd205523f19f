"""Recording a numpy formula as single operations, and differentiating the record.

A formula runs once, on object arrays of `Traced` numbers. Constants fold as it runs, so one that
walks a robot's tree leaves only the arithmetic that this robot needs.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from simgym.utils.arrays import Array

SUM, INPUT, SQRT, INVERSE, SINE, STEP, DETACH = range(7)
ONE = 0
"""The node that is always 1."""
_NEGLIGIBLE = 1e-9
"""A constant factor under this is a zero that was rounded, as in a joint's axis."""


class Node(NamedTuple):
    """A `SUM` is `first * a * b + second * c * d`. An `INPUT` is the column `a`. The other kinds
    are functions of `a`. Operands are the numbers of earlier nodes."""

    kind: int
    a: int
    b: int = ONE
    c: int = ONE
    d: int = ONE
    first: float = 1.0
    second: float = 0.0


class Tape:
    """The nodes of a formula, in order. Equal ones are recorded once."""

    def __init__(self) -> None:
        self.nodes, self.columns = [Node(INPUT, -1)], 0
        self._known: dict[Node, int] = {}

    def record(self, node: Node) -> "Traced":
        """Return the value of `node`, which is added if it is new."""
        if node not in self._known:
            self._known[node] = len(self.nodes)
            self.nodes.append(node)
        return Traced(self, 1.0, self._known[node])

    def inputs(self, count: int) -> Array:
        """Return the next `count` columns of the input, as an object array."""
        self.columns += count
        columns = range(self.columns - count, self.columns)
        return np.array([self.record(Node(INPUT, column)) for column in columns], object)

    def traced(self, value: Any) -> "Traced":
        """Return `value`, which may be a plain number."""
        return value if isinstance(value, Traced) else Traced(self, float(value))

    def gradients(self, outputs: Sequence[Any], seeds: Sequence[Any], of: Array) -> list["Traced"]:
        """Record the gradient of the sum of `outputs` times `seeds`, with respect to the inputs
        `of`."""
        zero = Traced(self, 0.0)
        ends, found = [self.traced(output).node() for output in outputs], {ONE: zero}

        def add(node: int, value: Traced) -> None:
            if node != ONE:
                found[node] = found.get(node, zero) + value

        for end, seed in zip(ends, seeds, strict=True):
            add(end, seed)
        for index in range(max(ends), ONE, -1):
            kind, a, b, c, d, first, second = self.nodes[index]
            if index not in found or kind in (INPUT, STEP, DETACH):
                continue
            gradient, result = found[index].single(), Traced(self, 1.0, index)
            if kind == SUM:
                for factor, x, y in ((first, a, b), (first, b, a), (second, c, d), (second, d, c)):
                    add(x, gradient * Traced(self, factor, y))
            elif kind == SQRT:
                add(a, gradient * (0.5 / result))
            elif kind == INVERSE:
                add(a, -gradient * result * result)
            else:
                add(a, gradient * Traced(self, 1.0, a).cos())
        return [found.get(one.a, zero) for one in of]


class Traced:
    """A constant `factor` times the nodes `a` and `b`. numpy's `sqrt`, `sin` and `cos` take it."""

    __slots__ = ("a", "b", "factor", "tape")

    def __init__(self, tape: Tape, factor: float, a: int = ONE, b: int = ONE) -> None:
        self.tape, self.factor = tape, factor
        self.a, self.b = (max(a, b), min(a, b)) if factor else (ONE, ONE)

    def single(self) -> "Traced":
        """Return the same value as a factor times one node."""
        if self.b == ONE:
            return self
        return Traced(self.tape, self.factor, self.tape.record(Node(SUM, self.a, self.b)).a)

    def node(self) -> int:
        """Return the number of a node that has this value."""
        if self.factor == 1 and self.b == ONE:
            return self.a
        return self.tape.record(Node(SUM, self.a, self.b, first=self.factor)).a

    def apply(self, kind: int) -> "Traced":
        """Record a function of this value."""
        return self.tape.record(Node(kind, self.node()))

    def __add__(self, other: Any) -> "Traced":
        if isinstance(other, np.ndarray):
            return NotImplemented
        other = self.tape.traced(other)
        if not (self.factor and other.factor):
            return self if self.factor else other
        if (self.a, self.b) == (other.a, other.b):
            return Traced(self.tape, self.factor + other.factor, self.a, self.b)
        operands = self.a, self.b, other.a, other.b
        return self.tape.record(Node(SUM, *operands, self.factor, other.factor))

    def __mul__(self, other: Any) -> "Traced":
        if isinstance(other, np.ndarray):
            return NotImplemented
        if not isinstance(other, Traced):
            factor = float(other) if abs(other) > _NEGLIGIBLE else 0.0
            return Traced(self.tape, self.factor * factor, self.a, self.b)
        if ONE in (self.a, other.a):
            varying = other if self.a == ONE else self
            return Traced(self.tape, self.factor * other.factor, varying.a, varying.b)
        return Traced(self.tape, self.factor * other.factor, self.single().a, other.single().a)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Traced":
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __truediv__(self, other: Any) -> Any:
        return self * (1 / other)

    def __rtruediv__(self, other: Any) -> Any:
        return self.apply(INVERSE) * other

    def __pow__(self, exponent: int) -> Any:
        return math.prod([self] * exponent)

    def __abs__(self) -> Any:
        return self * (2 * self.apply(STEP) - 1)

    def sqrt(self) -> "Traced":
        return self.apply(SQRT)

    def sin(self) -> "Traced":
        return self.apply(SINE)

    def cos(self) -> "Traced":
        return (self + math.pi / 2).sin()


is_positive = np.frompyfunc(lambda value: value.apply(STEP), 1, 1)
"""Gives 1 where traced values are positive and 0 elsewhere, with no gradient."""
detach = np.frompyfunc(
    lambda value: value.apply(DETACH) if isinstance(value, Traced) else value, 1, 1
)
"""Gives the same traced values, with no gradient."""


def bounded(values: Array, limit: Any) -> Array:
    """Clip traced values to within `limit` of zero."""
    above, below = is_positive(values - limit), is_positive(-limit - values)
    return np.asarray(values * (1 - above - below) + (above - below) * limit)


def largest(values: Sequence[Any] | Array) -> Any:
    """Return the greatest of some traced values."""
    if len(values) == 1:
        return values[0]
    first, second = largest(values[::2]), largest(values[1::2])
    return second + (first - second) * is_positive(first - second)
