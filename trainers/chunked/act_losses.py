"""What Act, its check and the planner with no Think learn."""

import torch
from torch import Tensor
from torch.nn import functional

from simgym.policies.thinkact.act import Act, Percept
from simgym.policies.thinkact.plan import (
    PIXEL,
    SUMMARY,
    TARGET,
    VELOCITIES,
    WAYPOINTS,
    waypoints_of,
)
from simgym.policies.thinkact.settings import CHUNK_STEPS

from .measures import Batch, Losses, distance, mean_where, surprise
from .plans import Briefing

_STEP_WEIGHTS = 0.05 + 0.75 ** torch.arange(CHUNK_STEPS)
"""Later actions are less certain, and are taken only under latency."""


def chunk_loss(act: Act, features: Tensor, chunk: Tensor, usable: Tensor) -> Tensor:
    """The flow head learns the end of the straight path from noise, and so its velocity."""
    noisy, time = chunk, chunk[:, 0, :1]
    if act.settings.head == "flow":
        time = torch.rand(time.shape).square().to(chunk.device)
        noisy = torch.randn(chunk.shape).to(chunk.device).lerp(chunk, time[..., None])
    errors = act.estimate(features, noisy, time) - chunk
    # Actions are clipped, so to overshoot a limit that the expert is at is no error.
    errors = torch.where((chunk.abs() >= 1) & (errors * chunk > 0), 0.1 * errors, errors)
    weights = (_STEP_WEIGHTS / _STEP_WEIGHTS.sum()).to(chunk.device)[:, None]
    return 6 * mean_where(distance(errors, 0.03) * weights, usable)


def percept_losses(act: Act, percept: Percept, given: Briefing, batch: Batch) -> Losses:
    """Where the target is and what it is, which give the wrist's CNN a direct signal."""
    true, point = batch["plan"], batch["wrist_target"]
    aimed = given.usable & (batch["focus"] >= 0)
    loose, in_view = aimed & ~batch["held"], aimed & (point.abs().amax(1) < 0.95)
    nearness = (-50 * (act.centres - point[:, None]).square().sum(2)).softmax(1)
    misses = distance(percept.wrist_points - point[:, None], 0.02)
    kind = true[:, None, SUMMARY][..., : percept.traits.shape[2]].expand_as(percept.traits)
    traits = surprise(percept.traits, kind) * batch["known"][..., : kind.shape[2]]
    error = (percept.target - waypoints_of(true)[:, TARGET]) / 0.02
    return {
        "act/attention": 0.2 * mean_where(-nearness * percept.attention, in_view),
        "act/expected_point": 0.25 * mean_where(misses[:, 0], aimed),
        "act/found_point": 2 * mean_where(misses[:, 1], in_view),
        "act/target": mean_where(distance(error, 0.1), loose),
        "act/traits": 0.2 * (mean_where(traits[:, 0], loose) + mean_where(traits[:, 1], in_view)),
        "act/holding": 0.5 * surprise(percept.holding, batch["held"]).mean(),
        "check/fit": surprise(percept.fit, given.fits).mean(),
    }


def reflex_losses(plan: Tensor, heat: Tensor, centres: Tensor, batch: Batch) -> Losses:
    true, loose = batch["plan"], (batch["focus"] >= 0) & ~batch["held"]
    nearness = (-200 * (centres - true[:, None, PIXEL]).square().sum(2)).softmax(1)
    errors = distance(plan - true, 0.003)
    summary = functional.binary_cross_entropy(plan[:, SUMMARY], true[:, SUMMARY], reduction="none")
    return {
        "reflex/keypoint": mean_where(-nearness * heat, loose),
        "reflex/waypoints": 5 * errors[:, WAYPOINTS].sum(1).mean()
        + errors[:, VELOCITIES].sum(1).mean(),
        "reflex/summary": 0.3 * summary.sum(1).mean(),
    }
