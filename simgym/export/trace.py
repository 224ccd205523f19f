"""From a model's `step` to an ONNX graph with its memory as inputs and outputs."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from simgym.export.layout import NEXT, input_name
from simgym.policies.experts import Experts
from simgym.policies.staged import Stage, StagedModel
from simgym.policies.stateful import SteppedModel
from simgym.utils.spaces import shapes

OPSET = 21
_BATCH = 3
"""Of the example inputs. Tracing would take a batch of 1 to be fixed."""


class _PureStep(nn.Module):
    """`model.step`, returning the new state and leaving the given one as it was."""

    def __init__(self, model: SteppedModel) -> None:
        super().__init__()
        self.model = model
        self.parts = list(shapes(model.observation_space))
        self.memories = list(model.empty_state(1))

    def forward(self, inputs: list[Tensor]) -> dict[str, Tensor]:
        obs = dict(zip(self.parts, inputs, strict=False))
        given = zip(self.memories, inputs[len(obs) :], strict=True)
        state = {name: tensor.clone() for name, tensor in given}
        outputs = self.model.step(obs, state)
        return outputs | {NEXT + name: tensor for name, tensor in state.items()}


def trace(model: SteppedModel) -> onnx.ModelProto:
    """The graph of one decision at any batch size. Each layer's experts are still one node."""
    for name, module in model.named_modules():
        if isinstance(module, Experts):
            module.name = name
    step = _PureStep(model).eval()
    inputs = {
        input_name(key): torch.zeros(_BATCH, *shape or (), device=model.device)
        for key, shape in shapes(model.observation_space).items()
    } | model.empty_state(_BATCH)
    with torch.no_grad():
        outputs = list(step(list(inputs.values())))
    return _graph(step, inputs, outputs, [{0: torch.export.Dim("batch")}] * len(inputs))


class _OneStage(nn.Module):
    def __init__(self, model: StagedModel, stage: Stage) -> None:
        super().__init__()
        self.model, self.stage = model, stage

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        return self.stage.run(*inputs)


def trace_stages(model: StagedModel) -> dict[str, onnx.ModelProto]:
    """Each stage's graph, at any batch size and any length of its varying axes."""
    parts = model.observation_space.items()  # type: ignore[attr-defined]
    known = {
        name: torch.from_numpy(np.ones((_BATCH, *box.shape), box.dtype)) for name, box in parts
    }
    graphs = {}
    for name, stage in model.stages.items():
        offered = model.example_inputs(name, known)
        inputs = {key: offered[key].clone() for key in stage.inputs}
        with torch.no_grad():
            known |= dict(zip(stage.outputs, stage.run(*inputs.values()), strict=True))
        axes = [
            dict.fromkeys((0, *stage.axes.get(key, ())), torch.export.Dim.DYNAMIC) for key in inputs
        ]
        outputs = [f"{name}/{NEXT * (key in inputs)}{key}" for key in stage.outputs]
        inputs = {f"{name}/{key}": value for key, value in inputs.items()}
        graphs[name] = _graph(_OneStage(model, stage).eval(), inputs, outputs, axes)
    return graphs


def _graph(
    module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], axes: list[dict[int, Any]]
) -> onnx.ModelProto:
    with torch.no_grad(), _quietly():
        program = torch.onnx.export(
            module,
            (list(inputs.values()),),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=(axes,),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    return program.model_proto


def made_by(node: onnx.NodeProto, modules: tuple[str, ...]) -> bool:
    """Whether a traced node comes from within one of the model's named submodules."""
    notes = {entry.key: entry.value for entry in node.metadata_props}
    return any(f"'model.{name}'" in notes.get("pkg.torch.onnx.name_scopes", "") for name in modules)


def drop_notes(model: onnx.ModelProto) -> None:
    """Remove the tracer's notes, whose stack traces name folders of the exporting machine."""
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    graph.ClearField("value_info")


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own internals, and of optional packages that it does not find."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)
