"""From an instruction's text to its rules.

Only the words that describe objects and bins count. Bins either all follow their objects or all
come before them.
"""

from itertools import pairwise
from typing import Any

from simgym.errors import UserError

from ..objects import BIN_NAMES
from .meaning import Description, Rule
from .words import MEANINGS, split_words

Sense = tuple[str, str]
_ATTRIBUTES = ("colour", "shape", "size")
_BINS = f"The bins are {', '.join(BIN_NAMES)}."


def read(text: str) -> list[Rule]:
    senses = _senses(split_words(text))
    marks = [index for index, (role, _) in enumerate(senses) if role == "bin"]
    if not marks:
        raise UserError(f"The instruction {text!r} names no bin. {_BINS}")
    phrases = [senses[start + 1 : end] for start, end in pairwise([-1, *marks, len(senses)])]
    described = [_descriptions(phrase) for phrase in phrases]
    left_over = described.pop(-1 if described[0] else 0)
    if left_over or not all(described):
        raise UserError(
            f"Cannot tell what goes where in {text!r}. Give each bin its objects, as in "
            "'put the red cube in the white bin'."
        )
    return [
        Rule(description, senses[mark][1])
        for mark, descriptions in zip(marks, described, strict=True)
        for description in descriptions
    ]


def _senses(words: list[str]) -> list[Sense]:
    """The meanings that count, once each word has been checked against its neighbour."""
    senses, plain = [], [word for word in words if word != "the"]
    for word, after in pairwise(plain):
        if word in ("from", "off", "past") and MEANINGS[after][0] == "bin":
            raise UserError(f"Objects go into bins, and not {word} them. Name where each one goes.")
    for before, word, after in zip(["the", *words], words, [*words[1:], "the"], strict=False):
        role_before, (role, value), role_after = (
            MEANINGS[before][0],
            MEANINGS[word],
            MEANINGS[after][0],
        )
        if role_after == "container" and role in ("colour", "side", "size", "rest"):
            raise UserError(f"There is no {word} {after}. {_BINS}")
        if role == "bin" and role_after == "shape":
            raise UserError(f"There is no {word} {after} in the scene. Only bins are {word}.")
        if role == "side" and value != "behind" and role_after != "of":
            raise UserError(f"Say {word} of what, as in 'the one left of the green cylinder'.")
        if role not in ("filler", "of", "container") and (role_before, role) != ("bin", "thing"):
            senses.append((role, value))
    return senses


def _descriptions(phrase: list[Sense]) -> list[Description]:
    """Those that "and" joins, or that follow each other as in "red, green"."""
    groups: list[list[Sense]] = [[]]
    said: set[str] = set()
    for role, value in phrase:
        if role == "and" or (role in said and role in _ATTRIBUTES):
            groups.append([])
            said = set()
        if role != "and":
            groups[-1].append((role, value))
            said = set() if role in ("not", "side") else said | {role}
    groups = [group for group in groups if group]
    if len(groups) > 1 and any(role == "not" for role, _ in phrase):
        raise UserError("'not' cannot share a bin with a list. Name the objects that are meant.")
    found = [_description(group) for group in groups]
    # In "the red and green cubes", red takes the next one's shape.
    for index in reversed(range(len(groups) - 1)):
        if [role for role, _ in groups[index]] == ["colour"]:
            found[index] = found[index]._replace(shape=found[index + 1].shape)
    return found


def _description(senses: list[Sense]) -> Description:
    fields: dict[str, Any] = {}
    for index, (role, value) in enumerate(senses):
        if role in ("not", "side"):
            if (other := _description(senses[index + 1 :])) == Description():
                raise UserError(f"{value or role!r} must be followed by a colour or a shape.")
            fields |= {"but": other} if role == "not" else {"side": value, "anchor": other}
            break
        if role != "thing":
            fields[role] = value or True
    return Description(**fields)
