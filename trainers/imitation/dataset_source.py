"""Frames from a dataset."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import torch

from simgym.adapters.making import task_in
from simgym.datasets import Dataset, Frames
from simgym.datasets.frame_cache import mapped_features, mapped_pictures
from simgym.datasets.metadata import read_source
from simgym.errors import UserError, errors_prefixed, warn
from simgym.inputs.hashes import inputs_of, record, require_unchanged
from simgym.lerobot.names import ACTION, LABEL, part_of
from simgym.policies.fit import unmet
from simgym.policies.imitation import FEATURES, Batch, ImitationHooks
from simgym.utils.arrays import Array, Columns
from simgym.utils.envs import AnyEnv, AnyVectorEnv
from simgym.utils.spaces import TEXT, holds_text, split
from simgym.utils.text import text_part, tokens_of

from .held_out import HeldOut, choose_held_out
from .recorded import TARGETS, Recorded, open_dataset, part_columns
from .settings import ImitationSettings
from .source import Source, with_chunks

_HELD_OUT = 0.1
_IGNORED_SETTINGS = ("image_size", "obs", "depth", "segmentation")
"""These decide which parts there are and their shapes, which are checked part by part."""


class DatasetSource(Source):
    """Holds a dataset's numbers in memory, and maps its images from the cache of decoded frames.

    Only the columns that the model reads are opened. Images are stretched to the model's size.
    """

    def __init__(
        self, settings: ImitationSettings, env: AnyVectorEnv, hooks: ImitationHooks
    ) -> None:
        assert settings.dataset
        self.hooks, self.model, space = hooks, hooks.model, hooks.model.observation_space
        self.parts = split(space, space)
        images = [part.shape for part in self.parts.values() if len(part.shape) == 3]
        self.dataset = dataset = open_dataset(settings.dataset, settings.rename)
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
        self._columns = self._find_columns()
        reader, lengths = self._reader(), [episode["length"] for episode in dataset.episodes]
        reader.require_files()
        self._checked(reader[0], lengths[:1])  # a mistake shows before the long wait
        pictures = [name for name in reader.shapes if dataset.features[name].is_picture]
        numbers = reader.only(name for name in reader.shapes if name not in pictures).load()
        numbers.columns.update(mapped_pictures(reader, pictures))
        self.frames = self._checked(numbers, lengths)
        for name, encoder in hooks.encoders.items():
            if (column := self._columns[name]) in pictures:
                features = mapped_features(reader, column, numbers.columns[column], *encoder)
                self.frames.labels[FEATURES + name] = features
        hooks.check_labels(self.frames.labels, dataset.root)
        self._size = settings.num_envs * settings.rollout_steps

        usual = _HELD_OUT if isinstance(env, Recorded) else 0
        share = usual if settings.held_out is None else settings.held_out
        is_held_out = choose_held_out(len(dataset), share * bool(hooks.horizon)).repeat(lengths)
        self._rows = np.flatnonzero(~is_held_out)
        if not len(self._rows):
            raise UserError(f"{dataset.root}: there is no frame to learn from.")
        if is_held_out.any():
            self.held_out = HeldOut(self.frames, np.flatnonzero(is_held_out))
        elif share:
            warn(f"{dataset.root} has no episode to spare, so nothing is validated.")

    def round(self, expert_share: float) -> tuple[Batch[Array], Array]:
        return self.frames, self._rows[torch.randint(len(self._rows), (self._size,)).numpy()]

    def _find_columns(self) -> dict[str, str]:
        """Return the column of each part that the model reads, but for one that is made of text."""
        found, columns = part_columns(self.dataset), {}
        for name, part in self.parts.items():
            if not (holds_text(name, part) or (name == "instruction" and self._reads_texts(found))):
                wanted = name or ("image" if len(part.shape) == 3 else "proprio")
                self._require(found, wanted)
                columns[name] = found[wanted]
        return columns

    def _reader(self) -> Dataset:
        dataset, hooks = self.dataset, self.hooks
        self._require(dataset.shapes, ACTION)
        shapes = {
            column: (*hooks.image_shapes.get(name, self.parts[name].shape)[:2], 3)
            for name, column in self._columns.items()
            if dataset.features[column].is_picture and len(self.parts[name].shape) == 3
        }
        labels = [name for name in dataset.shapes if name.startswith(LABEL) and hooks.reads_labels]
        targets = [name for name in TARGETS if name in dataset.shapes]
        return dataset.only([*self._columns.values(), *targets, *labels], **shapes)

    def _checked(self, episodes: Frames, lengths: Sequence[int]) -> Batch[Array]:
        """Return whole episodes of these `lengths` as the model takes them, or refuse them."""
        hooks, spec, obs = self.hooks, self.model.label_spec, {}
        for name, part in self.parts.items():
            if column := self._columns.get(name):
                is_picture = self.dataset.features[column].is_picture
                shape = hooks.image_shapes.get(name, part.shape) if is_picture else part.shape
                values = self._column(episodes.observation, part_of(column), shape)
            else:
                values = self._encoded(episodes.instruction, name)
            obs[name] = values.astype(part.dtype, copy=False)
        space = self.model.action_space
        self._column(episodes.columns, "action", space.shape if hooks.horizon else None)
        labels = episodes.labels
        for name in (*hooks.required_labels, *labels.keys() & set(hooks.optional_labels)):
            labels[name] = self._column(labels, name, tuple(spec[name]["shape"]))
        age = np.concatenate([np.arange(length) for length in lengths])
        labels |= {"age": age, "fresh": age == 0}
        frames = with_chunks(obs, labels, np.ones(len(age), bool), hooks.horizon)
        low, high = space.low - 1e-3, space.high + 1e-3
        if hooks.horizon and not ((low <= frames.action) & (frames.action <= high)).all():
            raise UserError(
                f"{self.dataset.root}: actions must be the env's, from {space.low.min():g} to "
                f"{space.high.max():g}."
            )
        return frames

    def _require(self, found: Collection[str], name: str) -> None:
        if name not in found:
            raise UserError(
                f"{self.dataset.root} has no {name}, only {', '.join(found)}. Collect it from this "
                "env, or give its columns other names with trainer.rename."
            )

    def _column(self, found: Columns, name: str, shape: tuple[int, ...] | None) -> Array:
        root = self.dataset.root
        self._require(found, name)
        column, stored = found[name], found[name].shape[1:]
        if shape is not None and (stored or (1,)) != (shape or (1,)):
            raise UserError(f"{root}: {name} has shape {stored}, and not {shape}.")
        if column.dtype.kind == "f" and not np.isfinite(column).all():
            raise UserError(f"{root}: NaN or infinity in {name}.")
        return column if shape is None else column.reshape(len(column), *shape)

    def _reads_texts(self, found: Collection[str]) -> bool:
        """The tasks' text wins over recorded tokens, since LeRobot rewords only the text. An env
        that states no instruction has its id there."""
        source = read_source(self.dataset.root)
        unstated = source and list(self.dataset.tasks.values()) == [source.env]
        readable = "vocabulary" in self.model.label_spec.get("instruction", {})
        return readable and not (unstated and "instruction" in found)

    def _encoded(self, instructions: Array, part: str) -> Array:
        words = self.model.label_spec.get("instruction", {}).get("vocabulary", ())
        encode, length = text_part if part == TEXT else tokens_of, self.parts[part].shape[0]
        texts, which = np.unique(instructions, return_inverse=True)
        with errors_prefixed(self.dataset.root):
            tokens = np.stack([encode(str(text), words, length) for text in texts])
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
