"""The ways to fill in some blocks of a page. They all take any batch, and none imports torch."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from simgym.utils.arrays import Array

from .answer import MASK, Layout
from .decoding_state import ALL, Page, Rows, rows_of
from .settings import Decoding

Decoder = Callable[[Page, Sequence[range], Decoding], None]


def _blank(layout: Layout, scaffold: bool) -> Array:
    return layout.blank if scaffold else np.full(layout.length, MASK)


def autoregress(page: Page, blocks: Sequence[range], how: Decoding, scaffold: bool) -> None:
    """One token a pass. With `scaffold`, its tokens are read along with the value before them."""
    blank = _blank(page.layout, scaffold)
    for place in range(blocks[0].start, blocks[-1].stop):
        if blank[place] != MASK:
            page.tokens[:, place] = blank[place]
            continue
        stop = place + 1
        logits = page.read(ALL, page.cached, stop, stop)
        page.tokens[:, place:stop], page.cached = page.choose(ALL, logits[:, -1:], stop), stop


def diffuse_whole(page: Page, blocks: Sequence[range], how: Decoding) -> None:
    """Every pass reads the answer from its start."""
    span = range(blocks[0].start, blocks[-1].stop)
    while (unfinished := (page.tokens[:, span] == MASK).any(1)).any():
        rows = rows_of(unfinished)
        _reveal(page, rows, page.read(rows, 0, span.stop, 0), span, how.confidence)


def diffuse_sections(page: Page, blocks: Sequence[range], how: Decoding) -> None:
    """A block's first pass also puts the block before it into the cache."""
    for block in blocks:
        page.tokens[:, block] = page.layout.blank[block]
        while (unfinished := (page.tokens[:, block] == MASK).any(1)).any():
            rows = rows_of(unfinished)
            logits, page.cached = page.read(rows, page.cached, block.stop, block.start), block.start
            _reveal(page, rows, logits, block, how.confidence)


def _reveal(page: Page, rows: Array | slice, logits: Array, span: range, least: float) -> None:
    logits, tokens = logits[:, -len(span) :], page.tokens[rows, span.start : span.stop]
    confidence = (tokens == MASK) / np.exp(logits - logits.max(2, keepdims=True)).sum(2)
    sure = (confidence >= confidence.max(1, keepdims=True).clip(max=least)) & (tokens == MASK)
    chosen = page.choose(rows, logits, span.stop)
    page.tokens[rows, span.start : span.stop] = np.where(sure, chosen, tokens)


def speculate(page: Page, blocks: Sequence[range], how: Decoding, scaffold: bool) -> None:
    """Draft a block by one pass of diffusion, and verify it causally until it stands."""
    layout, blank = page.layout, _blank(page.layout, scaffold)
    for block in blocks:
        if page.drafted < block.stop:
            page.tokens[:, block] = blank[block]
            logits = page.read(ALL, block.start, block.stop, block.start)
            page.tokens[:, block] = page.choose(ALL, logits, block.stop)
        last = block.stop == layout.length
        following = layout.blocks[layout.sections[block.start] + (how.draft_ahead and not last)]
        # Nothing reads the cache of the last block, so its closing scaffold needs no pass.
        _verify(page, block, block.stop - (scaffold and last), blank[block.stop : following.stop])
        page.cached, page.drafted = block.stop, following.stop


def _verify(page: Page, block: range, end: int, ahead: Array) -> None:
    """Keep the matching prefix and one token more. The verifier's other choices are the next
    draft. The same passes fill in `ahead`, which is the next block as yet blank."""
    start, stop, values_before = block.start, end + len(ahead), page.layout.values_before
    rows: Rows = ALL
    final = np.full(len(page.tokens), start)
    while start < end:
        page.tokens[rows, end:stop] = ahead
        chosen = page.choose(rows, page.read(rows, start, stop, end), stop)
        draft, places, begun = page.tokens[rows, start:stop], np.arange(start, stop), final[rows]
        if len(chosen) > 1:  # a row that is further on keeps what it has verified
            chosen = np.where(places < begun[:, None], draft, chosen)
        mismatch = np.minimum.reduce(np.where(chosen != draft, places, end), 1, initial=end)
        page.tokens[rows, start:stop] = chosen
        stood = sum((values_before[mismatch] - values_before[begun]).tolist())
        page.accepted += stood
        page.checked += stood + int(np.count_nonzero(mismatch < end))
        final[rows] = mismatch + 1
        start = min(finals := final.tolist())
        rows = ALL if max(finals) < end else np.flatnonzero(final < end)


DECODERS: dict[str, Decoder] = {
    "scaffold_speculative": partial(speculate, scaffold=True),
    "self_speculative": partial(speculate, scaffold=False),
    "section_diffusion": diffuse_sections,
    "full_diffusion": diffuse_whole,
    "autoregressive": partial(autoregress, scaffold=False),
    "scaffold_autoregressive": partial(autoregress, scaffold=True),
}
