"""How the imitation trainer teaches a think/act policy that has a vision-language backbone."""

from collections.abc import Iterator
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor

from simgym import ranks
from simgym.policies.imitation import MAIN_GROUP, Batch, Group, Round, Update

from .free_hooks import FreeHooks
from .vlm import lessons

_WHOLE_SHARE = 1 / 8
"""The share of the batches that show the scene image at its full size."""


class BackboneHooks(FreeHooks):
    """The backbone learns from each round's reset frames, with several orders about each."""

    longest_side = 400

    def __init__(self, model: Any, settings: Any, control_dt: float) -> None:
        super().__init__(model, settings, control_dt)
        self.reset_frames = self.own.fresh_scenes
        if MAIN_GROUP not in self.groups and model.device.type == "cpu":
            self.shards = torch.get_num_threads()

    def _lesson_groups(self) -> dict[str, Group]:
        return {"backbone": Group(self.model.orders, self.own.backbone_learning_rate)}

    def _lesson_updates(self, data: Round, random: Random) -> Iterator[Update]:
        model, frames, size = self.model, data.frames, self.own.backbone_scenes
        rows = data.rows[frames.labels["fresh"][data.rows]]
        rows = rows[self._exercises.shown(frames.labels, rows).any(1)]
        rows = rows[torch.randperm(len(rows)).numpy()]
        batches = ranks.in_step(np.array_split(rows, max(1, len(rows) // size)) * (len(rows) > 0))
        for done, some in enumerate(batches):
            chosen, written = frames.take(some), random.randrange(lessons.GROUPS)
            columns, traits = chosen.obs | chosen.labels, model.label_spec["traits"]
            made = lessons.exercise(model.orders, self._exercises, columns, traits, random)
            labels = {name: column.to(model.device) for name, column in made.items()}
            options = {"summarised": random.random() > _WHOLE_SHARE, "written": written}
            nothing = torch.zeros(len(some), 0)
            batch = Batch({}, nothing, nothing, labels, options)
            yield Update(batch, "backbone", done / len(batches) * len(data.rows))

    def compute_loss(self, batch: Batch[Tensor]) -> Any:
        if "written" in batch.options:
            return lessons.losses(self.model.orders, batch.labels, **batch.options)
        return super().compute_loss(batch)
