"""How the imitation trainer gathers and batches frames for the think/act policy."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from simgym.errors import warn
from simgym.policies.imitation import Batch, ImitationHooks, Round, Update
from simgym.utils.arrays import Array, Columns

from .augmentation import add_plans, older_plans, recolour, reword
from .control import Controller
from .plan import END, PLAN_LABELS
from .settings import ThinkActTraining

_TEXT_EVERY = 2
"""Every so many updates train the text. A few large batches cost less than many small ones."""


class ThinkActHooks(ImitationHooks):
    """Adds plans and reset frames, and varies the wording and the colours."""

    switches: ClassVar = {"think": PLAN_LABELS}

    def __init__(self, model: Any, settings: Any, control_dt: float) -> None:
        super().__init__(model, settings, control_dt)
        self.own = ThinkActTraining.model_validate(settings, from_attributes=True)
        if wiring := model.wiring:
            self.image_shapes = dict.fromkeys(wiring.images, (wiring.side, wiring.side, 3))
            self.reads_labels = False
        else:
            self.reset_frames = self.own.fresh_scenes

    def policy(self, **changes: Any) -> Controller:
        """Return a controller with no memory, whose settings have `changes`."""
        model = self.model
        settings = model.settings.in_effect().model_dump() | changes
        return Controller(model.run_stage, model.label_spec, settings)

    def check_labels(self, labels: Columns, dataset: Path) -> None:
        if self.model.settings.think and "focus" in labels and "reasoning" not in labels:
            warn(f"{dataset} has no reasoning, so the policy will not learn to write it.")

    def updates(self, data: Round) -> Iterator[Update]:
        labels = data.frames.labels
        if wiring := self.model.wiring:
            some = data.frames.take(data.rows)
            wired = replace(some, obs=wiring.parts(some.obs), action=wiring.to_unit(some.action))
            data = data._replace(frames=wired, rows=np.arange(len(data.rows)))
        elif all(name in labels for name in PLAN_LABELS) and "plan" not in labels:
            add_plans(labels, self.model.sizes)
        yield from super().updates(data)
        if self._writes(labels):
            sample = self._reasoning(data.frames.take(data.rows[-1:]))
            data.board.text("reasoning", sample, data.step)

    def _writes(self, labels: Columns) -> bool:
        return self.model.settings.think and not self.model.orders and "reasoning" in labels

    def batches(self, frames: Batch[Array], rows: Array, count: int) -> Iterator[Batch[Tensor]]:
        """Think learns from a batch's first rows, so the reset frames are put there."""
        model, own, labels = self.model, self.own, frames.labels
        rows = rows[np.argsort(~labels["fresh"][rows], kind="stable")]
        for number in range(count):
            some = rows[number::count]
            think_rows = max(1, round(len(some) * own.think_share))
            some[:think_rows] = some[torch.randperm(think_rows).numpy()]
            with_text = number % _TEXT_EVERY == 0 and self._writes(labels)
            share = own.text_share * _TEXT_EVERY * with_text
            text_rows = min(think_rows, math.ceil(think_rows * share))
            chosen = frames.take(some)
            if "plan" in labels:
                chosen.labels["older_plan"] = older_plans(labels, some, self.control_dt)
            batch = chosen.to(model.device, think_rows=think_rows, text_rows=text_rows)
            if "instruction" in batch.obs:
                reword(batch.obs, model.label_spec)
            if "plan" in labels:
                recolour(batch.obs, batch.labels, model.label_spec, spared=text_rows)
            yield batch

    def _reasoning(self, frame: Batch[Array]) -> str:
        """Return the policy's reasoning on one frame, beside the expert's."""

        def words(columns: Columns, name: str, after: int) -> str:
            vocabulary = self.model.label_spec[name]["vocabulary"]
            return " ".join(vocabulary[token] for token in columns[name][0] if token > after)

        lines = {"instruction": words(frame.obs, "instruction", 0)}
        lines["expert"] = words(frame.labels, "reasoning", END)
        for title, latent in (("text", False), ("latents", True)):
            controller = self.policy(mode="fast", latent_reasoning=latent)
            controller.decide(frame.obs, np.zeros(1))
            lines[title] = controller.verbalise()
        return "\n".join(f"{title:12}{line}" for title, line in lines.items())
