"""Frames from a dataset folder."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from simgym.dagger import Record
from simgym.datasets import Dataset
from simgym.datasets.fit import require_same_settings
from simgym.errors import UserError
from simgym.policies.planner.answer import BEHAVIOURS, LABELS
from simgym.policies.planner.model import PlannerPolicy
from simgym.utils.envs import AnyVectorEnv
from simgym.utils.spaces import shapes

from .features import encode
from .settings import DiffusionSettings

_HELPFUL = ("road", "sightings", "traits")
_WORDS = ("explanation", *BEHAVIOURS)


class Recordings:
    """The whole dataset is held in memory."""

    def __init__(
        self, settings: DiffusionSettings, env: AnyVectorEnv, model: PlannerPolicy, threads: int
    ) -> None:
        assert settings.dataset
        dataset, self.model = Dataset(settings.dataset, settings.rename), model
        if not len(dataset):
            raise UserError(f"{dataset.root}: there is no episode to learn from.")
        first = dataset[0]
        labels = [*LABELS, *(name for name in _HELPFUL if name in first.labels)]
        wanted = shapes(model.observation_space)
        wanted |= {name: tuple(model.label_spec[name]["shape"]) for name in labels}
        _require_columns(dataset, first.observation | first.labels, wanted)
        if "image" in model.parts:  # it learns from labels, so the form of the action is free
            require_same_settings(dataset.root, env, but=["action"])
        loaded = dataset.load()
        columns = loaded.observation | loaded.labels
        self.frames: Record = {}
        for name, shape in wanted.items():
            column = columns[name].reshape(-1, *shape or ())
            if column.dtype.kind == "f" and not np.isfinite(column).all():
                raise UserError(f"{dataset.root}: NaN or infinity in {name}.")
            most = len(model.label_spec[name]["vocabulary"]) - 1 if name in _WORDS else 1
            if name in LABELS[:-1] and not np.isin(column, range(most + 1)).all():
                raise UserError(f"{dataset.root}: {name} must be whole numbers from 0 to {most}.")
            kind = np.int64 if name in LABELS[:-1] else model.parts.get(name, np.float32)
            self.frames[name] = column.astype(kind, copy=False)
        self._round, self._threads = settings.num_envs * settings.rollout_steps, threads

    def round(self, expert_share: float) -> Record:
        rows = torch.randint(len(self.frames["ego"]), (self._round,))
        frames = {name: column[rows.numpy()] for name, column in self.frames.items()}
        return frames | {"features": encode(self.model, frames, self._threads)}

    def drain(self) -> dict[str, float]:
        return {}

    def get_state(self) -> dict[str, Any]:
        return {}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """There is none but torch's random state, which the run keeps."""


def _require_columns(dataset: Dataset, found: Record, wanted: Mapping[str, Any]) -> None:
    for name, shape in wanted.items():
        if name not in found:
            raise UserError(
                f"{dataset.root} has no {name}, only {', '.join(found)}. Collect it from "
                "simgym/Drive-v0, or give its columns other names with trainer.rename."
            )
        if (found[name].shape[1:] or (1,)) != (shape or (1,)):
            raise UserError(
                f"{dataset.root}: {name} has shape {found[name].shape[1:]}, and not {shape}."
            )
