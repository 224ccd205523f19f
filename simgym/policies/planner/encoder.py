"""From an observation to one vector of features, with the heads that train it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from simgym.policies.layers import Normaliser

from .answer import BEHAVIOURS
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


class Encoder(nn.Module):
    """A residual network over the ego's motion, the command and the vision encoder's output."""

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

    def forward(
        self, command: Tensor, ego: Tensor, image: Tensor | None = None
    ) -> tuple[Tensor, Spots | None]:
        """Return the features [batch, hidden], and what each cell of the image holds."""
        body, spots = torch.cat([self.normaliser(ego), command], 1), None
        state = self.body(body)
        if image is not None:
            view, entities, spots = self.sight(image, body)
            state = state + self.view(view) + self.things(entities)
        for block in self.blocks:
            state = state + block(state)
        return self.norm(state), spots

    def predict(self, features: Tensor) -> Predictions:
        """Run the regression heads on `features` [batch, hidden]."""
        return Predictions(*self.heads(features).split(self.sizes, 1))
