"""Transformer layers, and a causal decoder with a KV cache that reads a memory."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

HIDDEN = -1e4
"""An attention bias that hides a key. Unlike minus infinity, it cannot make NaN."""


class Memory(NamedTuple):
    """What a decoder reads. All its layers share these keys and values."""

    keys: Tensor
    """[batch, heads, head_size, tokens]"""
    values: Tensor
    """[batch, heads, tokens, head_size]"""
    bias: Tensor
    """[batch, tokens]"""


class Layer(nn.Module):
    """The weights of a pre-norm transformer layer. Tokens are [batch, tokens, width]."""

    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.heads = heads
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.project, self.output = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(True), nn.Linear(hidden, width))

    def _heads(self, tokens: Tensor) -> tuple[Tensor, ...]:
        """Queries, keys and values, each [batch, heads, tokens, head_size]."""
        heads = self.project(self.norms[0](tokens)).unflatten(2, (3 * self.heads, -1))
        return tuple(heads.transpose(1, 2).chunk(3, 1))

    def _finish(self, tokens: Tensor, mixed: Tensor) -> Tensor:
        tokens = tokens + self.output(mixed.transpose(1, 2).flatten(2))
        finished: Tensor = tokens + self.feed(self.norms[1](tokens))
        return finished


def _attend(*inputs: Tensor) -> Tensor:
    """On a CPU, attention over few tokens is several times as slow in bfloat16."""
    attend = nn.functional.scaled_dot_product_attention
    if not torch.is_autocast_enabled("cpu"):
        return attend(*inputs)  # type: ignore[arg-type]
    with torch.autocast("cpu", enabled=False):
        return attend(*(one.float() for one in inputs))  # type: ignore[arg-type]


class EncoderLayer(Layer):
    """A layer in which every token attends to every other."""

    def forward(self, tokens: Tensor, bias: Tensor) -> Tensor:
        """Return the new tokens. `bias` [batch, tokens] weighs each as a key."""
        queries, keys, values = self._heads(tokens)
        return self._finish(tokens, _attend(queries, keys, values, bias[:, None, None]))


class CachedLayer(Layer):
    """A layer whose tokens also attend to cached keys and values."""

    def forward(
        self, tokens: Tensor, bias: Tensor, past: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the new tokens, and their keys and values. `bias` is [new, past + new]."""
        queries, *own = self._heads(tokens)
        keys, values = [torch.cat(pair, 2) for pair in zip(past, own, strict=False)] or own
        mixed = nn.functional.scaled_dot_product_attention(queries, keys, values, bias)
        return self._finish(tokens, mixed), own[0], own[1]


class DecoderLayer(Layer):
    """A causal layer with a cache, whose tokens also attend to a memory."""

    def forward(
        self, tokens: Tensor, memory: Memory, bias: Tensor, past: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """One softmax covers the memory and the sequence, and the memory is never copied."""
        queries, keys, values = self._heads(tokens)
        if past:
            keys, values = torch.cat([past[0], keys], 2), torch.cat([past[1], values], 2)
        scores = torch.cat([queries @ memory.keys, queries @ keys.transpose(2, 3)], 3)
        weights = torch.add(bias, scores, alpha=queries.shape[3] ** -0.5).softmax(3)
        far, near = weights.split([memory.values.shape[2], keys.shape[2]], 3)
        return self._finish(tokens, far @ memory.values + near @ values), keys, values


class Decoder(nn.Module):
    """Writes up to `length` tokens. Its cache is each layer's keys and values, in turn."""

    def __init__(
        self, vocabulary: int, length: int, memory_width: int, width: int, layers: int, heads: int
    ) -> None:
        super().__init__()
        self.heads, self.cache_shape = heads, (2 * layers, heads, 0, width // heads)
        self.words, self.places = nn.Embedding(vocabulary, width), nn.Embedding(length, width)
        self.project = nn.Linear(memory_width, 2 * width)
        self.layers = nn.ModuleList(DecoderLayer(width, heads, 2 * width) for _ in range(layers))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, vocabulary)
        for table in (self.words, self.places):
            nn.init.normal_(table.weight, std=0.3)

    def remember(self, tokens: Tensor, bias: Tensor) -> Memory:
        """Project `tokens` [batch, tokens, memory_width] to the keys and values of a memory."""
        keys, values = self.project(tokens).unflatten(2, (2 * self.heads, -1)).chunk(2, 2)
        keys, values = keys.permute(0, 2, 3, 1), values.transpose(1, 2)
        return Memory(keys.contiguous(), values.contiguous(), bias)

    def forward(
        self, inputs: Tensor, memory: Memory, cache: Sequence[Tensor] = ()
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the states of `inputs` [batch, new, width] after `cache`, and the new cache."""
        before, new = cache[0].shape[2] if cache else 0, inputs.shape[1]
        places = torch.arange(before + new, device=inputs.device)
        causal = (places > places[before:, None]) * HIDDEN
        both = memory.bias[:, None].expand(-1, new, -1), causal.expand(inputs.shape[0], -1, -1)
        bias, kept = torch.cat(both, 2)[:, None], []
        for index, layer in enumerate(self.layers):
            inputs, *pair = layer(inputs, memory, bias, cache[2 * index : 2 * index + 2])
            kept += pair
        return self.norm(inputs), kept

    def write(
        self, tokens: Tensor, memory: Memory, cache: Sequence[Tensor] = ()
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Return the logits of what follows each of `tokens`, their states, and the new cache."""
        places = torch.arange(tokens.shape[1], device=tokens.device)
        places = places + (cache[0].shape[2] if cache else 0)
        states, kept = self(self.words(tokens) + self.places(places), memory, cache)
        return self.head(states), states, kept


def remember_stage(decoder: Decoder, memory: Tensor) -> tuple[Tensor, ...]:
    """Return the keys and values of `memory`, and an empty cache."""
    keys, values, _ = decoder.remember(memory, memory[..., 0])
    return keys, values, memory.new_zeros(memory.shape[0], *decoder.cache_shape)


def write_stage(
    decoder: Decoder, tokens: Tensor, keys: Tensor, values: Tensor, prior: Tensor, cache: Tensor
) -> tuple[Tensor, ...]:
    """Do as `Decoder.write`, with the cache as one tensor."""
    logits, states, kept = decoder.write(tokens, Memory(keys, values, prior), cache.unbind(1))
    return logits, states, torch.stack(kept, 1)
