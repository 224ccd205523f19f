"""Steps and their facts as tokens, and the conclusion that either gives. Nothing imports torch."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from simgym.utils.arrays import Array

START, END = 0, 1
MAX_STEPS, MAX_TOKENS = 40, 128
"""The longest order in steps, and the longest reasoning in text."""
SLOTS = 8
"""The most objects in a scene."""
PRESENT, PLACE, SIZE, TRAITS = 0, slice(1, 3), 3, slice(4, None)
"""An object's values: whether it is there, its x and y in metres, its size from 0 to 1, and then
the probabilities of its colours, its shapes and the bins that it may lie in."""
PICKED, ANCHOR, APPLIES, ABSENT, SEVERAL, SECOND, THIRD = range(7)
GOALS = slice(7, None)
"""The facts about an object after a step. Those from `APPLIES` to `SEVERAL` are about the order."""
REPLIES = (
    "",
    "I cannot tell what is meant.",
    "I see no such object.",
    "Several objects fit. Which one?",
)
_, UNCLEAR, NO_SUCH, WHICH = range(len(REPLIES))
LETTERS, IN_A_BIN = "abcdefgh", "something in a bin"


def kinds_of(traits: Mapping[str, Any]) -> tuple[slice, slice]:
    """Return where an object's colours are among its values, and its shapes. `traits` is that entry
    of a `label_spec`."""
    first, shapes = TRAITS.start, TRAITS.start + traits["colours"]
    return slice(first, shapes), slice(shapes, first + traits["fixed"])


def names_of(scene: Array, traits: Mapping[str, Any]) -> list[str]:
    """Return the likeliest colour and shape of each object of a `scene`, as words."""
    words, kinds = [""] * TRAITS.start + traits["names"], kinds_of(traits)
    return [
        " ".join(words[kind.start + one[kind].argmax()] for kind in kinds)
        if one[kinds[0]].any()
        else IN_A_BIN
        for one in scene
    ]


class Conclusion(NamedTuple):
    """What to do with each object of a scene."""

    goals: Array
    """The bin from 1, or 0."""
    turns: Array
    reply: int
    """An index of `REPLIES`, if the order is declined."""

    @classmethod
    def of(cls, facts: Array) -> "Conclusion":
        """Read it from the last step's facts [objects, facts], which are probabilities."""
        goals = (facts[:, GOALS].argmax(1) + 1) * (facts[:, GOALS].sum(1) > 0.5)
        absent, several = facts[:, [ABSENT, SEVERAL]].mean(0) > 0.5
        reply = WHICH if several and not absent else NO_SUCH * (absent or not goals.any())
        return cls(goals, (facts[:, [SECOND, THIRD]] > 0.5).sum(1), int(reply))


class Notation:
    """The tokens of a task's steps, from the entry `steps` of its `label_spec`."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self.facts = len(spec["facts"])
        self.words = ["<start>", "<end>", *spec["vocabulary"], *LETTERS]
        self.words += ["yes", "no", "absent", "several"]
        self.ids = {word: token for token, word in enumerate(self.words)}
        self._tests = {self.ids[word] for word in spec["tests"]}
        self.sending = {self.ids[word] for word in spec["sending"]}
        self._later, self.first_letter = self.ids[spec["later"]], self.ids[LETTERS[0]]
        self.ends = self._tests | self.sending | {self._later}
        """The steps that end a description, and after which all is picked again."""
        self._bins = [self.ids[word] for word in spec["facts"][GOALS]]

    def first_facts(self, scene: Array) -> Array:
        """Return the facts before any step, in which all that lies in no bin is picked."""
        facts = np.zeros((*scene.shape[:-1], self.facts), np.float32)
        facts[..., PICKED], facts[..., APPLIES] = 1 - scene[..., -len(self._bins) :].sum(-1), 1
        return facts

    def is_whole(self, steps: Sequence[int]) -> bool:
        """Return whether `steps` end by sending objects to a bin."""
        return bool(steps) and steps[-1] in self.sending

    def turned_round(self, steps: Sequence[int]) -> list[int]:
        """Reverse the steps of each description, which are taken from its innermost part out. The
        reader writes them as they are spoken, which carries over to new combinations."""
        runs = ((is_end, list(run)) for is_end, run in groupby(steps, self.ends.__contains__))
        return [step for is_end, run in runs for step in (run if is_end else run[::-1])]

    def spell(self, steps: Sequence[int], facts: Array) -> list[int]:
        """Write each step, and after it the letters of the objects that it leaves picked or sends
        to a bin. `facts` [steps, objects, facts] are those after each."""
        text, sent = [], np.zeros(facts.shape[1], bool)
        for step, known in zip(steps, facts > 0.5, strict=True):
            text.append(step)
            for fact, word in ((ABSENT, "absent"), (SEVERAL, "several")):
                if known[:, fact].mean() > 0.5:
                    return [*text, self.ids[word], END][:MAX_TOKENS]
            if step in self._tests:
                text.append(self.ids["yes" if known[:, APPLIES].mean() > 0.5 else "no"])
            elif step in self.sending:
                new = np.flatnonzero(known[:, GOALS].any(1) & ~sent)
                if len(new) and step not in self._bins:
                    text.append(self._bins[known[new[0], GOALS].argmax()])
                text, sent[new] = text + (self.first_letter + new).tolist(), True
            elif step != self._later:
                text += (self.first_letter + np.flatnonzero(known[:, PICKED])).tolist()
        return [*text, END][:MAX_TOKENS]

    def conclude(self, text: Sequence[int], objects: int) -> Conclusion:
        """Return what a `text` such as `spell` writes says of a scene with so many `objects`."""
        facts, goal, turn = np.zeros((objects, self.facts)), None, 0
        for token in text:
            if not 0 <= (slot := token - self.first_letter) < SLOTS:
                goal = self._bins.index(token) if token in self._bins else None
                turn += token == self._later
            elif goal is not None and slot < objects:
                facts[slot, [GOALS.start + goal, SECOND, THIRD]] = 1, turn > 0, turn > 1
        facts[:, [ABSENT, SEVERAL]] = self.ids["absent"] in text, self.ids["several"] in text
        return Conclusion.of(facts)

    def as_words(self, text: Sequence[int], names: Sequence[str]) -> str:
        """Return `text` for people, with a line about the objects, whose `names` are given."""
        legend = ", ".join(f"{a}: {name}" for a, name in zip(LETTERS, names, strict=False))
        words = (
            ", " * (token < self.first_letter) + self.words[token] for token in text if token != END
        )
        return f"{legend}. " + " ".join(words).replace(" , ", ", ").removeprefix(", ")
