"""How the imitation trainer teaches a think/act policy that reads free language."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from simgym.devices import fast_products
from simgym.errors import UserError
from simgym.policies.imitation import MAIN_GROUP, Batch, Group, Rollout, Round, Update
from simgym.policies.orders import lessons
from simgym.policies.orders.notation import Conclusion
from simgym.utils.arrays import Array, Columns

from .control import Controller
from .free_thinker import FreeThinker
from .hooks import ThinkActHooks

_LOSSES = {
    "reading": lessons.reading_losses,
    "reasoning": lessons.reasoning_losses,
    "writing": lessons.writing_losses,
}
_EXERCISES = 128
"""In a batch."""


class _Coached(FreeThinker):
    """Is told each object's goal by the `task`, so that it can drive before it can read."""

    def __init__(self, task: Any, *arguments: Any) -> None:
        self._task = task
        super().__init__(*arguments)

    def think(self, seen: Columns) -> tuple[Array, Array]:
        self._places, self._goals = self._task.object_pos[..., :2], self._task.object_goal + 1
        return super().think(seen)

    def _parse(self, encoded: Array) -> list[int]:
        return []

    def _conclusion(self, row: int) -> Conclusion:
        places = self.scenes[row].places + np.array([0, self._travel[row]])
        nearest = np.linalg.norm(places[:, None] - self._places[row], axis=2).argmin(1)
        return Conclusion(self._goals[row, nearest], 0 * nearest, 0)


class FreeHooks(ThinkActHooks):
    """Beside the frames, each round has batches of the task's `exercises`."""

    longest_side = 800

    def __init__(self, model: Any, settings: Any, control_dt: float) -> None:
        super().__init__(model, settings, control_dt)
        self.groups = self._lesson_groups()
        if self.own.lessons.motion:
            model.act.wrist.is_rounded = model.think.patches.spot.is_rounded = True
            motion = nn.ModuleList([model.normaliser, model.act, model.think])
            self.groups[MAIN_GROUP] = Group(motion, settings.learning_rate)
        else:
            self.reset_frames = 0
        self._exercises: Any = None

    def _lesson_groups(self) -> dict[str, Group]:
        orders, rate = self.model.orders, self.settings.learning_rate
        parts = {"reading": orders.reader, "reasoning": orders.reasoner, "writing": orders.writer}
        return {
            name: Group(part, rate if name == "reading" else 2 * rate)
            for name, part in parts.items()
            if part and getattr(self.own.lessons, name)
        }

    def rollout(self, task: Any, expert_share: float) -> Rollout:
        self._exercises = self._exercises or task.exercises()
        return super().rollout(task, expert_share if MAIN_GROUP in self.groups else 1.0)

    def driver(self, task: Any) -> Controller:
        controller = self.policy()
        controller.thinker_class = partial(_Coached, task)
        return controller

    def check_labels(self, labels: Columns, dataset: Path) -> None:
        if not self.settings.init_from:
            raise UserError(
                f"With policy.language=free, {dataset} teaches only motion. Give trainer.init_from "
                "a policy that can read, such as arm, or give policy.language=grammar."
            )

    def batches(self, frames: Batch[Array], rows: Array, count: int) -> Iterator[Batch[Tensor]]:
        """With actions as the only labels, each frame has the plan that the policy makes of it."""
        for batch in super().batches(frames, rows, count):
            if "plan" not in batch.labels:
                controller = self.policy()
                obs = {name: part.cpu().numpy() for name, part in batch.obs.items()}
                controller.decide(obs, np.zeros(len(batch.action)))
                batch.options["own_plan"] = batch.action.new_tensor(controller.plans)
            yield batch

    def updates(self, data: Round) -> Iterator[Update]:
        if MAIN_GROUP in self.groups:
            yield from super().updates(data)
        if self._exercises:
            yield from self._lesson_updates(data, Random(int(torch.randint(2**62, ()))))

    def _lesson_updates(self, data: Round, random: Random) -> Iterator[Update]:
        sources = {
            "reading": partial(lessons.reading_batches, languages=self.own.lessons.languages),
            "reasoning": partial(lessons.reasoning_batches, as_text=False),
            "writing": partial(lessons.reasoning_batches, as_text=True),
        }
        for name in (name for name in sources if name in self.groups):
            count, orders = getattr(self.own.lessons, name), self.model.orders
            batches = sources[name](orders, self._exercises, size=_EXERCISES, random=random)
            for number, columns in enumerate(islice(batches, count)):
                labels = {key: one.to(self.model.device) for key, one in columns.items()}
                batch = Batch({}, torch.zeros(0), torch.zeros(0), labels, {"lesson": name})
                yield Update(batch, name, number / count * len(data.rows))

    def compute_loss(self, batch: Batch[Tensor]) -> Any:
        if not (lesson := batch.options.get("lesson")):
            return super().compute_loss(batch)
        # The reasoner's products are too small, and of too many shapes, to gain.
        with nullcontext() if lesson == "reasoning" else fast_products():
            logs = _LOSSES[lesson](self.model.orders, batch.labels)
        return sum(loss for name, loss in logs.items() if name.startswith("loss/")), logs
