"""Think: reads the scene and the instruction, reasons in words or latents, and makes a plan."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from simgym.policies.decoder import HIDDEN, Decoder, EncoderLayer
from simgym.policies.layers import mlp

from .act import VIEW
from .plan import FIRST_PATCH, HAND, NOTHING, POINTS, VELOCITIES, Sizes
from .settings import DRAFTS, HEADS, Summarizer, ThinkActSettings
from .tokens import Patches, PatchTokens, Words, pick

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
    places: Tensor
    """[batch, places, 3]"""
    place_found: Tensor
    """The logit that the plan's place is about right."""


class Sight(nn.Module):
    """Sees what is where, and plans a way for a target that it is given. `side` is the images', in
    pixels."""

    def __init__(self, sizes: Sizes, side: int, settings: ThinkActSettings) -> None:
        super().__init__()
        width, self.sizes, reads = settings.width, sizes, settings.language == "grammar"
        self.patches = Patches(side, width, settings.patch_channels, sizes.traits, relates=reads)
        self.words = Words(sizes.words, width) if reads else None
        self.robot = nn.Linear(sizes.proprio, width)
        self.hand = nn.Linear(VIEW + sizes.proprio, width)
        self.layers = nn.ModuleList(
            EncoderLayer(width, HEADS, 2 * width) for _ in range(settings.layers)
        )
        self.norm = nn.LayerNorm(width)
        self._add_reasoning(settings)
        self._facts = [sizes.traits, sizes.goals * reads, int(reads), len(sizes.places), 3]
        self.read_off, self.unproject = nn.Linear(width, sum(self._facts)), nn.Linear(2, 3)
        self._add_choosing(width)
        self.unseen_places = nn.Linear(width, 3 * len(sizes.places))
        self.route = mlp([3 * width + sizes.proprio + sizes.goals, 2 * width, sum(_ROUTE)], 0.1)

    # A run's optimiser knows the weights by their order, so a subclass adds its own here.
    def _add_reasoning(self, settings: ThinkActSettings) -> None: ...

    def _add_choosing(self, width: int) -> None: ...

    def read(
        self,
        image: Tensor,
        view: Tensor,
        body: Tensor,
        instruction: Tensor | None,
        summarizer: Summarizer,
    ) -> tuple[Tensor, Tensor, PatchTokens]:
        """Encode a memory [batch, tokens, width] and its prior. `body` is normalised `proprio`."""
        patches = self.patches(image, summarizer)
        own = torch.stack([self.robot(body), self.hand(torch.cat([view, body], 1))], 1)
        tokens, priors = [own, patches.tokens], [torch.zeros_like(own[..., 0]), patches.prior]
        if self.words and instruction is not None:
            tokens.append(self.words(instruction))
            priors.append((instruction == 0) * HIDDEN)
        memory, prior = torch.cat(tokens, 1), torch.cat(priors, 1)
        for layer in self.layers:
            memory = layer(memory, prior)
        return self.norm(memory), prior, patches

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

    def _places(self, survey: Survey) -> tuple[Tensor, Tensor]:
        """Return the places' positions [batch, places, 3], and the weights of their tokens. One
        that is hidden is inferred by the robot's token."""
        count = survey.points.shape[1]
        weights = (survey.place + survey.prior[:, :count, None]).softmax(1).transpose(1, 2)
        unseen = _REACH * self.unseen_places(survey.memory[:, NOTHING]).unflatten(1, (-1, 3))
        return weights @ survey.position + weights[..., NOTHING, None] * unseen, weights

    def sightings(self, survey: Survey, colours: int) -> Tensor:
        """Return the values [batch, tokens + places, values] of the object that each token may
        show, as `orders.notation` lists them. Of a place, it is only told whether it holds any."""
        fixed, count = self.sizes.fixed_traits, len(self.sizes.places)
        colour, shape, size, holds = survey.traits[..., : fixed + 2].split(
            [colours, fixed - colours, 1, 1], 2
        )
        noticed = (survey.prior[:, : size.shape[1], None] + 4).sigmoid()
        present = shape.sigmoid().sum(2, keepdim=True) * noticed
        kind = [size.sigmoid(), colour.softmax(2), shape.softmax(2)]
        objects = torch.cat([present, survey.position[..., :2], *kind], 2)
        places, weights = self._places(survey)
        contents = nn.functional.pad(
            torch.cat([weights @ holds.sigmoid(), places[..., :2]], 2), (0, fixed + 1)
        )
        which = torch.eye(count, device=places.device).expand(places.shape[0], -1, -1)
        return torch.cat(
            [nn.functional.pad(objects, (0, count)), torch.cat([contents, which], 2)], 1
        )

    def conclude(self, thought: Tensor, survey: Survey, chosen: Tensor, goal: Tensor) -> Verdict:
        """Make the plan that takes what the token `chosen` [batch, 1] shows to `goal` [batch]."""

        def own(rows: Tensor) -> Tensor:
            return pick(rows, chosen)[:, 0]

        memory, count = survey.memory, survey.points.shape[1]
        target = torch.where(chosen == HAND, survey.tool, own(survey.position))
        goals = (goal[:, None] == torch.arange(self.sizes.goals, device=goal.device)).float()
        places, weights = self._places(survey)
        place = (goals[:, None] @ torch.cat([target[:, None], places], 1))[:, 0]
        contents = (goals[:, None, 1:] @ weights @ memory[:, :count])[:, 0]

        route = self.route(torch.cat([thought, own(memory), contents, survey.body, goals], 1))
        nudges, velocities, found = route.split(_ROUTE, 1)
        waypoints = torch.cat([target, target, target, place, place], 1) + _NUDGE * nudges
        moving, something = _SPEED * velocities * (chosen >= FIRST_PATCH), chosen != NOTHING
        summary = torch.cat([own(survey.traits).sigmoid(), goals], 1) * something
        plan = torch.cat([waypoints, own(survey.points), moving, summary], 1)
        return Verdict(plan, (something * found.sigmoid())[:, 0], places, found[:, 0])


