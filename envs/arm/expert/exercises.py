"""Exercises in reading orders and in reasoning over scenes, which take no simulation."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

import numpy as np

from simgym.utils.arrays import Array, Columns

from ..language.free.rules import plain_rules, puzzle_rules
from ..language.free.writer import typed_order
from ..language.meaning import Rule
from ..language.steps import steps_of, work_through
from ..model.objects import BIN_NAMES, COLOUR_NAMES, COLOURS, MAX_OBJECTS, SHAPES, Item
from ..own.choice import design_cell
from ..settings import ArmSettings
from ..sim.episodes import ConveyorSampler, EpisodeSampler, PickSampler, SortSampler
from .labels import RADII

_SCENES = (
    *((task, "normal", 1) for task in (PickSampler, SortSampler, ConveyorSampler)),
    *((task, "hard", 2) for task in (PickSampler, SortSampler, ConveyorSampler)),
    *((task, "reasoning", 7) for task in (PickSampler, SortSampler)),
)
_TYPED = {"plain": 0.56, "impossible": 0.15, "puzzle": 0.1, "puzzle as set": 0.15, "as set": 0.04}
"""The shares of English texts. Those "as set" are in the tasks' own wordings."""
_ORDERS_A_SCENE = 4
_IN_FRAME = 0.97


class Exercises:
    """Draws from `split=train` of the default cell."""

    palette = tuple(COLOURS.values())
    """The objects' colours, as red, green and blue."""

    def __init__(self) -> None:
        self._samplers: list[EpisodeSampler] = []
        for task, difficulty, weight in _SCENES:
            settings = ArmSettings.parse({"difficulty": difficulty})
            self._samplers += [task(settings, design_cell(settings, task.conveyor))] * weight

    def reading(self, language: str, random: Random, puzzles: float = 1.0) -> tuple[str, list[str]]:
        """Return a text and its steps. An order that cannot be carried out has none. `puzzles`
        scales the share of puzzles."""
        kinds = list(_TYPED)[: None if language == "en" else 2]
        (kind,) = random.choices(
            kinds, [_TYPED[k] * (puzzles if "puzzle" in k else 1) for k in kinds]
        )
        if kind == "as set":
            sampler = random.choice([one for one in self._samplers if not one.has_puzzles])
            layout, _ = sampler.draw(random)
            while not (rules := sampler.rules(layout.items, random)):
                layout, _ = sampler.draw(random)
            rules = [rule._replace(one=sampler.single) for rule in rules]
            return sampler.say(rules, random), steps_of(rules)
        if kind == "puzzle as set":
            rules = puzzle_rules(random)
            is_pick = all(rule.one for rule in rules) and (len(rules) == 1 or rules[0].when)
            task = PickSampler if is_pick and random.random() < 0.8 else SortSampler
            sampler = next(one for one in self._samplers if one.has_puzzles and type(one) is task)
            return sampler.say(rules, random), steps_of(rules)
        text, rules = typed_order(language, kind, random)
        return text, steps_of(rules)

    def reasoning(self, random: Random) -> list[tuple[Array, list[str], Array]]:
        """Return a few orders for one scene. Each has the scene's objects [objects, values], its
        steps, and the facts after each. The values are 1, x, y, size, colour, shape and bin.
        Of what lies in a bin, only that is told."""
        sampler = random.choice(self._samplers)
        items = sampler.layout(random).items
        items, found = random.sample(items, len(items)), []
        for _ in range(_ORDERS_A_SCENE):
            scene = list(items)
            if random.random() < 0.1:  # an object is hidden, or has another colour
                other = replace(scene.pop(), colour=random.choice(COLOUR_NAMES))
                scene += [other] * random.randrange(2)
            rules = sampler.rules(items, random) if random.random() < 0.8 else None
            steps = steps_of(_as_said(rules, sampler, random) if rules else _any_rules(random))
            found.append((_values(scene), steps, work_through(steps, scene)))
        return found

    def shown(self, labels: Columns, rows: Array) -> Array:
        """Return which objects [rows, objects] are in the scene image of some labelled frames."""
        there = labels["traits"][rows, :MAX_OBJECTS].any(2)
        return np.asarray(
            there & (abs(labels["image_things"][rows, :MAX_OBJECTS]) < _IN_FRAME).all(2)
        )

    def objects_in(self, labels: Columns, row: int, random: Random) -> tuple[Array, Array]:
        """Return the objects that a labelled frame shows, as in `reasoning`, and their points in
        the image."""
        slots = np.flatnonzero(self.shown(labels, np.array([row]))[0]).tolist()
        random.shuffle(slots)
        items = [_item(labels["things"][row], labels["traits"][row, slot], slot) for slot in slots]
        return _values(items), labels["image_things"][row, slots].astype(np.float32)


def _item(things: Array, traits: Array, slot: int) -> Item:
    """An object, from its labels."""
    colours, shapes, (size, in_bin, *_) = np.split(
        traits, np.cumsum([len(COLOUR_NAMES), len(SHAPES)])
    )
    (x, y, _), bins = things[slot].tolist(), things[MAX_OBJECTS:][: len(BIN_NAMES), :2]
    inside = BIN_NAMES[np.hypot(*(bins - (x, y)).T).argmin()] if in_bin else ""
    radius = float(np.interp(size, (0, 1), RADII))
    return Item(COLOUR_NAMES[colours.argmax()], SHAPES[shapes.argmax()], radius, x, y, inside)


def _any_rules(random: Random) -> list[Rule]:
    return (plain_rules if random.random() < 0.8 else puzzle_rules)(random)


def _as_said(rules: list[Rule], sampler: EpisodeSampler, random: Random) -> list[Rule]:
    return [rule._replace(one=random.random() < 0.8) for rule in rules] if sampler.single else rules


def _values(items: Sequence[Item]) -> Array:
    names, (least, most) = (*COLOUR_NAMES, *SHAPES, *BIN_NAMES), RADII
    rows = [
        [1, o.x, o.y, (o.radius - least) / (most - least)]
        + [name in (o.colour, o.shape, o.inside) for name in names]
        for o in items
    ]
    values = np.array(rows, np.float32)
    values[[bool(item.inside) for item in items], 3 : -len(BIN_NAMES)] = 0
    return values
