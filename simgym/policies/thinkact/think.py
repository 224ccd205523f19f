"""Think: reads the scene and the instruction, reasons in words or latents, and makes a plan."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from simgym.policies.decoder import HIDDEN, Decoder, EncoderLayer
from simgym.policies.layers import mlp

from .act import VIEW
from .plan import POINTS, VELOCITIES, Sizes
from .settings import DRAFTS, HEADS, Summarizer, ThinkActSettings
from .tokens import Patches, PatchTokens, Words, pick

NOTHING, HAND, FIRST_PATCH = range(3)
"""The tokens that a plan can be about. The first is the robot's, and the second the wrist's."""
_REACH, _NUDGE, _SPEED = 0.2, 0.05, 0.1
"""The units of the heads' positions, corrections and velocities."""
_ROUTE = [3 * POINTS, VELOCITIES.stop - VELOCITIES.start, 1]


class Survey(NamedTuple):
    """What a plan is made from. The fields from `points` on have an entry for each token that it
    can be about, and those from `traits` on are logits."""

    memory: Tensor
    prior: Tensor
    body: Tensor
    tool: Tensor
    points: Tensor
    position: Tensor
    traits: Tensor
    goal: Tensor
    pending: Tensor
    place: Tensor
    """For each place, whether the token shows it."""


class Verdict(NamedTuple):
    """A plan, and what its losses need."""

    plan: Tensor
    confidence: Tensor
    goal: Tensor
    places: Tensor
    """[batch, places, 3]"""
    place_found: Tensor
    """The logit that the plan's place is about right."""


class Think(nn.Module):
    """The networks that run when there is a plan to make. `side` is the images', in pixels."""

    def __init__(self, sizes: Sizes, side: int, settings: ThinkActSettings) -> None:
        super().__init__()
        width, self.sizes = settings.width, sizes
        self.patches, self.words = Patches(side, width, sizes.traits), Words(sizes.words, width)
        self.robot = nn.Linear(sizes.proprio, width)
        self.hand = nn.Linear(VIEW + sizes.proprio, width)
        self.layers = nn.ModuleList(
            EncoderLayer(width, HEADS, 2 * width) for _ in range(settings.layers)
        )
        self.norm = nn.LayerNorm(width)

        text = len(sizes.reasoning_words), sizes.reasoning, width
        self.decoder = Decoder(*text, width, settings.layers, HEADS)
        self.drafts = nn.ModuleDict()
        for name, (share, layers) in DRAFTS.items():
            self.drafts[name] = Decoder(*text, HEADS * round(share * width / HEADS), layers, HEADS)
        self.latent_places = nn.Parameter(0.3 * torch.randn(settings.latent_steps, width))
        self.feed_back = nn.Linear(width, width)

        self._facts = [sizes.traits, sizes.goals, 1, len(sizes.places), 3]
        self.read_off, self.unproject = nn.Linear(width, sum(self._facts)), nn.Linear(2, 3)
        self.query, self.choose_goal = nn.Linear(width, width), nn.Linear(width, sizes.goals)
        self.unseen_places = nn.Linear(width, 3 * len(sizes.places))
        self.route = mlp([3 * width + sizes.proprio + sizes.goals, 2 * width, sum(_ROUTE)], 0.1)

    def draft(self, size: str) -> Decoder:
        """Return the draft model of the preset `size`."""
        draft = self.drafts[size]
        assert isinstance(draft, Decoder)
        return draft

    def read(
        self, image: Tensor, view: Tensor, body: Tensor, instruction: Tensor, summarizer: Summarizer
    ) -> tuple[Tensor, Tensor, PatchTokens]:
        """Encode a memory [batch, tokens, width] and its prior. `body` is normalised `proprio`."""
        patches = self.patches(image, summarizer)
        own = torch.stack([self.robot(body), self.hand(torch.cat([view, body], 1))], 1)
        memory = torch.cat([own, patches.tokens, self.words(instruction)], 1)
        padding = (instruction == 0) * HIDDEN
        prior = torch.cat([torch.zeros_like(own[..., 0]), patches.prior, padding], 1)
        for layer in self.layers:
            memory = layer(memory, prior)
        return self.norm(memory), prior, patches

    def ponder(self, memory: Tensor, prior: Tensor) -> Tensor:
        """Return latents [batch, steps, width]. Each is the decoder's state after the last."""
        known, inputs, latents = self.decoder.remember(memory, prior), memory[:, :1], []
        cache: list[Tensor] = []
        for place in self.latent_places:
            inputs, cache = self.decoder(self.feed_back(inputs) + place, known, cache)
            latents.append(inputs)
        return torch.cat(latents, 1)

    def survey(
        self,
        memory: Tensor,
        prior: Tensor,
        points: Tensor,
        body: Tensor,
        tool: Tensor,
        centre: Tensor,
    ) -> Survey:
        """Read off what each token shows. `tool` and its usual place `centre` are in metres."""
        points = nn.functional.pad(points, (0, 0, FIRST_PATCH, 0))
        *logits, nudge = self.read_off(memory[:, : points.shape[1]]).split(self._facts, 2)
        position = centre + _REACH * self.unproject(points) + _NUDGE * nudge
        return Survey(memory, prior, body, tool, points, position, *logits)

    def point(self, thought: Tensor, survey: Survey) -> Tensor:
        """Return the logits of which token the plan is to be about."""
        count, query = survey.points.shape[1], self.query(thought) * thought.shape[1] ** -0.5
        scores: Tensor = (survey.memory[:, :count] @ query[..., None])[..., 0]
        return scores + survey.prior[:, :count]

    def conclude(
        self, thought: Tensor, survey: Survey, chosen: Tensor, goal: Tensor | None = None
    ) -> Verdict:
        """Make the plan for the token `chosen` [batch, 1]. Training gives the true `goal` too."""

        def own(rows: Tensor) -> Tensor:
            return pick(rows, chosen)[:, 0]

        memory, count = survey.memory, survey.points.shape[1]
        target = torch.where(chosen == HAND, survey.tool, own(survey.position))
        goal_logits = own(survey.goal) + self.choose_goal(thought)
        goal = goal_logits.argmax(1) if goal is None else goal
        goals = (goal[:, None] == torch.arange(self.sizes.goals, device=goal.device)).float()

        # A place that is hidden is inferred by the robot's token.
        weights = (survey.place + survey.prior[:, :count, None]).softmax(1).transpose(1, 2)
        unseen = _REACH * self.unseen_places(memory[:, NOTHING]).unflatten(1, (-1, 3))
        places = weights @ survey.position + weights[..., NOTHING, None] * unseen
        place = (goals[:, None] @ torch.cat([target[:, None], places], 1))[:, 0]
        contents = (goals[:, None, 1:] @ weights @ memory[:, :count])[:, 0]

        route = self.route(torch.cat([thought, own(memory), contents, survey.body, goals], 1))
        nudges, velocities, found = route.split(_ROUTE, 1)
        waypoints = torch.cat([target, target, target, place, place], 1) + _NUDGE * nudges
        moving, something = _SPEED * velocities * (chosen >= FIRST_PATCH), chosen != NOTHING
        summary = torch.cat([own(survey.traits).sigmoid(), goals], 1) * something
        plan = torch.cat([waypoints, own(survey.points), moving, summary], 1)
        wanted = torch.where(chosen == HAND, 1.0, own(survey.pending).sigmoid()) * something
        confidence = (wanted * found.sigmoid())[:, 0] * goal_logits.softmax(1).amax(1)
        return Verdict(plan, confidence, goal_logits, places, found[:, 0])
