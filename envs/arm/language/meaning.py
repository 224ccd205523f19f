"""What an instruction means: which objects go into which bin."""

import math
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from simgym.errors import UserError

from ..model.objects import Item

SIDES = {"left": (0, -1), "right": (0, 1), "front": (1, 0), "behind": (-1, 0)}
"""Directions on the table, as the scene camera sees it."""
SIDE_WORDS = {"left": "left of", "right": "right of", "front": "in front of", "behind": "behind"}


class Description(NamedTuple):
    """Picks objects out of a scene. With nothing set, it picks them all."""

    colour: str = ""
    shape: str = ""
    size: str = ""
    """The one that is "larger" or "smaller" than the others that fit."""
    but: "Description | None" = None
    side: str = ""
    """The nearest one that is on this side of `anchor`, within 45 degrees."""
    anchor: "Description | None" = None
    rest: bool = False
    """Only those that no other rule picks."""

    def select(self, items: Sequence[Item]) -> list[int]:
        """Return the indices of the `items` that fit."""
        found = [
            index
            for index, item in enumerate(items)
            if self.colour in ("", item.colour) and self.shape in ("", item.shape)
        ]
        if self.but:
            excluded = self.but.select(items)
            found = [index for index in found if index not in excluded]
        if self.anchor:
            anchor = items[self.anchor.the_one(items)]
            gaps = {index: gap_on_side(anchor, items[index], self.side) for index in found}
            found = sorted((i for i in found if gaps[i] < math.inf), key=gaps.__getitem__)[:1]
        if self.size and found:
            extreme = max if self.size == "larger" else min
            found = [extreme(found, key=lambda index: items[index].radius)]
        return found

    def the_one(self, items: Sequence[Item], taken: Container[int] = ()) -> int:
        """Return the index of the only item that fits and is not `taken`, or raise `UserError`."""
        found = [index for index in self.select(items) if index not in taken]
        if not found:
            raise absent(self, items)
        if len(found) > 1:
            raise UserError(
                f"{str(self)!r} fits {len(found)} objects: {listing(items[i] for i in found)}. "
                "Say which, by its colour, shape, size or place."
            )
        return found[0]

    def __str__(self) -> str:
        words = ["other" * self.rest, self.size, self.colour, self.shape or "object"]
        if self.but:
            words += ["not", str(self.but).removesuffix(" object")]
        if self.anchor:
            words += [SIDE_WORDS[self.side], str(self.anchor)]
        return " ".join(filter(None, words))


class Rule(NamedTuple):
    """One part of an instruction: some objects, and the name of their bin."""

    objects: Description
    bin: str
    one: bool = False
    """It was said in the singular, so that only one object may fit."""


def gap_on_side(anchor: Item, item: Item, side: str, slope: float = 1.0) -> float:
    """Return the distance in metres from `anchor` to `item`, or infinity if the item is outside a
    wedge toward `side`. `slope` is the tangent of half the wedge's angle."""
    x, y, (towards_x, towards_y) = item.x - anchor.x, item.y - anchor.y, SIDES[side]
    along, across = x * towards_x + y * towards_y, x * towards_y - y * towards_x
    return math.hypot(x, y) if abs(across) < slope * along else math.inf


def listing(items: Iterable[Item]) -> str:
    """Name `items` in one line, for a message."""
    return ", ".join(map(str, items))


def absent(description: Description, items: Sequence[Item]) -> UserError:
    """Return the error for a description that fits none of `items`."""
    return UserError(f"There is no {description} in the scene. It holds: {listing(items)}.")


def assign(rules: Sequence[Rule], items: Sequence[Item], single: bool) -> dict[int, Rule]:
    """Return the rule for each object that must move, by its index in `items`. With `single`, that
    must be one object."""
    if single and len(rules) > 1:
        raise UserError("This task moves one object. For several, use simgym/ArmSort-v0.")
    assigned: dict[int, Rule] = {}
    for rule in sorted(rules, key=lambda rule: rule.objects.rest):
        objects, taken = rule.objects, assigned if rule.objects.rest else ()
        found = [objects.the_one(items, taken)] if single or rule.one else objects.select(items)
        if not found:
            raise absent(objects, items)
        for index in found:
            first = assigned.setdefault(index, rule)
            if first.bin != rule.bin and (first.objects.rest or not rule.objects.rest):
                raise UserError(
                    f"The instruction sends the {items[index]} to the {first.bin} bin and to the "
                    f"{rule.bin} bin."
                )
    return assigned
