"""Causal attention over a sliding window, with a ring buffer as its KV cache."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Cache(NamedTuple):
    """Two arrays of [batch, kv_heads, window, head_size]. Step `n` lies in slot `n % window`."""

    keys: Tensor
    values: Tensor

    def oldest_first(self, steps: Tensor) -> "Cache":
        """Copy rings that have taken `steps` [batch] steps into the order of time."""
        window = self.keys.shape[2]
        slots = (steps[:, None] + torch.arange(window, device=steps.device)) % window
        index = slots[:, None, :, None].expand_as(self.keys)
        return Cache(self.keys.gather(2, index), self.values.gather(2, index))


class WindowAttention(nn.Module):
    """Each step attends to itself and to the `window - 1` steps of its episode before it.

    Position enters only as a learned bias on a key's age. Nothing in the cache depends on how
    long it has run, so no angle grows and loses precision, as a rotary embedding's would.
    """

    def __init__(self, width: int, heads: int, kv_heads: int, head_size: int, window: int) -> None:
        super().__init__()
        self.heads, self.kv_heads, self.head_size, self.window = heads, kv_heads, head_size, window
        self.project = nn.Linear(width, (heads + 2 * kv_heads) * head_size, bias=False)
        self.output = nn.Linear(heads * head_size, width, bias=False)
        # The heads start with memories from a step long to the whole window.
        spans = torch.logspace(0, math.log10(window), heads)
        self.age_bias = nn.Parameter(-torch.arange(window)[:, None] / spans)

    def empty_cache(self, batch: int) -> Cache:
        """Return the rings of `batch` episodes that have not begun."""
        shape = (batch, self.kv_heads, self.window, self.head_size)
        return Cache(self.age_bias.new_zeros(shape), self.age_bias.new_zeros(shape))

    def forward(self, tokens: Tensor, steps: Tensor, past: Cache | None = None) -> Tensor:
        """Attend over a whole sequence [batch, time, width] under a band mask.

        `steps` [batch, time] counts each token's place in its episode from 0. `past` holds what
        came before the first token, oldest first.
        """
        heads = self.project(tokens).unflatten(2, (-1, self.head_size)).transpose(1, 2)
        queries, keys, values = self._split(heads)
        if past is not None:
            keys, values = torch.cat([past.keys, keys], 2), torch.cat([past.values, values], 2)
        times = torch.arange(keys.shape[2], device=tokens.device)
        ages = times[-tokens.shape[1] :, None] - times
        hidden = (ages < 0) | (ages > steps.clamp(max=self.window - 1)[:, :, None])
        bias = nn.functional.embedding(ages.clamp(0, self.window - 1), self.age_bias)
        bias = bias.permute(2, 0, 1).masked_fill(hidden[:, None], -math.inf)
        mixed = self._attend(queries, keys, values, bias).view_as(queries)
        attended: Tensor = self.output(mixed.transpose(1, 2).flatten(2))
        return attended

    def step(self, tokens: Tensor, steps: Tensor, cache: Cache) -> Tensor:
        """Attend from one token [batch, width] at `steps` [batch, 1], and write it into `cache`."""
        queries, keys, values = self._split(
            self.project(tokens).unflatten(1, (-1, 1, self.head_size))
        )
        slot = (steps % self.window)[:, :, None, None].expand_as(keys)
        cache.keys.scatter_(2, slot, keys)
        cache.values.scatter_(2, slot, values)
        ages = (steps - torch.arange(self.window, device=steps.device)) % self.window
        bias = nn.functional.embedding(ages, self.age_bias).transpose(1, 2)
        bias = bias.masked_fill((ages > steps)[:, None], -math.inf)
        attended: Tensor = self.output(self._attend(queries, *cache, bias).flatten(1))
        return attended

    def _split(self, heads: Tensor) -> tuple[Tensor, ...]:
        """Queries, keys and values, each [batch, its heads, time, head_size]."""
        return tuple(heads.split([self.heads, self.kv_heads, self.kv_heads], 1))

    def _attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        """The heads that share a key become rows of one product, so the cache is never repeated."""
        grouped = (-1, self.kv_heads, self.heads // self.kv_heads * queries.shape[2])
        scores = queries.reshape(*grouped, self.head_size) @ keys.transpose(2, 3)
        scores = scores * self.head_size**-0.5 + bias.reshape(*grouped, keys.shape[2])
        mixed: Tensor = scores.softmax(-1) @ values
        return mixed
