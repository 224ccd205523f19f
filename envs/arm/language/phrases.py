"""From the words that name objects to their descriptions. Each word must have its place."""

import re
from typing import NamedTuple

from simgym.errors import UserError

from .meaning import Description
from .words import MEANINGS, any_word, shape_of

_COLOUR, _SHAPE, _SIZE, _GENERIC = map(any_word, ("colour", "shape", "size", "generic"))
_THAT_IS = "(?:that|which) (?:is|are) "
_HEAD = re.compile(
    rf"(?P<count>(?:all|each|one) of (?:the )?|all (?:the )?|(?:every|each|the|an?) "
    rf"|one (?={_SIZE}|{_COLOUR}|{_SHAPE}|{_GENERIC}))?"
    rf"(?P<rest>(?:other|remaining) |rest of the )?"
    rf"(?:(?P<size>{_SIZE})(?P<among>(?:one )?of (?:all )?(?:the )?)?)?"
    rf"(?:(?P<colour>{_COLOUR})(?:colou?r )?)?"
    rf"(?P<noun>{_SHAPE}|{_GENERIC}|rest |others )?(?P<else>else )?"
)
_SIDE = re.compile(
    rf"(?:{_THAT_IS})?(?:(?:(?:to|on) the )?(left|right) of|in (?:the )?(front) of|(behind)) "
)
_NOT = re.compile(rf"(?:{_THAT_IS})?not |(?:that|which) (?:isnt|arent) |except ")
_LATER_COLOUR = re.compile(rf"(?:{_THAT_IS})?({_COLOUR})")
_LATER_SHAPE = re.compile(rf"{_THAT_IS}(?:an? )?({_SHAPE})")
_AND = re.compile("and ")
_ALL = ("everything", "anything", "rest", "others")
_PLACES = ("by", "on", "in", "into", "inside", "to", "over", "past", "off", "from", "up")


class Phrase(NamedTuple):
    """A noun phrase, and the objects that it describes."""

    objects: Description
    noun: str
    """As it was written, if there was one."""
    article: str
    several: bool | None
    """Whether it names all that fit, or one. A bare colour leaves that open."""


def read_list(text: str) -> list[Phrase]:
    """Parse the phrases that "and" joins. `text` must have a space after each word."""
    words, phrases = _Words(text), []
    unjoined: list[tuple[Phrase, str, int]] = []
    while True:
        start = words.left
        phrases.append(words.phrase())
        if not words.left:
            break
        has_clause = phrases[-1].objects.anchor or re.search(_THAT_IS, start[: -len(words.left)])
        if has_clause and not re.match("(?:and )?(?:the|all|each|every) ", words.left):
            raise _misplaced(words.left) if not _AND.match(words.left) else _tangled()
        if words.take(_AND):
            unjoined = []
        else:
            unjoined.append((phrases[-1], words.left, len(phrases)))
    # Commas are not read, so only a closing "and", or plurals, tell a list from a slip.
    for before, left, index in unjoined:
        if not all(one.several and one.objects.shape for one in (before, phrases[index])):
            raise UserError(
                f"Cannot tell what {left.strip()!r} has to do with the words before it. Join "
                "objects with 'and'."
            )
    if len(phrases) > 1 and any(phrase.objects.but for phrase in phrases):
        raise UserError("'not' cannot share a bin with a list. Name the objects that are meant.")
    if len(phrases) > 1 and any(phrase.objects == Description() for phrase in phrases):
        raise UserError("A part of the list fits every object. Give it a colour or a shape.")
    for index in reversed(range(len(phrases) - 1)):
        phrases[index] = _beside(phrases[index], phrases[index + 1])
    return phrases


def _beside(phrase: Phrase, following: Phrase) -> Phrase:
    """In "the red and green cubes", red takes the next one's shape."""
    own, theirs = phrase.objects, following.objects
    if not phrase.noun and own == Description(own.colour) and own.colour and theirs.colour:
        if theirs.size or theirs.anchor or theirs.rest:
            raise UserError(f"Say which {own.colour} objects are meant, beside the {theirs}.")
        return following._replace(objects=theirs._replace(colour=own.colour), article="the")
    if not phrase.noun and own.size:
        raise UserError(f"Say the {own.size} what, as in 'the {own.size} cube'.")
    shared = (own.colour and not theirs.colour) or own.size or own.rest or theirs.anchor
    if shared and following.noun and not following.article:
        raise UserError(
            f"Cannot tell which words are about both the {own} and the {theirs}. Describe each "
            "in full, with a 'the' of its own."
        )
    return phrase


