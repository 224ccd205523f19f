"""What the writer is shown of its own text at each token. Nothing here imports torch.

A clause is a step and the letters after it. A set of letters is a number, with a bit for each.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from simgym.policies.base import RunStage
from simgym.policies.speculation import TokenReader
from simgym.utils.arrays import Array

from .notation import END, SLOTS, START, Notation

CLAUSES = 6
"""How many of the latest clauses are shown. The first is the one that is being written."""
TOKEN, TAKEN, NEXT, STEP = range(4)
WORDS, SETS = slice(NEXT, STEP + CLAUSES), slice(STEP + CLAUSES, None)
"""A cue is the token, the number of steps taken, the next step and the clauses' steps. Then come
the sets: the letters up to this clause's last, those that have a bin, and what each leaves."""
PASSED, SENT, NAMED = range(3)
CUE = SETS.start + NAMED + CLAUSES
_ALL = 2**SLOTS - 1


def cues_of(
    notation: Notation, steps: Sequence[int], tokens: Sequence[int], before: Sequence[int] = ()
) -> list[list[int]]:
    """Return the cue of each of `tokens`, in a text of `steps` whose last cue was `before`."""
    cue, cues = before or [START, 0, steps[0]] + [0] * (CUE - STEP), []
    for token in tokens:
        taken, words, sets = cue[TAKEN], cue[WORDS], list(cue[SETS])
        if token == words[0]:
            left = sets[NAMED] if taken and words[1] not in notation.ends else _ALL
            taken += 1
            words = [steps[taken] if taken < len(steps) else END, *words[:-1]]
            sets = [0, sets[SENT], 0, left, *sets[NAMED + 1 : -1]]
        elif 0 <= (slot := token - notation.first_letter) < SLOTS:
            sets[PASSED] = (2 << slot) - 1
            sets[SENT] |= (words[1] in notation.sending) << slot
            sets[NAMED] |= 1 << slot
        cues.append(cue := [token, taken, *words, *sets])
    return cues


def in_slots(scene: Array) -> Array:
    """Pad scenes [batch, objects, values] with absent objects, to one for each letter."""
    return np.pad(scene, ((0, 0), (0, SLOTS - scene.shape[1]), (0, 0)))


def cued_reader(
    run: RunStage, notation: Notation, steps: Sequence[int], scene: Array, prefix: str
) -> TokenReader:
    """Return the reader of a text about `scene`, by the stages of the writer after `prefix`."""
    *known, cache = run(f"{prefix}remember", in_slots(scene[None]))
    cues: list[Any] = [()]

    def read(tokens: Sequence[int], at: int) -> tuple[Array, Array]:
        nonlocal cache
        cues[at + 1 :] = new = cues_of(notation, steps, tokens, cues[at])
        logits, states, cache = run(f"{prefix}write", np.array([new]), *known, cache[..., :at, :])
        return logits[0], states[0]

    return read
