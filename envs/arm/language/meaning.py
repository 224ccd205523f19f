"""What an instruction means: which objects go into which bin."""

import math
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from simgym.errors import UserError

from ..model.objects import Item

SIDES = {"left": (0, -1), "right": (0, 1), "front": (1, 0), "behind": (-1, 0)}
"""Directions on the table, as the scene camera sees it."""
SIDE_WORDS = {"left": "left of", "right": "right of", "front": "in front of", "behind": "behind"}
DISTANCE_WORDS = {"nearest": "nearest to", "farthest": "farthest from"}
HOLDING = "<holding>"
"""In place of a name, the bin that already holds something."""


class Description(NamedTuple):
    """Picks objects out of a scene. With nothing set, it picks them all."""

    colour: str = ""
    shape: str = ""
    size: str = ""
    """The one that is "larger" or "smaller" than the others that fit."""
    but: "Description | None" = None
    side: str = ""
    """The nearest one that is on this side of `anchor`, within 45 degrees. Or the one that is
    "nearest" to it, or "farthest" from it."""
    anchor: "Description | None" = None
    rest: bool = False
    """Only those that no other rule picks."""
    end: str = ""
    number: int = 0
    """The one that is so many, from 1, counted from the side `end` of the table."""

    def select(self, items: Sequence[Item]) -> list[int]:
        """Return the indices of the `items` that fit."""
        found = [
            index
            for index, item in enumerate(items)
            if self.colour in ("", item.colour)
            and self.shape in ("", item.shape)
            and not item.inside
        ]
        if self.but:
            excluded = self.but.select(items)
            found = [index for index in found if index not in excluded]
        if self.anchor:
            anchor = items[self.anchor.the_one(items)]
            gaps = {index: gap(anchor, items[index], self.side) for index in found}
            found = sorted((i for i in found if gaps[i] < math.inf), key=gaps.__getitem__)[:1]
        if self.size and found:
            extreme = max if self.size == "larger" else min
            found = [extreme(found, key=lambda index: items[index].radius)]
        if self.end:
            found.sort(key=lambda index: -towards(items[index], self.end))
            found = found[self.number - 1 : self.number]
        return found

    @property
    def is_single(self) -> bool:
        """Whether it can pick no more than one object, in any scene."""
        return bool(self.anchor or self.size or self.end)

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
            words += [(SIDE_WORDS | DISTANCE_WORDS)[self.side], str(self.anchor)]
        if self.end:
            words += [str(self.number), "from", self.end]
        return " ".join(filter(None, words))


class Condition(NamedTuple):
    """Something that is true of a scene or not. By default, that any of `objects` is there."""

    objects: Description
    number: int = 0
    """There are exactly so many."""
    than: Description | None = None
    """There are more of them than of these."""

    def holds(self, items: Sequence[Item]) -> bool:
        """Return whether it is true of `items`."""
        found = len(self.objects.select(items))
        if self.number:
            return found == self.number
        return found > (len(self.than.select(items)) if self.than else 0)


class Rule(NamedTuple):
    """One part of an instruction: some objects, and the name of their bin."""

    objects: Description
    bin: str
    one: bool = False
    """It was said in the singular, so that only one object may fit."""
    turn: int = 0
    """Its objects must reach their bin before those of any later turn."""
    when: Condition | None = None
    otherwise: bool = False
    """It applies only `when` that holds, or with `otherwise` only when it does not."""

    def applies(self, items: Sequence[Item]) -> bool:
        """Return whether it is to be followed in a scene of `items`."""
        return not self.when or self.when.holds(items) != self.otherwise


def towards(item: Item, side: str) -> float:
    """Return how far `item` lies toward a side of the table, in metres."""
    return item.x * SIDES[side][0] + item.y * SIDES[side][1]


def gap(anchor: Item, item: Item, side: str) -> float:
    """Return what is least for the `item` that `side` picks, and infinite if it cannot be that."""
    if side in SIDES:
        return gap_on_side(anchor, item, side)
    distance = math.hypot(item.x - anchor.x, item.y - anchor.y)
    return math.inf if item is anchor else distance if side == "nearest" else -distance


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
    rules = [_with_bin(rule, items) for rule in rules if rule.applies(items)]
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


def _with_bin(rule: Rule, items: Sequence[Item]) -> Rule:
    if rule.bin != HOLDING:
        return rule
    if len(bins := {item.inside for item in items} - {""}) != 1:
        raise UserError(f"{len(bins)} bins hold something, where one is needed.")
    return rule._replace(bin=bins.pop())
