"""Writing ONNX nodes, with weights in floating point or in INT8."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from simgym.utils.arrays import Array

_EMPTY = onnx.GraphProto()


def quantise(weights: Array) -> tuple[Array, Array]:
    """Round `weights` [..., inputs, outputs] to INT8, and return each output's scale too."""
    scales = np.maximum(np.abs(weights).max(-2), 1e-20) / np.float32(127)
    return np.rint(weights / scales[..., None, :]).astype(np.int8), scales


class Builder:
    """Appends to a graph. Its methods return the names of the values that they make."""

    def __init__(
        self, graph: onnx.GraphProto, int8: bool, numbers: Iterator[int] | None = None
    ) -> None:
        self.graph, self.int8 = graph, int8
        self._numbers = numbers or count()

    def name(self, hint: str) -> str:
        """Make a name that no other value has."""
        return f"{hint}.{next(self._numbers)}"

    def constant(self, values: Any) -> str:
        """Add an array as an initializer."""
        name = self.name("constant")
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def op(self, kind: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        """Add a node of the operator `kind`, with one output."""
        output = output or self.name(kind)
        self.graph.node.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def halves(self, value: str) -> list[str]:
        """Split `value` in two along its last axis."""
        names = [self.name("half"), self.name("half")]
        self.graph.node.append(helper.make_node("Split", [value], names, axis=-1, num_outputs=2))
        return names

    def matmul(self, rows: str, weights: Array) -> str:
        """Multiply `rows` by constant `weights` [inputs, outputs].

        ONNX Runtime fuses the INT8 form into one integer kernel, which scales each row by itself.
        Its usual dynamic quantisation scales a whole batch at once, and overflows on AVX2.
        """
        if self.int8:
            factor = self.op("DequantizeLinear", *map(self.constant, quantise(weights)), axis=1)
        else:
            factor = self.constant(weights)
        return self.op("MatMul", rows, factor)

    def _inner(self, attribute: onnx.AttributeProto) -> "Builder":
        attribute.g.name = self.name(attribute.name)
        return Builder(attribute.g, self.int8, self._numbers)

    def either(self, condition: str) -> tuple[str, "Builder", "Builder"]:
        """Add an If. Return its value, and builders for its branches, which each `give` one."""
        value = self.op("If", condition, then_branch=_EMPTY, else_branch=_EMPTY)
        branches = {one.name: self._inner(one) for one in self.graph.node[-1].attribute}
        return value, branches["then_branch"], branches["else_branch"]

    def repeat(self, times: str, first: str) -> tuple[str, "Builder", str, str]:
        """Add a Loop. Return its last value, a builder for its body, which must `give` the next
        value, and the names there of the iteration's number and of the value so far."""
        last = self.op("Loop", times, "", first, body=_EMPTY)
        body = self._inner(self.graph.node[-1].attribute[0])
        turn, going, value = (self.name(hint) for hint in ("turn", "going", "value"))
        body.graph.input.extend(
            [
                helper.make_tensor_value_info(turn, onnx.TensorProto.INT64, []),
                helper.make_tensor_value_info(going, onnx.TensorProto.BOOL, []),
                helper.make_tensor_value_info(value, onnx.TensorProto.FLOAT, None),
            ]
        )
        body.give(body.op("Identity", going), onnx.TensorProto.BOOL)
        return last, body, turn, value

    def give(self, value: str, kind: int = onnx.TensorProto.FLOAT) -> None:
        """Make `value` the next output of this graph."""
        self.graph.output.append(helper.make_tensor_value_info(value, kind, None))
