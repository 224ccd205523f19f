"""The reasoner in text. It writes each step, and the letters of the objects that it leaves."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from simgym.policies.decoder import HIDDEN, Decoder, Memory

from .cues import CLAUSES, NAMED, PASSED, SETS, STEP, TOKEN, WORDS
from .notation import GOALS, MAX_TOKENS, PRESENT, SLOTS, Notation
from .reasoners import GAPS, HEADS, centred, gaps_in

_WIDTH, _LAYERS, _COUNTED = 96, 3, 4


class PointingDecoder(nn.Module):
    """A causal decoder that writes a letter by pointing at its object. It judges each object by
    how that lies to those of the last clause, and to those of an earlier clause that it recalls."""

    def __init__(self, values: int, notation: Notation, width: int, layers: int) -> None:
        super().__init__()
        tokens, sets, inner = len(notation.words), NAMED + CLAUSES, 2 * width // 3
        self.letters = slice(notation.first_letter, notation.first_letter + SLOTS)
        self.bins = notation.facts - GOALS.start
        self.embed = nn.Sequential(nn.Linear(values, width), nn.ReLU())
        self.text = Decoder(tokens, MAX_TOKENS, width, width, layers, HEADS)
        self.steps = nn.Embedding((1 + CLAUSES) * tokens, width)
        self.counts = nn.Linear(sets * _COUNTED, width)
        self.ask, self.asks = nn.Linear(width, 2 * inner), nn.Embedding(tokens, 2 * inner)
        self.recall = nn.Embedding(tokens, 1)
        nn.init.zeros_(self.recall.weight)
        nn.init.normal_(self.steps.weight, std=0.15)
        nn.init.normal_(self.asks.weight, std=0.5)
        self.look = nn.Linear(values + sets + 2 * (GAPS + 1), inner)
        self.judge = nn.Sequential(nn.ReLU(), nn.Linear(inner, inner), nn.ReLU())
        self.score, self.sum_up = nn.Linear(inner, 2), nn.Linear(inner, width)
        bits = (torch.arange(2**SLOTS)[:, None] >> torch.arange(SLOTS)) & 1
        self.bits = nn.Buffer(bits.float(), persistent=False)
        self.fading = nn.Buffer(2.0 * torch.arange(CLAUSES - 2)[:, None], persistent=False)
        self.numbers = nn.Buffer(torch.arange(_COUNTED), persistent=False)
        self.offsets = nn.Buffer(tokens * torch.arange(1 + CLAUSES), persistent=False)

    def remember(self, scene: Tensor) -> tuple[Tensor, ...]:
        """Return what `forward` reads of a scene [batch, SLOTS, values], and an empty cache."""
        objects, gaps = centred(scene), nn.functional.pad(gaps_in(scene), (0, 1), value=1.0)
        memory = self.text.remember(self.embed(objects), (1 - scene[..., PRESENT]) * HIDDEN)
        loose = scene[..., PRESENT] * (scene[..., -self.bins :].sum(2) < 0.5)
        cache = scene.new_zeros(scene.shape[0], *self.text.cache_shape)
        return *memory, loose, objects, gaps.flatten(2), cache

    def forward(self, cues: Tensor, *known: Tensor) -> tuple[Tensor, ...]:
        """Return the logits of what follows each of `cues` [batch, new, CUE], their states, and
        the new cache."""
        keys, values, absent, loose, objects, gaps, cache = known
        sets = self.bits[cues[..., SETS]] * loose[:, None, None]
        places = cache.shape[3] + torch.arange(cues.shape[1], device=cues.device)
        inputs = self.text.words(cues[..., TOKEN]) + self.text.places(places)
        inputs = inputs + self.steps(cues[..., WORDS] + self.offsets).sum(2)
        inputs = inputs + self.counts((sets.sum(3, keepdim=True) > self.numbers).flatten(2).float())
        states, kept = self.text(inputs, Memory(keys, values, absent), cache.unbind(1))

        judged = self._judge(cues[..., STEP : STEP + CLAUSES], states, sets, objects, gaps)
        scores = 6 * self.score(judged).float()
        closed = HIDDEN * (1 - loose[:, None] + sets[:, :, PASSED])
        belongs, rank = scores[..., 0] + closed, scores[..., 1]
        # Letters come in their order, so an object that belongs holds back all that could follow.
        held_back = nn.functional.softplus(belongs).cumsum(2)
        found = self.sum_up((judged + absent[:, None, :, None].to(judged)).amax(2))
        words = self.text.head(states + 3 * found) - held_back[..., -1:]
        letters = belongs + rank - held_back
        parts = words[..., : self.letters.start], letters, words[..., self.letters.stop :]
        return torch.cat(parts, 2), states, torch.stack(kept, 1)

    def _judge(
        self, steps: Tensor, states: Tensor, sets: Tensor, objects: Tensor, gaps: Tensor
    ) -> Tensor:
        """Return features [batch, new, SLOTS, width] of each object at each token."""
        new, clauses = states.shape[1], sets[:, :, NAMED:]
        # A clause is recalled for the step that came after it, such as "left of".
        weights = (16 * self.recall(steps[..., 1:-1]) - self.fading).softmax(2)
        recalled = (weights * clauses[:, :, 2:]).sum(2)
        named = torch.stack([clauses[:, :, 1], recalled], 2).flatten(1, 2)
        sums = (named @ gaps).unflatten(2, (SLOTS, -1)).unflatten(1, (new, -1))
        own = objects[:, None].expand(-1, new, -1, -1), 2 * sets.transpose(2, 3) - 1
        seen = self.look(torch.cat([*own, sums.transpose(2, 3).flatten(3)], 3))
        gain, shift = (self.ask(states) + self.asks(steps[..., 0])).to(seen)[:, :, None].chunk(2, 3)
        judged: Tensor = self.judge(torch.addcmul(shift, seen, 1 + 2 * gain))
        return judged


class Writer(nn.Module):
    """A decoder that writes the reasoning, and `drafts` of it by their shares of its width and
    their layers."""

    def __init__(
        self, values: int, notation: Notation, drafts: Mapping[str, tuple[float, int]]
    ) -> None:
        super().__init__()
        self.decoder = PointingDecoder(values, notation, _WIDTH, _LAYERS)
        self.drafts = nn.ModuleDict()
        for name, (share, layers) in drafts.items():
            width = 8 * (round(share * _WIDTH) // 8)
            self.drafts[name] = PointingDecoder(values, notation, width, layers)
