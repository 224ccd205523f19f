"""Rules as a phrase book sees them. Its symbol `order` is given the whole order.

An order has clauses, each of objects and a bin: the parts `x1` and `b1`, up to `x4` and `b4`. They
must be said in that order, but for a last one of `rest`, and for those with `turns`.

Of an order:
    clauses: How many there are.
    turns: They must be carried out one after another.
    if: A part. The first clause applies if it holds, and the second if it does not.
    complement: A hint that the second of two clauses has just what the first has not.
    by: A hint that all clauses go by `colour` alone, or by `shape` alone.
    other, otherbin: Asides. They are objects that no clause picks, and a bin other than the first.

Of objects:
    colour, shape, size, rest, end, number, side: As in `Description`.
    anchor, but: The same, as parts.
    count: A hint. `one` is said in the singular, and `all` is not. With `single`, the other words
        already pick one.
    list: A hint of how many descriptions share the bin. They are the parts `a`, `b` and `c`.
    shared: A hint that those differ only in `colour`, or only in `shape`.

A bin has `bin`, which is its name or `holding`. A condition has the part `objects`, and `test`:
`any`, a number that must be met exactly, or `more` with the part `than`. Its hint `same` says that
the first clause has the very objects that it asks about. In an order that cannot be carried out, a
colour, a shape or a bin is `unknown`.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from random import Random

from ...model.objects import BIN_NAMES, COLOUR_NAMES, SHAPES
from ..meaning import HOLDING, Condition, Description, Rule
from .grammar import Meaning

UNKNOWN = "unknown"


def meaning_of(rules: Sequence[Rule], random: Random) -> Meaning:
    """Return the meaning of `rules`. Neighbours that share a bin become a list, where they can."""
    clauses = list(_clauses(rules, random))
    parts = {}
    for number, clause in enumerate(clauses, 1):
        parts[f"x{number}"], parts[f"b{number}"] = _listed(clause), _bin(clause[0].bin)
    if when := rules[0].when:
        parts["if"] = _condition(when, rules[0].objects)
    hints = {"clauses": str(len(clauses)), "by": _only_attribute([r.objects for r in rules])}
    if len(rules) == len(clauses) == 2 and not when:
        first, second = (rule.objects for rule in rules)
        is_complement = Description(but=first) == second or Description(but=second) == first
        hints["complement"] = "yes" * is_complement
    asides = {"otherbin": _bin(random.choice([b for b in BIN_NAMES if b != rules[0].bin]))}
    if other := _bystander(rules, random):
        asides["other"] = _objects(other, random.random() < 0.5)
    return Meaning({"turns": "yes" * any(rule.turn for rule in rules)}, parts, hints, asides)


def _clauses(rules: Sequence[Rule], random: Random) -> Iterator[list[Rule]]:
    def key(rule: Rule) -> object:
        objects = rule.objects
        is_plain = objects == Description(objects.colour, objects.shape)
        return (rule.bin, rule.turn, rule.otherwise) if is_plain else rule

    for _, same in groupby(rules, key):
        clause = list(same)
        if len(rules) < 4 and random.random() < 0.15 and not rules[-1].turn:
            yield from ([rule] for rule in clause)
        else:
            yield from (clause[start : start + 3] for start in range(0, len(clause), 3))


def _listed(rules: Sequence[Rule]) -> Meaning:
    each = [_objects(rule.objects, rule.one) for rule in rules]
    if len(each) == 1:
        return each[0]
    colours, shapes = ({getattr(r.objects, key) for r in rules} for key in ("colour", "shape"))
    shared = "colour" * (len(shapes) == 1 and "" not in colours)
    shared += "shape" * (len(colours) == 1 and "" not in shapes)
    shared *= len({rule.one for rule in rules}) == 1
    hints = {"list": str(len(each)), "count": "all", "shared": shared}
    return Meaning({}, dict(zip("abc", each, strict=False)), hints)


def _objects(objects: Description, one: bool) -> Meaning:
    features = {key: getattr(objects, key) for key in ("colour", "shape", "size", "side", "end")}
    features |= {"rest": "yes" * objects.rest, "number": str(objects.number or "")}
    parts = {"anchor": _objects(objects.anchor, True)} if objects.anchor else {}
    parts |= {"but": _objects(objects.but, False)} if objects.but else {}
    count = "single" if objects.is_single else "one" if one else "all"
    return Meaning(features, parts, {"count": count})


def _bin(name: str) -> Meaning:
    return Meaning({"bin": "holding" if name == HOLDING else name})


def _condition(when: Condition, first: Description) -> Meaning:
    parts = {"objects": _objects(when.objects, False)}
    parts |= {"than": _objects(when.than, False)} if when.than else {}
    test = "more" if when.than else str(when.number or "any")
    return Meaning({"test": test}, parts, {"same": "yes" * (when.objects == first)})


def _only_attribute(descriptions: Sequence[Description]) -> str:
    for key in ("colour", "shape"):
        if all(
            getattr(o, key) and o == Description(**{key: getattr(o, key)}) for o in descriptions
        ):
            return key
    return ""


def _bystander(rules: Sequence[Rule], random: Random) -> Description | None:
    """Draw objects that no rule can pick, and that are like those of the first if they can be."""
    colour, shape = random.choice(COLOUR_NAMES), random.choice(SHAPES)
    first = rules[0].objects
    near = [
        (colour, first.shape),
        (first.colour, shape),
        (colour, shape),
        (colour, ""),
        ("", shape),
    ]
    for pair in random.sample(near, len(near)):
        own = ((rule.objects.colour, rule.objects.shape) for rule in rules)
        if all(any(a and b and a != b for a, b in zip(pair, one, strict=True)) for one in own):
            return Description(*pair)
    return None
