"""How the imitation trainer gathers and batches frames for the planner, and what it logs.

The answers that TensorBoard shows are for frames that nothing has learned from yet.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from simgym import ranks
from simgym.devices import in_shards
from simgym.errors import UserError
from simgym.output import captions
from simgym.output.tensorboard import Board
from simgym.policies.imitation import Batch, Group, ImitationHooks, Rollout, Round, Update
from simgym.policies.layers import Normaliser
from simgym.utils.arrays import Array, Columns

from . import coordinates
from .answer import FLAGS, LABELS
from .control import Controller, Plans
from .losses import draw_masks, head_losses
from .settings import PlannerTraining

_START_STEPS, _LATER_PROBABILITY = 3, 0.1
"""Half of the expert's envs swerve in an episode's first steps, and now and then later."""
_LEAST_LOGGED = 3
"""A recorded frame with fewer waypoints from its log is left out."""
_LAST_PART = 0.8
"""The share of the run after which the transformer learns from half of its frames."""
_STATISTICS = 30_000
"""Frames after which the normalisers are fixed."""
_CHUNK = 32
"""Frames whose feature maps stay in the CPU's cache."""
_WHOLE_EVERY, _PICTURES = 8, 30

_FRAMES, _SHOWN = 64, 4
_PANEL, _METRES = (288, 240), 70.0
_COLOURS = {"label": (90, 220, 130), "plan": (255, 64, 190)}


class PlannerHooks(ImitationHooks):
    """Each round trains first the transformer and then the encoder, with an optimiser each."""

    required_labels = LABELS
    optional_labels = ("road", "sightings", "traits")

    def __init__(self, model: Any, settings: Any, control_dt: float) -> None:
        super().__init__(model, settings, control_dt)
        self.own = PlannerTraining.model_validate(settings, from_attributes=True)
        if self.own.new_writer:
            model.writer = model.new_writer().to(model.device)
        self.horizon, self._shown = 0, -1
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
            action = self._as_actions(labels["trajectory"] + swerves)
            return labels | {"action": action, "usable": usable}

        return Rollout(logged | (rows < expert_share * len(rows)), self._drive, label)

    def _drive(self, obs: Columns, first: Array) -> tuple[Array, Columns]:
        """The regression head drives. It makes the transformer's mistakes at less cost."""
        features = self._encode(obs)
        accelerations = self.model.run_stage("regress", features)[1]
        waypoints = coordinates.integrate(accelerations, obs["ego"][:, self.model.velocity])
        return self._as_actions(waypoints), {"features": features}

    def _swerves(self, ego: Array) -> Array:
        """What a steady random acceleration adds to waypoints. A slow car cannot go sideways."""
        accelerations = self.settings.noise * torch.randn(len(ego), 1, 2).numpy()
        accelerations[:, 0, 1] *= (ego[:, self.model.velocity[0]] / 8).clip(0, 1)
        seconds = np.arange(1, self.model.layout.points + 1)[:, None]
        return np.asarray(accelerations * seconds**2 / 2)

    def _as_actions(self, waypoints: Array) -> Array:
        return np.asarray(waypoints / self.model.action_scale).reshape(len(waypoints), -1)

    def _encode(self, obs: Columns) -> Array:
        def work(rows: Array) -> Array:
            parts = [obs[name][rows[0] : rows[-1] + 1] for name in self.model.parts]
            chunks = ([part[n : n + _CHUNK] for part in parts] for n in range(0, len(rows), _CHUNK))
            return np.concatenate([self.model.run_stage("encode", *chunk)[0] for chunk in chunks])

        return np.concatenate(in_shards(work, len(obs["ego"]), self.shards))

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
        data.scalars.update(report(self.model, frames, board, data.step))
        # The transformer goes first, while the features are those of the present encoder.
        yield from self._writer_updates(replace(frames, obs={}), data.progress)
        if self.own.encoder_share:
            yield from self._encoder_updates(frames, data.scalars)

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

    def _writer_updates(self, frames: Batch[Array], progress: float) -> Iterator[Update]:
        own, layout, labels = self.own, self.model.layout, frames.labels
        count = len(frames.action)
        labels["tokens"] = layout.encode(labels, labels["velocity"])
        labels["masked"] = draw_masks(layout, own.noise_schedules, count).numpy()
        share = own.writer_share / 2 / (_LAST_PART if progress < _LAST_PART else 1 - _LAST_PART)
        for rows in _draw_batches(torch.ones(count), share, own.writer_batch_size):
            options = {"whole": not torch.randint(_WHOLE_EVERY, ()), "weights": own.section_weights}
            yield Update(frames.take(rows).to(self.model.device, **options), "writer")

    def _encoder_updates(self, frames: Batch[Array], scalars: dict[str, float]) -> Iterator[Update]:
        labels = replace(frames, obs={}).to(self.model.device).labels
        with torch.no_grad():
            unseen = head_losses(self.model.encoder.predict(labels["features"]), labels)
        scalars |= {f"unseen_loss/{name}": float(loss.mean()) for name, loss in unseen.items()}
        weights = (unseen["path"] + 4 * unseen["flags"]).cpu() ** self.own.focus
        for rows in _draw_batches(weights, self.own.encoder_share, self.settings.batch_size):
            yield Update(frames.take(rows).to(self.model.device), "encoder")


