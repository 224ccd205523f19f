"""From a model's `step` to an ONNX graph with its state as inputs and outputs."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
import onnx
import torch
from onnx.utils import Extractor
from onnxscript.optimizer import optimize
from torch import Tensor, nn

from simgym.export.layout import NEXT
from simgym.policies.experts import Experts
from simgym.policies.staged import StagedModel
from simgym.policies.stateful import SteppedModel
from simgym.utils.spaces import as_parts, input_name, shapes

OPSET = 21
_BATCH = 3
"""Of the example inputs. Tracing would take a batch of 1 to be fixed."""


class _Traced(nn.Module):
    """A function of a model's, as the module that the exporter needs to find its weights."""

    def __init__(self, model: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, inputs: list[Tensor]) -> Any:
        return self.function(*inputs)


def state_inputs(model: SteppedModel) -> dict[str, str]:
    """Name the input of each part of the state, apart from the observation and the action."""
    taken = {"action", *map(input_name, shapes(model.observation_space))}
    return {name: "state_" * (name in taken) + name for name in model.batch_axes}


def trace(model: SteppedModel) -> onnx.ModelProto:
    """Trace one decision at any batch size. Each layer's experts are still one node."""
    for name, module in model.named_modules():
        if isinstance(module, Experts):
            module.name = name
    parts, names = shapes(model.observation_space), state_inputs(model)

    def step(*inputs: Tensor) -> dict[str, Tensor]:
        given = zip(model.batch_axes.items(), inputs[len(parts) :], strict=True)
        state = {name: rows.movedim(0, axis).clone() for (name, axis), rows in given}
        outputs = model.step(dict(zip(parts, inputs, strict=False)), state)
        return outputs | {NEXT + names[k]: rows for k, rows in model.batch_first(state).items()}

    inputs = {
        input_name(key): torch.zeros(_BATCH, *shape or (), device=model.device)
        for key, shape in parts.items()
    }
    start = model.batch_first(model.new_state(_BATCH))
    inputs |= {names[name]: rows.contiguous() for name, rows in start.items()}
    with torch.no_grad():
        outputs = list(step(*inputs.values()))
    axes = [{0: torch.export.Dim("batch")}] * len(inputs)
    return _convert(_Traced(model, step), inputs, outputs, axes, optimise=True)


@torch.no_grad()
def trace_stages(model: StagedModel) -> dict[str, onnx.ModelProto]:
    """Trace each stage, at any batch size and any length of its varying axes.

    They are traced as one function and then cut apart, since each call of the exporter spends
    seconds on building its tables of operators.
    """
    known = {
        input_name(part): torch.from_numpy(np.ones((_BATCH, *box.shape), box.dtype))
        for part, box in as_parts(model.observation_space).items()
    }
    inputs: dict[str, torch.Tensor] = {}
    axes, ends = [], {}
    for name, stage in model.stages.items():
        offered = model.example_inputs(name, known)
        given = {f"{name}/{key}": offered[key].clone() for key in stage.inputs}
        known |= dict(zip(stage.outputs, stage.run(*given.values()), strict=True))
        inputs |= given
        for key in stage.inputs:
            axes.append(dict.fromkeys((0, *stage.axes.get(key, ())), torch.export.Dim.DYNAMIC))
        made = [f"{name}/{NEXT * (key in stage.inputs)}{key}" for key in stage.outputs]
        ends[name] = list(given), made

    def run_all(*tensors: Tensor) -> list[Tensor]:
        waiting, stages = iter(tensors), model.stages.values()
        return [one for stage in stages for one in stage.run(*islice(waiting, len(stage.inputs)))]

    outputs = [output for _, made in ends.values() for output in made]
    whole = Extractor(_convert(_Traced(model, run_all), inputs, outputs, axes, optimise=False))
    # Apart, they share no weight, which would keep the optimiser from folding its transpose.
    return {name: optimize(whole.extract_model(*names)) for name, names in ends.items()}


def _convert(
    module: nn.Module,
    inputs: dict[str, Tensor],
    outputs: list[str],
    axes: list[dict[int, Any]],
    optimise: bool,
) -> onnx.ModelProto:
    with torch.no_grad(), _quietly():
        # The ONNX exporter's own capture would turn an LSTM or a GRU into a loop, or fail on it.
        captured = torch.export.export(
            module.eval(), (list(inputs.values()),), dynamic_shapes=(axes,)
        )
        program = torch.onnx.export(
            captured,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=(axes,),
            opset_version=OPSET,
            dynamo=True,
            optimize=optimise,
            verbose=False,
        )
    assert program is not None
    return program.model_proto


def made_by(node: onnx.NodeProto, modules: tuple[str, ...]) -> bool:
    """Tell whether a traced node comes from within one of the model's named submodules."""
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
