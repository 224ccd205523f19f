"""Writing ONNX nodes, with weights in floating point or in INT8."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from simgym.arrays import Array


def quantise(weights: Array) -> tuple[Array, Array]:
    """INT8 values for `weights` [..., inputs, outputs], and the scale of each output channel."""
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
        return f"{hint}.{next(self._numbers)}"

    def constant(self, values: Any) -> str:
        name = self.name("constant")
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def op(self, kind: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or self.name(kind)
        self.graph.node.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def halves(self, value: str) -> list[str]:
        names = [self.name("half"), self.name("half")]
        self.graph.node.append(helper.make_node("Split", [value], names, axis=-1, num_outputs=2))
        return names

    def matmul(self, rows: str, weights: Array, output: str = "") -> str:
        """`rows` times constant `weights` [inputs, outputs].

        ONNX Runtime fuses the INT8 form into one integer kernel, which scales each row by itself.
        Its usual dynamic quantisation scales a whole batch at once, and overflows on AVX2.
        """
        if self.int8:
            factor = self.op("DequantizeLinear", *map(self.constant, quantise(weights)), axis=1)
        else:
            factor = self.constant(weights)
        return self.op("MatMul", rows, factor, output=output)

    def when(self, condition: str, otherwise: str) -> tuple[str, "Builder"]:
        """An If node's value, and a builder for its branch, which ends with `finish`."""
        branches = {name: onnx.GraphProto(name=self.name(name)) for name in ("then", "else")}
        other = Builder(branches["else"], self.int8, self._numbers)
        other.finish(other.op("Identity", otherwise))
        value = self.op("If", condition, **{f"{k}_branch": v for k, v in branches.items()})
        then = next(a.g for a in self.graph.node[-1].attribute if a.name == "then_branch")
        return value, Builder(then, self.int8, self._numbers)

    def finish(self, value: str) -> None:
        self.graph.output.append(helper.make_tensor_value_info(value, onnx.TensorProto.FLOAT, None))
