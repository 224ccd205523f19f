"""Drawing an instruction's rules for a scene."""

import math
from collections.abc import Sequence
from itertools import cycle, product
from random import Random

from ..model.objects import Item
from .meaning import SIDES, Description, Rule, gap_on_side

CLEAR_SIZE_GAP = 0.005
"""Between radii, for one object to be plainly larger than another."""


def pick_order(
    items: Sequence[Item], targets: Sequence[int], bins: Sequence[str], hard: bool, random: Random
) -> list[Rule] | None:
    """Draw a rule for one of `targets`, or return `None` if none can be told from the rest."""
    kinds = [_by_size, _by_place, _by_exception] if hard else [_by_name]
    for kind in random.sample(kinds, len(kinds)):
        wanted = [[index] for index in targets]
        if found := [one for one in kind(items) if one.select(items) in wanted]:
            return [Rule(random.choice(found), random.choice(bins))]
    return None


def sort_order(
    items: Sequence[Item], by: Sequence[str], bins: Sequence[str], hard: bool, random: Random
) -> list[Rule]:
    """Draw rules that give every object a bin, by one of the attributes `by`."""
    groups = _groups(items, random.choice(by))
    random.shuffle(groups)
    if hard and len(groups) > 1:
        ones = _by_size(items) if random.random() < 0.5 else _by_place(items)
        if ones and random.random() < 0.5:
            groups = [random.choice(ones), Description(rest=True)]
        else:
            groups = random.sample([groups[0], Description(but=groups[0])], 2)
    chosen = random.sample(bins, min(len(groups), len(bins)))
    return [Rule(*pair) for pair in zip(groups, cycle(chosen))]


def _groups(items: Sequence[Item], attribute: str) -> list[Description]:
    values = dict.fromkeys(getattr(item, attribute) for item in items)
    return [Description(**{attribute: value}) for value in values]


def _by_name(items: Sequence[Item]) -> list[Description]:
    names = [(item.colour, item.shape) for item in items]
    return [Description(*name) for name in names if names.count(name) == 1]


def _by_size(items: Sequence[Item]) -> list[Description]:
    """Describe each of two objects that share a shape, or a shape and a colour, by its size."""
    found = []
    alike = dict.fromkeys(Description(item.colour, item.shape) for item in items)
    for group in [*_groups(items, "shape"), *alike]:
        radii = [items[index].radius for index in group.select(items)]
        if len(radii) == 2 and abs(radii[0] - radii[1]) > CLEAR_SIZE_GAP:
            found += [group._replace(size=size) for size in ("larger", "smaller")]
    return found


def _by_place(items: Sequence[Item]) -> list[Description]:
    """Describe objects that are well within a side of another, with no rival nearby."""
    found = []
    for name, side in product(_by_name(items), SIDES):
        anchor = items[name.the_one(items)]
        near = min(gap_on_side(anchor, item, side, slope=0.5) for item in items)
        if near < math.inf:
            rivals = sum(gap_on_side(anchor, item, side, slope=2) < 1.3 * near for item in items)
            found += [Description(side=side, anchor=name)] * (rivals == 1)
    return found


def _by_exception(items: Sequence[Item]) -> list[Description]:
    """Describe objects such as the cube that is not red, where there is a red cube too."""
    found = []
    for item in (item for item in items if item.colour):
        colour, shape = Description(colour=item.colour), Description(shape=item.shape)
        found += [shape._replace(but=colour), colour._replace(but=shape)]
    return list(dict.fromkeys(found))
