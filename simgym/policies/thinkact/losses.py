"""The losses of Think, of Act and its check, and of the planner that stands in for Think.

Think learns to spot each entity, to reason in text and in latents, and to plan.
"""

import torch
from torch import Tensor
from torch.nn import functional

from simgym.policies.decoder import HIDDEN, Decoder
from simgym.policies.losses import Losses, binary_cross_entropy, masked_mean, smooth_l1
from simgym.policies.stateful import Tensors

from .act import Act, Location
from .augmentation import Briefing
from .plan import (
    END,
    FIRST_PATCH,
    HAND,
    NOTHING,
    PIXEL,
    PLACE,
    START,
    SUMMARY,
    TARGET,
    VELOCITIES,
    WAYPOINTS,
    Sizes,
    waypoints_of,
)
from .settings import CHUNK_STEPS, DRAFTS
from .think import Sight, Survey, Think
from .tokens import PatchTokens, pick

_MATCH = 0.07
"""How near a token must point to an entity in the image to be about it."""
_FAR = 9.0
_LOW_COST = 8.0
"""How much worse it is for a carrying waypoint to be too low than too high."""
_FOUND = 0.09
"""In metres, how near a plan's place must be to count as the right one."""
_GARBLED = 0.05
"""The share of reasoning tokens that are replaced, so that a plan survives a wrong word."""

_STEP_WEIGHTS = 0.05 + 0.75 ** torch.arange(CHUNK_STEPS)
"""Later actions are less certain, and are taken only under latency."""


def think_losses(
    think: Think, patches: PatchTokens, survey: Survey, batch: Tensors, text_rows: int
) -> tuple[Losses, Tensors]:
    """Return the losses, and metrics to log. The first `text_rows` also train the text path."""
    batch = batch | {"entity": _match(patches, batch)}
    losses = _spotting_losses(patches, think.patches.centres, batch)
    losses |= _fact_losses(survey, patches.traits, batch) | _goal_losses(survey, batch)
    latents = think.ponder(survey.memory, survey.prior)
    planning, right = _plan_losses(think, latents[:, -1], survey, batch)
    losses |= {f"latent/{name}": loss for name, loss in planning.items()}
    metrics = {"accuracy/latent_plan": right}
    if text_rows:
        some = {name: column[:text_rows] for name, column in batch.items()}
        survey = Survey._make(part[:text_rows] for part in survey)
        losses |= _text_losses(think, latents[:text_rows], survey, some, metrics)
    return losses, metrics


def sight_losses(
    sight: Sight, patches: PatchTokens, survey: Survey, batch: Tensors
) -> tuple[Losses, Tensors]:
    """Return the losses of seeing, and of planning for the expert's target, and metrics to log."""
    batch = batch | {"traits": _with_contents(batch["traits"], batch["things"], sight.sizes)}
    batch |= {"entity": (entity := _match(patches, batch))}
    losses = _spotting_losses(patches, sight.patches.centres, batch)
    losses |= _fact_losses(survey, patches.traits, batch)
    surest = survey.prior[:, : entity.shape[1]].masked_fill(~_choices(entity, batch)[0], HIDDEN)
    chosen = surest.argmax(1, keepdim=True)
    routing = _route_losses(sight, survey.memory[:, NOTHING], survey, chosen, batch)
    fixed = sight.sizes.fixed_traits
    kinds = pick(batch["traits"], entity.clamp(min=0))[:, FIRST_PATCH:, :fixed] > 0
    right = ((survey.traits[:, FIRST_PATCH:, :fixed] > 0) == kinds) | (
        batch["known"][..., :fixed] == 0
    )
    clear = (
        (entity[:, FIRST_PATCH:] >= 0) & (patches.prior[:, : kinds.shape[1]] > -1) & kinds.any(2)
    )
    metrics = {"accuracy/kinds": masked_mean(right.all(2).float(), clear & batch["fresh"][:, None])}
    return losses | {f"plan/{name}": loss for name, loss in routing.items()}, metrics


