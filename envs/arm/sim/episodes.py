"""Drawing an episode of each task: a scene, and an instruction for it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import product
from random import Random
from typing import ClassVar, NamedTuple

from simgym.errors import UserError, warn

from ..language import wording
from ..language.meaning import Rule, assign
from ..language.orders import pick_order, sort_order
from ..language.puzzles import Puzzler
from ..language.reading import read
from ..language.words import INSTRUCTION_TOKENS, as_bytes
from ..model.design import Design
from ..model.layouts import Layout, Pair, for_puzzles, lay_out
from ..model.objects import COLOUR_NAMES, SHAPES, UNSEEN_PAIRS, Item
from ..settings import ArmSettings

_MAX_DRAWS, _PUZZLE_COUNTS = 5000, (5, 6)
ALL_PAIRS = tuple(product(COLOUR_NAMES, SHAPES))
TRAIN_PAIRS = tuple(pair for pair in ALL_PAIRS if pair not in UNSEEN_PAIRS)


class Order(NamedTuple):
    """An instruction, resolved for one scene."""

    text: str
    assigned: dict[int, Rule]
    """The rule for each object that is to be moved. A text that has no goal has none."""

    def goals(self, bins: Sequence[str]) -> dict[int, int]:
        """Return the index in `bins` of the bin for each slot that must move."""
        return {slot: bins.index(rule.bin) for slot, rule in self.assigned.items()}


class EpisodeSampler(ABC):
    """Draws the episodes of one task."""

    conveyor: ClassVar[bool] = False
    single: ClassVar[bool] = True
    """Whether an instruction names one object."""
    wordings: ClassVar[Mapping[str, Sequence[str]]]
    normal_counts: ClassVar[tuple[int, ...]]
    hard_counts: ClassVar[tuple[int, ...]]

    def __init__(self, settings: ArmSettings, design: Design) -> None:
        self.design, self.lexicon = design, settings.lexicon
        self.settings, self.hard = settings, settings.difficulty == "hard"
        self.unseen = settings.split == "unseen"
        self.counts = self.hard_counts if self.hard else self.normal_counts
        self.has_puzzles = settings.difficulty == "reasoning"
        if self.has_puzzles:
            self.counts = _PUZZLE_COUNTS
            if self.conveyor:
                raise UserError("difficulty=reasoning is for Pick and Sort, and not for Conveyor.")
        self.goal = settings.goal or self._own_goal(settings.instruction)
        self.pairs = ALL_PAIRS if self.unseen or settings.instruction or self.goal else TRAIN_PAIRS
        self.own = [(kind.colour, kind.name) for kind in design.kinds]

    @abstractmethod
    def _objects(self, count: int, random: Random) -> list[Pair]: ...

    @abstractmethod
    def _own_objects(self, count: int, random: Random) -> list[Pair]: ...

    @abstractmethod
    def _rules(self, items: Sequence[Item], random: Random) -> list[Rule] | None: ...

    def draw(
        self, random: Random, text: str | None = None, goal: str | None = None
    ) -> tuple[Layout, Order]:
        """Draw a layout and its order. The layout depends on neither `text` nor `goal`, so that one
        scene can be given any."""
        layout, order = self._draw(random)
        if text is None:
            text = self.settings.instruction or order.text
            if goal is None:
                is_judged = self.goal or not self.settings.instruction
                return layout, Order(text, order.assigned if is_judged else {})
        as_bytes(text)
        if goal is None and not (goal := self.settings.goal or self._own_goal(text)):
            return layout, Order(text, {})
        return layout, self._order(text, read(goal, self.lexicon), layout.items)

    def _own_goal(self, text: str | None) -> str | None:
        """Return `text` if it is in the grammar."""
        try:
            return text if text and read(text, self.lexicon) else None
        except UserError as error:
            warn(f"With no goal, this instruction is played but cannot succeed. {error}")
            return None

    def _draw(self, random: Random) -> tuple[Layout, Order]:
        fixed = self.goal
        rules, misfit = read(fixed, self.lexicon) if fixed else [], None
        for tries in range(_MAX_DRAWS):
            layout = self.layout(random, tries)
            items = layout.items
            try:
                order = self._order(fixed, rules, items) if fixed else self.order(items, random)
            except UserError as error:
                order, misfit = None, error
            if order:
                return layout, order
        if not fixed:
            raise UserError(
                "This cell has too few kinds of object, or too little room for them, for the "
                "instructions of `difficulty=hard`."
                if self.hard
                else "No scene of this cell has an instruction. Give it larger bins."
            )
        raise UserError(
            f"No scene of this task fits the instruction {fixed!r}. In the last: {misfit}"
        )

    def layout(self, random: Random, tries: int = 0) -> Layout:
        """Draw a scene with no order, after so many `tries` that gave none."""
        count = random.choice(self.counts)
        if self.own:  # fewer and fewer, until the bins hold them
            objects = self._own_objects(max(count - tries % 48 // 8, 1), random)
        elif self.has_puzzles:
            colours = random.sample(COLOUR_NAMES, random.choice((3, 4)))
            objects = random.choices([one for one in self.pairs if one[0] in colours], k=count)
        else:
            objects = self._objects(count, random)
        layout = lay_out(
            self.design, objects, self.hard, self.settings.layout == "repeated", random
        )
        return for_puzzles(self.design, layout, random) if self.has_puzzles else layout

    def warn_if_cramped(self) -> None:
        """Warn if a cell's scenes have fewer objects than the task's, which makes it easier."""
        if self.design.is_builtin:
            return
        random = Random(0)
        mean = sum(len(self.draw(random)[0].items) for _ in range(20)) / 20
        if mean < self.counts[0] - 0.5 and (len(self.own) != 1 or not self.single):
            warn(
                f"This cell's area and bins have room for {mean:.1f} objects a scene on average, "
                f"where the task has {self.counts[0]} to {self.counts[-1]}."
            )

    def order(self, items: Sequence[Item], random: Random) -> Order | None:
        """Draw an instruction for `items`. Return `None` if they allow none of the wanted kind."""
        if not (rules := self.rules(items, random)):
            return None
        order = self._order(self.say(rules, random), rules, items)
        is_short = self.has_puzzles or order.text.count(" ") < INSTRUCTION_TOKENS
        return order if is_short and self._fits(order, items) else None

    def rules(self, items: Sequence[Item], random: Random) -> list[Rule] | None:
        """Draw the rules of such an instruction."""
        if self.has_puzzles:
            puzzler = Puzzler(items, random, float(self.design.dims.fine))
            return puzzler.order(self.single, self.unseen)
        return self._rules(items, random)

    def say(self, rules: Sequence[Rule], random: Random) -> str:
        """Write `rules` in one of the split's wordings."""
        form = random.choice(self.wordings[self.settings.split])
        return wording.Speaker(self.lexicon, random, self.has_puzzles).say(rules, form)

    def _fits(self, order: Order, items: Sequence[Item]) -> bool:
        """Return whether each bin has room for the user's objects that `order` sends there."""
        design, sent = self.design, order.assigned.items()
        return not self.own or all(
            one.holds(
                [design.kind(items[slot].shape) for slot, rule in sent if rule.bin == one.name]
            )
            for one in design.bins
        )

    def _order(self, text: str, rules: list[Rule], items: Sequence[Item]) -> Order:
        return Order(text, assign(rules, items, self.single))

    def _in_split(self, items: Sequence[Item]) -> list[int]:
        novel = [(item.colour, item.shape) in UNSEEN_PAIRS for item in items]
        return [index for index in range(len(items)) if novel[index] or self.own or not self.unseen]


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

    def _own_objects(self, count: int, random: Random) -> list[Pair]:
        # The first is alone of its kind, so that its name picks it out.
        first, *others = random.sample(self.own, len(self.own))
        return [first, *(others * count)[: count - 1]]

    def _rules(self, items: Sequence[Item], random: Random) -> list[Rule] | None:
        return pick_order(items, self._in_split(items), self.lexicon.bin_names, self.hard, random)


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

    def _own_objects(self, count: int, random: Random) -> list[Pair]:
        kinds = random.sample(self.own, min(len(self.own), random.choice((2, 3, 3))))
        return (kinds + random.choices(kinds, k=count))[:count]

    def _rules(self, items: Sequence[Item], random: Random) -> list[Rule] | None:
        by = ["shape"] if self.own else ["colour", "shape"]
        if all(len({getattr(o, key) for o in items}) <= 3 for key in by) and self._in_split(items):
            return sort_order(items, by, self.lexicon.bin_names, self.hard, random)
        return None
