"""Greedy writing of tokens, alone or by checking what a smaller model drafts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from simgym.policies.base import RunStage
from simgym.utils.arrays import Array

TokenReader = Callable[[Sequence[int], int], tuple[Array, Array]]
"""Reads tokens from a position on, and forgets whatever it had read from there. Returns, for each,
the logits of the next token and its own state."""


class Text(NamedTuple):
    """What was written, and how many tokens were drafted and accepted on the way."""

    tokens: list[int]
    """Without the first, which was given, and with the end."""
    state: Array
    """The main model's, where it chose the last token."""
    drafted: int
    accepted: int


def staged_reader(run: RunStage, prefix: str, memory: Array, prior: Array) -> TokenReader:
    """Return the reader of one `memory`, by the stages "remember" and "write" after `prefix`."""
    keys, values, cache = run(f"{prefix}remember", memory[None])
    stage, known = f"{prefix}write", (keys, values, prior[None])

    def read(tokens: Sequence[int], at: int) -> tuple[Array, Array]:
        nonlocal cache
        logits, states, cache = run(stage, np.array([tokens]), *known, cache[..., :at, :])
        return logits[0], states[0]

    return read


def count_accepted(draft: Sequence[int], logits: Array, threshold: float | None = None) -> int:
    """Count the first tokens of `draft` that are accepted, given the main model's `logits`.

    A token is accepted if it is the likeliest, or if its probability is at least `threshold`.
    """
    places, logits = np.arange(len(draft)), logits[: len(draft)]
    accepted = logits.argmax(1) == draft
    if threshold is not None:
        weights = np.exp(logits - logits.max(1, keepdims=True))
        accepted |= weights[places, draft] >= threshold * weights.sum(1)
    return len(draft) if accepted.all() else int(accepted.argmin())


def write(
    main: TokenReader,
    first: int,
    end: int,
    limit: int,
    drafter: TokenReader | None = None,
    draft_tokens: int = 0,
    threshold: float | None = None,
) -> Text:
    """Write up to `limit` tokens. With no `threshold`, the drafter changes only the speed."""
    text, read, drafted, accepted = [first], 0, 0, 0
    while True:
        draft: list[int] = []
        while drafter and len(draft) < min(draft_tokens, limit - len(text)) and end not in draft:
            unread = (text + draft)[read:]
            draft.append(int(drafter(unread, read)[0][-1].argmax()))
            read += len(unread)
        logits, states = main(text[-1:] + draft, len(text) - 1)
        count = count_accepted(draft, logits, threshold) if draft else 0
        drafted, accepted, read = (
            drafted + len(draft),
            accepted + count,
            min(read, len(text) + count),
        )
        new = draft[:count] + ([] if end in draft[:count] else [int(logits[count].argmax())])
        text += new
        if text[-1] == end or len(text) > limit:
            return Text(text[1:], states[len(new) - 1], drafted, accepted)
