"""Drawing an episode of each task: a scene, and an instruction for it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from random import Random
from typing import ClassVar, NamedTuple

from simgym.envs.arm.language import wording
from simgym.envs.arm.language.meaning import Rule, assign
from simgym.envs.arm.language.orders import pick_order, sort_order
from simgym.envs.arm.language.reading import read
from simgym.envs.arm.model.layouts import (
    ALL_PAIRS,
    TRAIN_PAIRS,
    Layout,
    Pair,
    lay_out,
    look_alikes,
    sortable_objects,
)
from simgym.envs.arm.model.objects import BIN_NAMES, UNSEEN_PAIRS, Item
from simgym.envs.arm.settings import ArmSettings
from simgym.errors import UserError

_MAX_DRAWS = 5000


class Order(NamedTuple):
    text: str
    assigned: dict[int, Rule]
    """The rule for each object that is to be moved."""

    def goals(self) -> dict[int, int]:
        return {slot: BIN_NAMES.index(rule.bin) for slot, rule in self.assigned.items()}


class Recipe(ABC):
    """How a task draws its episodes."""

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
        """The scene does not depend on `text`, so that one scene can be given any instruction."""
        fixed, repeated, misfit = (
            self.settings.instruction,
            self.settings.layout == "repeated",
            None,
        )
        rules = read(fixed) if fixed else []
        for _ in range(_MAX_DRAWS):
            objects = self._objects(random.choice(self.counts), random)
            layout = lay_out(objects, self.hard, repeated, self.conveyor, random)
            try:
                order = (
                    self._order(fixed, rules, layout.items)
                    if fixed
                    else self.order(layout.items, random)
                )
            except UserError as error:
                order, misfit = None, error
            if order:
                return layout, order if text is None else self._order(
                    text, read(text), layout.items
                )
        raise UserError(
            f"No scene of this task fits the instruction {fixed!r}. In the last: {misfit}"
        )

    def order(self, items: Sequence[Item], random: Random) -> Order | None:
        """An instruction for `items`, or `None` if they allow none of the kind that is wanted."""
        if not (rules := self._rules(items, random)):
            return None
        text = wording.say(rules, random.choice(self.wordings[self.settings.split]), random)
        return self._order(text, rules, items)

    def _order(self, text: str, rules: list[Rule], items: Sequence[Item]) -> Order:
        return Order(text, assign(rules, items, self.single))

    def _in_split(self, items: Sequence[Item]) -> list[int]:
        novel = [(item.colour, item.shape) in UNSEEN_PAIRS for item in items]
        return [index for index in range(len(items)) if novel[index] or not self.unseen]


class Picking(Recipe):
    wordings = wording.PICK
    normal_counts, hard_counts = (3, 4), (4, 5)

    def _objects(self, count: int, random: Random) -> list[Pair]:
        return (
            look_alikes(count, self.pairs, random)
            if self.hard
            else random.sample(self.pairs, count)
        )

    def _rules(self, items: Sequence[Item], random: Random) -> list[Rule] | None:
        return pick_order(items, self._in_split(items), self.hard, random)


class Conveying(Picking):
    conveyor, wordings = True, wording.CONVEYOR


class Sorting(Recipe):
    single, wordings = False, wording.SORT
    normal_counts = hard_counts = (4, 5, 6)

    def _objects(self, count: int, random: Random) -> list[Pair]:
        return sortable_objects(count, self.pairs, self.hard, random)

    def _rules(self, items: Sequence[Item], random: Random) -> list[Rule] | None:
        by_group = all(len({getattr(o, key) for o in items}) <= 3 for key in ("colour", "shape"))
        return sort_order(items, self.hard, random) if by_group and self._in_split(items) else None
