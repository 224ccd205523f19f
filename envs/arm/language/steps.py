"""An order as steps over a scene, and what is known of each object after each step.

"The cube left of the largest ball goes in the white bin" is: ball, largest, left of, cube, nearest,
white. A step narrows the objects that are picked, until a bin or a test uses them up.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from simgym.utils.arrays import Array

from ..model.objects import BIN_NAMES, COLOUR_NAMES, SHAPES, Item
from .meaning import HOLDING, SIDE_WORDS, Condition, Description, Rule, gap_on_side, towards

_SIZES = {"larger": "largest", "smaller": "smallest"}
_ENDS = {
    **{(end, 1): name for end, name in (("front", "frontmost"), ("behind", "rearmost"))},
    **{(end, 1): f"{end}most" for end in ("left", "right")},
    **{(end, 2): f"second from {end}" for end in ("left", "right")},
    **{(end, 3): f"third from {end}" for end in ("left", "right")},
}
_TESTS = ("if any", "if 1", "if 2", "if 3", "if more")
_HOLDING = "the bin in use"
STEPS = (
    *(*COLOUR_NAMES, *SHAPES, "not", "rest", "one", *_SIZES.values(), *_ENDS.values()),
    *(*SIDE_WORDS.values(), "from", "nearest", "farthest", *_TESTS, "than", "otherwise", "then"),
    *(*BIN_NAMES, _HOLDING),
)
"""Checkpoints hold their own copy of these, in their `label_spec`."""
_PHRASE = (
    *(("otherwise", "then"), ("rest",), COLOUR_NAMES, SHAPES, ("nearest", "farthest")),
    *(_SIZES.values(), _ENDS.values(), ("one",)),
    ("not", *SIDE_WORDS.values(), "from", "than", *_TESTS, *BIN_NAMES, _HOLDING),
)
"""The steps that can stand at each place of a phrase, such as "red, cube, largest, left of"."""
FACTS = ("picked", "anchor", "applies", "absent", "several", "second", "third", *BIN_NAMES)
_PICKED, _ANCHOR, _APPLIES, _ABSENT, _SEVERAL, _SECOND, _THIRD, _GOALS = range(8)
_SIDE_OF = {words: side for side, words in SIDE_WORDS.items()}
_END_OF = {name: end for end, name in _ENDS.items()}


def describe_steps() -> dict[str, Any]:
    """Return the entry `steps` of a `label_spec`."""
    roles = {"tests": [*_TESTS, "otherwise"], "sending": [*BIN_NAMES, _HOLDING], "later": "then"}
    phrase = [list(place) for place in _PHRASE]
    return {"vocabulary": list(STEPS), "facts": list(FACTS), "phrase": phrase, **roles}


def steps_of(rules: Sequence[Rule]) -> list[str]:
    """Return the steps that carry out `rules`."""
    steps = _testing(rules[0].when) if rules and rules[0].when else []
    for before, rule in zip([*rules[:1], *rules], rules, strict=False):
        steps += ["otherwise"] * (rule.otherwise > before.otherwise)
        steps += ["then"] * (rule.turn > before.turn) + _picking(rule.objects)
        steps += ["one"] * (rule.one and not rule.objects.is_single)
        steps.append(_HOLDING if rule.bin == HOLDING else rule.bin)
    return steps


def _picking(objects: Description) -> list[str]:
    steps = [*_picking(objects.but), "not"] if objects.but else []
    if objects.anchor:
        steps += [*_picking(objects.anchor), SIDE_WORDS.get(objects.side, "from")]
    steps += ["rest" * objects.rest, objects.colour, objects.shape]
    steps.append(objects.side and ("farthest" if objects.side == "farthest" else "nearest"))
    steps += [_SIZES.get(objects.size, ""), _ENDS.get((objects.end, objects.number), "")]
    return list(filter(None, steps))


def _testing(when: Condition) -> list[str]:
    if when.than:
        return [*_picking(when.objects), "than", *_picking(when.than), "if more"]
    return [*_picking(when.objects), _TESTS[when.number]]


def work_through(steps: Sequence[str], items: Sequence[Item]) -> Array:
    """Return the `FACTS` [steps, items, facts] after each step. Once a step has found no object
    where it needs one, or several, the rest mean nothing."""
    loose = [index for index, item in enumerate(items) if not item.inside]
    facts, trace = np.zeros((len(items), len(FACTS)), bool), []
    picked, anchors, applies = loose, [0], True
    for step in steps:
        waiting = [index for index in loose if not facts[index, _GOALS:].any()]
        if step in (*_SIDE_OF, "from", "one"):
            facts[:, _ABSENT] |= applies and not picked
            facts[:, _SEVERAL] |= applies and len(picked) > 1
        if step in (*_SIDE_OF, "from", "than"):
            anchors, facts[:, _ANCHOR] = picked, False
            facts[anchors, _ANCHOR] = True
            picked = loose if step == "than" else _around(anchors, _SIDE_OF.get(step), loose, items)
        elif step in (*COLOUR_NAMES, *SHAPES):
            picked = [
                index for index in picked if step in (items[index].colour, items[index].shape)
            ]
        elif step in ("not", "rest"):
            picked = waiting if step == "rest" else [i for i in loose if i not in picked]
        elif step in _TESTS:
            count = len(picked)
            applies = [count > 0, count == 1, count == 2, count == 3, len(anchors) > count][
                _TESTS.index(step)
            ]
            picked = loose
        elif step == "otherwise":
            applies = not applies
        elif step == "then":
            facts[waiting, _THIRD], facts[waiting, _SECOND] = facts[waiting, _SECOND], True
        elif step in (*BIN_NAMES, _HOLDING):
            names = [step] if step in BIN_NAMES else [o.inside for o in items if o.inside]
            facts[:, _ABSENT] |= applies and not names
            for name in names * applies:
                facts[[i for i in picked if i in waiting], _GOALS + BIN_NAMES.index(name)] = True
            picked = loose
        elif step != "one":
            picked = _ranked(step, picked, items[(anchors or [0])[0]], items)
            facts[:, _ABSENT] |= applies and not picked
        facts[:, _PICKED], facts[:, _APPLIES] = False, applies
        facts[picked, _PICKED] = True
        trace.append(facts.copy())
    return np.array(trace)


def _around(
    anchors: list[int], side: str | None, loose: list[int], items: Sequence[Item]
) -> list[int]:
    return [
        index
        for anchor in anchors[:1]
        for index in loose
        if index != anchor
        and (not side or gap_on_side(items[anchor], items[index], side) < math.inf)
    ]


def _ranked(step: str, picked: list[int], anchor: Item, items: Sequence[Item]) -> list[int]:
    """Return the one that a superlative or an ordinal picks, if there are enough."""
    end, number = _END_OF.get(step, ("", 1))

    def measure(item: Item) -> float:
        if step in _SIZES.values():
            return item.radius
        return towards(item, end) if end else math.hypot(item.x - anchor.x, item.y - anchor.y)

    is_most = step not in ("smallest", "nearest")
    return sorted(picked, key=lambda i: measure(items[i]), reverse=is_most)[number - 1 : number]