def _draw_batches(weights: Tensor, share: float, size: int) -> Sequence[Array]:
    """Return rows [batches, size]. Each comes in proportion to its weight, to within one."""
    count = max(1, round(share * len(weights) / size)) * size
    marks = (torch.arange(count) + torch.rand(())) / count * weights.sum()
    rows = torch.searchsorted(weights.cumsum(0), marks).clamp(max=len(weights) - 1)
    return ranks.in_step(list(rows[torch.randperm(count)].view(-1, size).numpy()))


def report(
    model: Controller, frames: Batch[Array], board: Board | None, step: int
) -> dict[str, float]:
    """Return the metrics of some plans. A `board` gets sample answers and their plots."""
    frames = frames.take(np.linspace(0, len(frames.action) - 1, _FRAMES).astype(int))
    some, layout = frames.obs | frames.labels, model.layout
    how = model.decoding(decoder="scaffold_speculative", rollouts=1)
    plans = model.decode(some["features"], some["velocity"], how)
    if board:
        _show(model, some, plans, board, step)
    flags = layout.chosen(plans.tokens, FLAGS)
    return {
        "plan/flag_accuracy": np.mean(flags == some["critical_objects"]),
        "plan/ade": np.linalg.norm(plans.waypoints - some["trajectory"], axis=2).mean(),
        "plan/acceptance": plans.counts["accepted_tokens"] / plans.counts["checked_tokens"],
        "plan/tokens_per_pass": plans.tokens.size / plans.counts["passes"],
    }


def _show(model: Controller, some: Columns, plans: Plans, board: Board, step: int) -> None:
    rows, lines = range(0, _FRAMES, _FRAMES // _SHOWN), []
    truths = model.layout.encode(some, some["velocity"])
    for row in rows:
        label = model.layout.parse(truths[row], some["trajectory"][row])
        plan = model.layout.parse(plans.tokens[row], plans.waypoints[row])
        lines += [f"label: {json.dumps(label)}", f"plan:  {json.dumps(plan)}", ""]
    board.text("answers", "\n".join(lines), step)
    images = some.get("image", [None] * _FRAMES)
    panels = [_plot(some["trajectory"][row], plans.waypoints[row], images[row]) for row in rows]
    board.image("plans", np.hstack(panels), step)


def _plot(label: Array, plan: Array, image: Array | None) -> Array:
    """Both paths from above, with a line every 10 m, under what the cameras gave."""
    (width, height), panel = _PANEL, Image.new("RGB", _PANEL, captions.BAND[:3])
    pen, zoom = ImageDraw.Draw(panel), height / max(_METRES, 1.1 * label[-1, 0])
    for y in np.arange(height - 10, 0, -10 * zoom):
        pen.line([0, y, width - 8, y], (55, 62, 75))
    for number, (name, path) in enumerate({"label": label, "plan": plan}.items()):
        spots = (width / 2, height - 10) - zoom * np.vstack([(0, 0), path])[:, ::-1]
        pen.line(spots.ravel().tolist(), _COLOURS[name])
        for spot in spots[1:].tolist():
            pen.circle(spot, 5 - 2 * number, _COLOURS[name])
        pen.text((6, 4 + 14 * number), name, _COLOURS[name], captions.font(12))
    if image is None:
        return np.array(panel)
    fitted = Image.fromarray(image).resize((width, max(1, width * len(image) // image.shape[1])))
    return np.vstack([np.array(fitted), np.array(panel)])
