"""From rules to text, in one of several wordings.

The unseen wordings use only words that the others do, in orders that the others never have.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from .lexicon import Lexicon, names_its_container, plural, spoken
from .meaning import DISTANCE_WORDS, HOLDING, SIDE_WORDS, Condition, Description, Rule
from .words import SENSES

# {x} is the objects, {b} the bin, and {s} the ending of a verb whose subject is {x}.
PICK = {
    "train": (
        "put {x} in {b}",
        "place {x} into {b}",
        "move {x} to {b}",
        "drop {x} in {b}",
        "bring {x} to {b}",
        "please take {x} to {b}",
        "pick up {x} and put it in {b}",
        "grab {x} and drop it into {b}",
        "{x} go{s} in {b}",
        "in {b}, put {x}",
    ),
    "unseen": (
        "take {x} and place it in {b}",
        "please move {x} into {b}",
        "grab {x} and bring it to {b}",
        "into {b}, drop {x}",
    ),
}
CONVEYOR = {
    "train": (
        *PICK["train"],
        "take {x} off the belt and put it in {b}",
        "move {x} from the conveyor to {b}",
        "bring {x} from the belt to {b}",
    ),
    "unseen": (*PICK["unseen"], "pick {x} off the conveyor and drop it in {b}"),
}
# The first rule's wording, and after the bar that of the others.
SORT = {
    "train": (
        "put {x} in {b}|{x} in {b}",
        "sort {x} into {b}|{x} into {b}",
        "move {x} to {b}|{x} to {b}",
        "please place {x} in {b}|{x} in {b}",
        "{x} go{s} in {b}|{x} in {b}",
        "{x} to {b}|{x} to {b}",
        "in {b} put {x}|in {b} put {x}",
    ),
    "unseen": (
        "please sort {x} to {b}|{x} to {b}",
        "place {x} into {b}|put {x} into {b}",
        "{x} go{s} into {b}|{x} go{s} to {b}",
    ),
}
_ENDS = {"left": "leftmost", "right": "rightmost", "front": "frontmost", "behind": "rearmost"}
_NUMBERS, _ORDINALS = ("one", "two", "three"), ("second", "third")


@dataclass(frozen=True)
class Speaker:
    """Writes rules in a cell's words, with synonyms drawn at random."""

    lexicon: Lexicon
    random: Random
    superlatives: bool = False
    """Whether a size may pick among more than two."""

    def say(self, rules: Sequence[Rule], wording: str) -> str:
        """Write `rules` in one of the wordings above."""
        if when := rules[0].when:
            is_same = rules[0].objects == when.objects
            yes, no = (self.say([rule._replace(when=None)], wording) for rule in rules)
            yes = f"put it in {self._bin(rules[0].bin, 'bin')}" if is_same and rules[0].one else yes
            other = self.random.choice(["otherwise", "if not,"])
            return f"if {self._condition(when)}, {yes}; {other} {no}"
        if rules[-1].turn:
            each = [self.say([rule._replace(turn=0)], wording) for rule in rules]
            return "first " + ", then ".join(each)
        first, _, later = wording.partition("|")
        container = self.random.choice(SENSES["container", ""].split())
        clauses: list[str] = []
        for rule in rules:
            objects, several = (self._group if later and not rule.one else self._one)(rule.objects)
            place, ending = self._bin(rule.bin, container), "" if several else "es"
            clauses.append((later if clauses else first).format(x=objects, b=place, s=ending))
        return " and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))

    def _bin(self, name: str, container: str) -> str:
        if name == HOLDING:
            state = self.random.choice(["already holds something", "is not empty"])
            return f"the {container} that {state}"
        return f"the {spoken(name)}" + f" {container}" * (not names_its_container(name))

    def _condition(self, when: Condition) -> str:
        if when.than:
            more, fewer = (self._noun(one, several=True) for one in (when.objects, when.than))
            return f"there are more {more} than {fewer}"
        noun = self._noun(when.objects, several=when.number > 1)
        if when.number:
            verb = "are" if when.number > 1 else "is"
            return f"there {verb} exactly {_NUMBERS[when.number - 1]} {noun}"
        noun = noun.replace(" one", " object")
        return f"there is {'an' if noun[0] == 'o' else 'a'} {noun}"

    def _noun(self, description: Description, several: bool = False) -> str:
        colour, shape = description.colour, description.shape
        adjective = self.random.choice(SENSES["colour", colour].split()) + " " if colour else ""
        if shape in self.lexicon.shapes:
            return adjective + (plural if several else spoken)(shape)
        nouns = SENSES["shape", shape].split()[:2] if shape else ["one", "object", "item"]
        return adjective + self.random.choice(nouns) + "s" * several

    def _excepted(self, but: Description) -> str:
        return self.random.choice(["that is not ", "which is not "]) + (
            but.colour or "a " + self._noun(but)
        )

    def _one(self, description: Description) -> tuple[str, bool]:
        words = ["the", self._noun(description)]
        if description.size:
            sizes = ["larger", "bigger"] if description.size == "larger" else ["smaller"]
            if self.superlatives or not (description.colour or description.shape):
                sizes = [size.removesuffix("r") + "st" for size in sizes]
            words.insert(1, self.random.choice(sizes))
        if description.but:
            words.append(self._excepted(description.but))
        if description.number == 1:
            words.insert(1, _ENDS[description.end])
        elif description.number:
            words.insert(1, _ORDINALS[description.number - 2])
            words.append(f"from the {description.end}")
        if description.anchor:
            side = (SIDE_WORDS | DISTANCE_WORDS)[description.side]
            sideways = description.side in ("left", "right")
            words.append(
                self.random.choice([side, f"to the {side}" if sideways else f"that is {side}"])
            )
            words.append(self._one(description.anchor)[0])
        return " ".join(words), False

    def _group(self, description: Description) -> tuple[str, bool]:
        """Return a phrase for all objects that fit, and whether it is plural."""
        if description.rest:
            return self.random.choice(
                [("the rest", True), ("everything else", False), ("the others", True)]
            )
        if description.but:
            return "everything " + self._excepted(description.but), False
        if description.is_single:
            return self._one(description)
        return self.random.choice(["the ", "all "]) + self._noun(description, several=True), True
