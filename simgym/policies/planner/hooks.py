"""How the imitation trainer gathers and batches frames for the planner."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from simgym import ranks
from simgym.devices import in_shards
from simgym.errors import UserError
from simgym.policies.imitation import Batch, Group, ImitationHooks, Rollout, Round, Update
from simgym.policies.layers import Normaliser
from simgym.utils.arrays import Array, Columns, take

from . import coordinates
from .answer import BEHAVIOURS, LABELS
from .behaviours import Situation, alternatives
from .losses import draw_masks, head_losses
from .reports import report
from .settings import Decoding, PlannerTraining

_START_STEPS, _LATER_PROBABILITY = 3, 0.1
"""Half of the expert's envs swerve in an episode's first steps, and now and then later."""
_LEAST_LOGGED = 3
"""A recorded frame with fewer waypoints from its log is left out."""
_LAST_PART = 0.8
"""The share of the run after which the transformer learns from half of its frames."""
_WRITER_DRIVES = 0.75
"""The share of the run after which the transformer drives too, unless it is a backbone."""
_LONGEST_ADAPTER_SIDE = 400
_STATISTICS = 30_000
"""Frames after which the normalisers are fixed."""
_CHUNK = 32
"""Frames whose feature maps stay in the CPU's cache."""
_CALM, _URGENT = 0.4, 3.0
"""The m/s² of further braking that add no weight, and beyond those the most that add any."""
_WHOLE_EVERY, _PICTURES = 4, 30


