"""The transformer. Its attention bias makes it a masked-diffusion model or a causal one."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from simgym.policies.decoder import CachedLayer

from .answer import BEHAVIOUR, FLAGS, SECTIONS, TRAJECTORY, Layout
from .coordinates import BINS, HALF, KNEE, STEP
from .encoder import Predictions
from .settings import HEADS, PlannerSettings

_BUMPS, _RAMP = 13, 1 / 8
_REACH, _TAIL = 4.0, 2.5
"""The bins that the head's shift of 1 covers, and the power of Student's t with 4 degrees."""
_LEAST_SHIFTS = 3.0, 12.0
"""In decoding, a bell is not moved by fewer bins: at the two waypoints that the car follows, and at
the later ones. Such corrections make no plan better, and would often cost the draft a pass."""


def _traits(layout: Layout) -> Tensor:
    """Tokens as what is embedded: a word is one-hot, and a bin is a ramp and smooth bumps."""
    words, bins = len(layout.vocabulary), np.arange(-HALF, HALF + 1)[:, None]
    first = layout.first[layout.slots[TRAJECTORY][0]]
    bumps = np.exp(-(((bins - np.linspace(-HALF, HALF, _BUMPS)) * _BUMPS / BINS) ** 2))
    ordinal = np.zeros((words, 1 + _BUMPS))
    ordinal[first : first + BINS] = np.hstack([_RAMP * bins, bumps])
    plain = np.delete(np.eye(words), range(first, first + BINS), axis=1)
    return torch.tensor(np.hstack([ordinal, plain]), dtype=torch.float32)


def _marks(layout: Layout, width: int) -> Tensor:
    """[tokens, width]. The first two values are a longitudinal and a lateral behaviour's number."""
    marks = torch.zeros(len(layout.vocabulary), width)
    for axis, place in enumerate(layout.slots[BEHAVIOUR]):
        first, count = layout.first[place], layout.choices[place]
        marks[first : first + count, axis] = torch.arange(1, count + 1)
    return marks


