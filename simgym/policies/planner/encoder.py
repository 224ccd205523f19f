"""From an observation to one vector of features, with the heads that train it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from simgym.policies.layers import Normaliser

from .answer import BEHAVIOURS
from .navigation import RouteEncoder
from .settings import PlannerSettings
from .vision import Spots, VisionEncoder

_BLOCKS = 2


class Predictions(NamedTuple):
    """The regression heads. All are logits but the last two."""

    critical_objects: Tensor
    words: Tensor
    """Whether each is anywhere in the explanation."""
    longitudinal: Tensor
    lateral: Tensor
    accelerations: Tensor
    """[batch, 2 x points], in m/s²."""
    road: Tensor


class Intents(nn.Module):
    """The accelerations that go with a pair of behaviours. Where several futures are right, each
    has its own, and none is averaged with another."""

    def __init__(self, hidden: int, counts: list[int], outputs: int) -> None:
        super().__init__()
        self.counts, width = counts, hidden // 2
        self.read, self.plain = nn.Linear(hidden, width), nn.Linear(hidden, outputs)
        self.along, self.across = (nn.Parameter(0.5 * torch.randn(n, 2 * width)) for n in counts)
        self.head = nn.Sequential(
            nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, outputs)
        )
        nn.init.normal_(self.plain.weight, std=0.005)

    def forward(self, features: Tensor, pairs: Tensor | None = None) -> Tensor:
        """Return them [batch, n, 2 x points] for `pairs` [batch, n, 2], or for every pair."""
        if pairs is None:
            asked = (self.along[:, None] + self.across).flatten(0, 1)
        else:
            asked = nn.functional.embedding(pairs[..., 0], self.along)
            asked = asked + nn.functional.embedding(pairs[..., 1], self.across)
        gain, shift = asked.chunk(2, -1)
        changes = self.head(self.read(features)[:, None] * (1 + gain) + shift)
        accelerations: Tensor = self.plain(features)[:, None] + changes
        return accelerations


class Encoder(nn.Module):
    """A residual network over the ego's motion, the route and the vision encoder's output."""

    def __init__(
        self, shapes: Mapping[str, Any], spec: Mapping[str, Any], settings: PlannerSettings
    ) -> None:
        super().__init__()
        hidden, body = settings.hidden, shapes["ego"][0] + shapes["command"][0]
        self.normaliser = Normaliser(shapes["ego"][0])
        self.body = nn.Linear(body, hidden)
        if settings.vision:
            frames, traits = spec["sightings"]["frames"], spec["traits"]["shape"][1]
            self.sight = VisionEncoder(shapes["image"][:2], frames, settings.channels, traits, body)
            self.view, self.things = (nn.Linear(size, hidden) for size in self.sight.sizes)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(hidden),
                nn.Linear(hidden, hidden),
                nn.SiLU(),
                nn.Linear(hidden, hidden),
            )
            for _ in range(_BLOCKS)
        )
        self.norm = nn.LayerNorm(hidden)
        self.sizes = [
            spec["critical_objects"]["shape"][0],
            *(len(spec[name]["vocabulary"]) for name in ("explanation", *BEHAVIOURS)),
            2 * spec["trajectory"]["shape"][0],
            spec["road"]["shape"][0],
        ]
        self.heads = nn.Linear(hidden, sum(self.sizes))
        nn.init.normal_(self.heads.weight, std=0.005)
        self.route = self.intents = None
        if "route" in shapes:
            cells = (self.sight.grid[1], 2 * settings.channels) if settings.vision else None
            self.route = RouteEncoder(spec, hidden, cells)
            self.intents = Intents(hidden, self.sizes[2:4], self.sizes[4])

    def forward(
        self, obs: Mapping[str, Tensor], rough: bool = False
    ) -> tuple[Tensor, Spots | None]:
        """Return the features [batch, hidden], and what each cell of the image holds. If `rough`,
        the convolutions may round to bfloat16, which saves training a fifth of its time."""
        body, spots = torch.cat([self.normaliser(obs["ego"]), obs["command"]], 1), None
        state, marks = self.body(body), None
        if self.route:
            route, marks = self.route(obs["route"], obs["delay"])
            state = state + route
        if hasattr(self, "sight"):
            view, entities, spots = self.sight(obs["image"], body, marks, rough)
            state = state + self.view(view) + self.things(entities)
        for block in self.blocks:
            state = state + block(state)
        return self.norm(state), spots

    def predict(self, features: Tensor) -> Predictions:
        """Run the regression heads on `features` [batch, hidden]."""
        return Predictions(*self.heads(features).split(self.sizes, 1))
