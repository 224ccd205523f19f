"""Answers that are being written, with their KV cache."""

import copy
from typing import Self

import numpy as np

from simgym.policies.controllers import RunStage
from simgym.utils.arrays import Array

from .answer import MASK, Layout

Rows = Array | slice
ALL = slice(None)


class DecodingState:
    """The transformer's step at a place reads the token before it, and predicts the place's own.

    Args:
        context: [batch, length, ...], from the encoder.
        cache: An empty one, [batch, 2 x layers, heads, 0, head_size].
    """

    def __init__(self, run: RunStage, layout: Layout, context: Array, cache: Array) -> None:
        self._run, self.layout, self._context = run, layout, context
        self._cache: Array = np.empty((*cache.shape[:3], layout.length, cache.shape[4]), np.float32)
        self._inputs: Array = np.full((len(context), 1 + layout.length), MASK)
        self.tokens = self._inputs[:, 1:]
        self.cached = self.drafted = 0
        """The places up to which every row has its final keys and values, and at least a draft."""
        self.passes: Array = np.zeros(len(context), np.int64)
        """Those that each row took part in."""
        self.checked = self.accepted = 0
        """Drafted values that were verified, and those of them that were accepted."""
        self._gumbel_noise: Array | None = None

    def read(self, rows: Rows, start: int, stop: int, causal_to: int) -> Array:
        """Run one pass, and return the logits of the places from `start` to `stop`.

        From `causal_to` on, a place also attends to the rest of its block.
        """
        causal, blockwise = self.layout.causal, self.layout.blockwise
        bias = np.concatenate([causal[start:causal_to, :stop], blockwise[causal_to:stop, :stop]])
        inputs, context = self._inputs[rows, start:stop], self._context[rows, start:stop]
        cache = self._cache[rows, :, :, :start]
        logits, self._cache[rows, :, :, start:stop] = self._run(
            "write", inputs, context, cache, bias
        )
        self.passes[rows] += 1
        return logits

    def choose(self, rows: Rows, logits: Array, stop: int) -> Array:
        """Choose the tokens of the places up to `stop`."""
        places = slice(stop - logits.shape[1], stop)
        if self._gumbel_noise is not None:
            logits = logits + self._gumbel_noise[rows, places]
        return np.asarray(self.layout.first[places] + logits.argmax(2))

    def fork(self, copies: int, temperature: float, random: np.random.Generator) -> Self:
        """Return copies of each row that sample the last block.

        A place's Gumbel noise is drawn once. So choosing stays a function of the logits, and a
        verified draft is exactly the sample that token-by-token decoding would give.
        """
        twin = copy.copy(self)
        twin._context, twin._cache, twin._inputs, twin.passes = (
            array.repeat(copies, 0)
            for array in (self._context, self._cache, self._inputs, self.passes)
        )
        twin.tokens, slots = twin._inputs[:, 1:], self.layout.slots[-1]
        noise = np.zeros((len(twin.tokens), *self.layout.admitted.shape), np.float32)
        noise[:, slots] = temperature * random.gumbel(size=noise[:, slots].shape)
        twin._gumbel_noise = noise
        return twin


def rows_of(mask: Array) -> Rows:
    """Return the rows of `mask`, as a slice if it sets all, since that copies nothing."""
    return ALL if mask.all() else np.flatnonzero(mask)
