"""Two ways from an order's steps and a scene's objects to each object's bin.

`Latent` takes the steps one by one. `Direct` answers in one pass, with as many weights.
"""

import torch
from torch import Tensor, nn

from simgym.policies.decoder import HIDDEN, EncoderLayer

from .notation import ANCHOR, MAX_STEPS, PLACE, PRESENT, SIZE, SLOTS

HEADS, GAPS, _PAIR_WIDTH, _ROUNDS = 4, 10, 48, 2
_MIDDLE = (0.55, 0.0)


def centred(scene: Tensor) -> Tensor:
    """Return `scene` with its places from about -1 to 1."""
    places = (scene[..., PLACE] - scene.new_tensor(_MIDDLE)) / 0.15
    return torch.cat([scene[..., : PLACE.start], places, scene[..., PLACE.stop :]], 2)


def gaps_in(scene: Tensor) -> Tensor:
    """Return how each object lies to each other [batch, objects, objects, values]."""
    values = scene[..., PLACE.start : SIZE + 1]
    x, y, size = (values[:, None] - values[:, :, None]).unbind(3)
    distance = (x * x + y * y).sqrt().clamp(min=1e-4)  # an export would drop so small an addend
    signs = torch.stack([x / 0.015, y / 0.015, size / 0.15, (x.abs() - y.abs()) / 0.015], 3).tanh()
    sizes = [
        x / distance,
        y / distance,
        x / 0.1,
        y / 0.1,
        distance / 0.05 - 3,
        (-100 * distance).exp(),
    ]
    return torch.cat([signs, torch.stack(sizes, 3)], 3)


class _Exchange(nn.Module):
    """Each object hears from every other, in a way that the step chooses."""

    def __init__(self, width: int, tokens: int) -> None:
        super().__init__()
        self.ends, self.gap = nn.Linear(width, 2 * _PAIR_WIDTH), nn.Linear(GAPS, _PAIR_WIDTH)
        self.mix, self.gains = (
            nn.Linear(_PAIR_WIDTH, _PAIR_WIDTH),
            nn.Embedding(tokens, _PAIR_WIDTH),
        )
        nn.init.normal_(self.gains.weight, 1, 0.5)
        self.hear = nn.Sequential(
            nn.Linear(width + 2 * _PAIR_WIDTH, width), nn.ReLU(), nn.Linear(width, width)
        )

    def forward(self, objects: Tensor, gaps: Tensor, present: Tensor, step: Tensor) -> Tensor:
        own, other = self.ends(objects).chunk(2, 2)
        lying = self.gap(gaps) * self.gains(step)[:, None, None]
        told = self.mix((own[:, :, None] + other[:, None] + lying).relu()).relu() * present
        heard: Tensor = self.hear(torch.cat([objects, told.sum(2), told.amax(2)], 2))
        return objects + heard


class Latent(nn.Module):
    """A recurrent cell. Its latents [batch, objects, facts] are all that passes from one step to
    the next, and the last are all that the plan is told."""

    def __init__(self, values: int, facts: int, tokens: int, width: int = 96) -> None:
        super().__init__()
        self.facts = facts
        self.embed, self.steps = (
            nn.Linear(2 * values + facts + 2 * (GAPS + 1), width),
            nn.Embedding(tokens, 2 * width + facts),
        )
        nn.init.normal_(self.steps.weight, std=0.5)
        self.first = nn.Sequential(nn.SiLU(), nn.Linear(width, width))
        self.exchanges = nn.ModuleList(_Exchange(width, tokens) for _ in range(_ROUNDS))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, facts))

    @staticmethod
    def survey(scene: Tensor) -> tuple[Tensor, ...]:
        """Return what every step reads of a scene: its objects, and their gaps to those present."""
        present = scene[..., PRESENT, None]
        anywhere = (scene * present).amax(1, keepdim=True).expand_as(scene)
        gaps = nn.functional.pad(gaps_in(scene), (0, 1), value=1.0) * present[:, None]
        return torch.cat([centred(scene), anywhere], 2), gaps

    def forward(self, latents: Tensor, surveyed: Tensor, gaps: Tensor, step: Tensor) -> Tensor:
        """Return the logits of the latents after `step` [batch]."""
        width, signs = self.embed.out_features, 2 * latents - 1
        gain, shift, kept = self.steps(step)[:, None].split([width, width, self.facts], 2)
        # Sums over the picked objects and over the anchors make counting and measuring linear.
        sums = latents[:, None, :, : ANCHOR + 1].transpose(2, 3) @ gaps
        known = [surveyed, signs, 0.7 * sums.flatten(2)]
        objects = self.first(self.embed(torch.cat(known, 2)) * (1 + gain) + shift)
        (gaps, present), gain = gaps.split([GAPS, 1], 3), 1 + 0.5 * gain
        for exchange in self.exchanges:
            objects = exchange(objects * gain, gaps, present, step)
        logits: Tensor = 2 * self.head(objects) + 8 * (kept + 0.5) * signs
        return logits


class _Encoder(nn.Module):
    """Reads all objects and all steps at once. Each object first looks at those around it."""

    def __init__(self, values: int, tokens: int, width: int, layers: int) -> None:
        super().__init__()
        self.embed, self.steps = nn.Linear(values, width), nn.Embedding(tokens, width)
        self.places = nn.Parameter(0.3 * torch.randn(SLOTS + MAX_STEPS, width))
        self.look = nn.Sequential(
            nn.Linear(GAPS, _PAIR_WIDTH), nn.ReLU(), nn.Linear(_PAIR_WIDTH, 12)
        )
        self.tell, self.hear = nn.Linear(width, 8), nn.Linear(12 * 8, width)
        self.layers = nn.ModuleList(EncoderLayer(width, HEADS, 2 * width) for _ in range(layers))
        self.norm = nn.LayerNorm(width)

    def forward(self, scene: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
        absent = (1 - scene[..., PRESENT]) * HIDDEN
        objects = self.embed(centred(scene)) + self.places[: scene.shape[1]]
        weights = (4 * self.look(gaps_in(scene)).transpose(2, 3) + absent[:, None, None]).softmax(3)
        objects = objects + self.hear((weights @ self.tell(objects)[:, None]).flatten(2))
        numbers = SLOTS + torch.arange(steps.shape[1], device=steps.device)
        tokens = torch.cat([objects, self.steps(steps) + self.places[numbers]], 1)
        bias = torch.cat([absent, (steps == 0) * HIDDEN], 1)
        for layer in self.layers:
            tokens = layer(tokens, bias)
        return self.norm(tokens), bias


class Direct(nn.Module):
    """The baseline with no reasoning, which learns from the last step's facts alone."""

    def __init__(self, values: int, facts: int, tokens: int, width: int = 56) -> None:
        super().__init__()
        self.encoder, self.head = _Encoder(values, tokens, width, 4), nn.Linear(width, facts)

    def forward(self, scene: Tensor, steps: Tensor) -> Tensor:
        """Return the logits of the last facts [batch, objects, facts]."""
        logits: Tensor = self.head(self.encoder(scene, steps)[0][:, : scene.shape[1]])
        return logits
