"""What a joint's name suggests about its part and its side."""

import re
from functools import lru_cache
from typing import NamedTuple

PARTS = {
    "hip": ("thigh upleg upperleg femur 足", "hip leg"),
    "knee": ("knee shin calf lowleg lowerleg tibia ひざ", "leg"),
    "ankle": ("ankle talus 足首", "foot"),
    "shoulder": ("arm uparm upperarm humerus 腕", "shoulder shldr"),
    "elbow": ("elbow forearm lowarm lowerarm radius ulna ひじ", ""),
    "wrist": ("wrist carpus 手首", "hand"),
}
"""Each part's sure words, and those that some rigs use for a neighbour: a `Shoulder` is the upper
arm in 3ds Max and the collar in MotionBuilder, and a `Leg` is the thigh in SOMA."""

_SIGNS = {"l": 1, "左": 1, "r": -1, "右": -1}
_SIDE = "left|right|l|r|左|右"
_WORD = "|".join(word for words in PARTS.values() for word in " ".join(words).split())
_NAME = re.compile(rf"({_SIDE})?({_WORD})(?:bend|bone|joint|jnt)?(\d*)({_SIDE})?(\d*)$")
_LONE_SIDE = re.compile("(?i:left|right)|[左右]|(?<![A-Za-z])[LRlr](?![a-z])")


class Meaning(NamedTuple):
    """What a name suggests."""

    parts: tuple[float, ...]
    """How well it fits each of `PARTS`, from 0 to 1. A name with no side fits none."""
    side: int
    """1 for left, -1 for right, and 0 if it does not say."""


def plain(name: str) -> str:
    """Strip a name of case and punctuation."""
    return "".join(filter(str.isalnum, name.casefold()))


@lru_cache(4096)
def meaning(name: str) -> Meaning:
    """Read a joint's name, whatever its prefix."""
    name = name[-64:]
    found = _NAME.search(plain(name))
    before, word, number, after, copy = found.groups("") if found else [""] * 5
    side = _SIGNS.get((after or before or "".join(_LONE_SIDE.findall(name)[-1:]))[:1].lower(), 0)
    # A bone that is cut in pieces starts at the first: upperleg01 and thigh.L, not 02 or .001.
    weight = abs(side) * (0.75 if int(number or 0) > 1 or copy else 1.0)
    parts = (
        weight * ((word in sure.split()) + 0.6 * (word in unsure.split()))
        for sure, unsure in PARTS.values()
    )
    return Meaning(tuple(parts), side)
