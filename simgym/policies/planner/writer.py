"""The transformer. Its attention bias makes it a masked-diffusion model or a causal one."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from simgym.policies.decoder import CachedLayer

from .answer import FLAGS, SECTIONS, TRAJECTORY, Layout
from .coordinates import BINS, HALF, KNEE, STEP
from .encoder import Predictions
from .settings import HEADS, PlannerSettings

_BUMPS, _RAMP = 13, 1 / 8
_REACH, _TAIL = 4.0, 2.5
"""The bins that the head's shift of 1 covers, and the power of Student's t with 4 degrees."""


def _traits(layout: Layout) -> Tensor:
    """Tokens as what is embedded: a word is one-hot, and a bin is a ramp and smooth bumps."""
    words, bins = len(layout.vocabulary), np.arange(-HALF, HALF + 1)[:, None]
    first = layout.first[layout.slots[TRAJECTORY][0]]
    bumps = np.exp(-(((bins - np.linspace(-HALF, HALF, _BUMPS)) * _BUMPS / BINS) ** 2))
    ordinal = np.zeros((words, 1 + _BUMPS))
    ordinal[first : first + BINS] = np.hstack([_RAMP * bins, bumps])
    plain = np.delete(np.eye(words), range(first, first + BINS), axis=1)
    return torch.tensor(np.hstack([ordinal, plain]), dtype=torch.float32)


class Writer(nn.Module):
    """A place's context is its input from the encoder, and a prior on its output.

    A flag's logit starts from the regression head's. A coordinate's logits are a bell over the
    bins, whose middle starts from the regression head's acceleration.
    """

    def __init__(self, layout: Layout, predictions: int, settings: PlannerSettings) -> None:
        super().__init__()
        width, choices, places = settings.width, layout.admitted.shape[1], torch.eye(layout.length)
        self.layout = layout
        self.cache_shape = (2 * settings.layers, HEADS, 0, width // HEADS)
        self._context = [width, choices, 1, 1]
        self.traits = nn.Buffer(_traits(layout), persistent=False)
        self.admitted = nn.Buffer(torch.tensor(layout.admitted), persistent=False)
        self.sections = nn.Buffer(torch.tensor(layout.sections), persistent=False)
        self.flags = nn.Buffer(places[layout.slots[FLAGS]], persistent=False)
        self.coordinates = nn.Buffer(places[layout.slots[TRAJECTORY]], persistent=False)
        """This and `flags` are one-hot [slots, length]."""
        self.bins = nn.Buffer(torch.arange(float(choices)) - HALF, persistent=False)
        self.embed = nn.Linear(self.traits.shape[1], width, bias=False)
        self.places = nn.Parameter(0.3 * torch.randn(layout.length, width))
        self.condition = nn.Linear(settings.hidden + predictions, len(SECTIONS) * width)
        self.layers = nn.ModuleList(
            CachedLayer(width, HEADS, 2 * width) for _ in range(settings.layers)
        )
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, choices + 2)
        nn.init.normal_(self.embed.weight, std=0.3)
        nn.init.zeros_(self.head.weight)

    def brief(self, features: Tensor, predictions: Predictions) -> Tensor:
        """Return the context [batch, length, ...] of the encoder's `features` [batch, hidden]."""
        flags, words, along, across, accelerations, _ = predictions
        known = features, flags.sigmoid(), words.sigmoid(), along.softmax(1), across.softmax(1)
        sections = self.condition(torch.cat(known, 1)).unflatten(1, (len(SECTIONS), -1))
        middles = ((accelerations / KNEE).asinh() / STEP @ self.coordinates)[..., None]
        # The step after a coordinate then reads how far that was from the regression head's.
        expected = _RAMP * middles.roll(1, 1) * self.embed.weight[:, 0]
        inputs = sections.index_select(1, self.sections) + self.places - expected
        prior = self.admitted + (flags @ self.flags)[..., None] * (self.bins == 1 - HALF)
        ordinal = self.coordinates.sum(0)[:, None].expand_as(middles)
        return torch.cat([inputs, prior, middles, ordinal], 2)

    def forward(
        self, before: Tensor, context: Tensor, cache: Sequence[Tensor], bias: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the states of some places, and each layer's keys and values of them in turn.

        Args:
            before: The token before each place.
            bias: [places, cached + places], on the attention.
        """
        states = self.embed(nn.functional.embedding(before, self.traits))
        states, kept = states + context[..., : self._context[0]], []
        for index, layer in enumerate(self.layers):
            states, *pair = layer(states, bias, cache[2 * index : 2 * index + 2])
            kept += pair
        return states, kept

    def logits(self, states: Tensor, context: Tensor) -> Tensor:
        """Return the logits [batch, places, choices] over each place's own tokens."""
        _, prior, middle, ordinal = context.split(self._context, 2)
        free, shift, sharpness = self.head(self.norm(states)).split(self._context[1:], 2)
        distance = (self.bins - middle.add(shift, alpha=_REACH)) * (sharpness - 1).exp()
        return torch.lerp(free, -_TAIL * (1 + distance * distance).log(), ordinal).add(prior)
