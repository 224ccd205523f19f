"""Behaviour cloning in rounds: gather frames, and learn from each of them once."""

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
from .act_losses import Losses, chunk_loss, reflex_losses, sight_losses
from .plans import add_plans, brief, older_plans
from .practice import Practice
from .settings import ChunkedSettings
from .think_losses import think_losses

_WARM_UP, _DAGGER_FROM, _DECAY_FROM = 0.02, 0.25, 0.4
"""As shares of `max_steps`."""
_TEXT_EVERY = 2
"""Updates from one that teaches text to the next. Few large batches cost less than many small."""
_SWAPPED_FILLERS = 0.2
_CHUNK_WEIGHT = 6.0


class ChunkedTrainer(Trainer):
    """Clones the expert or a dataset into the thinkact policy, with noise and DAgger."""

    Settings = ChunkedSettings

    def __init__(self, settings: ChunkedSettings, env: AnyVectorEnv, model: Model, seed: int) -> None:
        if not isinstance(model, ThinkActPolicy):
            raise UserError(f"The chunked trainer trains thinkact, not {type(model).__name__}.")
        self.settings, self.env, self.model = settings, env, model
        self.optimiser = Soap(model.parameters(), settings.learning_rate)

    def plan(self, experiment: Experiment) -> None:
        self.source = Practice(self.settings, self.env, self.model, experiment)

    def run(self, training: Training) -> None:
        settings, model = self.settings, self.model
        retain_freed_memory()
        while training.running:
            guided = (_DAGGER_FROM, 2 * _DAGGER_FROM), (1, settings.expert_share)
            frames, rows = self.source.round(float(np.interp(training.steps / settings.max_steps, *guided)))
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
            training.advance(len(rows), scalars | self.source.drain())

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

    def _losses(self, batch: dict[str, Tensor], with_text: bool) -> tuple[Losses, dict[str, Tensor]]:
        model, act, proprio = self.model, self.model.act, batch["proprio"]
        body, pose = model.normaliser(proprio), proprio[:, model.sizes.pose]
        cells, view = act.see(batch["wrist_image"])
        losses: Losses = {}
        figures: dict[str, Tensor] = {}
        if model.settings.think:
            count = self._thinkers(len(proprio))
            some = {name: column[:count] for name, column in batch.items()}
            some["instruction"] = self._reworded(some["instruction"])
            share = self.settings.text_share * _TEXT_EVERY * with_text * ("reasoning" in batch)
            texts = min(count, int(np.ceil(count * share)))
            losses, figures = think_losses(model, some, view[:count], body[:count], texts)
        else:
            words = self._reworded(batch["instruction"])
            plan, heat = model.reflex(batch["image"], view, body, words, model.centre)
        if "plan" not in batch:  # then only the actions can teach the planner
            percept = act.locate(batch["image"], cells, view, body, pose, plan)
            return {"act/chunk": chunk_loss(act, percept.features, batch["chunk"], batch["valid"])}, {}
        if not model.settings.think:
            losses = reflex_losses(plan, heat, model.reflex.centres, batch)
        given = brief(batch, model.sizes)
        percept = act.locate(batch["image"], cells, view, body, pose, given.plan)
        losses["act/chunk"] = _CHUNK_WEIGHT * chunk_loss(act, percept.features, batch["chunk"], given.usable)
        return losses | sight_losses(act, percept, given, batch), figures

    def _reworded(self, instruction: Tensor) -> Tensor:
        """Without its padding, and with some filler words swapped, so that no wording is learned."""
        instruction = instruction[:, : max(2, int((instruction > 0).sum(1).max()))]
        fillers = instruction.new_tensor(self.model.label_spec["instruction"].get("fillers", [0]))
        chosen = (torch.rand(instruction.shape) < _SWAPPED_FILLERS).to(instruction.device)
        others = fillers[torch.randint(len(fillers), instruction.shape)]
        return torch.where(chosen & torch.isin(instruction, fillers), others, instruction)

    def get_state(self) -> dict[str, Any]:
        return {"source": self.source.get_state(), "optimiser": self.optimiser.state_dict()}

    def set_state(self, state: dict[str, Any]) -> None:
        self.source.set_state(state["source"])
        self.optimiser.load_state_dict(state["optimiser"])
