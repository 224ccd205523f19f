"""The reasoning that a backbone writes, as text. Nothing here imports torch."""

import re
from collections.abc import Sequence

import numpy as np

from simgym.policies.orders.notation import ABSENT, SEVERAL, UNCLEAR, Conclusion, Notation
from simgym.utils.arrays import Array

MAX_TOKENS = 256
"""The longest reasoning, in the backbone's tokens."""
_UNCLEAR = "unclear"


class Prose:
    """A legend of the objects, and then each step with the letters of those that it leaves."""

    def __init__(self, notation: Notation) -> None:
        self._notation = notation
        longest_first = sorted(notation.words[2:], key=len, reverse=True)
        self._steps = re.compile(rf"\b(?:{'|'.join(map(re.escape, longest_first))})\b")

    def pieces(self, names: Sequence[str]) -> list[str]:
        """Return all that `split` can give, where objects are called by the words of `names`."""
        return sorted({*split(" ".join([*self._notation.words[2:], *names, _UNCLEAR])), *":,."})

    def write(self, names: Sequence[str], steps: Sequence[str], facts: Array) -> str:
        """Return the text for `steps`, of which an unclear order has none, and their `facts`."""
        notation = self._notation
        tokens = notation.spell([notation.ids[step] for step in steps], facts)
        return notation.as_words(tokens, names) + _UNCLEAR * (not steps) + "."

    def conclude(self, text: str, objects: int) -> Conclusion:
        """Return what any `text` says of a scene with so many `objects`."""
        said = text.partition(".")[2]
        tokens = [self._notation.ids[word] for word in self._steps.findall(said)]
        found = self._notation.conclude(tokens, objects)
        return found._replace(reply=UNCLEAR) if _UNCLEAR in said or not tokens else found


def split(text: str) -> list[str]:
    """Cut `text` where a tokeniser does first: into words with their space, and marks."""
    return re.findall(r" \w+|\S", f" {text}")


def final_facts(facts: Array) -> Array:
    """Return those [objects, facts] after the last step, or after the first that fails."""
    failed = np.flatnonzero(facts[:, 0, [ABSENT, SEVERAL]].any(1))
    return np.asarray(facts[failed[0] if len(failed) else -1])
