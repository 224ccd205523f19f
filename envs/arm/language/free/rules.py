"""Drawing rules of every kind that an order can have, with no scene."""

from random import Random

from ...model.objects import BIN_NAMES, COLOUR_NAMES, SHAPES
from ..meaning import DISTANCE_WORDS, HOLDING, SIDES, Condition, Description, Rule
from ..puzzles import draw_condition, is_unseen
from .meanings import UNKNOWN


def plain_rules(random: Random) -> list[Rule]:
    """Draw rules such as the grammar accepts."""
    (draw,) = random.choices([_pick, _by_kind, _two_sides, _several], [8, 5, 3, 2])
    return draw(random)


def puzzle_rules(random: Random) -> list[Rule]:
    """Draw rules such as `difficulty=reasoning` has in `split=train`."""
    while True:
        frame, bins = random.choice(["plain", "turns", "branches"]), random.sample(BIN_NAMES, 3)
        count = {"plain": random.choice((1, 1, 2, 3)), "turns": random.choice((2, 2, 3))}.get(
            frame, 2
        )
        if random.random() < 0.3:
            bins[random.randrange(count)] = HOLDING
        rules = [
            Rule(_single(random, 3 if count == 1 else 1 + (frame != "branches")), to, True)
            if count == 1 or random.random() < 0.7
            else Rule(_group(random), to, random.random() < 0.3)
            for to in bins[:count]
        ]
        if frame == "branches":
            when = draw_condition(random.random(), random)
            if when == Condition(when.objects) and random.random() < 0.3:
                rules[0] = Rule(when.objects, bins[0], True)
            rules = [rule._replace(when=when, otherwise=bool(n)) for n, rule in enumerate(rules)]
        elif count > 1 and random.random() < 0.25 * (count - 1):
            rules[-1] = Rule(Description(rest=True), rules[-1].bin)
        if frame == "turns":
            rules = [rule._replace(turn=turn) for turn, rule in enumerate(rules)]
        if not is_unseen(rules):
            return rules


def spoiled(rules: list[Rule], random: Random) -> list[Rule]:
    """Give one of `rules` a colour, a shape or a bin that no cell has."""
    at, key = random.randrange(len(rules)), random.choice(["colour", "shape", "shape", "bin"])
    rule, objects = rules[at], rules[at].objects
    if key == "bin" or objects.rest or objects.but:
        rule = rule._replace(bin=UNKNOWN)
    elif key == "colour":
        rule = rule._replace(objects=objects._replace(colour=UNKNOWN))
    else:
        colour = objects.colour * (random.random() < 0.6)
        rule = rule._replace(objects=objects._replace(colour=colour, shape=UNKNOWN))
    return [*rules[:at], rule, *rules[at + 1 :]]


def _kind(random: Random, both: float, neither: float = 0.0) -> Description:
    colour, shape, one = (
        random.choice(COLOUR_NAMES),
        random.choice(SHAPES),
        (1 - both - neither) / 2,
    )
    pairs = [(colour, shape), ("", ""), (colour, ""), ("", shape)]
    return Description(*random.choices(pairs, [both, neither, one, one])[0])


def _group(random: Random) -> Description:
    return _kind(random, 0.15)


def _excepted(random: Random) -> Description:
    colour, shape = Description(random.choice(COLOUR_NAMES)), Description("", random.choice(SHAPES))
    return random.choice([colour._replace(but=shape), shape._replace(but=colour)])


def _sized(random: Random) -> Description:
    return _kind(random, 0.35, 0.12)._replace(size=random.choice(["larger", "smaller"]))


def _placed(random: Random) -> Description:
    side = random.choice([*SIDES, *SIDES, *SIDES, *DISTANCE_WORDS])
    return _kind(random, 0.2, 0.3)._replace(side=side, anchor=_kind(random, 0.75))


def _at_end(random: Random, number: int = 1) -> Description:
    end = random.choice([*SIDES][: 2 if number > 1 else 4])
    return _kind(random, 0.1, 0.4)._replace(end=end, number=number)


def _one(random: Random) -> Description:
    draws = [lambda r: _kind(r, 0.8), _sized, _placed, _excepted, _at_end]
    return random.choices(draws, [12, 3, 3, 2, 0.5])[0](random)


def _single(random: Random, depth: int) -> Description:
    kind = random.choice(["name", "size", "end", "end", *["relation"] * 3 * min(depth, 2)])
    if kind == "relation":
        side = random.choice([*SIDES, *DISTANCE_WORDS])
        return _kind(random, 0.05, 0.45)._replace(side=side, anchor=_single(random, depth - 1))
    if kind == "end":
        return _at_end(random, random.choice((1, 1, 2, 2, 3)))
    return _sized(random) if kind == "size" else _kind(random, 0.9)


def _pick(random: Random) -> list[Rule]:
    return [Rule(_one(random), random.choice(BIN_NAMES), random.random() < 0.85)]


def _by_kind(random: Random) -> list[Rule]:
    """Some colours or shapes, perhaps all within one of the other attribute, and then the rest."""
    key, values = random.choice([("colour", COLOUR_NAMES), ("shape", SHAPES)])
    within = _kind(random, 1) if random.random() < 0.12 else Description()
    chosen = random.sample(values, min(random.choice((1, 2, 2, 2, 3, 3, 4)), len(values)))
    groups = [
        within._replace(colour=one) if key == "colour" else within._replace(shape=one)
        for one in chosen
    ]
    groups += [Description(rest=True)] * (len(groups) < 3 and random.random() < 0.25)
    bins = random.sample(BIN_NAMES, 3)
    if len(groups) > 3 or (len(chosen) > 1 and random.random() < 0.3):
        bins.insert(at := random.randrange(min(len(chosen) - 1, 3)), bins[at])
    return [Rule(*pair) for pair in zip(groups, bins, strict=False)]


def _two_sides(random: Random) -> list[Rule]:
    """Something and all that is not it, or only the latter."""
    (first, second), group = random.sample(BIN_NAMES, 2), _group(random)
    named, other = _one(random), Description(but=group)
    return random.choice(
        [
            random.sample([Rule(group, first), Rule(other, second)], 2),
            [Rule(named, first, True), Rule(Description(rest=True), second)],
            [Rule(other, first)],
            [Rule(random.choice([Description(), _excepted(random)]), first)],
            [
                Rule(
                    random.choice([Description(), Description(but=named._replace(but=None))]), first
                )
            ],
        ]
    )


def _several(random: Random) -> list[Rule]:
    rules: dict[Description, Rule] = {}
    for _ in range(random.choice((2, 2, 3))):
        is_one = random.random() < 0.65
        objects = _one(random) if is_one else _kind(random, 0.4)
        rules[objects] = Rule(objects, random.choice(BIN_NAMES), is_one)
    drawn = list(rules.values())
    return _several(random) if is_unseen(drawn) else drawn
