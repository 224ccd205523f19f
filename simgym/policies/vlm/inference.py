"""A backbone's text layers in ONNX Runtime, with the adapters merged in, for inference on a CPU.

Rounding to bytes turns a difference in the last bit into one of some per cent. So every sum is
taken in an order that does not depend on how many tokens a pass has, and a draft that is verified
gets the states that it would get token by token.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime as ort
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from simgym.utils.arrays import Array

from .layers import ADAPTER, PROJECTIONS, Run

_MIXED = 16
"""So many channels are mixed before they are rounded, as in QuaRot, to spread their outliers."""
_LARGEST = 63
"""Of a rounded weight. With more, sums overflow on an x86 processor that lacks VNNI."""
_CONTRIB = "com.microsoft"


class _Graph:
    """Large weights stay outside of the model, whose size protobuf limits."""

    def __init__(self, in_bytes: bool) -> None:
        self.in_bytes = in_bytes
        self.nodes: list[Any] = []
        self.constants: list[TensorProto] = []
        self.weights: dict[str, Any] = {}

    def ops(self, kind: str, count: int, *inputs: Any, **attributes: Any) -> list[str]:
        """Add a node with `count` outputs. An input that is no name is a constant."""
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        outputs = [f"value {len(self.nodes)} {number}" for number in range(count)]
        self.nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def _constant(self, value: Any) -> str:
        name, array = f"constant {len(self.constants)}", np.asarray(value, order="C")
        if array.ndim < 2:
            self.constants.append(numpy_helper.from_array(array, name))
            return name
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        outside = TensorProto(name=name, data_type=kind, dims=array.shape, data_location="EXTERNAL")
        outside.external_data.add(key="location", value="memory")
        self.constants.append(outside)
        self.weights[name] = ort.OrtValue.ortvalue_from_numpy(array)
        return name

    def project(self, inputs: str, layer: Any, group: str) -> str:
        """Multiply by one of the groups of `PROJECTIONS`."""
        each = list(map(layer.get_submodule, PROJECTIONS[group]))
        merged = (one.base_layer.weight.float() + one.get_delta_weight(ADAPTER) for one in each)
        weights = torch.cat(list(merged))
        if self.in_bytes:
            outputs = self._byte_product(inputs, weights)
        else:
            outputs = self.op("MatMul", inputs, weights.T.numpy())
        if each[0].base_layer.bias is None:
            return outputs
        return self.op("Add", outputs, _floats(torch.cat([one.base_layer.bias for one in each])))

    def _byte_product(self, inputs: str, weights: Tensor) -> str:
        """Each token and each output has its own step."""
        mixing = _hadamard(math.gcd(weights.shape[1], _MIXED))
        weights = (weights.unflatten(1, (-1, len(mixing))) @ mixing).flatten(1)
        steps = weights.abs().amax(1).clamp(min=1e-12) / _LARGEST
        rounded = (weights.T / steps).round().to(torch.int8).numpy()
        mixed = self.op("MatMul", self.op("Reshape", inputs, [-1, len(mixing)]), mixing.numpy())
        mixed = self.op("Reshape", mixed, self.op("Shape", inputs))
        most = self.op("Max", self.op("ReduceMax", self.op("Abs", mixed), [2]), np.float32(1e-12))
        step, zero = np.float32(1 / 127), np.uint8(128)
        rows = self.op("QuantizeLinear", self.op("Div", mixed, most), step, zero)
        given = rows, rounded, step, steps.numpy(), zero
        return self.op("Mul", self.op("MatMulIntegerToFloat", *given, domain=_CONTRIB), most)

    def normalise(self, states: str, norm: Any) -> str:
        return self.op(
            "RMSNormalization", states, _floats(norm.weight), epsilon=norm.variance_epsilon
        )

    def layer(self, states: str, source: Any, past: Sequence[str]) -> tuple[str, str, str]:
        """Do as `Layer`."""
        op, attention = self.op, source.self_attn
        size, config = attention.head_dim, attention.config
        heads, groups = config.num_attention_heads, config.num_key_value_heads
        given = self.project(self.normalise(states, source.input_layernorm), source, "attend")
        given = op("Transpose", op("Reshape", given, [0, 0, -1, size]), perm=[0, 2, 1, 3])
        turned, values = self.ops("Split", 2, given, [heads + groups, groups], axis=1)
        rolled = op("Concat", *self.ops("Split", 2, turned, axis=3, num_outputs=2)[::-1], axis=3)
        turned = op("Add", op("Mul", turned, "cosines"), op("Mul", rolled, "sines"))
        queries, keys = self.ops("Split", 2, turned, [heads, groups], axis=1)
        every = (op("Concat", *pair, axis=2) for pair in zip(past, (keys, values), strict=True))
        mixed = self._attend(size, op("Reshape", queries, [0, groups, -1, size]), *every)
        mixed = op("Transpose", op("Reshape", mixed, [0, heads, -1, size]), perm=[0, 2, 1, 3])
        states = op("Add", states, self.project(op("Reshape", mixed, [0, 0, -1]), source, "output"))
        wide = self.project(
            self.normalise(states, source.post_attention_layernorm), source, "widen"
        )
        gates, inner = self.ops("Split", 2, wide, axis=2, num_outputs=2)
        inner = op("Mul", op("Mul", gates, op("Sigmoid", gates)), inner)
        return op("Add", states, self.project(inner, source, "narrow")), keys, values

    def _attend(self, size: int, queries: str, keys: str, values: str) -> str:
        """The softmax is summed by the product, through a column of ones."""
        op = self.op
        scores = op("FusedMatMul", queries, keys, transB=1, alpha=size**-0.5, domain=_CONTRIB)
        scores = op("Add", scores, "bias")
        weights = op("Exp", op("Sub", scores, op("ReduceMax", scores, [3])))
        sums = op("MatMul", weights, op("Pad", values, [0] * 7 + [1], np.float32(1)))
        return op("Div", *self.ops("Split", 2, sums, [size, 1], axis=3))


def _floats(weights: Tensor) -> Array:
    return weights.float().numpy()


def _hadamard(size: int) -> Tensor:
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(matrix, torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5)
    return matrix


def _session(graph: _Graph, inputs: Sequence[str], outputs: Sequence[str], threads: int) -> Any:
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
        for names in (inputs, outputs)
    )
    whole = helper.make_graph(graph.nodes, "text", next(ends), next(ends), graph.constants)
    versions = [helper.make_opsetid("", 23), helper.make_opsetid(_CONTRIB, 1)]
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_external_initializers(list(graph.weights), list(graph.weights.values()))
    model = helper.make_model(whole, ir_version=11, opset_imports=versions)
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def compiled(layers: Sequence[Any], in_bytes: bool, threads: int) -> Run:
    """Return what runs the `layers` of `transformers`, as they are now."""
    graph, states, added = _Graph(in_bytes), "states", list[str]()
    past = [f"past {number}" for number in range(2 * len(layers))]
    for index, layer in enumerate(layers):
        states, *own = graph.layer(states, layer, past[2 * index : 2 * index + 2])
        added += own
    names = ["states", "cosines", "sines", "bias", *past]
    session, attention = _session(graph, names, [states, *added], threads), layers[0].self_attn
    shape = attention.config.num_key_value_heads, 0, attention.head_dim

    def run(
        inputs: Tensor, turns: Sequence[Tensor], cache: Sequence[Tensor], bias: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        cache = cache[: len(past)] or [torch.zeros(len(inputs), *shape)] * len(past)
        given = inputs, *turns, bias.tile(attention.num_key_value_groups, 1), *cache
        found = session.run(None, {k: one.numpy() for k, one in zip(names, given, strict=True)})
        outputs, *kept = map(torch.from_numpy, found)
        return outputs, kept

    return run
