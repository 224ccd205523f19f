"""How the imitation trainer teaches a think/act policy that has a vision-language backbone."""

from collections.abc import Iterator
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from simgym import ranks
from simgym.policies.imitation import Batch, Group, Round, Update

from .free_hooks import FreeHooks
from .vlm import lessons

_WHOLE_SHARE = 1 / 12
"""The share of the batches that show the scene image at its full size."""
_VIEWS = 5
"""The scenes that sight learns from, for each that has orders."""
_SIGHT_RATE = 2e-3


class BackboneHooks(FreeHooks):
    """The backbone learns from each round's reset frames, and from typed orders."""

    longest_side = 600

    def __init__(self, model: Any, settings: Any, control_dt: float) -> None:
        super().__init__(model, settings, control_dt)
        self.reset_frames = self.own.fresh_scenes

    def _lesson_groups(self) -> dict[str, Group]:
        orders = self.model.orders
        small = "sight.", "reasoner."
        others = (one for name, one in orders.named_parameters() if not name.startswith(small))
        reasoning = Group(orders.reasoner, 2 * self.settings.learning_rate)
        return ({"reasoning": reasoning} if self.own.lessons.reasoning else {}) | {
            "sight": Group(orders.sight, _SIGHT_RATE),
            "backbone": Group(nn.ParameterList(others), self.own.backbone_learning_rate),
        }

    def _lesson_updates(self, data: Round, random: Random) -> Iterator[Update]:
        yield from super()._lesson_updates(data, random)
        model, frames, size = self.model, data.frames, self.own.backbone_scenes
        rows = data.rows[frames.labels["fresh"][data.rows]]
        rows = rows[self._exercises.shown(frames.labels, rows).any(1)]
        rows = rows[torch.randperm(len(rows)).numpy()]
        palette = torch.tensor(self._exercises.palette)
        count = max(1, len(rows) // (_VIEWS * size))
        batches = ranks.in_step(np.array_split(rows, count) * (len(rows) > 0))
        for number, some in enumerate(batches):
            chosen, done = frames.take(some), number / len(batches) * len(data.rows)
            views = lessons.views(self._exercises, chosen.obs | chosen.labels, random)
            varied = lessons.recoloured(views, model.orders.kinds[0], palette)
            yield Update(self._batch(varied, seeing=True), "sight", done)
            if not self.own.lessons.reading:
                continue
            views = {name: column[:size] for name, column in views.items()}
            orders = lessons.with_orders(model.orders, self._exercises, views, random)
            summarised = random.random() > _WHOLE_SHARE
            yield Update(self._batch(orders, summarised=summarised), "backbone", done)

    def _batch(self, labels: dict[str, Tensor], **options: bool) -> Batch[Tensor]:
        nothing, device = torch.zeros(len(labels["scene"]), 0), self.model.device
        return Batch({}, nothing, nothing, {k: v.to(device) for k, v in labels.items()}, options)

    def compute_loss(self, batch: Batch[Tensor]) -> Any:
        if "seeing" in batch.options:
            return lessons.sight_losses(self.model.orders, batch.labels)
        if "summarised" in batch.options:
            return lessons.order_losses(self.model.orders, batch.labels, **batch.options)
        return super().compute_loss(batch)
