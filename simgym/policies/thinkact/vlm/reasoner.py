"""The backbone's prompt, and the two ways in which it reasons from there."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from simgym.policies.decoder import HIDDEN, Decoder
from simgym.policies.layers import mlp
from simgym.policies.orders.networks import Stages, decoding
from simgym.policies.orders.notation import IN_A_BIN, LETTERS, PLACE, PRESENT, Notation, kinds_of
from simgym.policies.orders.pieces import plain
from simgym.policies.vlm.backbone import VisionLanguageBackbone
from simgym.utils.text import text_of

from ..pixels import CROP
from ..settings import HEADS, ThinkActSettings
from .prose import MAX_TOKENS, Prose, split

PAD = -1
_SEEING, _METRES, _WAVES = 192, 0.1, 3
_VERBALISER_LAYERS = 2


class Prompt(NamedTuple):
    """What the backbone has read."""

    cache: list[Tensor]
    real: Tensor
    """[batch, tokens]: false for padding."""

    def part(self, rows: Tensor | slice = slice(None), tokens: int | None = None) -> "Prompt":
        """Return some `rows`, up to a number of `tokens`."""
        return Prompt([one[:, :, :tokens][rows] for one in self.cache], self.real[rows, :tokens])


class Objects(NamedTuple):
    """A scene's objects. Each field is [batch, objects, ...]."""

    inputs: Tensor
    states: Tensor
    traits: Tensor
    """The size, and the logits of the colours and the shapes, from the vision encoder."""


class Thought(NamedTuple):
    """What the latents give."""

    facts: Tensor
    """Logits [batch, objects, facts + 1]. The last is that the order is unclear."""
    memory: Tensor
    """What the verbaliser reads: the latents, and then the objects' states."""
    prompt: Prompt
    """Up to the order's end."""


