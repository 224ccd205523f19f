"""Frames from a dataset folder."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from simgym.dagger import Record
from simgym.datasets import Dataset
from simgym.datasets.fit import require_same_settings
from simgym.datasets.metadata import read_source
from simgym.errors import SimgymWarning, UserError
from simgym.policies.model import Model
from simgym.utils.arrays import Array
from simgym.utils.envs import AnyVectorEnv, control_dt
from simgym.utils.spaces import shapes
from simgym.utils.text import tokens_of

from .lesson import Lesson
from .settings import ChunkedSettings

_WHOLE = "proprio"
"""What a dataset calls an observation that is no Dict."""
_UNFELT = ("image_size", "obs", "depth", "segmentation")
"""Images are stretched, and the other settings add whole parts, which are looked for by name."""


class Recordings:
    """The whole dataset is held in memory, at the size of the model's images."""

    def __init__(self, settings: ChunkedSettings, lesson: Lesson, env: AnyVectorEnv) -> None:
        assert settings.dataset
        model, wanted = lesson.model, shapes(lesson.model.observation_space)
        sides = (shape[0] for shape in wanted.values() if shape and len(shape) == 3)
        dataset = Dataset(settings.dataset, settings.rename, next(sides, None))
        if abs(dataset.fps * control_dt(env) - 1) > 0.01:
            raise UserError(
                f"{dataset.root} has {dataset.fps:g} frames a second, but the env takes "
                f"{1 / control_dt(env):g} steps. Give a dataset of the env's rate."
            )
        require_same_settings(dataset.root, env, but=_UNFELT)
        _require_columns(dataset, model)
        frames = dataset.load()
        columns, labels = frames.observation, frames.labels
        if "instruction" in wanted and _has_texts(dataset, model, "instruction" in columns):
            texts, which = np.unique(frames.instruction, return_inverse=True)
            tokens = np.stack([_tokens(text, dataset, model) for text in texts])
            columns["instruction"] = tokens[which]
        if "chunk" not in labels or labels["chunk"].shape[1] < lesson.horizon:
            ahead, _ = frames.window(np.arange(len(frames)), lesson.horizon)
            labels["chunk"] = labels["action"][ahead]
        thinks = getattr(model.settings, "think", False)
        if "reasoning" not in labels and "focus" in labels and thinks:
            message = f"{dataset.root} has no reasoning, so the policy will not learn to write it."
            warnings.warn(message, SimgymWarning, stacklevel=1)
        kept = labels.keys() & {"chunk", *lesson.labels}
        steps = frames.columns["frame_index"]
        self.frames: Record = {
            name: columns[name or _WHOLE].astype(kind, copy=False)
            for name, kind in lesson.parts.items()
        }
        self.frames |= {name: _narrowed(labels[name]) for name in sorted(kept)}
        self.frames |= {"age": steps, "fresh": steps == 0}
        for name in (*lesson.parts, "chunk"):
            if self.frames[name].dtype.kind == "f" and not np.isfinite(self.frames[name]).all():
                raise UserError(f"{dataset.root}: NaN or infinity in {name or _WHOLE}.")
        low, high, chunks = model.action_space.low, model.action_space.high, self.frames["chunk"]
        if (chunks < low - 1e-3).any() or (chunks > high + 1e-3).any():
            raise UserError(
                f"{dataset.root}: actions must be the env's, from {low.min():g} to {high.max():g}."
            )
        self._round = settings.num_envs * settings.rollout_steps

    def round(self, expert_share: float) -> tuple[Record, Array]:
        return self.frames, torch.randint(len(self.frames["age"]), (self._round,)).numpy()

    def drain(self) -> dict[str, float]:
        return {}

    def get_state(self) -> dict[str, Any]:
        return {}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """There is none but torch's random state, which the run keeps."""


def _require_columns(dataset: Dataset, model: Model) -> None:
    if not len(dataset):
        raise UserError(f"{dataset.root}: there is no episode to learn from.")
    first = dataset[0]
    found = first.observation | ({"action": first.action} if "action" in first.columns else {})
    wanted = {name or _WHOLE: shape for name, shape in shapes(model.observation_space).items()}
    for name, shape in (wanted | {"action": model.action_space.shape}).items():
        if name not in found and not (name == "instruction" and name in model.label_spec):
            raise UserError(
                f"{dataset.root} has no {name}, only {', '.join(found)}. "
                "trainer.rename gives its columns other names."
            )
        if name in found and found[name].shape[1:] != shape:
            raise UserError(
                f"{dataset.root}: {name} has shape {found[name].shape[1:]}, and not {shape}."
            )


def _has_texts(dataset: Dataset, model: Model, has_tokens: bool) -> bool:
    """Whether instructions come from the tasks' text. It wins over recorded tokens, since LeRobot
    rewords only the text. An env that states no instruction has its id there."""
    source = read_source(dataset.root)
    unstated = source and list(dataset.tasks.values()) == [source.env]
    readable = "vocabulary" in model.label_spec.get("instruction", {})
    return not has_tokens or (readable and not unstated)


def _tokens(text: str, dataset: Dataset, model: Model) -> Array:
    spec = model.label_spec["instruction"]
    try:
        return tokens_of(text, spec["vocabulary"], spec["shape"][0])
    except UserError as error:
        raise UserError(f"{dataset.root}: {error}") from None


def _narrowed(values: Array) -> Array:
    return values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values
