"""What Think learns: to reason, in text and in latents, and to plan."""

import torch
from torch import Tensor
from torch.nn import functional

from simgym.policies.decoder import HIDDEN, Decoder
from simgym.policies.thinkact.model import ThinkActPolicy
from simgym.policies.thinkact.plan import END, PLACE, START, VELOCITIES, waypoints_of
from simgym.policies.thinkact.settings import DRAFTS
from simgym.policies.thinkact.think import HAND, NOTHING, Survey, Think
from simgym.policies.thinkact.tokens import pick

from .measures import Batch, Losses, distance, mean_where, surprise
from .sight_losses import fact_losses, match, spotting_losses

_LOW_COST = 8.0
"""How much worse it is for a carrying waypoint to be too low than too high."""
_FOUND = 0.09
"""In metres, how near a plan's place must be to count as the right one."""
_GARBLED = 0.05
"""The share of reasoning tokens that are replaced, so that a plan survives a slip of the tongue."""


def think_losses(
    model: ThinkActPolicy, batch: Batch, view: Tensor, body: Tensor, texts: int
) -> tuple[Losses, dict[str, Tensor]]:
    """The losses, and figures for the logs. The first `texts` rows also teach the text path."""
    think, summarizer = model.think, model.settings.visual_summarizer
    summarizer = summarizer.model_copy(update={"enabled": True})
    memory, prior, sight = think.read(batch["image"], view, body, batch["instruction"], summarizer)
    survey, thing = model.survey(memory, prior, sight.points, batch["proprio"]), match(sight, batch)
    losses = spotting_losses(sight, think.patches.centres, batch)
    losses |= fact_losses(survey, sight.traits, thing, batch)
    batch = {**batch, "thing": thing}
    latents = think.ponder(memory, prior)
    planning, right = _plan_losses(think, latents[:, -1], survey, batch)
    losses |= {f"latent/{name}": loss for name, loss in planning.items()}
    figures = {"accuracy/latent_plan": right}
    if texts:
        some = {name: column[:texts] for name, column in batch.items()}
        survey = Survey._make(part[:texts] for part in survey)
        losses |= _text_losses(think, latents[:texts], survey, some, figures)
    return losses, figures


def _choices(thing: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """The masks of the tokens that the expert would choose, and of all that would do."""
    order, held = torch.arange(thing.shape[1], device=thing.device), batch["held"][:, None]
    good = batch["pending"].gather(1, thing.clamp(min=0)) & (thing >= 0)
    good = torch.where(held, order == HAND, good)
    good |= ~good.any(1, keepdim=True) & (order == NOTHING)
    best = good & (thing == batch["focus"][:, None])
    return torch.where(best.any(1, keepdim=True), best, good), good


def _plan_losses(
    think: Think, thought: Tensor, survey: Survey, batch: Batch
) -> tuple[Losses, Tensor]:
    """Also returns the share of plans that have a right target and its goal."""
    thing, pointer = batch["thing"], think.point(thought, survey).log_softmax(1)
    best, good = _choices(thing, batch)
    chosen = pointer.masked_fill(~best, HIDDEN).argmax(1, keepdim=True)
    about = thing.gather(1, chosen)
    goal = (batch["goals"].gather(1, about.clamp(min=0)) * (about >= 0))[:, 0]
    verdict = think.conclude(thought, survey, chosen, goal)

    # The labels' waypoints are for the expert's target, which may be hidden.
    labelled = about[:, 0] == batch["focus"]
    errors = waypoints_of(verdict.plan) - batch["waypoints"]
    costs = distance(errors / 0.05, 0.05)
    costs[:, 2:, 2] *= torch.where(errors[:, 2:, 2] < 0, _LOW_COST / 2, 0.5)
    speeds = distance((verdict.plan - batch["plan"])[:, VELOCITIES] / 0.1, 0.02)
    places = distance((verdict.places - batch["things"][:, think.sizes.places]) / 0.05, 0.1)
    shows = thing[..., None] == thing.new_tensor(think.sizes.places)
    shows[:, NOTHING] = ~shows.any(1)
    found = errors[:, PLACE, :2].norm(dim=1) < _FOUND
    of_best, of_good = (pointer.masked_fill(~mask, HIDDEN).logsumexp(1) for mask in (best, good))
    losses = {
        "target": -(0.3 * of_best + of_good).mean(),
        "goal": functional.cross_entropy(verdict.goal, goal),
        "waypoints": 0.3 * mean_where(costs, labelled),
        "velocities": 0.3 * mean_where(speeds, labelled),
        "places": 0.2 * places.sum((1, 2)).mean(),
        "place_tokens": 0.3 * surprise(survey.place, shows).sum(1).mean(),
        "found": 0.3 * mean_where(surprise(verdict.place_found, found), labelled),
    }
    right = good.gather(1, pointer.argmax(1, keepdim=True))[:, 0] & (verdict.goal.argmax(1) == goal)
    return losses, right.float().mean()


def _text_losses(
    think: Think, latents: Tensor, survey: Survey, batch: Batch, figures: dict[str, Tensor]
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
        return mean_where(errors, said[: len(logits)])

    logits, states = write(think.decoder, survey.memory, survey.prior)
    thought = pick(states, lengths[:, None] - 1)[:, 0]
    planning, figures["accuracy/text_plan"] = _plan_losses(think, thought, survey, batch)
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
    for name in DRAFTS:
        guesses = write(think.draft(name), survey.memory.detach(), survey.prior.detach())[0]
        losses[f"draft/{name}"] = wording(guesses, wanted)
    return losses
