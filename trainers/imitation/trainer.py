"""Imitation in rounds: gather frames from a source, and step on the model's own loss."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from simgym.devices import retain_freed_memory, torch_threads
from simgym.errors import UserError
from simgym.policies.imitation import Batch, ImitationHooks, Round, Update, hooks_of
from simgym.policies.losses import Losses, means
from simgym.runs.experiment import Experiment
from simgym.training import Trainer, Training
from simgym.utils.arrays import Array
from simgym.utils.envs import AnyVectorEnv, control_dt

from ..optim.schedules import Schedule, ScheduledOptimiser
from ..optim.soap import Soap
from ..shards import set_gradients
from .dagger_source import DaggerSource
from .dataset_source import DatasetSource
from .settings import ChunkedSettings, DiffusionSettings, ImitationSettings
from .source import Source


class ImitationLoop(NamedTuple):
    """The one loop of imitation, which the router trainer also runs for its first stage."""

    source: Source
    hooks: ImitationHooks
    optimisers: Mapping[str, Sequence[ScheduledOptimiser]]
    """By the name of their group. A group's gradients are clipped together."""
    steps: int
    """The env steps over which the schedules run."""
    max_norm: float

    def round(self, training: Training, expert_share: float) -> Round:
        """Gather frames and learn from them. Return them, with all the scalars to log."""
        frames, rows = self.source.round(expert_share)
        progress, model = training.steps / self.steps, self.hooks.model
        data = Round(frames, rows, progress, training.board, training.steps + len(rows), {})
        was_training = model.training
        model.train()
        losses = means(self._step(training, one) for one in self.hooks.updates(data))
        model.train(was_training)
        return data._replace(scalars=losses | data.scalars | self.source.drain())

    def _step(self, training: Training, update: Update) -> Losses:
        batch, group, frames_done = update
        progress = (training.steps + frames_done) / self.steps
        optimisers = [one.at(progress) for one in self.optimisers[group]]
        if not self.hooks.shards:
            loss, logs = self._loss(batch)
            training.apply_gradients(loss, optimisers, self.max_norm)
            return {"loss/total": loss, **logs}

        def shard_loss(rows: Array) -> tuple[Tensor, Losses]:
            return self._loss(batch.take(slice(rows[0], rows[-1] + 1)))

        module, rows = self.hooks.groups[group].module, np.arange(len(batch.action))
        logs = set_gradients(module, shard_loss, rows, self.hooks.shards)
        training.step_optimisers(optimisers, self.max_norm)
        return logs

    def _loss(self, batch: Batch[Tensor]) -> tuple[Tensor, Losses]:
        match self.hooks.compute_loss(batch):
            case Tensor() as loss, dict() as logs if loss.numel() == 1:
                return loss, logs
        raise UserError(
            f"{type(self.hooks.model).__name__}.compute_loss must return the loss, as a tensor of "
            "one value, and a dict to log."
        )


class ImitationTrainer(Trainer):
    """Trains any model that has `horizon` and `compute_loss`, by DAgger or from a dataset."""

    data_parallel = True

    def __init__(
        self, settings: ImitationSettings, env: AnyVectorEnv, model: Any, seed: int
    ) -> None:
        if missing := [name for name in ("horizon", "compute_loss") if not hasattr(model, name)]:
            raise UserError(
                f"policy.name: {type(model).__name__} has no {' and no '.join(missing)}, which "
                f"imitation needs. Write them, or train the policy {settings.default_policy}."
            )
        if not isinstance(space := env.single_action_space, gym.spaces.Box):
            raise UserError(f"env.id: imitation needs continuous actions, and not {space}.")
        self.settings, self.env, self.model = settings, env, model
        self.hooks = hooks = hooks_of(model)(model, settings, control_dt(env))
        self.optimisers, usual = {}, settings.learning_schedule
        longest = min(settings.longest_side, hooks.longest_side)
        for name, (module, rate, decay_from) in hooks.groups.items():
            soap = Soap(module.parameters(), rate, True, longest, hooks.shards or 1)
            schedule = usual._replace(decay_from=decay_from or usual.decay_from)
            self.optimisers[name] = [ScheduledOptimiser(soap, rate, schedule)]

    def plan(self, experiment: Experiment) -> None:
        self.source: Source = (
            DatasetSource(self.settings, self.env, self.hooks)
            if self.settings.dataset
            else DaggerSource(self.settings, self.env, self.hooks, experiment)
        )

    def run(self, training: Training) -> None:
        settings = self.settings
        expert_share = Schedule(1, 0, *settings.handover, last=settings.expert_share)
        parts = self.source, self.hooks, self.optimisers
        retain_freed_memory()
        self.model.eval()
        with torch_threads(1 if self.hooks.shards else torch.get_num_threads()):
            while training.running:
                loop = ImitationLoop(*parts, training.planned_steps, settings.max_gradient_norm)
                data = loop.round(training, expert_share.at(training.steps / loop.steps))
                training.advance(len(data.rows), data.scalars)

    def validate(self) -> dict[str, float]:
        return self.source.held_out.errors(self.hooks.policy()) if self.source.held_out else {}

    def show_validation(self, training: Training) -> None:
        assert self.source.held_out
        path = training.folder.path / "validation.png"
        self.source.held_out.draw(self.hooks.policy(), path, self.hooks.control_dt)
        with Image.open(path) as picture:
            training.board.image("validation/chunks", np.array(picture)[..., :3], training.steps)

    def _stateful(self) -> dict[str, Any]:
        return {name: one.optimiser for name, (one,) in self.optimisers.items()} | self.hooks.extras

    def get_state(self) -> dict[str, Any]:
        state = {name: part.state_dict() for name, part in self._stateful().items()}
        return state | {"source": self.source.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        self.source.set_state(state["source"])
        for name, part in self._stateful().items():
            part.load_state_dict(state[name])


class ChunkedTrainer(ImitationTrainer):
    """Clones the expert or a dataset into a policy that acts in chunks, with noise and DAgger."""

    Settings = ChunkedSettings


class DiffusionTrainer(ImitationTrainer):
    """Clones the expert, logs or a dataset into the planner, by masked diffusion and DAgger."""

    Settings = DiffusionSettings
