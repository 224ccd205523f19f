"""Frames from a dataset folder."""

import json
from collections.abc import Collection
from pathlib import Path

import numpy as np
import torch

from simgym.adapters.making import task_in
from simgym.datasets import Dataset, Frames
from simgym.datasets.metadata import read_source
from simgym.errors import UserError, errors_prefixed
from simgym.inputs.hashes import inputs_of, record, require_unchanged
from simgym.policies.fit import unmet
from simgym.policies.imitation import Batch, ImitationHooks
from simgym.utils.arrays import Array, Columns
from simgym.utils.envs import AnyEnv, AnyVectorEnv
from simgym.utils.spaces import split
from simgym.utils.text import tokens_of

from .settings import ImitationSettings
from .source import Source, with_chunks

_IGNORED_SETTINGS = ("image_size", "obs", "depth", "segmentation")
"""These decide which parts there are and their shapes, which are checked part by part."""


class DatasetSource(Source):
    """Holds the whole dataset in memory. Square images are stretched to the model's size."""

    def __init__(
        self, settings: ImitationSettings, env: AnyVectorEnv, hooks: ImitationHooks
    ) -> None:
        assert settings.dataset
        self.hooks, self.model, space = hooks, hooks.model, hooks.model.observation_space
        self.parts = split(space, space)
        images = [part.shape for part in self.parts.values() if len(part.shape) == 3]
        side = next((height for height, width, _ in images if height == width), None)
        self.dataset = dataset = Dataset(settings.dataset, settings.rename, side)
        if hooks.horizon and abs(dataset.fps * hooks.control_dt - 1) > 0.01:
            raise UserError(
                f"{dataset.root} has {dataset.fps:g} frames a second, but the env takes "
                f"{1 / hooks.control_dt:g} steps. Give a dataset of the env's rate."
            )
        if hooks.horizon or images:
            ignored = _IGNORED_SETTINGS + ("action",) * (not hooks.horizon)
            require_same_settings(dataset.root, env, but=ignored)
        if not len(dataset):
            raise UserError(f"{dataset.root}: there is no episode to learn from.")
        self._checked(dataset[0])  # a mistake shows before the long wait
        self.frames = self._checked(dataset.load())
        hooks.check_labels(self.frames.labels, dataset.root)
        self._size = settings.num_envs * settings.rollout_steps

    def round(self, expert_share: float) -> tuple[Batch[Array], Array]:
        return self.frames, torch.randint(len(self.frames.action), (self._size,)).numpy()

    def _checked(self, episodes: Frames) -> Batch[Array]:
        """Return whole episodes as the model takes them, or refuse them."""
        hooks, found, spec = self.hooks, episodes.observation, self.model.label_spec
        if "instruction" in self.parts and self._reads_texts(found):
            found["instruction"] = self._tokens(episodes.instruction)
        obs = {}
        for name, part in self.parts.items():
            column = name or ("image" if len(part.shape) == 3 else "proprio")
            obs[name] = self._column(found, column, part.shape).astype(part.dtype, copy=False)
        space = self.model.action_space
        self._column(episodes.columns, "action", space.shape if hooks.horizon else None)
        labels = episodes.labels
        for name in (*hooks.required_labels, *labels.keys() & set(hooks.optional_labels)):
            labels[name] = self._column(labels, name, tuple(spec[name]["shape"]))
        age = episodes.columns["frame_index"]
        labels |= {"age": age, "fresh": age == 0}
        frames = with_chunks(obs, labels, np.ones(len(age), bool), hooks.horizon)
        low, high = space.low - 1e-3, space.high + 1e-3
        if hooks.horizon and not ((low <= frames.action) & (frames.action <= high)).all():
            raise UserError(
                f"{self.dataset.root}: actions must be the env's, from {space.low.min():g} to "
                f"{space.high.max():g}."
            )
        return frames

    def _column(self, found: Columns, name: str, shape: tuple[int, ...] | None) -> Array:
        root = self.dataset.root
        if name not in found:
            raise UserError(
                f"{root} has no {name}, only {', '.join(found)}. Collect it from this env, or give "
                "its columns other names with trainer.rename."
            )
        column, stored = found[name], found[name].shape[1:]
        if shape is not None and (stored or (1,)) != (shape or (1,)):
            raise UserError(f"{root}: {name} has shape {stored}, and not {shape}.")
        if column.dtype.kind == "f" and not np.isfinite(column).all():
            raise UserError(f"{root}: NaN or infinity in {name}.")
        return column if shape is None else column.reshape(len(column), *shape)

    def _reads_texts(self, found: Columns) -> bool:
        """The tasks' text wins over recorded tokens, since LeRobot rewords only the text. An env
        that states no instruction has its id there."""
        source = read_source(self.dataset.root)
        unstated = source and list(self.dataset.tasks.values()) == [source.env]
        readable = "vocabulary" in self.model.label_spec.get("instruction", {})
        return readable and not (unstated and "instruction" in found)

    def _tokens(self, instructions: Array) -> Array:
        spec = self.model.label_spec["instruction"]
        texts, which = np.unique(instructions, return_inverse=True)
        with errors_prefixed(self.dataset.root):
            tokens = np.stack([tokens_of(t, spec["vocabulary"], spec["shape"][0]) for t in texts])
        return np.asarray(tokens[which])


def require_same_settings(root: Path, env: AnyEnv, but: Collection[str]) -> None:
    """Refuse a dataset that was collected under other values of the settings that travel with a
    policy, which would then claim the env's. `but` names those that the trainer does not feel."""
    source, task = read_source(root), task_in(env)
    if not source or task is None:
        return
    keys = [key for key in task.travelling_settings() if key not in but]
    files = {key: one for key, one in source.inputs.items() if key.removeprefix("env.") in keys}
    named = {key: one for key, one in inputs_of(task.settings, "env.").items() if key in files}
    require_unchanged(files, record(named), root, "Give the files that it was collected with.")
    own = task.settings.model_dump(
        mode="json", include={k for k in keys if f"env.{k}" not in files}
    )
    for key, ours, theirs in unmet(own, source.settings):
        raise UserError(
            f"{root} was collected with env.{key}={json.dumps(theirs):.200}, but the env has "
            f"{json.dumps(ours)}. Train with the dataset's setting, or collect with the env's."
        )
