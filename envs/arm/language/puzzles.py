"""The orders of `difficulty=reasoning`, which take several steps over a scene.

Each is made of at least two skills. `split=unseen` has the pairs of skills that `train` never has.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from random import Random

from simgym.errors import UserError

from ..model.objects import BIN_NAMES, COLOUR_NAMES, SHAPES, Item
from .meaning import (
    DISTANCE_WORDS,
    HOLDING,
    SIDES,
    Condition,
    Description,
    Rule,
    assign,
    gap,
    gap_on_side,
    towards,
)
from .orders import CLEAR_SIZE_GAP

UNSEEN_SKILLS = (
    *({"side", "size"}, {"distance", "counting"}, {"tally", "side"}),
    *({"presence", "holding"}, {"chain", "holding"}, {"turns", "end"}),
)
_CLEAR_GAP = 0.03
"""In metres, by how much one object must be nearer, or further to a side, than the next."""
_TRIES = 40


def skills(rules: Sequence[Rule]) -> set[str]:
    """Return the names of what it takes to follow `rules`."""
    found = set()
    for rule in rules:
        found |= {"holding" * (rule.bin == HOLDING), "turns" * bool(rule.turn)}
        if when := rule.when:
            found.add("tally" if when.number or when.than else "presence")
        for part in nested(rule.objects):
            found |= {"size" * bool(part.size), "chain" * bool(part.anchor and part.anchor.anchor)}
            found.add(part.side and ("side" if part.side in SIDES else "distance"))
            found.add(part.end and ("end" if part.number == 1 else "counting"))
    return found - {""}


def is_unseen(rules: Sequence[Rule]) -> bool:
    """Return whether `rules` take a pair of skills that training never has."""
    needed = skills(rules)
    return any(pair <= needed for pair in UNSEEN_SKILLS)


def nested(objects: Description) -> Iterator[Description]:
    """Yield a description, and all that it refers to."""
    yield objects
    if inner := objects.anchor or objects.but:
        yield from nested(inner)


def draw_condition(kind: float, random: Random) -> Condition:
    """Draw a condition. `kind`, from 0 to 1, says whether it counts, compares or only looks."""
    colours = [Description(colour=one) for one in COLOUR_NAMES]
    shapes = [Description(shape=one) for one in SHAPES]
    first, second = random.sample(random.choice([colours, shapes]), 2)
    if kind < 0.5:
        return (
            Condition(first, random.randint(1, 3)) if kind < 0.25 else Condition(first, than=second)
        )
    return Condition(
        first if kind < 0.65 else Description(random.choice(COLOUR_NAMES), random.choice(SHAPES))
    )


@dataclass
class Puzzler:
    """Draws orders for a scene of `items`, whose answers a small error of sight does not change.
    `fine` is the cell's scale."""

    items: Sequence[Item]
    random: Random
    fine: float = 1.0

    def order(self, single: bool, unseen: bool) -> list[Rule] | None:
        """Draw rules, for one object if `single`. Return `None` if the scene gives none."""
        # The frame is drawn once, so that those that fit most scenes do not crowd out the others.
        frame = self.random.choice(
            [self._plain, self._branches, self._plain if single else self._turns]
        )
        for _ in range(_TRIES):
            try:
                rules = frame(single)
                if len(skills(rules)) > 1 and is_unseen(rules) == unseen:
                    self._require_clear(rules, single)
                    return rules
            except UserError:
                continue
        return None

    def _require_clear(self, rules: list[Rule], single: bool) -> None:
        """Whether what lies in a bin counts as an object must make no difference."""
        wanted, loose = (
            assign(rules, self.items, single),
            [replace(o, inside="") for o in self.items],
        )
        holding = next((item.inside for item in self.items if item.inside), HOLDING)
        named = [rule._replace(bin=holding) if rule.bin == HOLDING else rule for rule in rules]
        counted = assign([rule for rule in named if not rule.objects.rest], loose, single)
        if counted != {index: rule for index, rule in wanted.items() if not rule.objects.rest}:
            raise UserError("The object in the bin would change the answer.")
        picked = [set(r.objects.select(self.items)) for r in rules if not r.objects.rest]
        if any(one & other for one, other in combinations(picked, 2)):
            raise UserError("Two rules name one object.")

    def _plain(self, single: bool) -> list[Rule]:
        objects = [self.one(2)] if single else [self.one(2), self._more(), self._rest()]
        return self._sent(objects[: self.random.choice((2, 2, 3))])

    def _turns(self, _: bool) -> list[Rule]:
        objects = self.random.sample([self.one(2), self._more()], 2)
        objects += [self.random.choice([self._more, self._rest])()] * (self.random.random() < 0.3)
        return [rule._replace(turn=turn) for turn, rule in enumerate(self._sent(objects))]

    def _branches(self, single: bool) -> list[Rule]:
        when, random = self._condition(), self.random
        objects = random.sample([self.one(1), self.one(1) if single else self._more()], 2)
        rules = self._sent(objects)
        if when == Condition(when.objects) and when.objects.colour and when.objects.shape:
            rules[0] = Rule(when.objects, rules[0].bin, True) if random.random() < 0.4 else rules[0]
        return [rule._replace(when=when, otherwise=bool(n)) for n, rule in enumerate(rules)]

    def _sent(self, objects: Sequence[Description]) -> list[Rule]:
        """Give each its own bin. One that is said in the singular is `one`."""
        random, bins = self.random, self.random.sample(BIN_NAMES, len(BIN_NAMES))
        for name in (item.inside for item in self.items if item.inside):
            if random.random() < 0.8:
                bins.remove(name)
                bins.insert(random.randrange(len(objects)), HOLDING)
        counts = [0 if one.rest else len(one.select(self.items)) for one in objects]
        return [Rule(o, to, n == 1) for o, to, n in zip(objects, bins, counts, strict=False)]

    def _condition(self) -> Condition:
        """Half of them hold."""
        random, holds = self.random, self.random.random() < 0.5
        kind = random.random()
        for _ in range(_TRIES):
            when = draw_condition(kind, random)
            if when.holds(self.items) == holds:
                return when
        raise UserError("No condition fits.")

    def _rest(self) -> Description:
        return Description(rest=True)

    def _more(self) -> Description:
        return self.one(1) if self.random.random() < 0.5 else self._group(0)

    def _group(self, everything: float) -> Description:
        item = self.random.choice([item for item in self.items if not item.inside])
        if self.random.random() < everything:
            return Description()
        return self.random.choice([Description(colour=item.colour), Description(shape=item.shape)])

    def one(self, depth: int) -> Description:
        """Draw a description of one object, with at most `depth` relations in it."""
        kind = self.random.choice(["name", "size", "end", "end", *["relation"] * 3 * depth])
        for _ in range(_TRIES):
            if self._is_clear(objects := self._guess(kind, depth)):
                return objects
        raise UserError("No description fits.")

    def _guess(self, kind: str, depth: int) -> Description:
        random, group = self.random, self._group(0.5)
        if kind == "name":
            item = random.choice(self.items)
            return Description(item.colour, item.shape)
        if kind == "size":
            return group._replace(size=random.choice(["larger", "smaller"]))
        if kind == "end":
            number = random.choice((1, 1, 2, 2, 3))
            return group._replace(
                end=random.choice([*SIDES][: 2 if number > 1 else 4]), number=number
            )
        side = random.choice([*SIDES, *DISTANCE_WORDS])
        return group._replace(side=side, anchor=self.one(depth - 1))

    def _is_clear(self, objects: Description) -> bool:
        items, margin = self.items, _CLEAR_GAP * self.fine
        if len(found := objects.select(items)) != 1:
            return False
        if not objects.is_single:
            return True
        own, kin = items[found[0]], Description(objects.colour, objects.shape).select(items)
        # A size or a place must be needed: the kind alone would not do.
        if not (rivals := [items[index] for index in kin if index != found[0]]):
            return False
        if objects.size:
            return all(abs(own.radius - o.radius) > CLEAR_SIZE_GAP * self.fine for o in rivals)
        if end := objects.end:
            return all(abs(towards(own, end) - towards(o, end)) > margin for o in rivals)
        assert objects.anchor
        anchor, side = items[objects.anchor.the_one(items)], objects.side
        if side not in SIDES:
            return all(gap(anchor, o, side) > gap(anchor, own, side) + margin for o in rivals)
        near = gap_on_side(anchor, own, side, slope=0.5)
        return near < math.inf and all(gap_on_side(anchor, o, side, 2) > 1.3 * near for o in rivals)