def _with_contents(traits: Tensor, things: Tensor, sizes: Sizes) -> Tensor:
    """Give each place the trait "in_bin" of any object in it, and leave that object out. Both would
    need the same patch."""
    column = sizes.fixed_traits + 1
    inside = traits[..., column, None]
    nearest = torch.cdist(things[..., :2], things[:, sizes.places, :2]).argmin(2)
    traits = traits * (1 - inside)
    traits[:, sizes.places, column] = (
        functional.one_hot(nearest, len(sizes.places)) * inside
    ).amax(1)
    return traits


def _match(patches: PatchTokens, batch: Tensors) -> Tensor:
    """Return the entity that each token is about, or -1."""
    present = batch["traits"].any(2)
    gaps = torch.cdist(patches.points, batch["image_things"]).masked_fill(~present[:, None], _FAR)
    gap, nearest = gaps.min(2)
    hand = torch.where(batch["held"], batch["focus"], -1)[:, None]
    return torch.cat([torch.full_like(hand, -1), hand, nearest.masked_fill(gap > _MATCH, -1)], 1)


def _spotting_losses(patches: PatchTokens, centres: Tensor, batch: Tensors) -> Losses:
    """A patch that holds an entity's middle must be attended to, and those around it may be."""
    entities = batch["image_things"].masked_fill(~batch["traits"].any(2, keepdim=True), _FAR)
    cell = 2 / len(centres) ** 0.5
    gap, nearest = torch.cdist(centres.expand(len(entities), -1, -1), entities).min(2)
    offsets = (pick(entities, nearest) - centres).abs().amax(2)
    inside, near = offsets <= cell / 2, gap < 1.1 * cell
    heat = binary_cross_entropy(patches.maps[..., 0], inside) * (3 * inside + ~near)
    misses = smooth_l1((patches.maps[..., 1:] - pick(entities, nearest)) / cell, 0.1)
    return {"sight/heat": 0.1 * heat.sum(1).mean(), "sight/offset": masked_mean(misses, near)}


def _fact_losses(facts: Survey, first_look: Tensor, batch: Tensors) -> Losses:
    known, index = batch["entity"] >= 0, batch["entity"].clamp(min=0)
    traits = pick(batch["traits"], index) * known[..., None]
    errors = smooth_l1((facts.position - pick(batch["things"], index)) / 0.05, 0.1)
    weights, looks = known + 0.1, binary_cross_entropy(first_look, traits[:, FIRST_PATCH:])
    recalled = binary_cross_entropy(facts.traits, traits)
    return {
        "sight/traits": masked_mean(looks * batch["known"], known[:, FIRST_PATCH:]),
        "facts/traits": masked_mean(recalled * batch["known"], weights),
        "facts/position": masked_mean(errors[:, FIRST_PATCH:], known[:, FIRST_PATCH:]),
    }


def _goal_losses(facts: Survey, batch: Tensors) -> Losses:
    known, index = batch["entity"] >= 0, batch["entity"].clamp(min=0)
    goals, pending = (batch[name].gather(1, index) * known for name in ("goals", "pending"))
    goal = functional.cross_entropy(facts.goal.transpose(1, 2), goals, reduction="none")
    due = binary_cross_entropy(facts.pending[..., 0], pending)
    return {
        "facts/goal": 4 * masked_mean(goal, known + 0.1),
        "facts/pending": 2 * masked_mean(due, known + 0.1),
    }


def _choices(entity: Tensor, batch: Tensors) -> tuple[Tensor, Tensor]:
    """Return the masks of the tokens that the expert would choose, and of all that would do."""
    order, held = torch.arange(entity.shape[1], device=entity.device), batch["held"][:, None]
    good = batch["pending"].gather(1, entity.clamp(min=0)) & (entity >= 0)
    good = torch.where(held, order == HAND, good)
    good |= ~good.any(1, keepdim=True) & (order == NOTHING)
    best = good & (entity == batch["focus"][:, None])
    return torch.where(best.any(1, keepdim=True), best, good), good