class BackboneReasoner(nn.Module):
    """The prompt is the scene image, a close-up of each remembered object, and the order.

    After it comes either text, or latents and a question about each object. The questions cannot
    attend to the order, so all that was asked passes through the latents.
    """

    def __init__(
        self,
        label_spec: Mapping[str, Any],
        settings: ThinkActSettings,
        backbone: VisionLanguageBackbone,
    ) -> None:
        super().__init__()
        self.backbone, self.settings = backbone, settings
        self.notation, traits = Notation(label_spec["steps"]), label_spec["traits"]
        self.kinds, self._bins = kinds_of(traits), len(label_spec["goals"]["things"])
        names, width = traits["names"][: traits["fixed"]], backbone.width
        self.prose = Prose(self.notation)
        pieces = {one: backbone.tokenise(one) for one in self.prose.pieces([*names, IN_A_BIN])}
        written = sorted({token for tokens in pieces.values() for token in tokens})
        self._spelling = ["", "", *map(backbone.spell, written)]
        """Its head covers only the tokens that reasoning needs, after a start and an end."""
        self._pieces = {k: [2 + written.index(t) for t in tokens] for k, tokens in pieces.items()}
        fixed = {
            "words": F.pad(backbone.embed(torch.tensor(written)), (0, 0, 2, 0)),
            "names": backbone.embed_words([f" {name}" for name in names]),
            "letters": backbone.embed_words([f" {letter}" for letter in LETTERS]),
        }
        self.words, self.names, self.letters = (
            nn.Buffer(one, persistent=False) for one in fixed.values()
        )

        self.see = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, _SEEING), nn.SiLU())
        self.tell = nn.Linear(_SEEING, 1 + len(names))
        self.show = nn.Linear(_SEEING, width, bias=False)
        self.place = mlp([3 + 4 * _WAVES + self._bins, _SEEING, width], 1.0)
        self.marks = nn.Parameter(torch.randn(2 + settings.latent_steps, width))
        """The inputs of the text's start, of a question, and of each latent."""
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, len(self._spelling))
        self.answer = nn.Linear(width, self.notation.facts + 1)
        sizes = len(self._spelling), MAX_TOKENS + 1, width, settings.width
        self.verbaliser = Decoder(*sizes, _VERBALISER_LAYERS, HEADS)

    def encode(self, text: str) -> list[int]:
        """Return the tokens of reasoning that `prose` has written."""
        return [token for piece in split(text) for token in self._pieces[piece]]

    def decode(self, tokens: Sequence[int]) -> str:
        """Return the text of any tokens of reasoning."""
        return "".join(self._spelling[token] for token in tokens).strip()

    def tokens_of(self, order: str) -> list[int]:
        """Return the backbone's tokens of an order."""
        return self.backbone.tokenise(f" {plain(order)}")

    def _read(
        self, prompt: Prompt, inputs: Tensor, real: Tensor, allowed: Tensor
    ) -> tuple[Tensor, Prompt]:
        """`allowed` is [new, cached + new]. Padding takes no position."""
        real = torch.cat([prompt.real, real], 1)
        positions = (real.cumsum(1) - 1)[:, -inputs.shape[1] :]
        bias = ~(allowed & real[:, None, None]) * HIDDEN
        states, added = self.backbone(inputs, positions, prompt.cache, bias)
        cache = [torch.cat(pair, 2) for pair in zip(prompt.cache, added, strict=False)] or added
        return self.norm(states), Prompt(cache, real)

    def look(
        self, image: Tensor, tiles: Tensor, scene: Tensor, summarised: bool
    ) -> tuple[Prompt, Objects]:
        """Read the image and the objects. Of `scene` [batch, objects, values], it is told only
        where they are. Their looks come from the `tiles` [batch, objects, pixels' values]."""
        backbone, settings, present = self.backbone, self.settings, scene[..., PRESENT] > 0
        side = max(1, round(settings.image_scale * image.shape[1] / backbone.cell))
        if summarised:
            side = min(side, math.isqrt(settings.visual_summarizer.max_summary_tokens))
        seen = scene.new_zeros(*present.shape, backbone.width)
        seen[present] = backbone.see(tiles[present].view(-1, CROP, CROP, 3), 1, 1)[:, 0]
        inputs, traits = self._objects(seen, scene)
        opening = backbone.opening.expand(len(image), 1, -1)
        whole = torch.cat([opening, backbone.see(image, side, side), inputs], 1)
        allowed, first = _causal(0, whole), 1 + side**2
        allowed[first:, first:] = True
        real = F.pad(present, (first, 0), value=True)
        states, prompt = self._read(Prompt([], real[:, :0]), whole, real, allowed)
        return prompt, Objects(inputs, states[:, first:], traits)

    def _objects(self, seen: Tensor, scene: Tensor) -> tuple[Tensor, Tensor]:
        """An object's input has the embeddings of the words that it seems to answer to."""
        features, bins = self.see(seen), scene[..., -self._bins :]
        traits, loose = self.tell(features), 1 - bins.sum(2, keepdim=True).clamp(max=1)
        size, *kinds = traits.split([1, *(one.stop - one.start for one in self.kinds)], 2)
        present, places = scene[..., PRESENT, None], scene[..., PLACE] / _METRES
        places = places - (places * present).sum(1, keepdim=True) / present.sum(1, keepdim=True)
        angles = (places[..., None] * 2 ** torch.arange(_WAVES, device=scene.device)).flatten(2)
        where = torch.cat([loose * (4 * size - 2), places, angles.sin(), angles.cos(), 2 * bins], 2)
        named = torch.cat([one.softmax(2) for one in kinds], 2) @ self.names
        own = self.backbone.spread * (loose * self.show(features) + self.place(where))
        return own + loose * named + self.letters[: scene.shape[1]], traits

    def hear(self, prompt: Prompt, orders: Tensor) -> Prompt:
        """Read `orders` [batch, tokens], which are padded at their start."""
        inputs = self.backbone.embed(orders.clamp(min=0))
        return self._read(prompt, inputs, orders != PAD, _causal(prompt.real.shape[1], inputs))[1]

    def ponder(self, prompt: Prompt, objects: Objects, orders: Tensor) -> Thought:
        """Do as `hear`, and in the same pass give the latents and answer the questions."""
        marks, count = self.backbone.spread * self.marks, objects.inputs.shape[1]
        latents = marks[2:].expand(len(orders), -1, -1)
        words = self.backbone.embed(orders.clamp(min=0))
        inputs = torch.cat([words, latents, objects.inputs + marks[1]], 1)
        seen, said, steps = prompt.real.shape[1], orders.shape[1], latents.shape[1]
        allowed = _causal(seen, inputs)
        allowed[said:, seen + said : -count] = allowed[-count:, -count:] = True
        allowed[-count:, seen : seen + said + steps * self.settings.zero_latents] = False
        real = torch.cat([F.pad(orders != PAD, (0, steps), value=True), prompt.real[:, -count:]], 1)
        states, prompt = self._read(prompt, inputs, real, allowed)
        memory = torch.cat([states[:, said:-count], objects.states], 1)
        return Thought(self.answer(states[:, -count:]), memory, prompt.part(tokens=seen + said))

    def write(self, prompt: Prompt, tokens: Tensor) -> tuple[Tensor, Tensor, Prompt]:
        """Return the logits of what follows each of `tokens` of reasoning, and their states."""
        start = (tokens == 0)[..., None] * self.backbone.spread * self.marks[0]
        inputs, real = self.words[tokens] + start, torch.ones_like(tokens, dtype=torch.bool)
        states, prompt = self._read(prompt, inputs, real, _causal(prompt.real.shape[1], inputs))
        return self.head(states), states, prompt

    def stages(self) -> Stages:
        """Return the stages, which take one row. The verbaliser is also the text's drafter."""
        return decoding("draft_", self.verbaliser) | {
            "hear": (self._hear_stage, "image tiles scene text", "cache"),
            "ponder": (self._ponder_stage, "image tiles scene text", "cache facts memory"),
            "write": (self._write_stage, "tokens cache", "logits states cache"),
            "spell": (self._spell_stage, "tokens", "text"),
        }

    def _begin(self, *inputs: Tensor) -> tuple[Prompt, Objects, Tensor]:
        image, tiles, scene, text = inputs
        summarised = self.settings.in_effect().visual_summarizer.enabled
        order = torch.tensor([self.tokens_of(text_of(text[0].cpu().numpy()))], device=text.device)
        return *self.look(image, tiles, scene, summarised), order

    def _hear_stage(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        prompt, _, order = self._begin(*inputs)
        return (torch.stack(self.hear(prompt, order).cache, 1),)

    def _ponder_stage(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        facts, memory, prompt = self.ponder(*self._begin(*inputs))
        return torch.stack(prompt.cache, 1), facts.sigmoid(), memory

    def _write_stage(self, tokens: Tensor, cache: Tensor) -> tuple[Tensor, ...]:
        real = torch.ones_like(cache[:, 0, 0, :, 0], dtype=torch.bool)
        logits, states, prompt = self.write(Prompt(list(cache.unbind(1)), real), tokens)
        return logits, states, torch.stack(prompt.cache, 1)

    def _spell_stage(self, tokens: Tensor) -> tuple[Tensor, ...]:
        return (torch.tensor(np.frombuffer(self.decode(tokens[0].tolist()).encode(), np.uint8)),)


def _causal(cached: int, inputs: Tensor) -> Tensor:
    new = inputs.shape[1]
    return torch.ones(new, cached + new, dtype=torch.bool, device=inputs.device).tril(cached)
