"""The backbone's prompt, and the two ways in which it reasons from there."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from simgym.policies.decoder import HIDDEN
from simgym.policies.orders.networks import Stages, stepping
from simgym.policies.orders.notation import LETTERS, PRESENT, START, Notation, kinds_of
from simgym.policies.orders.pieces import plain
from simgym.policies.orders.reasoners import Latent
from simgym.policies.vlm.backbone import VisionLanguageBackbone
from simgym.utils.text import text_of

from ..settings import ThinkActSettings
from .phrases import Phrases
from .pointer import Pointer
from .prompt import Part, Read, read
from .prose import COMMA, FULL_STOP, Prose, split
from .sight import ObjectTokens, Sight

PAD = -1
_TEXT_HEADS, _SILENCE = 2, 4.0
"""The latter is the logit with which a latent begins for naming no step."""


class BackboneNetworks(nn.Module):
    """The prompt is the scene image, a token for each remembered object, and the order. After it
    come either latents or text.

    The legend with which the text begins cannot attend to the order, so in training one legend
    serves all orders that share a scene.
    """

    def __init__(
        self,
        label_spec: Mapping[str, Any],
        settings: ThinkActSettings,
        backbone: VisionLanguageBackbone,
    ) -> None:
        super().__init__()
        self.backbone, self.settings, width = backbone, settings, backbone.width
        self.notation, traits = Notation(label_spec["steps"]), label_spec["traits"]
        self.prose, self.kinds = Prose(self.notation, traits), kinds_of(traits)
        self.phrases = Phrases(self.notation, label_spec["steps"]["phrase"])
        pieces = {one: backbone.tokenise(one) for one in self.prose.pieces()}
        written = sorted({token for tokens in pieces.values() for token in tokens})
        self._spelling = ["", "", *map(backbone.spell, written)]
        """Its head covers only the tokens that reasoning needs, after a start and an end."""
        self._pieces = {k: [2 + written.index(t) for t in tokens] for k, tokens in pieces.items()}
        self.comma, self.full_stop = (self._pieces[mark][-1] for mark in (COMMA, FULL_STOP))
        words = F.pad(backbone.embed(torch.tensor(written)), (0, 0, 2, 0))
        self.words = nn.Buffer(words, persistent=False)
        unused = F.pad(torch.from_numpy(self.phrases.steps[:, 1:] == 0), (1, 0))
        prior = unused * HIDDEN + _SILENCE * (torch.arange(unused.shape[1]) == 0)
        self.prior = nn.Buffer(prior, persistent=False)

        names, bins = traits["names"][: traits["fixed"]], len(label_spec["goals"]["things"])
        self.sight = Sight(width, self.kinds)
        self.objects = ObjectTokens(backbone, names, LETTERS, bins)
        self.marks = nn.Parameter(torch.randn(1 + settings.latent_steps, width))
        """The inputs of the text's start, and of each latent."""
        self.norm = nn.LayerNorm(width)
        self.head = Pointer(width, _TEXT_HEADS, len(self._spelling))
        self.phrase = Pointer(width, *unused.shape)
        sizes = self.kinds[1].stop + bins, self.notation.facts, len(self.notation.words)
        self.reasoner = Latent(*sizes)

    def encode(self, text: str) -> list[int]:
        """Return the tokens of reasoning that `prose` has written."""
        return [token for piece in split(text) for token in self._pieces[piece]]

    def tokens_of(self, order: str) -> list[int]:
        """Return the backbone's tokens of an order."""
        return self.backbone.tokenise(f" {plain(order)}")

    def shown(self, image: Tensor, scene: Tensor, summarised: bool) -> Part:
        """Return the image, and then the objects of a `scene` that `sight` has given."""
        backbone, settings = self.backbone, self.settings
        side = max(1, round(settings.image_scale * image.shape[1] / backbone.cell))
        if summarised:
            side = min(side, math.isqrt(settings.visual_summarizer.max_summary_tokens))
        picture = backbone.opened(backbone.see(image, side, side))
        real = F.pad(scene[..., PRESENT] > 0, (picture.shape[1], 0), value=True)
        return Part.causal(torch.cat([picture, self.objects(scene)], 1), real, 0)

    def said(self, orders: Tensor, earlier: int) -> Part:
        """Return `orders` [batch, tokens], which follow so many `earlier` tokens."""
        return Part.mutual(self.backbone.embed(orders.clamp(min=0)), orders != PAD, earlier)

    def latents(self, batch: int, earlier: int) -> Part:
        """Return the latents' inputs. They cannot attend to the prompt's opening, where a
        pretrained model's attention would rest."""
        inputs = (self.backbone.spread * self.marks[1:]).expand(batch, -1, -1)
        part = Part.mutual(inputs, inputs.new_ones(inputs.shape[:2], dtype=torch.bool), earlier)
        part.allowed[:, 0] = False
        return part

    def choices(self, latents: Tensor, order: Tensor, real: Tensor) -> Tensor:
        """Return the logits [batch, latents, places, choices] of the latents' phrases. `order` has
        the states of its tokens, of which some are `real`."""
        logits: Tensor = self.phrase(latents, order, real[:, None])
        return logits * (not self.settings.zero_latents) + self.prior

    def following(self, states: Tensor, order: Tensor, allowed: Tensor) -> Tensor:
        """Return the logits of the tokens of text that follow `states`."""
        logits: Tensor = self.head(states, order, allowed)
        return logits.sum(2)

    def written(self, tokens: Tensor, objects: Tensor | None = None) -> Tensor:
        """Return the inputs for `tokens` of text. A legend's also have the token of the object that
        they are about, since a backbone's first layers are slow to learn to look it up."""
        start = (tokens == START)[..., None] * self.backbone.spread * self.marks[0]
        if objects is None:
            return self.words[tokens] + start
        about = (tokens == self.comma).cumsum(1).clamp(max=objects.shape[1] - 1)
        cues = objects.take_along_dim(about[..., None], 1) * self._in_legend(tokens)[..., None]
        return self.words[tokens] + start + cues

    def _in_legend(self, tokens: Tensor) -> Tensor:
        return (tokens == self.full_stop).cumsum(1) == 0

    def stages(self) -> Stages:
        """Return the stages, which take one row."""
        given, prompt = "image close_ups scene text", "cache order objects"
        return stepping(self.reasoner) | {
            "hear": (self._hear_stage, given, f"{prompt} scene"),
            "ponder": (partial(self._hear_stage, ponder=True), given, f"{prompt} scene odds"),
            "write": (self._write_stage, f"tokens {prompt} length", "logits states added"),
            "spell": (self._spell_stage, "tokens", "text"),
            "tokenise": (lambda text: (torch.tensor(self.encode(_text(text))),), "text", "tokens"),
        }

    def _hear_stage(self, *inputs: Tensor, ponder: bool = False) -> tuple[Tensor, ...]:
        """The prompt's cache, the states of the order, the objects' tokens, and the scene."""
        image, close_ups, scene, text = inputs
        scene = self.sight.scene(self.backbone, close_ups, scene)
        shown = self.shown(image, scene, self.settings.in_effect().visual_summarizer.enabled)
        tokens = torch.tensor([self.tokens_of(_text(text[0]))], device=text.device)
        part = shown.then(said := self.said(tokens, seen := len(shown.allowed)))
        length = len(part.allowed)
        states, done = read(self.backbone, part.then(self.latents(1, length)) if ponder else part)
        order, latents = self.norm(states[:, seen:length]), self.norm(states[:, length:])
        cache = torch.stack(list(done.cache), 1)[:, :, :, :length]
        prompt = cache, order, shown.inputs[:, -scene.shape[1] :], scene
        return (*prompt, self.choices(latents, order, said.real).softmax(3)) if ponder else prompt

    def _write_stage(
        self, tokens: Tensor, cache: Tensor, order: Tensor, objects: Tensor, length: Tensor
    ) -> tuple[Tensor, ...]:
        """`tokens` are the whole text so far, after a prompt of some `length`. It reads those that
        the `cache` lacks."""
        cached, prompt = cache.shape[3], int(length)
        new = slice(cached - prompt, None)
        real = tokens.new_ones(1, prompt + tokens.shape[1], dtype=torch.bool)
        part = Part.causal(self.written(tokens, objects)[:, new], real[:, cached:], cached)
        to_order = part.allowed[:, prompt - order.shape[1] : prompt]
        to_order &= ~self._in_legend(tokens)[0, new, None]
        earlier, positions = Read(cache.unbind(1), real[:, :cached]), part.allowed.sum(1)[None] - 1
        states, added = read(self.backbone, part, earlier, positions)
        logits = self.following(self.norm(states), order, to_order[None])
        return logits, states, torch.stack(list(added.cache), 1)

    def _spell_stage(self, tokens: Tensor) -> tuple[Tensor, ...]:
        text = "".join(self._spelling[token] for token in tokens[0].tolist()).strip()
        return (torch.tensor(np.frombuffer(text.encode(), np.uint8)),)


def _text(encoded: Tensor) -> str:
    return text_of(encoded.cpu().numpy())
