"""The ways to fill in some blocks of an answer. All take any batch, and none imports torch."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Self

import numpy as np

from simgym.policies.base import RunStage
from simgym.utils.arrays import Array

from .answer import HIDDEN, MASK, Layout
from .settings import Decoding

Rows = Array | slice
ALL = slice(None)


class DecodingState:
    """The transformer's step at a place reads the token before it, and predicts the place's own.

    Args:
        context: [batch, length, ...], from the encoder.
        cache: The prompt's, [batch, 2 x layers, heads, its tokens or 0, head_size].
        forced: The choice that some places must hold.
    """

    def __init__(
        self, run: RunStage, layout: Layout, context: Array, cache: Array, forced: Mapping[int, int]
    ) -> None:
        self._run, self.layout, self._context, self._forced = run, layout, context, forced
        *outer, self._prompt, size = cache.shape
        self._cache: Array = np.empty((*outer, self._prompt + layout.length, size), np.float32)
        self._cache[:, :, :, : self._prompt] = cache
        self._inputs: Array = np.full((len(context), 1 + layout.length), MASK)
        self.tokens = self._inputs[:, 1:]
        for place, choice in forced.items():
            self.tokens[:, place] = layout.first[place] + choice
        self.cached = 0
        """The place up to which every row has its final keys and values."""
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
        new = slice(self._prompt + start, self._prompt + stop)
        cache = self._cache[rows, :, :, : new.start]
        logits, self._cache[rows, :, :, new] = self._run("write", inputs, context, cache, bias)
        for place, choice in self._forced.items():
            if start <= place < stop:
                logits[:, place - start, choice] -= HIDDEN / 2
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


DecodeBlocks = Callable[[DecodingState, Sequence[range], Decoding], None]


def _blank(layout: Layout, scaffold: bool) -> Array:
    return layout.blank if scaffold else np.full(layout.length, MASK)


def autoregress(
    state: DecodingState, blocks: Sequence[range], how: Decoding, scaffold: bool
) -> None:
    """Write one token a pass. With `scaffold`, its tokens are read along with the values."""
    blank = _blank(state.layout, scaffold)
    for place in range(blocks[0].start, blocks[-1].stop):
        if blank[place] != MASK:
            state.tokens[:, place] = blank[place]
            continue
        stop = place + 1
        logits = state.read(ALL, state.cached, stop, stop)
        state.tokens[:, place:stop], state.cached = state.choose(ALL, logits[:, -1:], stop), stop


def diffuse_whole(state: DecodingState, blocks: Sequence[range], how: Decoding) -> None:
    """Reveal tokens by confidence. Every pass reads the answer from its start."""
    span = range(blocks[0].start, blocks[-1].stop)
    while (unfinished := (state.tokens[:, span] == MASK).any(1)).any():
        rows = rows_of(unfinished)
        _reveal(state, rows, state.read(rows, 0, span.stop, 0), span, how.confidence)


def diffuse_sections(state: DecodingState, blocks: Sequence[range], how: Decoding) -> None:
    """Reveal each block by confidence. Its first pass also caches the block before it."""
    for block in blocks:
        state.tokens[:, block] = state.layout.blank[block]
        while (unfinished := (state.tokens[:, block] == MASK).any(1)).any():
            rows = rows_of(unfinished)
            logits, state.cached = (
                state.read(rows, state.cached, block.stop, block.start),
                block.start,
            )
            _reveal(state, rows, logits, block, how.confidence)


def _reveal(
    state: DecodingState, rows: Array | slice, logits: Array, span: range, least: float
) -> None:
    logits, tokens = logits[:, -len(span) :], state.tokens[rows, span.start : span.stop]
    confidence = (tokens == MASK) / np.exp(logits - logits.max(2, keepdims=True)).sum(2)
    sure = (confidence >= confidence.max(1, keepdims=True).clip(max=least)) & (tokens == MASK)
    chosen = state.choose(rows, logits, span.stop)
    state.tokens[rows, span.start : span.stop] = np.where(sure, chosen, tokens)


def speculate(state: DecodingState, blocks: Sequence[range], how: Decoding, scaffold: bool) -> None:
    """Draft by one pass of diffusion, and verify causally until all is accepted."""
    layout, blank = state.layout, _blank(state.layout, scaffold)
    for span in [range(blocks[0].start, blocks[-1].stop)] if how.draft_ahead else blocks:
        state.tokens[:, span] = blank[span]
        logits = state.read(ALL, span.start, span.stop, span.start)
        state.tokens[:, span] = state.choose(ALL, logits, span.stop)
        # Nothing reads the cache of the last block, so its closing scaffold needs no pass.
        _verify(state, span.start, span.stop - (scaffold and span.stop == layout.length))
        state.cached = span.stop


def _verify(state: DecodingState, start: int, end: int) -> None:
    """Keep the matching prefix and one token more. The verifier's other choices are the next
    draft."""
    rows: Rows = ALL
    final, values_before = np.full(len(state.tokens), start), state.layout.values_before
    while start < end:
        chosen = state.choose(rows, state.read(rows, start, end, end), end)
        draft, places, begun = state.tokens[rows, start:end], np.arange(start, end), final[rows]
        if len(chosen) > 1:  # a row that is further on keeps what it has verified
            chosen = np.where(places < begun[:, None], draft, chosen)
        mismatch = np.minimum.reduce(np.where(chosen != draft, places, end), 1, initial=end)
        state.tokens[rows, start:end] = chosen
        accepted = sum((values_before[mismatch] - values_before[begun]).tolist())
        state.accepted += accepted
        state.checked += accepted + int(np.count_nonzero(mismatch < end))
        final[rows] = mismatch + 1
        start = min(finals := final.tolist())
        rows = ALL if max(finals) < end else np.flatnonzero(final < end)


DECODERS: dict[str, DecodeBlocks] = {
    "scaffold_speculative": partial(speculate, scaffold=True),
    "self_speculative": partial(speculate, scaffold=False),
    "section_diffusion": diffuse_sections,
    "full_diffusion": diffuse_whole,
    "autoregressive": partial(autoregress, scaffold=False),
    "scaffold_autoregressive": partial(autoregress, scaffold=True),
}
