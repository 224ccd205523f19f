"""From a trained policy to a finished ONNX model."""

import json
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import onnx
from onnx import helper, numpy_helper

import simgym
from simgym.adapters.making import hash_env, make_envs, task_class
from simgym.errors import UserError
from simgym.export import stages
from simgym.export.builder import Builder
from simgym.export.experts import Expert, write_experts
from simgym.export.layout import FORMAT_VERSION, STAGED_VERSION, Metadata, made_relative
from simgym.export.trace import drop_notes, made_by, state_inputs, trace, trace_stages
from simgym.files import atomic
from simgym.policies.experts import EXPERTS_OP
from simgym.policies.fit import require_fit
from simgym.policies.runner import Runner
from simgym.policies.staged import StagedModel
from simgym.policies.stateful import SteppedModel
from simgym.utils.spaces import space_to_json

MAX_BYTES = 2**31 - 2**24
"""One ONNX file is one protobuf message, which must be under 2 GiB."""


def export_policy(
    runner: Runner,
    path: Path,
    int8: bool = False,
    overwrite: bool = True,
    trained_with: Mapping[str, Any] | None = None,
) -> int:
    """Write the policy of `runner`, with what its task says about deploying it, and return its
    size. `trained_with` are the env's settings in training."""
    task: dict[str, Any] = {}
    if runner.env_id and (kind := task_class(runner.env_id)):
        with closing(make_envs(runner.env_id, 1, runner.env_kwargs)) as env:
            require_fit("The policy", runner, env)
            task = env.unwrapped.deployment()  # type: ignore[attr-defined]
        task |= kind.deployment_of_training(trained_with) if trained_with else {}
        task |= {"inputs": hash_env(runner.env_id, runner.env_kwargs)}
    task |= {"env_kwargs": made_relative(runner.env_kwargs, path)}
    data = to_onnx(runner, int8, task)
    with atomic(path, overwrite=overwrite) as temporary:
        temporary.write_bytes(data)
    return len(data)


def to_onnx(runner: Runner, int8: bool = False, task: Mapping[str, Any] | None = None) -> bytes:
    """Return the runner's policy as an ONNX file. Entries of `task` override its metadata."""
    model = runner.policy
    if not isinstance(model, SteppedModel | StagedModel):
        raise UserError(
            f"A {type(model).__name__} cannot be exported. Every built-in policy but sb3 can, and "
            "any other `Actor`, `SteppedModel` or `StagedModel`."
        )
    size = sum(weights.numel() for weights in model.parameters()) * (1 if int8 else 4)
    if size > MAX_BYTES:
        raise UserError(
            f"The weights take {size / 1e9:.1f} GB, and an ONNX file holds 2.1 GB."
            + ("" if int8 else " INT8 takes a quarter of that.")
        )
    graphs = trace_stages(model) if isinstance(model, StagedModel) else {"": trace(model)}
    for proto in graphs.values():
        _rewrite(proto, model, int8)
        drop_notes(proto)
    own: dict[str, Any] = {"format_version": FORMAT_VERSION, "state": [], "in_place": []}
    if isinstance(model, StagedModel):
        proto, settings = stages.join(graphs), model.settings.model_dump(mode="json")
        own |= {"format_version": STAGED_VERSION, "controller": model.controller}
        own |= {"label_spec": model.label_spec, "settings": settings}
    else:
        names = state_inputs(model)
        own |= {"state": list(names.values()), "in_place": [names[k] for k in model.rings()]}
    metadata = Metadata(
        simgym_version=simgym.__version__,
        precision="int8" if int8 else "float32",
        env_id=runner.env_id,
        env_kwargs=runner.env_kwargs,
        inputs=getattr(runner, "inputs", {}),
        control_dt=runner.control_dt,
        observation_space=space_to_json(model.observation_space),
        action_space=space_to_json(model.action_space),
        **own,
    )
    entries = {**metadata.model_dump(mode="json", exclude_unset=True), **(task or {})}
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in entries.items()})
    data: bytes = proto.SerializeToString()
    return data


def _rewrite(proto: onnx.ModelProto, model: SteppedModel | StagedModel, int8: bool) -> None:
    """Write out the experts, and for INT8 replace each product with a constant matrix."""
    graph = proto.graph
    nodes, constants = list(graph.node), {tensor.name: tensor for tensor in graph.initializer}
    graph.ClearField("node")
    out = Builder(graph, int8)
    for node in nodes:
        notes = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
        matrix = constants.get(node.input[1]) if node.op_type in ("MatMul", "Gemm") else None
        if f"{node.domain}::{node.op_type}" == EXPERTS_OP:
            experts = [
                Expert(*(weights.detach().cpu().numpy() for weights in expert.parameters()))
                for expert in model.get_submodule(notes["name"].decode()).children()
            ]
            total = write_experts(out, experts, notes["active"], *node.input)
            out.op("Identity", total, output=node.output[0])
        elif int8 and matrix and _is_linear(matrix, notes) and not made_by(node, model.keep_float):
            weights = numpy_helper.to_array(matrix)
            product = out.matmul(node.input[0], weights.T if notes.get("transB") else weights)
            bias = node.input[2:]
            out.op("Add" if bias else "Identity", product, *bias, output=node.output[0])
        else:
            graph.node.append(node)
    # Branches read only their own constants, so the top level says which are still in use.
    used = {name for node in graph.node for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used:
            del graph.initializer[index]
    for index in reversed(range(len(proto.opset_import))):
        if proto.opset_import[index].domain == EXPERTS_OP.partition("::")[0]:
            del proto.opset_import[index]


def _is_linear(matrix: onnx.TensorProto, attributes: Mapping[str, Any]) -> bool:
    plain = attributes.get("alpha", 1) == attributes.get("beta", 1) == 1
    return plain and len(matrix.dims) == 2 and not attributes.get("transA")
