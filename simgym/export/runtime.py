"""Running an exported policy in ONNX Runtime. Nothing here imports torch."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from simgym.errors import UserError, require_finite, unknown
from simgym.export.layout import NEXT, STAGED_VERSION, Metadata, found_beside
from simgym.files import read_bytes
from simgym.inputs.trust import Trust, require_trusted
from simgym.policies.base import Policy
from simgym.policies.runner import Runner
from simgym.registry import CONTROLLERS, resolve
from simgym.utils.arrays import Array, Observation
from simgym.utils.spaces import as_parts, input_name, shapes, space_from_json

MAX_FILE_BYTES = 2**31


def open_exported(path: Path, threads: int = 1, trust: Trust = False) -> Runner:
    """Open an exported file as a policy that runs on `threads` threads."""
    runner = open_model(read_bytes(path, MAX_FILE_BYTES), threads, str(path))
    require_trusted([{"id": runner.env_id}, runner.env_kwargs], path, trust)
    for key, value in runner.env_kwargs.items():
        if f"env.{key}" in runner.inputs:
            runner.env_kwargs[key] = found_beside(value, path)
    return runner


def open_model(model: bytes, threads: int = 1, source: str = "The export") -> Runner:
    """Open an exported file's bytes as a policy. Errors call them `source`."""
    whole = OnnxPolicy(model, threads, source)
    about = whole.metadata
    if about.format_version != STAGED_VERSION:
        return whole.runner()
    from simgym.export.stages import split  # which imports onnx, and a file of one step needs none

    if about.controller not in CONTROLLERS:
        raise UserError(f"{source}: {unknown('controller', str(about.controller), CONTROLLERS)}")
    sessions = {name: _start_session(part, threads, source) for name, part in split(model).items()}
    names = {name: [one.name for one in session.get_inputs()] for name, session in sessions.items()}

    def run(stage: str, *inputs: Array) -> Any:
        return sessions[stage].run(None, dict(zip(names[stage], inputs, strict=True)))

    try:
        policy = resolve(CONTROLLERS[about.controller])(run, about.label_spec, about.settings)
        return about.runner(policy, about.env_id)
    except (UserError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{source}: damaged metadata. Export it again.\n{error}") from None


def _start_session(model: bytes, threads: int, source: str) -> ort.InferenceSession:
    if type(threads) is not int or not 1 <= threads <= 1024:
        raise UserError(f"threads must be a whole number from 1 to 1024, not {threads!r}.")
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # Idle threads would busy-wait between decisions, on the cores that the caller needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        return ort.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:  # the runtime's errors share no narrower base
        raise UserError(
            f"{source}: cut short, or not an ONNX file that runs here ({error!s:.200}). "
            "Copy or export it again."
        ) from None


class OnnxPolicy(Policy):
    """An exported policy. Its inputs, outputs and state are arrays that are bound once."""

    def __init__(self, model: bytes, threads: int = 1, source: str = "The export") -> None:
        self.session = _start_session(model, threads, source)
        self.metadata = Metadata.read(self.session.get_modelmeta().custom_metadata_map, source)
        self.observation_space = space_from_json(self.metadata.observation_space)
        self._batch = 0

    def runner(self) -> Runner:
        """Wrap this policy with the spaces and the env settings that its metadata gives."""
        return self.metadata.runner(self, self.metadata.env_id)

    def reset(self, mask: Array) -> None:
        if len(mask) != self._batch:
            self._bind(len(mask))
        for array in self.state.values():
            array[mask] = 0

    def decide(self, obs: Observation, time: Array) -> Array:
        if len(time) != self._batch:
            self._bind(len(time))
        parts = as_parts(obs)
        for key, array in self._parts.items():
            array[...] = parts[key]
        require_finite(self._observed, "observation")
        self.session.run_with_iobinding(self._binding)
        for array, successor in self._carried:
            array[...] = successor
        return self._action.copy()

    def _bind(self, batch: int) -> None:
        def empty(value: Any) -> Array:
            kind = value.type.removeprefix("tensor(").removesuffix(")")
            return np.zeros((batch, *value.shape[1:]), np.float32 if kind == "float" else kind)

        about, sizes = self.metadata, shapes(self.observation_space)
        ends = np.cumsum([batch * math.prod(shape or ()) for shape in sizes.values()])
        self._observed = np.zeros(ends[-1], np.float32)
        self._parts = {
            key: part.reshape(batch, *shape or ())
            for (key, shape), part in zip(
                sizes.items(), np.split(self._observed, ends[:-1]), strict=True
            )
        }
        self.state = {v.name: empty(v) for v in self.session.get_inputs() if v.name in about.state}
        # A ring's output is its input, so a step writes one slot and copies nothing.
        outputs = {value.name: empty(value) for value in self.session.get_outputs()}
        outputs |= {NEXT + name: self.state[name] for name in about.in_place}
        inputs = {input_name(key): part for key, part in self._parts.items()} | self.state

        self._binding = binding = self.session.io_binding()
        for bind, arrays in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
            for name, array in arrays.items():
                bind(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        successors = {name: outputs.pop(NEXT + name) for name in about.state}
        self._carried = [
            (self.state[k], v) for k, v in successors.items() if k not in about.in_place
        ]
        self._action, self.details, self._batch = outputs.pop("action"), outputs, batch
