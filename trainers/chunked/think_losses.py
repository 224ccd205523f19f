"""What Think learns: to spot things, to know what each is for, to reason, and to plan."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from simgym.policies.decoder import HIDDEN, Decoder
from simgym.policies.thinkact.model import ThinkActPolicy
from simgym.policies.thinkact.plan import END, PLACE, START, VELOCITIES, waypoints_of
from simgym.policies.thinkact.think import FIRST_PATCH, HAND, NOTHING, Facts
from simgym.policies.thinkact.tokens import Sight, pick

from .act_losses import Losses, distance, mean_where, surprise

Batch = Mapping[str, Tensor]
_MATCH = 0.07
"""How near a token must point to a thing in the image to be about it."""
_LOW_COST = 8.0
"""How much worse it is for a carrying waypoint to be too low than too high."""
_FOUND = 0.09
"""In metres, how near a plan's place must be to count as the right one."""
_GARBLED = 0.05
"""The share of reasoning tokens that are replaced, so that a plan survives a slip of the tongue."""


class Reading(NamedTuple):
    """What Think has read of a batch, and what is true of each token."""

    memory: Tensor
    prior: Tensor
    points: Tensor
    body: Tensor
    thing: Tensor
    """The thing that the token is about, or -1."""


def think_losses(
    model: ThinkActPolicy, batch: Batch, view: Tensor, body: Tensor, texts: int
) -> tuple[Losses, dict[str, Tensor]]:
    """The losses, and figures for the logs. The first `texts` rows also teach the text path."""
    think, summarizer = model.think, model.settings.visual_summarizer
    summarizer = summarizer.model_copy(update={"enabled": True})
    memory, prior, sight = think.read(batch["image"], view, body, batch["instruction"], summarizer)
    present = batch["traits"].any(2)
    reading = Reading(memory, prior, sight.points, body, _match(sight, batch, present))
    facts = think.facts(memory, sight.points, model.centre)
    losses = _spotting_losses(sight, think.patches.centres, batch, present)
    losses |= _fact_losses(facts, sight.traits, reading.thing, batch)
    latents = think.ponder(memory, prior)
    planning, right = _plan_losses(model, latents[:, -1], reading, facts, batch)
    losses |= {f"latent/{name}": loss for name, loss in planning.items()}
    figures = {"accuracy/latent_plan": right}
    if texts:
        some = {name: column[:texts] for name, column in batch.items()}
        parts = (type(whole)(*(one[:texts] for one in whole)) for whole in (reading, facts))
        losses |= _text_losses(model, latents[:texts], *parts, some, figures)  # type: ignore[arg-type,call-arg]
    return losses, figures


def _match(sight: Sight, batch: Batch, present: Tensor) -> Tensor:
    gaps = torch.cdist(sight.points, batch["image_things"]).masked_fill(~present[:, None], 9)
    gap, nearest = gaps.min(2)
    hand = torch.where(batch["held"], batch["focus"], -1)[:, None]
    return torch.cat([torch.full_like(hand, -1), hand, nearest.masked_fill(gap > _MATCH, -1)], 1)


def _spotting_losses(sight: Sight, centres: Tensor, batch: Batch, present: Tensor) -> Losses:
    """A patch that holds a thing's middle must be attended to, and those around it may be."""
    things, cell = (
        batch["image_things"].masked_fill(~present[..., None], 9),
        2 / len(centres) ** 0.5,
    )
    gap, nearest = torch.cdist(centres.expand(len(things), -1, -1), things).min(2)
    offsets = (pick(things, nearest) - centres).abs().amax(2)
    inside, near = offsets <= cell / 2, gap < 1.1 * cell
    heat = surprise(sight.maps[..., 0], inside) * (3 * inside + ~near)
    misses = distance((sight.maps[..., 1:] - pick(things, nearest)) / cell, 0.1)
    return {"sight/heat": 0.1 * heat.sum(1).mean(), "sight/offset": mean_where(misses, near)}


def _fact_losses(facts: Facts, first_look: Tensor, thing: Tensor, batch: Batch) -> Losses:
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
        "facts/pending": 2 * mean_where(surprise(facts.pending, pending), weights),
        "facts/position": mean_where(errors[:, FIRST_PATCH:], known[:, FIRST_PATCH:]),
    }


