"""Behaviour cloning in rounds: gather frames, and learn from each of them once."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from simgym.arrays import Array
from simgym.dagger import Record
from simgym.devices import retain_freed_memory
from simgym.errors import UserError
from simgym.experiment import Experiment
from simgym.policies.model import Model
from simgym.policies.thinkact.model import ThinkActPolicy
from simgym.policies.thinkact.plan import PLAN_LABELS
from simgym.tasks import AnyVectorEnv, control_dt
from simgym.training import Trainer, Training

from ..soap import Soap
from .act_losses import chunk_loss, percept_losses, reflex_losses
from .measures import Losses
from .plans import add_plans, brief, older_plans
from .practice import Practice
from .recordings import Recordings
from .samples import sample_reasoning
from .settings import ChunkedSettings
from .think_losses import think_losses
from .variations import recolour, reword

_WARM_UP, _DAGGER_FROM, _DECAY_FROM = 0.02, 0.25, 0.4
"""As shares of `max_steps`."""
_TEXT_EVERY = 2
"""Updates from one that teaches text to the next. Few large batches cost less than many small."""


class ChunkedTrainer(Trainer):
    """Clones the expert or a dataset into the thinkact policy, with noise and DAgger."""

    Settings = ChunkedSettings

    def __init__(
        self, settings: ChunkedSettings, env: AnyVectorEnv, model: Model, seed: int
    ) -> None:
        if not isinstance(model, ThinkActPolicy):
            raise UserError(f"The chunked trainer trains thinkact, not {type(model).__name__}.")
        self.settings, self.env, self.model = settings, env, model
        self.optimiser = Soap(model.parameters(), settings.learning_rate, kernels=True)

    def plan(self, experiment: Experiment) -> None:
        self.source = (
            Recordings(self.settings, self.model, control_dt(self.env))
            if self.settings.dataset
            else Practice(self.settings, self.env, self.model, experiment)
        )

    def run(self, training: Training) -> None:
        settings, model = self.settings, self.model
        retain_freed_memory()
        while training.running:
            frames, rows = self.source.round(self._expert_share(training.steps))
            if not model.normaliser.count:
                model.normaliser.update(torch.from_numpy(frames["proprio"][rows]).to(model.device))
            logs: dict[str, list[Tensor]] = defaultdict(list)
            for number, batch in enumerate(self._batches(frames, rows)):
                self._set_learning_rate(training.steps + number * settings.batch_size)
                losses, figures = self._losses(batch, with_text=number % _TEXT_EVERY == 0)
                total = torch.stack(list(losses.values())).sum()
                training.apply_gradients(total, self.optimiser, settings.max_gradient_norm)
                for tag, value in (figures | {f"loss/{k}": v for k, v in losses.items()}).items():
                    logs[tag].append(value.detach())
            scalars = {tag: float(torch.stack(values).mean()) for tag, values in logs.items()}
            if model.settings.think and "reasoning" in frames:
                sample = sample_reasoning(model, frames, rows[-1])
                training.board.text("reasoning", sample, training.steps + len(rows))
            training.advance(len(rows), scalars | self.source.drain())

    def _expert_share(self, steps: int) -> float:
        shape = (_DAGGER_FROM, 2 * _DAGGER_FROM), (1, self.settings.expert_share)
        return float(np.interp(steps / self.settings.max_steps, *shape))

    def _set_learning_rate(self, steps: int) -> None:
        shape = (0, _WARM_UP, _DECAY_FROM, 1), (0.1, 1, 1, 0.02)
        share = float(np.interp(steps / self.settings.max_steps, *shape))
        self.optimiser.param_groups[0]["lr"] = share * self.settings.learning_rate

    def _batches(self, frames: Record, rows: Array) -> Iterator[dict[str, Tensor]]:
        """Every row once. Think takes a batch's first rows, so the fresh scenes are put there."""
        planned = all(name in frames for name in PLAN_LABELS)
        if planned and "plan" not in frames:
            add_plans(frames, self.model.sizes)
        rows = rows[torch.randperm(len(rows)).numpy()]
        rows = rows[np.argsort(~frames["fresh"][rows], kind="stable")]
        count = max(1, round(len(rows) / self.settings.batch_size))
        for some in (rows[start::count] for start in range(count)):
            front = self._thinkers(len(some))
            some[:front] = some[torch.randperm(front).numpy()]
            batch = {name: column[some] for name, column in frames.items()}
            if planned:
                batch["older_plan"] = older_plans(frames, some, control_dt(self.env))
            yield {name: torch.from_numpy(v).to(self.model.device) for name, v in batch.items()}

    def _thinkers(self, rows: int) -> int:
        return max(1, round(rows * self.settings.think_share))

    def _losses(
        self, batch: dict[str, Tensor], with_text: bool
    ) -> tuple[Losses, dict[str, Tensor]]:
        """The losses, and other figures for the logs."""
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

    def get_state(self) -> dict[str, Any]:
        return {"source": self.source.get_state(), "optimiser": self.optimiser.state_dict()}

    def set_state(self, state: dict[str, Any]) -> None:
        self.source.set_state(state["source"])
        self.optimiser.load_state_dict(state["optimiser"])
