"""Imitation in rounds: gather frames, then teach the transformer and the encoder from them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from simgym import ranks
from simgym.dagger import Record
from simgym.devices import retain_freed_memory, torch_threads
from simgym.errors import UserError
from simgym.policies.layers import Normaliser
from simgym.policies.model import Model
from simgym.policies.planner.answer import SECTIONS
from simgym.policies.planner.model import PlannerPolicy
from simgym.runs.experiment import Experiment
from simgym.trainers.logs import means
from simgym.trainers.optim.soap import Soap
from simgym.trainers.shards import Losses, set_gradients
from simgym.trainers.tensors import on_device
from simgym.training import Trainer, Training
from simgym.utils.arrays import Array
from simgym.utils.envs import AnyVectorEnv

from .encoder_losses import WEIGHTS, head_losses, spot_losses
from .practice import Practice
from .recordings import Recordings
from .settings import DiffusionSettings
from .watching import watch
from .writer_losses import draw_masks, joint_loss, section_losses

_WARM_UP, _DAGGER_FROM, _DECAY_FROM, _LAST_PART = 0.01, 0.08, 0.25, 0.8
"""As shares of `max_steps`."""
_STATISTICS = 30_000
"""Frames after which the normalisers are fixed."""
_WHOLE_EVERY, _PICTURES = 8, 30
_LONGEST_SIDE = 600


class DiffusionTrainer(Trainer):
    """Clones the expert, logs or a dataset into the planner, by masked diffusion and DAgger."""

    Settings = DiffusionSettings
    data_parallel = True

    def __init__(
        self, settings: DiffusionSettings, env: AnyVectorEnv, model: Model, seed: int
    ) -> None:
        if not isinstance(model, PlannerPolicy):
            raise UserError(f"The diffusion trainer trains planner, not {type(model).__name__}.")
        self.settings, self.env, self.model = settings, env, model
        if settings.new_writer:
            model.writer = model.new_writer().to(model.device)
        self._threads = torch.get_num_threads() if model.device.type == "cpu" else 1
        self.optimisers = {
            name: Soap(
                part.parameters(),
                0.0,
                kernels=True,
                longest_side=_LONGEST_SIDE,
                threads=self._threads,
            )
            for name, part in (("encoder", model.encoder), ("writer", model.writer))
        }
        self.road = Normaliser(model.encoder.sizes[-1])

    def plan(self, experiment: Experiment) -> None:
        self.source = (
            Recordings(self.settings, self.env, self.model, self._threads)
            if self.settings.dataset
            else Practice(self.settings, self.env, self.model, experiment, self._threads)
        )

    @torch_threads(1)
    def run(self, training: Training) -> None:
        settings, shown = self.settings, -1
        retain_freed_memory()
        while training.running:
            progress = training.steps / settings.max_steps
            shares = (_DAGGER_FROM, 3 * _DAGGER_FROM), (1, settings.expert_share)
            frames = self.source.round(float(np.interp(progress, *shares)))
            self._standardise(frames)
            count, due = len(frames["ego"]), int(progress * _PICTURES)
            board, shown = training.board if due > shown else None, due
            scalars = watch(self.model, frames, board, training.steps + count)
            self._set_learning_rates(progress)
            scalars |= means(self._teach_writer(training, frames, progress))
            if settings.encoder_share:
                scalars |= means(self._teach_encoder(training, frames))
            training.advance(count, scalars | self.source.drain())

    def _standardise(self, frames: Record) -> None:
        normaliser = self.model.encoder.normaliser
        frames["velocity"] = frames["ego"][:, self.model.velocity]
        if normaliser.count < _STATISTICS and self.settings.encoder_share:
            normaliser.update(torch.from_numpy(frames["ego"]).to(self.model.device))
        if "road" in frames:
            road = torch.from_numpy(frames["road"]).asinh()  # a metre counts for more when near
            if self.road.count < _STATISTICS:
                self.road.update(road)
            frames["road"] = self.road(road).numpy()

    def _set_learning_rates(self, progress: float) -> None:
        settings = self.settings
        for name, rate, decay_from in (
            ("encoder", settings.learning_rate, _DECAY_FROM),
            ("writer", settings.writer_learning_rate, _LAST_PART),
        ):
            share = np.interp(progress, (0, _WARM_UP, decay_from, 1), (0.3, 1, 1, 0.01))
            self.optimisers[name].param_groups[0]["lr"] = rate * float(share)

    def _teach_writer(
        self, training: Training, frames: Record, progress: float
    ) -> Iterator[Losses]:
        """It goes first, while the frames' features are those of the present encoder."""
        settings, model, count = self.settings, self.model, len(frames["ego"])
        answers = {
            "features": frames["features"],
            "tokens": model.layout.encode(frames, frames["velocity"]),
            "masked": draw_masks(model.layout, settings.noise_schedules, count).numpy(),
        }

        def losses_of(rows: Array, whole: bool) -> tuple[Tensor, Losses]:
            noisy, clean = section_losses(model, **self._tensors(answers, rows), whole=whole)
            return joint_loss(noisy, clean, settings.section_weights), {
                f"{kind}/{name}": value
                for kind, losses in (("diffusion_loss", noisy), ("next_token_loss", clean))
                for name, value in zip(SECTIONS, losses, strict=True)
            }

        part = _LAST_PART if progress < _LAST_PART else 1 - _LAST_PART
        share = settings.writer_share / 2 / part
        for rows in _batches(torch.ones(count), share, settings.writer_batch_size):
            whole = not torch.randint(_WHOLE_EVERY, ())
            yield self._update(training, "writer", partial(losses_of, whole=whole), rows)

    def _teach_encoder(self, training: Training, frames: Record) -> Iterator[Losses]:
        settings, encoder = self.settings, self.model.encoder
        with torch.no_grad():
            labels = self._tensors({n: v for n, v in frames.items() if n != "image"}, slice(None))
            unseen = head_losses(encoder.guess(labels["features"]), labels)
        yield {f"unseen_loss/{name}": values.mean() for name, values in unseen.items()}

        def losses_of(rows: Array) -> tuple[Tensor, Losses]:
            batch = self._tensors(frames, rows)
            features, spots = encoder(*(batch[name] for name in self.model.parts))
            losses = head_losses(encoder.guess(features), batch)
            if spots and "sightings" in batch and "traits" in batch:
                losses |= spot_losses(spots, encoder.sight, batch)
            total = torch.stack([WEIGHTS[name] * v.mean() for name, v in losses.items()]).sum()
            return total, {f"encoder_loss/{name}": v.mean() for name, v in losses.items()}

        chances = (unseen["path"] + 4 * unseen["flags"]).cpu() ** settings.focus
        for rows in _batches(chances, settings.encoder_share, settings.batch_size):
            yield self._update(training, "encoder", losses_of, rows)

    def _update(
        self,
        training: Training,
        part: str,
        losses_of: Callable[[Array], tuple[Tensor, Losses]],
        rows: Array,
    ) -> Losses:
        logs = set_gradients(self.model.get_submodule(part), losses_of, rows, self._threads)
        training.step_optimisers([self.optimisers[part]], self.settings.max_gradient_norm)
        return logs

    def _tensors(self, frames: Record, rows: Array | slice) -> dict[str, Tensor]:
        return on_device({name: v[rows] for name, v in frames.items()}, self.model.device)

    def get_state(self) -> dict[str, Any]:
        state = {name: part.state_dict() for name, part in self.optimisers.items()}
        return state | {"road": self.road.state_dict(), "source": self.source.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        self.source.set_state(state["source"])
        self.road.load_state_dict(state["road"])
        for name, optimiser in self.optimisers.items():
            optimiser.load_state_dict(state[name])


def _batches(chances: Tensor, share: float, size: int) -> Sequence[Array]:
    """Rows [batches, size]. Each comes as often as its chance says, to within one."""
    count = max(1, round(share * len(chances) / size)) * size
    marks = (torch.arange(count) + torch.rand(())) / count * chances.sum()
    rows = torch.searchsorted(chances.cumsum(0), marks).clamp(max=len(chances) - 1)
    return ranks.in_step(list(rows[torch.randperm(count)].view(-1, size).numpy()))
