"""Drawing an episode of each task: a scene, and an instruction for it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import product
from random import Random
from typing import ClassVar, NamedTuple

from simgym.errors import UserError

from ..language import wording
from ..language.meaning import Rule, assign
from ..language.orders import pick_order, sort_order
from ..language.reading import read
from ..model.layouts import Layout, Pair, lay_out
from ..model.objects import BIN_NAMES, COLOUR_NAMES, SHAPES, UNSEEN_PAIRS, Item
from ..settings import ArmSettings

_MAX_DRAWS = 5000
ALL_PAIRS = tuple(product(COLOUR_NAMES, SHAPES))
TRAIN_PAIRS = tuple(pair for pair in ALL_PAIRS if pair not in UNSEEN_PAIRS)


class Order(NamedTuple):
    """An instruction, resolved for one scene."""

    text: str
    assigned: dict[int, Rule]
    """The rule for each object that is to be moved."""

    def goals(self) -> dict[int, int]:
        """Return the index of the bin for each slot that must move."""
        return {slot: BIN_NAMES.index(rule.bin) for slot, rule in self.assigned.items()}


class EpisodeSampler(ABC):
    """Draws the episodes of one task."""

    conveyor: ClassVar[bool] = False
    single: ClassVar[bool] = True
    """Whether an instruction names one object."""
    wordings: ClassVar[Mapping[str, Sequence[str]]]
    normal_counts: ClassVar[tuple[int, ...]]
    hard_counts: ClassVar[tuple[int, ...]]

    def __init__(self, settings: ArmSettings) -> None:
        self.settings, self.hard = settings, settings.difficulty == "hard"
        self.unseen = settings.split == "unseen"
        self.counts = self.hard_counts if self.hard else self.normal_counts
        self.pairs = ALL_PAIRS if self.unseen or settings.instruction else TRAIN_PAIRS

    @abstractmethod
    def _objects(self, count: int, random: Random) -> list[Pair]: ...

    @abstractmethod
    def _rules(self, items: Sequence[Item], random: Random) -> list[Rule] | None: ...

    def draw(self, random: Random, text: str | None = None) -> tuple[Layout, Order]:
        """Draw a layout and its order. The layout does not depend on `text`, so that one scene can
        be given any instruction."""
        fixed, repeated = self.settings.instruction, self.settings.layout == "repeated"
        rules, misfit = read(fixed) if fixed else [], None
        for _ in range(_MAX_DRAWS):
            objects = self._objects(random.choice(self.counts), random)
            layout = lay_out(objects, self.hard, repeated, self.conveyor, random)
            items = layout.items
            try:
                order = self._order(fixed, rules, items) if fixed else self.order(items, random)
            except UserError as error:
                order, misfit = None, error
            if order:
                return layout, order if text is None else self._order(text, read(text), items)
        raise UserError(
            f"No scene of this task fits the instruction {fixed!r}. In the last: {misfit}"
        )

    def order(self, items: Sequence[Item], random: Random) -> Order | None:
        """Draw an instruction for `items`. Return `None` if they allow none of the wanted kind."""
        if not (rules := self._rules(items, random)):
            return None
        text = wording.say(rules, random.choice(self.wordings[self.settings.split]), random)
        return self._order(text, rules, items)

    def _order(self, text: str, rules: list[Rule], items: Sequence[Item]) -> Order:
        return Order(text, assign(rules, items, self.single))

    def _in_split(self, items: Sequence[Item]) -> list[int]:
        novel = [(item.colour, item.shape) in UNSEEN_PAIRS for item in items]
        return [index for index in range(len(items)) if novel[index] or not self.unseen]


class PickSampler(EpisodeSampler):
    wordings = wording.PICK
    normal_counts, hard_counts = (3, 4), (4, 5)

    def _objects(self, count: int, random: Random) -> list[Pair]:
        pairs = self.pairs
        if not self.hard:
            return random.sample(pairs, count)
        # Twins, one more of their colour, one of that one's shape, and then any others.
        twin = random.choice(pairs)
        third = random.choice([pair for pair in pairs if pair[0] == twin[0] and pair != twin])
        fourth = random.choice([pair for pair in pairs if pair[1] == third[1] and pair != third])
        others = [pair for pair in pairs if pair not in (twin, third, fourth)]
        return [twin, twin, third, fourth, *random.sample(others, count - 4)]

    def _rules(self, items: Sequence[Item], random: Random) -> list[Rule] | None:
        return pick_order(items, self._in_split(items), self.hard, random)


class ConveyorSampler(PickSampler):
    conveyor, wordings = True, wording.CONVEYOR


class SortSampler(EpisodeSampler):
    single, wordings = False, wording.SORT
    normal_counts = hard_counts = (4, 5, 6)

    def _objects(self, count: int, random: Random) -> list[Pair]:
        # With two or three colours and shapes, the objects can be sorted by either.
        while True:
            colours = random.sample(COLOUR_NAMES, random.choice((2, 3, 3)))
            chosen = random.choices([pair for pair in self.pairs if pair[0] in colours], k=count)
            chosen[1] = chosen[0] if self.hard else chosen[1]
            if all(len(set(values)) > 1 for values in zip(*chosen, strict=True)):
                return chosen

    def _rules(self, items: Sequence[Item], random: Random) -> list[Rule] | None:
        by_group = all(len({getattr(o, key) for o in items}) <= 3 for key in ("colour", "shape"))
        return sort_order(items, self.hard, random) if by_group and self._in_split(items) else None