class PlannerHooks(ImitationHooks):
    """Each round trains first the transformer and then the encoder, with an optimiser each."""

    required_labels = LABELS
    optional_labels = ("road", "sightings", "traits")

    def __init__(self, model: Any, settings: Any, control_dt: float) -> None:
        super().__init__(model, settings, control_dt)
        self.own = PlannerTraining.model_validate(settings, from_attributes=True)
        if self.own.new_writer:
            model.writer = model.new_writer().to(model.device)
        self.horizon, self._shown, self._writer_drives = 0, -1, False
        if model.settings.backbone:
            self.longest_side = _LONGEST_ADAPTER_SIDE
        # A backbone's batches are too small to shard, and its products large enough for threads.
        if self.own.encoder_share or not model.settings.backbone:
            self.shards = torch.get_num_threads() if model.device.type == "cpu" else 1
        self.groups = {
            "encoder": Group(model.encoder, settings.learning_rate),
            "writer": Group(model.writer, self.own.writer_learning_rate, _LAST_PART),
        }
        self.extras["road"] = self.road = Normaliser(model.encoder.sizes[-1])

    def rollout(self, task: Any, expert_share: float) -> Rollout:
        """An env keeps its driver, so that the policy meets what its mistakes lead to."""
        rows = np.arange(task.num_envs)
        logged = np.not_equal(task.ego_id, "") & (task.settings.expert == "log")
        swerving = (rows % 2 == 1) & ~logged

        def label(obs: Columns) -> Columns:
            labels: Columns = task.labels()
            due = torch.rand(len(rows)).numpy() < _LATER_PROBABILITY
            due |= task.episode_steps < _START_STEPS
            swerves = self._swerves(obs["ego"]) * (swerving & due)[:, None, None]
            usable = ~logged | (labels["logged"] >= _LEAST_LOGGED)
            action = self._as_actions(labels["trajectory"] + swerves, obs)
            return labels | {"action": action, "usable": usable}

        return Rollout(logged | (rows < expert_share * len(rows)), self._drive, label)

    def _drive(self, obs: Columns, first: Array) -> tuple[Array, Columns]:
        """The encoder drives, since it makes the transformer's mistakes at less cost. Every third
        env follows the regression head, and the others the likeliest behaviours. Late in the run
        the transformer drives a third too, or it would never meet the states in which it stalls."""
        features, encoder = self._encode(obs), self.model.encoder
        given = torch.from_numpy(features).to(self.model.device)
        heads = encoder.predict(given)
        accelerations = heads.accelerations
        if encoder.intents:
            pairs = torch.stack([heads.longitudinal.argmax(1), heads.lateral.argmax(1)], 1)
            accelerations = encoder.intents(given, pairs[:, None])[:, 0]
            accelerations[::3] = heads.accelerations[::3]
        accelerations = accelerations.unflatten(1, (-1, 2)).cpu().numpy()
        velocity = obs["ego"][:, self.model.velocity]
        waypoints, rows = coordinates.integrate(accelerations, velocity), slice(1, None, 3)
        if self._writer_drives and len(features) > 1:
            plans = self.model.decode(features[rows], take(obs, rows), Decoding.parse({}))
            waypoints[rows] = plans.waypoints
        return self._as_actions(waypoints, obs), {"features": features}

    def _swerves(self, ego: Array) -> Array:
        """What a steady random acceleration adds to waypoints. A slow car cannot go sideways."""
        accelerations = self.settings.noise * torch.randn(len(ego), 1, 2).numpy()
        accelerations[:, 0, 1] *= (ego[:, self.model.velocity[0]] / 8).clip(0, 1)
        seconds = np.arange(1, self.model.layout.points + 1)[:, None]
        return np.asarray(accelerations * seconds**2 / 2)

    def _as_actions(self, waypoints: Array, obs: Columns) -> Array:
        waypoints, _ = self.model.on_arrival(waypoints, obs)
        return np.asarray(waypoints / self.model.action_scale).reshape(len(waypoints), -1)

    def _encode(self, obs: Columns) -> Array:
        model = self.model

        @torch.no_grad()
        def encode(rows: slice) -> Array:
            parts = {n: torch.from_numpy(obs[n][rows]).to(model.device) for n in model.parts}
            return np.asarray(model.encoder(parts, rough=True)[0].cpu().numpy())

        def work(rows: Array) -> Array:
            size, end = _CHUNK if model.device.type == "cpu" else len(rows), rows[-1] + 1
            return np.concatenate([encode(slice(n, min(n + size, end))) for n in rows[::size]])

        return np.concatenate(in_shards(work, len(obs["ego"]), self.shards or 1))

    def check_labels(self, labels: Columns, dataset: Path) -> None:
        for name in LABELS[:-1]:
            most = len(self.model.label_spec[name].get("vocabulary", ("no", "yes"))) - 1
            if not np.isin(labels[name], range(most + 1)).all():
                raise UserError(f"{dataset}: {name} must be whole numbers from 0 to {most}.")
            labels[name] = labels[name].astype(np.int64)

    def updates(self, data: Round) -> Iterator[Update]:
        frames = data.frames.take(data.rows)
        if "features" not in frames.labels:
            frames.labels["features"] = self._encode(frames.obs)
        self._standardise(frames.obs["ego"], frames.labels)
        due = int(data.progress * _PICTURES)
        board, self._shown = data.board if due > self._shown else None, due
        is_small = not self.model.settings.backbone
        if is_small or board:
            data.scalars.update(report(self.model, frames, board, data.step))
        self._writer_drives = is_small and data.progress > _WRITER_DRIVES
        # The transformer goes first, while the features are those of the present encoder.
        weights = self._focus(replace(frames, obs={}), data.scalars) * self._urgency(frames)
        prompted = replace(frames, obs={name: frames.obs[name] for name in self.model.prompted})
        yield from self._writer_updates(prompted, weights, data.progress)
        if self.own.encoder_share:
            yield from self._encoder_updates(frames, weights)

    def _focus(self, frames: Batch[Array], scalars: dict[str, float]) -> Tensor:
        """Weigh each frame by the encoder's error. A car stands for many frames and sets off in
        few, and would otherwise learn to go on standing."""
        labels = frames.to(self.model.device).labels
        with torch.no_grad():
            unseen = head_losses(self.model.encoder.predict(labels["features"]), labels)
        scalars |= {f"unseen_loss/{name}": float(loss.mean()) for name, loss in unseen.items()}
        weights: Tensor = (unseen["path"] + 4 * unseen["flags"]).cpu() ** self.own.focus
        return weights

    def _urgency(self, frames: Batch[Array]) -> Tensor:
        """Weigh each frame by how much harder the expert brakes than the car does. The likeliest
        plan would ignore a person who may or may not step out, until it is too late to stop."""
        labels, forward = frames.labels, self.model.velocity[0]
        speed, present = frames.obs["ego"][:, [forward, forward + 2]].T
        harder = present - 2 * (labels["trajectory"][:, 0, 0] - speed)
        urgent = (harder - _CALM).clip(0, _URGENT) * (labels.get("logged", 0) == 0)
        return torch.from_numpy(1 + self.own.caution * urgent).float()

    def _standardise(self, ego: Array, labels: Columns) -> None:
        normaliser = self.model.encoder.normaliser
        labels["velocity"] = ego[:, self.model.velocity]
        if normaliser.count < _STATISTICS and self.own.encoder_share:
            normaliser.update(torch.from_numpy(ego).to(self.model.device))
        if "road" in labels:
            road = torch.from_numpy(labels["road"]).asinh()  # a metre counts for more when near
            if self.road.count < _STATISTICS:
                self.road.update(road)
            labels["road"] = self.road(road).numpy()

    def _writer_updates(
        self, frames: Batch[Array], weights: Tensor, progress: float
    ) -> Iterator[Update]:
        own, layout, labels = self.own, self.model.layout, frames.labels
        count = len(frames.action)
        labels["tokens"] = layout.encode(labels, labels["velocity"])
        labels["masked"] = draw_masks(layout, own.noise_schedules, count).numpy()
        share = own.writer_share / 2 / (_LAST_PART if progress < _LAST_PART else 1 - _LAST_PART)
        for rows in _draw_batches(weights, share, own.writer_batch_size):
            options = {"whole": not torch.randint(_WHOLE_EVERY, ()), "weights": own.section_weights}
            yield Update(frames.take(rows).to(self.model.device, **options), "writer")

    def _encoder_updates(self, frames: Batch[Array], weights: Tensor) -> Iterator[Update]:
        if self.model.encoder.intents:
            self._add_alternatives(frames.obs["route"], frames.labels)
        tensors = frames.to(self.model.device)
        for rows in _draw_batches(weights, self.own.encoder_share, self.settings.batch_size):
            yield Update(tensors.take(torch.from_numpy(rows).to(self.model.device)), "encoder")

    def _add_alternatives(self, route: Array, labels: Columns) -> None:
        now = Situation.of(route, labels["velocity"], labels["trajectory"])
        names, chosen = self.model.layout.behaviours, np.stack([labels[n] for n in BEHAVIOURS], 1)
        draws = torch.randint(sum(map(len, names)), (len(route),)).numpy()
        changed, waypoints, made = alternatives(now, chosen, names, draws)
        labels["pairs"] = np.stack([chosen, changed], 1)
        labels["alternative"], labels["has_alternative"] = waypoints, made


def _draw_batches(weights: Tensor, share: float, size: int) -> Sequence[Array]:
    """Return rows [batches, size]. Each comes in proportion to its weight, to within one."""
    count = max(1, round(share * len(weights) / size)) * size
    marks = (torch.arange(count) + torch.rand(())) / count * weights.sum()
    rows = torch.searchsorted(weights.cumsum(0), marks).clamp(max=len(weights) - 1)
    return ranks.in_step(list(rows[torch.randperm(count)].view(-1, size).numpy()))
