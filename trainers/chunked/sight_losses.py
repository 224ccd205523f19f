"""What Think learns of each thing: to spot it, what and where it is, and which bin it is for."""

import torch
from torch import Tensor
from torch.nn import functional

from simgym.policies.thinkact.think import FIRST_PATCH, Survey
from simgym.policies.thinkact.tokens import Sight, pick

from .measures import Batch, Losses, distance, mean_where, surprise

_MATCH = 0.07
"""How near a token must point to a thing in the image to be about it."""
_FAR = 9.0


def match(sight: Sight, batch: Batch) -> Tensor:
    """The thing that each token is about, or -1."""
    present = batch["traits"].any(2)
    gaps = torch.cdist(sight.points, batch["image_things"]).masked_fill(~present[:, None], _FAR)
    gap, nearest = gaps.min(2)
    hand = torch.where(batch["held"], batch["focus"], -1)[:, None]
    return torch.cat([torch.full_like(hand, -1), hand, nearest.masked_fill(gap > _MATCH, -1)], 1)


def spotting_losses(sight: Sight, centres: Tensor, batch: Batch) -> Losses:
    """A patch that holds a thing's middle must be attended to, and those around it may be."""
    things = batch["image_things"].masked_fill(~batch["traits"].any(2, keepdim=True), _FAR)
    cell = 2 / len(centres) ** 0.5
    gap, nearest = torch.cdist(centres.expand(len(things), -1, -1), things).min(2)
    offsets = (pick(things, nearest) - centres).abs().amax(2)
    inside, near = offsets <= cell / 2, gap < 1.1 * cell
    heat = surprise(sight.maps[..., 0], inside) * (3 * inside + ~near)
    misses = distance((sight.maps[..., 1:] - pick(things, nearest)) / cell, 0.1)
    return {"sight/heat": 0.1 * heat.sum(1).mean(), "sight/offset": mean_where(misses, near)}


def fact_losses(facts: Survey, first_look: Tensor, thing: Tensor, batch: Batch) -> Losses:
    known, index = thing >= 0, thing.clamp(min=0)
    goals, pending = (batch[name].gather(1, index) * known for name in ("goals", "pending"))
    traits = pick(batch["traits"], index) * known[..., None]
    goal = functional.cross_entropy(facts.goal.transpose(1, 2), goals, reduction="none")
    errors = distance((facts.position - pick(batch["things"], index)) / 0.05, 0.1)
    weights, looks = known + 0.1, surprise(first_look, traits[:, FIRST_PATCH:])
    return {
        "sight/traits": mean_where(looks * batch["known"], known[:, FIRST_PATCH:]),
        "facts/traits": mean_where(surprise(facts.traits, traits) * batch["known"], weights),
        "facts/goal": 4 * mean_where(goal, weights),
        "facts/pending": 2 * mean_where(surprise(facts.pending[..., 0], pending), weights),
        "facts/position": mean_where(errors[:, FIRST_PATCH:], known[:, FIRST_PATCH:]),
    }
