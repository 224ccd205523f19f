"""What the thinkact policy learns from a batch."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from simgym.dagger import Record
from simgym.output.tensorboard import Board
from simgym.policies.thinkact.control import PARTS, Controller
from simgym.policies.thinkact.model import ThinkActPolicy
from simgym.policies.thinkact.plan import PLAN_LABELS
from simgym.policies.thinkact.settings import CHUNK_STEPS
from simgym.utils.arrays import Array

from .act_losses import chunk_loss, percept_losses, reflex_losses
from .lesson import Lesson
from .measures import Losses
from .plans import add_plans, brief, older_plans
from .samples import sample_reasoning
from .settings import ChunkedSettings
from .think_losses import think_losses
from .variations import recolour, reword

_TEXT_EVERY = 2
"""Updates from one that teaches text to the next. Few large batches cost less than many small."""


class ThinkLesson(Lesson):
    labels = ("reasoning", *PLAN_LABELS)
    glances = True
    horizon = CHUNK_STEPS

    def __init__(self, model: ThinkActPolicy, settings: ChunkedSettings, control_dt: float) -> None:
        self.model: ThinkActPolicy = model
        self.parts, self.settings, self.control_dt = PARTS, settings, control_dt

    def policy(self) -> Controller:
        model = self.model
        return Controller(model.run_stage, model.label_spec, model.settings.model_dump())

    def normalise(self, frames: Record, rows: Array) -> None:
        self.model.normaliser.update(
            torch.from_numpy(frames["proprio"][rows]).to(self.model.device)
        )

    def illustrate(self, frames: Record, rows: Array, board: Board, step: int) -> None:
        if self.model.settings.think and "reasoning" in frames:
            board.text("reasoning", sample_reasoning(self.model, frames, rows[-1]), step)

    def batches(self, frames: Record, rows: Array, count: int) -> Iterator[dict[str, Tensor]]:
        """Every row once. Think takes a batch's first rows, so the fresh scenes are put there."""
        planned = all(name in frames for name in PLAN_LABELS)
        if planned and "plan" not in frames:
            add_plans(frames, self.model.sizes)
        rows = rows[torch.randperm(len(rows)).numpy()]
        rows = rows[np.argsort(~frames["fresh"][rows], kind="stable")]
        for some in (rows[start::count] for start in range(count)):
            front = self._thinkers(len(some))
            some[:front] = some[torch.randperm(front).numpy()]
            batch = {name: column[some] for name, column in frames.items()}
            if planned:
                batch["older_plan"] = older_plans(frames, some, self.control_dt)
            yield self.tensors(batch)

    def _thinkers(self, rows: int) -> int:
        return max(1, round(rows * self.settings.think_share))

    def losses(self, batch: dict[str, Tensor], number: int) -> tuple[Losses, dict[str, Tensor]]:
        with_text = number % _TEXT_EVERY == 0
        reword(batch, self.model.label_spec)
        if "plan" not in batch:
            return {"act/chunk": self._unplanned_loss(batch)}, {}
        model, act, proprio = self.model, self.model.act, batch["proprio"]
        body = model.normaliser(proprio)
        count = self._thinkers(len(proprio))
        share = self.settings.text_share * _TEXT_EVERY * with_text * ("reasoning" in batch)
        texts = min(count, math.ceil(count * share)) * model.settings.think
        recolour(batch, model.label_spec, spared=texts)
        cells, view = act.see(batch["wrist_image"])
        if model.settings.think:
            some = {name: column[:count] for name, column in batch.items()}
            losses, figures = think_losses(model, some, view[:count], body[:count], texts)
        else:
            plan, heat = model.reflex(
                batch["image"], view, body, batch["instruction"], model.centre
            )
            losses, figures = reflex_losses(plan, heat, model.reflex.centres, batch), {}
        given = brief(batch, model.sizes)
        percept = model.locate(batch["image"], cells, view, proprio, given.plan)
        losses["act/chunk"] = chunk_loss(act, percept.features, batch["chunk"], given.usable)
        return losses | percept_losses(act, percept, given, batch), figures

    def _unplanned_loss(self, batch: dict[str, Tensor]) -> Tensor:
        """With actions as the only labels, the plan is the model's own. A trained Think is left
        as it is, and so is all that it relies on."""
        model, proprio = self.model, batch["proprio"]
        with torch.set_grad_enabled(not model.settings.think):
            cells, view = model.act.see(batch["wrist_image"])
            plan = model.make_plan(batch["image"], view, proprio, batch["instruction"])
            features = model.locate(batch["image"], cells, view, proprio, plan).features
        return chunk_loss(model.act, features, batch["chunk"], torch.ones_like(batch["fresh"]))
