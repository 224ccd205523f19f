"""The reader, which turns a typed order into steps."""

import torch
from torch import Tensor, nn

from simgym.policies.decoder import HIDDEN, Decoder, EncoderLayer

from .notation import MAX_STEPS
from .pieces import BUCKETS

_WIDTH, _PIECE_WIDTH, _LAYERS, _HEADS = 128, 48, 3, 4


class Reader(nn.Module):
    """An encoder of words and a decoder of steps. Each word may come with `lent` features of a
    pretrained encoder. A text that it cannot carry out has no steps."""

    def __init__(self, tokens: int, lent: int) -> None:
        super().__init__()
        self.pieces = nn.Embedding(BUCKETS, _PIECE_WIDTH, padding_idx=0)
        self.pieces.weight.data *= 0.1  # so that a piece that training never met says little
        self.word = nn.Sequential(
            nn.Linear(_PIECE_WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH)
        )
        self.near = nn.ModuleList(nn.Linear(3 * _WIDTH, _WIDTH) for _ in range(_LAYERS - 1))
        self.layers = nn.ModuleList(
            EncoderLayer(_WIDTH, _HEADS, 2 * _WIDTH) for _ in range(_LAYERS)
        )
        self.norm = nn.LayerNorm(_WIDTH)
        self.decoder = Decoder(tokens, MAX_STEPS, _WIDTH, _WIDTH, 2, _HEADS)
        self.rates = nn.Buffer(200.0 ** -torch.linspace(0, 1, _WIDTH // 4), persistent=False)
        if lent:
            self.borrow = nn.Linear(lent, _WIDTH)
            self.borrow.weight.data *= 0.1

    def forward(self, pieces: Tensor, lent: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return a memory [batch, words, width] of `pieces` [batch, words, 16], and its bias."""
        said = pieces[..., :1] > 0
        count = (pieces > 0).sum(2, keepdim=True).clamp(min=1)
        words = self.pieces(pieces).sum(2) * (3 * count.float().rsqrt())
        if lent is not None and self.training:  # or the pretrained features would go unused
            words = words * (torch.rand(said.shape) > torch.rand(len(said), 1, 1) ** 2).to(words)
        words = self.word(words) + (0 if lent is None else self.borrow(lent))
        places = torch.arange(pieces.shape[1], device=pieces.device).expand(pieces.shape[0], -1)
        if self.training:  # so that a long preamble is nothing new
            places = places + (60 * torch.rand(len(places), 1) ** 3).long().to(places)
        angles = places[..., None] * self.rates
        words = words + 0.5 * nn.functional.pad(
            torch.cat([angles.sin(), angles.cos()], 2), (0, _WIDTH // 2)
        )
        bias = ~said[..., 0] * HIDDEN
        for number, layer in enumerate(self.layers):
            if number < len(self.near):
                padded = nn.functional.pad(words * said, (0, 0, 1, 1))
                around = torch.cat([padded[:, :-2], words, padded[:, 2:]], 2)
                words = words + self.near[number](around).relu()
            words = layer(words, bias)
        return self.norm(words), bias
