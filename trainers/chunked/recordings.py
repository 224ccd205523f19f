"""Frames from a dataset folder."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from simgym.arrays import Array
from simgym.dagger import Record
from simgym.datasets import Dataset
from simgym.errors import SimgymWarning, UserError, unknown
from simgym.policies.thinkact.control import PARTS
from simgym.policies.thinkact.model import ThinkActPolicy
from simgym.policies.thinkact.plan import PLAN_LABELS
from simgym.policies.thinkact.settings import CHUNK_STEPS
from simgym.spaces import shapes
from simgym.text import plain_words

from .settings import ChunkedSettings


class Recordings:
    """The whole dataset is held in memory, at the size of the model's images."""

    def __init__(self, settings: ChunkedSettings, model: ThinkActPolicy, control_dt: float) -> None:
        assert settings.dataset
        wanted = shapes(model.observation_space)
        dataset = Dataset(settings.dataset, settings.rename, (wanted["image"] or (0,))[0])
        if abs(dataset.fps * control_dt - 1) > 0.01:
            raise UserError(
                f"{dataset.root} has {dataset.fps:g} frames a second, but the env takes "
                f"{1 / control_dt:g} steps. Give a dataset of the env's rate."
            )
        _require_columns(dataset, model)
        frames = dataset.load()
        columns, labels = frames.observation, frames.labels
        if "instruction" not in columns:
            texts, which = np.unique(frames.instruction, return_inverse=True)
            columns["instruction"] = np.stack([_tokens(text, dataset, model) for text in texts])[
                which
            ]
        if "chunk" not in labels:
            labels["chunk"] = labels["action"][
                frames.window(np.arange(len(frames)), CHUNK_STEPS)[0]
            ]
        if "reasoning" not in labels and "focus" in labels and model.settings.think:
            message = f"{dataset.root} has no reasoning, so the policy will not learn to write it."
            warnings.warn(message, SimgymWarning, stacklevel=1)
        kept = labels.keys() & {"chunk", "reasoning", *PLAN_LABELS}
        steps = frames.columns["frame_index"]
        self.frames: Record = {
            name: columns[name].astype(kind, copy=False) for name, kind in PARTS.items()
        }
        self.frames |= {name: _narrowed(labels[name]) for name in sorted(kept)}
        self.frames |= {"age": steps, "fresh": steps == 0}
        for name in ("proprio", "chunk"):
            if not np.isfinite(self.frames[name]).all():
                raise UserError(f"{dataset.root}: NaN or infinity in {name}.")
        if np.abs(self.frames["chunk"]).max() > 1.001:
            raise UserError(f"{dataset.root}: actions must be the env's, from -1 to 1.")
        self._round = settings.num_envs * settings.rollout_steps

    def round(self, expert_share: float) -> tuple[Record, Array]:
        return self.frames, torch.randint(len(self.frames["age"]), (self._round,)).numpy()

    def drain(self) -> dict[str, float]:
        return {}

    def get_state(self) -> dict[str, Any]:
        return {}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """There is none but torch's random state, which the run keeps."""


def _require_columns(dataset: Dataset, model: ThinkActPolicy) -> None:
    if not len(dataset):
        raise UserError(f"{dataset.root}: there is no episode to learn from.")
    first = dataset[0]
    found = first.observation | ({"action": first.action} if "action" in first.columns else {})
    wanted = shapes(model.observation_space) | {"action": model.action_space.shape}
    for name, shape in wanted.items():
        if name not in found and name != "instruction":
            raise UserError(
                f"{dataset.root} has no {name}, only {', '.join(found)}. "
                "trainer.rename gives its columns other names."
            )
        if name in found and found[name].shape[1:] != shape:
            raise UserError(
                f"{dataset.root}: {name} has shape {found[name].shape[1:]}, and not {shape}."
            )


def _tokens(text: str, dataset: Dataset, model: ThinkActPolicy) -> Array:
    vocabulary, limit = model.label_spec["instruction"]["vocabulary"], model.sizes.instruction
    words = plain_words(text)
    for word in set(words) - set(vocabulary):
        raise UserError(f"{dataset.root}: {unknown('word in a task:', word, vocabulary[1:])}")
    if len(words) > limit:
        raise UserError(f"{dataset.root}: the task {text!r:.60} has over {limit} words.")
    return np.array([*map(vocabulary.index, words), *[0] * (limit - len(words))])


def _narrowed(values: Array) -> Array:
    return values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values
