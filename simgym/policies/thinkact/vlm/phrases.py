"""An order's steps as phrases, of which each latent holds one. Nothing here imports torch."""

from collections.abc import Sequence

import numpy as np

from simgym.policies.orders.notation import Notation
from simgym.utils.arrays import Array


class Phrases:
    """A phrase has at most one step for each of the `places`, in their order. "The cube left of the
    ball goes in the white bin" has two: cube, nearest, white; and ball, left of.

    The phrases of a rule begin with the one that ends it, as they are spoken. So the first latent
    is always about what is to be moved.
    """

    def __init__(self, notation: Notation, places: Sequence[Sequence[str]]) -> None:
        self._notation = notation
        self.steps: Array = np.zeros((len(places), 1 + max(map(len, places))), np.int64)
        """[places, choices]: the step that each choice means. The first is none."""
        self._where: dict[int, tuple[int, int]] = {}
        for place, words in enumerate(places):
            for choice, word in enumerate(words, 1):
                self.steps[place, choice] = step = notation.ids[word]
                self._where[step] = place, choice

    def of(self, steps: Sequence[int], count: int) -> Array:
        """Return the choices [count, places] for `steps`. If they do not fit, there are none."""
        phrases: list[Array] = []
        last, first = len(self.steps), 0
        for step in steps:
            place, choice = self._where[step]
            if place <= last:
                phrases.insert(first, np.zeros(len(self.steps), np.int64))
            phrases[first][place], last = choice, place
            first = len(phrases) if self._closes(step) else first
        table = np.zeros((count, len(self.steps)), np.int64)
        if phrases and len(phrases) <= count:
            table[: len(phrases)] = phrases
        return table

    def read(self, choices: Array) -> list[int]:
        """Return the steps of `choices` [latents, places]."""
        rules: list[list[int]] = [[]]
        for row in self.steps[np.arange(len(self.steps)), choices].tolist():
            if phrase := list(filter(None, row)):
                rules += [[]] * self._closes(phrase[-1])
                rules[-1] = phrase + rules[-1]
        return [step for rule in rules for step in rule]

    def _closes(self, step: int) -> bool:
        """Whether it ends a rule or a test. `otherwise` and `then` only begin one."""
        return step in self._notation.ends and self._where[step][0] == len(self.steps) - 1