class _Words:
    """The words that are left to parse."""

    def __init__(self, text: str) -> None:
        self.left = text

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Consume and return what `pattern` matches at the start, if it does."""
        if found := pattern.match(self.left):
            self.left = self.left[found.end() :]
        return found

    def phrase(self) -> Phrase:
        """Consume one noun phrase, with its place or its exception."""
        phrase = self._head()
        objects = phrase.objects
        if side := self.take(_SIDE):
            if phrase.several or objects.size:
                raise UserError(
                    f"{side[0].strip()!r} picks the one nearest object on that side. It cannot "
                    "pick several, or go with a size."
                )
            anchor = self._inner(side[0])
            objects = objects._replace(side=next(filter(None, side.groups())), anchor=anchor)
            phrase = phrase._replace(several=False)
        elif negation := self.take(_NOT):
            if negation[0] == "not " and not phrase.noun:
                raise UserError("Say 'not' after its objects, as in 'the cubes that are not red'.")
            objects = objects._replace(but=(but := self._inner(negation[0])))
            narrow = (objects.shape and not but.shape) or (objects.colour and not but.colour)
            if (but.size or but.anchor) and narrow:
                raise UserError(f"Give the {but} that is left out its colour and shape in full.")
            if but.anchor and negation[0] != "except ":
                raise _tangled()
        if _SIDE.match(self.left) or _NOT.match(self.left):
            raise _tangled()
        if objects == Description() and phrase.noun in ("", "anything") and phrase.article != "all":
            raise UserError("Say which objects are meant, by their colour, shape, size or place.")
        return phrase._replace(objects=objects)

    def _inner(self, after: str) -> Description:
        """Parse the object beside which one lies, or those that are left out."""
        found = self.phrase().objects if self.left else Description()
        if found == Description() or found.rest:
            raise UserError(f"{after.strip()!r} must be followed by a colour or a shape.")
        if found.but:
            raise _tangled()
        return found

    def _head(self) -> Phrase:
        before, head = self.left, self.take(_HEAD)
        if not (head and head[0]):
            raise _misplaced(before)
        said = {name: words.strip() for name, words in head.groupdict("").items()}
        noun, article = said["noun"], said["count"].partition(" ")[0]
        colour, shape = said["colour"], shape_of(noun) if noun else ""
        if not colour and (noun or article == "all") and (later := self._later_colour()):
            colour = later
        if not shape and (found := self.take(_LATER_SHAPE)):
            shape = shape_of(found[1].strip())
        several = None
        if article == "one" or (said["among"] and article in ("", "the")):
            several = False
        elif article in ("all", "each", "every") or noun.endswith("s") or noun in _ALL:
            several = True
        elif noun or article in ("a", "an") or said["size"]:
            several = False
        if several and said["size"]:
            raise UserError(
                f"{said['size']!r} picks one object, as in 'the {said['size']} cube'. Name "
                "several by their colour or shape."
            )
        objects = Description(
            colour and MEANINGS[colour][1],
            shape,
            said["size"] and MEANINGS[said["size"]][1],
            rest=bool(said["rest"] or said["else"] or noun in ("rest", "others")),
        )
        return Phrase(objects, noun, article, several)

    def _later_colour(self) -> str:
        """Consume the colour in "the cube that is red" or "everything red", but not the one in
        "cubes, red balls"."""
        found = _LATER_COLOUR.match(self.left)
        if not found or re.match(
            f"{_SHAPE}|{_GENERIC}|{_COLOUR}|and {_COLOUR}", self.left[found.end() :]
        ):
            return ""
        self.take(_LATER_COLOUR)
        return found[1].strip()


def _tangled() -> UserError:
    return UserError(
        "Cannot tell what each exception or place is about. Give a description only one, as in "
        "'the cube that is not red' or 'the cube left of the ball'."
    )


def _misplaced(text: str) -> UserError:
    if not text:
        return UserError("Objects are missing, before a bin or after an 'and'. Name them.")
    word = re.sub(f"^{_THAT_IS}", "", text).partition(" ")[0] or text.partition(" ")[0]
    if word in _PLACES:
        return UserError(
            f"The place in {text.strip()!r} cannot be read. An object may be left of, right of, "
            "in front of or behind another, and it goes in a bin."
        )
    if word in ("put", "place", "drop", "sort", "move", "bring", "carry", "take", "pick", "grab"):
        return UserError(
            f"Cannot tell where the objects of {text.strip()!r} go. Say it as in 'pick up the red "
            "cube and put it in the white bin'."
        )
    if word in ("it", "them"):
        return UserError(f"Cannot tell what {word!r} stands for. Name the objects.")
    return UserError(
        f"{word!r} has no meaning in {text.strip()!r}, where only objects can be named. Say it as "
        "in 'put the red cube in the white bin'."
    )
