"""The losses of Act, of its check, and of the planner that stands in for Think."""

import torch
from torch import Tensor
from torch.nn import functional

from simgym.policies.losses import Losses, binary_cross_entropy, masked_mean, smooth_l1
from simgym.policies.stateful import Tensors

from .act import Act, Location
from .augmentation import Briefing
from .plan import PIXEL, SUMMARY, TARGET, VELOCITIES, WAYPOINTS, waypoints_of
from .settings import CHUNK_STEPS

_STEP_WEIGHTS = 0.05 + 0.75 ** torch.arange(CHUNK_STEPS)
"""Later actions are less certain, and are taken only under latency."""


def chunk_loss(act: Act, features: Tensor, chunk: Tensor, usable: Tensor) -> Tensor:
    """Return the error of the chunks [batch, steps, action], over the rows of the mask `usable`.

    The flow head learns the end of the straight path from noise, and so its velocity.
    """
    noisy, time = chunk, chunk[:, 0, :1]
    if act.settings.head == "flow":
        time = torch.rand(time.shape).square().to(chunk.device)
        noisy = torch.randn(chunk.shape).to(chunk.device).lerp(chunk, time[..., None])
    errors = act.estimate(features, noisy, time) - chunk
    # Actions are clipped, so to overshoot a limit that the expert is at is no error.
    errors = torch.where((chunk.abs() >= 1) & (errors * chunk > 0), 0.1 * errors, errors)
    weights = (_STEP_WEIGHTS / _STEP_WEIGHTS.sum()).to(chunk.device)[:, None]
    return 6 * masked_mean(smooth_l1(errors, 0.03) * weights, usable)


def location_losses(act: Act, location: Location, given: Briefing, batch: Tensors) -> Losses:
    """Score where and what the target is, which gives the wrist's CNN a direct signal."""
    true, point = batch["plan"], batch["wrist_target"]
    aimed = given.usable & (batch["focus"] >= 0)
    loose, in_view = aimed & ~batch["held"], aimed & (point.abs().amax(1) < 0.95)
    nearness = (-50 * (act.centres - point[:, None]).square().sum(2)).softmax(1)
    misses = smooth_l1(location.wrist_points - point[:, None], 0.02)
    kind = true[:, None, SUMMARY][..., : location.traits.shape[2]].expand_as(location.traits)
    traits = binary_cross_entropy(location.traits, kind) * batch["known"][..., : kind.shape[2]]
    error = (location.target - waypoints_of(true)[:, TARGET]) / 0.02
    return {
        "act/attention": 0.2 * masked_mean(-nearness * location.attention, in_view),
        "act/expected_point": 0.25 * masked_mean(misses[:, 0], aimed),
        "act/found_point": 2 * masked_mean(misses[:, 1], in_view),
        "act/target": masked_mean(smooth_l1(error, 0.1), loose),
        "act/traits": 0.2 * (masked_mean(traits[:, 0], loose) + masked_mean(traits[:, 1], in_view)),
        "act/holding": 0.5 * binary_cross_entropy(location.holding, batch["held"]).mean(),
        "check/fit": binary_cross_entropy(location.fit, given.fits).mean(),
    }


def reflex_losses(plan: Tensor, heat: Tensor, centres: Tensor, batch: Tensors) -> Losses:
    """Score the plans of the network that stands in for Think, and its map of the target."""
    true, loose = batch["plan"], (batch["focus"] >= 0) & ~batch["held"]
    nearness = (-200 * (centres - true[:, None, PIXEL]).square().sum(2)).softmax(1)
    errors = smooth_l1(plan - true, 0.003)
    summary = functional.binary_cross_entropy(plan[:, SUMMARY], true[:, SUMMARY], reduction="none")
    return {
        "reflex/keypoint": masked_mean(-nearness * heat, loose),
        "reflex/waypoints": 5 * errors[:, WAYPOINTS].sum(1).mean()
        + errors[:, VELOCITIES].sum(1).mean(),
        "reflex/summary": 0.3 * summary.sum(1).mean(),
    }