class Think(Sight):
    """Also reads an instruction in the grammar, reasons in words or latents, and chooses the target
    and its goal."""

    def _add_reasoning(self, settings: ThinkActSettings) -> None:
        width = settings.width
        text = len(self.sizes.reasoning_words), self.sizes.reasoning, width
        self.decoder = Decoder(*text, width, settings.layers, HEADS)
        self.drafts = nn.ModuleDict()
        for name, (share, layers) in DRAFTS.items():
            self.drafts[name] = Decoder(*text, HEADS * round(share * width / HEADS), layers, HEADS)
        self.latent_places = nn.Parameter(0.3 * torch.randn(settings.latent_steps, width))
        self.feed_back = nn.Linear(width, width)

    def _add_choosing(self, width: int) -> None:
        self.query, self.choose_goal = nn.Linear(width, width), nn.Linear(width, self.sizes.goals)

    def draft(self, size: str) -> Decoder:
        """Return the draft model of the preset `size`."""
        draft = self.drafts[size]
        assert isinstance(draft, Decoder)
        return draft

    def ponder(self, memory: Tensor, prior: Tensor) -> Tensor:
        """Return latents [batch, steps, width]. Each is the decoder's state after the last."""
        known, inputs, latents = self.decoder.remember(memory, prior), memory[:, :1], []
        cache: list[Tensor] = []
        for place in self.latent_places:
            inputs, cache = self.decoder(self.feed_back(inputs) + place, known, cache)
            latents.append(inputs)
        return torch.cat(latents, 1)

    def point(self, thought: Tensor, survey: Survey) -> Tensor:
        """Return the logits of which token the plan is to be about."""
        count, query = survey.points.shape[1], self.query(thought) * thought.shape[1] ** -0.5
        scores: Tensor = (survey.memory[:, :count] @ query[..., None])[..., 0]
        return scores + survey.prior[:, :count]

    def goal_of(self, thought: Tensor, survey: Survey, chosen: Tensor) -> Tensor:
        """Return the logits of the goal of the token `chosen` [batch, 1]."""
        logits: Tensor = pick(survey.goal, chosen)[:, 0] + self.choose_goal(thought)
        return logits

    def decide(self, thought: Tensor, survey: Survey) -> tuple[Tensor, Tensor]:
        """Choose a target and its goal. Return their plan, and the confidence in it."""
        chosen = self.point(thought, survey).argmax(1, keepdim=True)
        goals = self.goal_of(thought, survey, chosen)
        verdict = self.conclude(thought, survey, chosen, goals.argmax(1))
        wanted = torch.where(chosen == HAND, 1.0, pick(survey.pending, chosen)[:, 0].sigmoid())
        return verdict.plan, verdict.confidence * wanted[:, 0] * goals.softmax(1).amax(1)