class Writer(nn.Module):
    """A place's context is its input from the encoder, and a prior on its output.

    A flag's logit starts from the regression head's. A coordinate's logits are a bell over the
    bins. Its middle starts from the encoder's acceleration for the two behaviours that the answer
    holds. To find them, one more entry of the cache says which behaviour each place has read.

    Args:
        lent: The shape of an empty cache, from a subclass that brings its own layers.
    """

    def __init__(
        self,
        layout: Layout,
        predictions: int,
        settings: PlannerSettings,
        lent: tuple[int, ...] | None = None,
    ) -> None:
        super().__init__()
        width, choices, places = settings.width, layout.admitted.shape[1], torch.eye(layout.length)
        self.layout = layout
        entries, heads, _, size = lent or (2 * settings.layers, HEADS, 0, width // HEADS)
        self._cache_shape = entries + layout.has_route, heads, 0, size
        self._counts = list(map(len, layout.behaviours))
        self._context = [width, choices, 1, 1, 1 + layout.has_route * math.prod(self._counts)]
        self.marks = nn.Buffer(_marks(layout, heads * size), persistent=False)
        self.behaviours = nn.Buffer(places[layout.slots[BEHAVIOUR]].T, persistent=False)
        self.traits = nn.Buffer(_traits(layout), persistent=False)
        self.admitted = nn.Buffer(torch.tensor(layout.admitted), persistent=False)
        self.sections = nn.Buffer(torch.tensor(layout.sections), persistent=False)
        self.flags = nn.Buffer(places[layout.slots[FLAGS]], persistent=False)
        self.coordinates = nn.Buffer(places[layout.slots[TRAJECTORY]], persistent=False)
        """This and `flags` are one-hot [slots, length]."""
        least = torch.tensor(_LEAST_SHIFTS)[(torch.arange(2 * layout.points) >= 4).long()] / _REACH
        kinds = torch.stack([self.coordinates.sum(0), least @ self.coordinates], 1)
        self.kinds = nn.Buffer(kinds, persistent=False)
        """[length, 2]: whether a place is a coordinate, and its least shift."""
        self.bins = nn.Buffer(torch.arange(float(choices)) - HALF, persistent=False)
        self.embed = nn.Linear(self.traits.shape[1], width, bias=False)
        self.places = nn.Parameter(0.3 * torch.randn(layout.length, width))
        self.condition = nn.Linear(settings.hidden + predictions, len(SECTIONS) * width)
        self.layers = nn.ModuleList(
            CachedLayer(width, HEADS, 2 * width) for _ in range(0 if lent else settings.layers)
        )
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, choices + 2)
        nn.init.normal_(self.embed.weight, std=0.3)
        nn.init.zeros_(self.head.weight)

    def brief(self, features: Tensor, predictions: Predictions, intents: Tensor | None) -> Tensor:
        """Return the context [batch, length, ...] of the encoder's `features` [batch, hidden], and
        of its accelerations `intents` [batch, pairs, coordinates]."""
        flags, words, along, across, accelerations, _ = predictions
        known = features, flags.sigmoid(), words.sigmoid(), along.softmax(1), across.softmax(1)
        sections = self.condition(torch.cat(known, 1)).unflatten(1, (len(SECTIONS), -1))
        inputs = sections.index_select(1, self.sections) + self.places
        prior = self.admitted + (flags @ self.flags)[..., None] * (self.bins == 1 - HALF)
        accelerations = accelerations[:, None]
        if intents is not None:
            logits = [F.pad(one, (0, len(self.bins) - one.shape[1])) for one in (along, across)]
            prior = prior + self.behaviours @ torch.stack(logits, 1)
            # While a behaviour is masked, the likeliest pair stands in.
            likeliest = (along.argmax(1) * across.shape[1] + across.argmax(1))[:, None, None]
            stand_in = intents.gather(1, likeliest.expand_as(accelerations))
            accelerations = torch.cat([stand_in, intents], 1)
        # The step after a coordinate gets its middle too, and reads how far it was from that.
        places = self.coordinates + self.coordinates.roll(1, 1)
        middles = ((accelerations / KNEE).asinh() / STEP @ places).transpose(1, 2)
        return torch.cat([inputs, prior, self.kinds.expand(inputs.shape[0], -1, -1), middles], 2)

    def prompt(self, features: Tensor, *images: Tensor) -> list[Tensor]:
        """Return the cache of what comes before the answer, which here is nothing."""
        return list(features.new_zeros(features.shape[0], *self._cache_shape).unbind(1))

    def forward(
        self, before: Tensor, context: Tensor, cache: Sequence[Tensor], bias: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the states of some places with their middles, and their entries of the cache.

        Args:
            before: The token before each place.
            cache: It begins with the `prompt`.
            bias: [places, cached + places], on the attention. It leaves the prompt out.
        """
        inputs, _, ordinal, _, middle = context.split(self._context, 2)
        marks = []
        if self.layout.has_route:
            heads = self._cache_shape[1]
            marks = [F.embedding(before, self.marks).unflatten(2, (heads, -1)).transpose(1, 2)]
            read = torch.cat([cache[-1], *marks], 2)[:, 0, -bias.shape[1] :, :2]
            along, across = ((bias == 0).to(read) @ read).long().split(1, 2)
            pair = ((along - 1) * self._counts[1] + across) * (along * across).clamp(max=1)
            middle = middle.gather(2, pair)
        expected = _RAMP * middle * (1 - ordinal) * self.embed.weight[:, 0]
        states = self.embed(F.embedding(before, self.traits)) + inputs - expected
        states, kept = self._transform(states, before, cache, bias)
        return torch.cat([states, middle], 2), kept + marks

    def _transform(
        self, states: Tensor, before: Tensor, cache: Sequence[Tensor], bias: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        kept = []
        for index, layer in enumerate(self.layers):
            states, *own = layer(states, bias, cache[2 * index : 2 * index + 2])
            kept += own
        return states, kept

    def logits(self, states: Tensor, context: Tensor, decoding: bool = False) -> Tensor:
        """Return the logits [batch, places, choices] over each place's own tokens."""
        _, prior, ordinal, least, _ = context.split(self._context, 2)
        states, middle = states.split(self._context[0], 2)
        free, shift, sharpness = self.head(self.norm(states)).split([len(self.bins), 1, 1], 2)
        if decoding and self.layout.has_route:
            shift = shift * (shift.abs() > least)
        distance = (self.bins - middle.add(shift, alpha=_REACH)) * (sharpness - 1).exp()
        return torch.lerp(free, -_TAIL * (1 + distance * distance).log(), ordinal).add(prior)
