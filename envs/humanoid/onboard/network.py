"""An exported policy, with its memory."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnxruntime

from .body import CONTROLLER_VERSION, SENSED_PARTS
from .rotations import Array

OLDEST_RUNTIME = (1, 19)
"""ONNX Runtime 1.17 refuses the file, and 1.18 aborts the process on its INT8 products."""


class Network:
    """Runs the ONNX file `model`, which `simgym export` wrote. `about` is its metadata."""

    def __init__(self, model: str | Path) -> None:
        if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < OLDEST_RUNTIME:
            raise RuntimeError(
                f"The controller needs ONNX Runtime 1.19 or later, not {onnxruntime.__version__}. "
                "Run: python3 -m pip install --upgrade pip 'onnxruntime>=1.19'"
            )
        options, content = onnxruntime.SessionOptions(), Path(model).read_bytes()
        options.intra_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no narrower base.
            raise ValueError(f"{model} is not a whole ONNX file: {error!s:.200}") from None
        entries = self._session.get_modelmeta().custom_metadata_map
        if entries.get("controller_version") != str(CONTROLLER_VERSION):
            raise ValueError(f"{model} is not this controller's model. Export both again.")
        self.about = about = {key: json.loads(value) for key, value in entries.items()}
        if others := sorted(set(about["observation_space"]["parts"]) - set(SENSED_PARTS)):
            raise ValueError(f"{model} reads {', '.join(others)}, which no controller computes.")
        self.future, self.radians = map(np.array, (about["future_frames"], about["action_radians"]))
        self.reset()

    def reset(self) -> None:
        """Forget the past, as at the start of an episode."""
        self._memory = {
            one.name: np.zeros((1, *one.shape[1:]), np.int64 if "int64" in one.type else np.float32)
            for one in self._session.get_inputs()
            if one.name in self.about["state"]
        }
        self.action = np.zeros(len(self.radians))

    def step(self, obs: Mapping[str, Array]) -> Array:
        """Return the joints' offsets from the reference, in radians."""
        parts = self.about["observation_space"]["parts"]
        action, *memory = self._session.run(
            ["action", *(f"next_{name}" for name in self._memory)],
            {**{part: obs[part][None].astype(np.float32) for part in parts}, **self._memory},
        )
        self._memory, self.action = dict(zip(self._memory, memory)), action[0, 0].clip(-1, 1)
        return np.asarray(self.action * self.radians)