def _choices(thing: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """The masks of the tokens that the expert would choose, and of all that would do."""
    order, held = torch.arange(thing.shape[1], device=thing.device), batch["held"][:, None]
    good = batch["pending"].gather(1, thing.clamp(min=0)) & (thing >= 0)
    good = torch.where(held, order == HAND, good)
    good |= ~good.any(1, keepdim=True) & (order == NOTHING)
    best = good & (thing == batch["focus"][:, None])
    return torch.where(best.any(1, keepdim=True), best, good), good


def _plan_losses(
    model: ThinkActPolicy, thought: Tensor, reading: Reading, facts: Facts, batch: Batch
) -> tuple[Losses, Tensor]:
    """Also returns the share of plans that have a right target and its goal."""
    think, (memory, prior, points, body, thing) = model.think, reading
    pointer = think.point(thought, memory, prior, thing.shape[1]).log_softmax(1)
    best, good = _choices(thing, batch)
    chosen = pointer.masked_fill(~best, HIDDEN).argmax(1, keepdim=True)
    about = thing.gather(1, chosen)
    goal = (batch["goals"].gather(1, about.clamp(min=0)) * (about >= 0))[:, 0]
    tool = batch["proprio"][:, model.sizes.pose[:3]]
    verdict = think.conclude(thought, memory, prior, points, facts, body, tool, chosen, goal)

    # The labels' waypoints are for the expert's target, which may be hidden.
    labelled = about[:, 0] == batch["focus"]
    errors = waypoints_of(verdict.plan) - batch["waypoints"]
    costs = distance(errors / 0.05, 0.05)
    costs[:, 2:, 2] *= torch.where(errors[:, 2:, 2] < 0, _LOW_COST / 2, 0.5)
    speeds = distance((verdict.plan - batch["plan"])[:, VELOCITIES] / 0.1, 0.02)
    places = distance((verdict.places - batch["things"][:, model.sizes.places]) / 0.05, 0.1)
    shows = thing[..., None] == thing.new_tensor(model.sizes.places)
    shows[:, NOTHING] = ~shows.any(1)
    found = errors[:, PLACE, :2].norm(dim=1) < _FOUND
    losses = {
        "target": -sum(
            weight * pointer.masked_fill(~mask, HIDDEN).logsumexp(1).mean()
            for weight, mask in ((0.3, best), (1.0, good))
        ),
        "goal": functional.cross_entropy(verdict.goal, goal),
        "waypoints": 0.3 * mean_where(costs, labelled),
        "velocities": 0.3 * mean_where(speeds, labelled),
        "places": 0.2 * places.sum((1, 2)).mean()
        + 0.3 * surprise(facts.place, shows).sum(1).mean(),
        "found": 0.3 * mean_where(surprise(verdict.place_found, found), labelled),
    }
    right = good.gather(1, pointer.argmax(1, keepdim=True))[:, 0] & (verdict.goal.argmax(1) == goal)
    return losses, right.float().mean()  # type: ignore[return-value]


def _text_losses(
    model: ThinkActPolicy,
    latents: Tensor,
    reading: Reading,
    facts: Facts,
    batch: Batch,
    figures: dict[str, Tensor],
) -> Losses:
    think, text = model.think, batch["reasoning"]
    lengths = (text > 0).sum(1)
    text = text[:, : int(lengths.max())]
    said, before = text > 0, functional.pad(text[:, :-1], (1, 0), value=START)
    slips = (torch.rand(text.shape) < _GARBLED).to(text.device) & (before > END)
    before = torch.where(slips, before.roll(1, 0), before)

    def write(decoder: Decoder, memory: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        rows = len(memory)
        return decoder.write(before[:rows], decoder.remember(memory, prior))[:2]

    def wording(logits: Tensor, wanted: Tensor) -> Tensor:
        errors = functional.cross_entropy(logits.transpose(1, 2), wanted, reduction="none")
        return mean_where(errors, said[: len(logits)])

    logits, states = write(think.decoder, reading.memory, reading.prior)
    thought = pick(states, lengths[:, None] - 1)[:, 0]
    planning, figures["accuracy/text_plan"] = _plan_losses(model, thought, reading, facts, batch)
    figures["accuracy/text_tokens"] = mean_where((logits.argmax(2) == text).float(), said)
    half = latents[: (len(latents) + 1) // 2]
    spoken = write(think.decoder, half, torch.zeros_like(half[..., 0]))[0]
    losses = {
        "text/tokens": 3 * wording(logits, text),
        "text/plan": 0.3 * torch.stack(list(planning.values())).sum(),
        "latent/distillation": 0.3 * functional.mse_loss(latents[:, -1], thought.detach()),
        "latent/verbaliser": wording(spoken, text[: len(half)]),
    }
    # A draft is to guess what the main model will say, right or wrong.
    wanted = logits.detach().softmax(2).transpose(1, 2)
    for name, draft in think.drafts.items():
        guesses = write(draft, reading.memory.detach(), reading.prior.detach())[0]  # type: ignore[arg-type]
        losses[f"draft/{name}"] = wording(guesses, wanted)
    return losses
