"""Writing one env's reasoning with the stages `remember` and `write`, and the draft's."""

from collections.abc import Callable, Sequence

import numpy as np

from simgym.policies.speculation import Text, Writer, write
from simgym.utils.arrays import Array

from .plan import END, START
from .settings import Speculation

RunStage = Callable[..., Sequence[Array]]
"""Takes a stage's name and its inputs, and gives its outputs."""


def write_reasoning(
    run: RunStage, memory: Array, prior: Array, limit: int, settings: Speculation
) -> Text:
    main = _writer(run, "", memory, prior)
    drafter = _writer(run, "draft_", memory, prior) if settings.enabled else None
    length, threshold = settings.draft_tokens, settings.fallback_threshold
    return write(main, START, END, limit, drafter, length, threshold)


def _writer(run: RunStage, model: str, memory: Array, prior: Array) -> Writer:
    keys, values, cache = run(f"{model}remember", memory[None])
    stage, known = f"{model}write", (keys, values, prior[None])

    def read(tokens: Sequence[int], at: int) -> tuple[Array, Array]:
        nonlocal cache
        logits, states, cache = run(stage, np.array([tokens]), *known, cache[..., :at, :])
        return logits[0], states[0]

    return read
