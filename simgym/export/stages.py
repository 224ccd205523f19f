"""A staged policy's file: one graph in which each stage is an island, named `STAGE/...`."""

from collections.abc import Mapping

import onnx
from onnx import compose, helper


def join(stages: Mapping[str, onnx.ModelProto]) -> onnx.ModelProto:
    """Join stages into one model. Their inputs and outputs must have their full names."""
    graph = helper.make_graph([], "stages", [], [])
    for name, stage in stages.items():
        inner = compose.add_prefix_graph(
            stage.graph, f"{name}/_", rename_inputs=False, rename_outputs=False
        )
        graph.MergeFrom(inner)
    graph.name = "stages"
    return helper.make_model(graph, opset_imports=stage.opset_import, ir_version=stage.ir_version)


def split(data: bytes) -> dict[str, bytes]:
    """Cut a file into a serialised model for each stage."""
    whole = onnx.load_from_string(data)
    graph, stages = whole.graph, {}
    for name in dict.fromkeys(output.name.partition("/")[0] for output in graph.output):
        nodes = [node for node in graph.node if node.output[0].startswith(f"{name}/")]
        inputs, outputs, constants = (
            [one for one in values if one.name.startswith(f"{name}/")]
            for values in (graph.input, graph.output, graph.initializer)
        )
        part = helper.make_graph(nodes, name, inputs, outputs, constants)
        model = helper.make_model(
            part, opset_imports=whole.opset_import, ir_version=whole.ir_version
        )
        stages[name] = model.SerializeToString()
    return stages
