"""Behaviour cloning in rounds: gather frames, and learn from each of them once."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from simgym import ranks
from simgym.dagger import Record
from simgym.devices import retain_freed_memory
from simgym.errors import UserError
from simgym.policies.model import Model
from simgym.policies.thinkact.model import ThinkActPolicy
from simgym.policies.visuomotor import VisuomotorPolicy
from simgym.runs.experiment import Experiment
from simgym.trainers.logs import means
from simgym.trainers.optim.soap import Soap
from simgym.training import Trainer, Training
from simgym.utils.arrays import Array
from simgym.utils.envs import AnyVectorEnv, control_dt

from .lesson import Lesson
from .measures import Losses
from .practice import Practice
from .recordings import Recordings
from .settings import ChunkedSettings
from .think_lesson import ThinkLesson

_WARM_UP, _DAGGER_FROM, _DECAY_FROM = 0.02, 0.25, 0.4
"""As shares of `max_steps`."""


class ChunkedTrainer(Trainer):
    """Clones the expert or a dataset into a policy that acts in chunks, with noise and DAgger."""

    Settings = ChunkedSettings
    data_parallel = True

    def __init__(
        self, settings: ChunkedSettings, env: AnyVectorEnv, model: Model, seed: int
    ) -> None:
        if isinstance(model, ThinkActPolicy):
            self.lesson: Lesson = ThinkLesson(model, settings, control_dt(env))
        elif isinstance(model, VisuomotorPolicy):
            self.lesson = Lesson(model)
        else:
            name = type(model).__name__
            raise UserError(f"The chunked trainer trains thinkact or visuomotor, not {name}.")
        self.settings, self.env, self.model = settings, env, model
        self.optimiser = Soap(model.parameters(), settings.learning_rate, kernels=True)

    def plan(self, experiment: Experiment) -> None:
        self.source = (
            Recordings(self.settings, self.lesson, self.env)
            if self.settings.dataset
            else Practice(self.settings, self.env, self.lesson, experiment)
        )

    def run(self, training: Training) -> None:
        lesson = self.lesson
        retain_freed_memory()
        while training.running:
            frames, rows = self.source.round(self._expert_share(training.steps))
            if not self.model.normaliser.count:
                lesson.normalise(frames, rows)
            scalars = means(self._learn(training, frames, rows))
            lesson.illustrate(frames, rows, training.board, training.steps + len(rows))
            training.advance(len(rows), scalars | self.source.drain())

    def _learn(self, training: Training, frames: Record, rows: Array) -> Iterator[Losses]:
        settings = self.settings
        count = max(1, round(min(ranks.numbers(len(rows))) / settings.batch_size))
        for number, batch in enumerate(self.lesson.batches(frames, rows, count)):
            self._set_learning_rate(training.steps + number * settings.batch_size * ranks.count)
            losses, figures = self.lesson.losses(batch, number)
            total = torch.stack(list(losses.values())).sum()
            training.apply_gradients(total, self.optimiser, settings.max_gradient_norm)
            yield figures | {f"loss/{name}": loss for name, loss in losses.items()}

    def _expert_share(self, steps: int) -> float:
        shape = (_DAGGER_FROM, 2 * _DAGGER_FROM), (1, self.settings.expert_share)
        return float(np.interp(steps / self.settings.max_steps, *shape))

    def _set_learning_rate(self, steps: int) -> None:
        shape = (0, _WARM_UP, _DECAY_FROM, 1), (0.1, 1, 1, 0.02)
        share = float(np.interp(steps / self.settings.max_steps, *shape))
        self.optimiser.param_groups[0]["lr"] = share * self.settings.learning_rate

    def get_state(self) -> dict[str, Any]:
        return {"source": self.source.get_state(), "optimiser": self.optimiser.state_dict()}

    def set_state(self, state: dict[str, Any]) -> None:
        self.source.set_state(state["source"])
        self.optimiser.load_state_dict(state["optimiser"])