def _plan_losses(
    think: Think, thought: Tensor, survey: Survey, batch: Tensors
) -> tuple[Losses, Tensor]:
    """Return the losses, and the share of plans that have a right target and its goal."""
    entity, pointer = batch["entity"], think.point(thought, survey).log_softmax(1)
    best, good = _choices(entity, batch)
    chosen = pointer.masked_fill(~best, HIDDEN).argmax(1, keepdim=True)
    goal, goals = _goal_of(chosen, batch), think.goal_of(thought, survey, chosen)
    of_best, of_good = (pointer.masked_fill(~mask, HIDDEN).logsumexp(1) for mask in (best, good))
    losses = {
        "target": -(0.3 * of_best + of_good).mean(),
        "goal": functional.cross_entropy(goals, goal),
    }
    right = good.gather(1, pointer.argmax(1, keepdim=True))[:, 0] & (goals.argmax(1) == goal)
    return losses | _route_losses(think, thought, survey, chosen, batch), right.float().mean()


def _goal_of(chosen: Tensor, batch: Tensors) -> Tensor:
    about = batch["entity"].gather(1, chosen)
    return (batch["goals"].gather(1, about.clamp(min=0)) * (about >= 0))[:, 0]


def _route_losses(
    think: Sight, thought: Tensor, survey: Survey, chosen: Tensor, batch: Tensors
) -> Losses:
    entity, verdict = (
        batch["entity"],
        think.conclude(thought, survey, chosen, _goal_of(chosen, batch)),
    )
    # The labels' waypoints are for the expert's target, which may be hidden.
    labelled = entity.gather(1, chosen)[:, 0] == batch["focus"]
    errors = waypoints_of(verdict.plan) - batch["waypoints"]
    costs = smooth_l1(errors / 0.05, 0.05)
    costs[:, 2:, 2] *= torch.where(errors[:, 2:, 2] < 0, _LOW_COST / 2, 0.5)
    speeds = smooth_l1((verdict.plan - batch["plan"])[:, VELOCITIES] / 0.1, 0.02)
    places = smooth_l1((verdict.places - batch["things"][:, think.sizes.places]) / 0.05, 0.1)
    shows = entity[..., None] == entity.new_tensor(think.sizes.places)
    shows[:, NOTHING] = ~shows.any(1)
    found = errors[:, PLACE, :2].norm(dim=1) < _FOUND
    return {
        "waypoints": 0.3 * masked_mean(costs, labelled),
        "velocities": 0.3 * masked_mean(speeds, labelled),
        "places": 0.2 * places.sum((1, 2)).mean(),
        "place_tokens": 0.3 * binary_cross_entropy(survey.place, shows).sum(1).mean(),
        "found": 0.3 * masked_mean(binary_cross_entropy(verdict.place_found, found), labelled),
    }


def _text_losses(
    think: Think, latents: Tensor, survey: Survey, batch: Tensors, metrics: Tensors
) -> Losses:
    text = batch["reasoning"]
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
        return masked_mean(errors, said[: len(logits)])

    logits, states = write(think.decoder, survey.memory, survey.prior)
    thought = pick(states, lengths[:, None] - 1)[:, 0]
    planning, metrics["accuracy/text_plan"] = _plan_losses(think, thought, survey, batch)
    metrics["accuracy/text_tokens"] = masked_mean((logits.argmax(2) == text).float(), said)
    half = latents[: (len(latents) + 1) // 2]
    spoken = write(think.decoder, half, torch.zeros_like(half[..., 0]))[0]
    losses = {
        "text/tokens": 3 * wording(logits, text),
        "text/plan": 0.3 * torch.stack(list(planning.values())).sum(),
        "latent/distillation": 0.3 * functional.mse_loss(latents[:, -1], thought.detach()),
        "latent/verbaliser": wording(spoken, text[: len(half)]),
    }
    # A draft is to predict what the main model will say, right or wrong.
    wanted = logits.detach().softmax(2).transpose(1, 2)
    for name in DRAFTS:
        drafted = write(think.draft(name), survey.memory.detach(), survey.prior.detach())[0]
        losses[f"draft/{name}"] = wording(drafted, wanted)
    return losses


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
