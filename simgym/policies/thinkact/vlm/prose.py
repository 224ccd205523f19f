"""The reasoning that a backbone writes, as text. Nothing here imports torch."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from simgym.policies.orders.notation import IN_A_BIN, LETTERS, TRAITS, Notation, kinds_of, names_of
from simgym.utils.arrays import Array

MAX_TOKENS = 256
"""The longest reasoning, in the backbone's tokens."""
COMMA, FULL_STOP = ",", "."
"""The first follows each object of the legend, but for the last, which the second follows."""
_UNCLEAR = "unclear"


class Prose:
    """A legend of the objects, and then the order's steps:
    `a: red cube, b: blue ball. ball, left of, cube, nearest, white.`"""

    def __init__(self, notation: Notation, traits: Mapping[str, Any]) -> None:
        self._notation, self._traits = notation, traits
        self._names = traits["names"][: traits["fixed"]]
        self._steps = notation.words[2 : notation.first_letter]

    def pieces(self) -> list[str]:
        """Return all that `split` can give of such text."""
        words = [*self._steps, *LETTERS, *self._names, IN_A_BIN, _UNCLEAR]
        return sorted({*split(" ".join(words)), ":", COMMA, FULL_STOP})

    def legend(self, scene: Array) -> str:
        """Return the text's first sentence."""
        return self._notation.as_words([], names_of(scene, self._traits)).strip()

    def steps(self, steps: Sequence[int]) -> str:
        """Return its second. An unclear order has no `steps`."""
        return (", ".join(self._notation.words[step] for step in steps) or _UNCLEAR) + FULL_STOP

    def read(self, text: str, scene: Array) -> tuple[Array, list[int]]:
        """Return `scene` with the colours and shapes that any `text` gives, and its steps."""
        legend, _, said = text.partition(FULL_STOP)
        scene, (colours, shapes) = scene.copy(), kinds_of(self._traits)
        scene[:, colours.start : shapes.stop] = 0
        for one, entry in zip(scene, legend.split(COMMA), strict=False):
            one[TRAITS.start : shapes.stop] = [name in entry.split() for name in self._names]
        words = [one.strip() for one in said.removesuffix(FULL_STOP).split(COMMA)]
        is_known = all(word in self._steps for word in words)
        return scene, [self._notation.ids[word] for word in words if is_known]


def split(text: str) -> list[str]:
    """Cut `text` where a tokeniser does first: into words with their space, and marks."""
    return re.findall(r" \w+|\S", f" {text}")
