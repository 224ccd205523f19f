"""From an instruction's text to its rules.

An instruction is clauses, each of objects and their bin. Bins either all follow their objects or
all come before them. Text that has a word left over is refused, since that word may change it.
"""

import re
from collections.abc import Iterator

from simgym.errors import UserError

from .lexicon import BUILTIN, Lexicon
from .meaning import Description, Rule
from .phrases import Phrase, read_list
from .words import any_word

_BINS = "The bins are BINS."
_EXAMPLE = "as in 'put the red cube in the white bin'."
_NAME, _CONTAINER = any_word("bin"), any_word("container")

# Each word of these patterns ends in a space.
_PUT = "(?:put|place|drop|sort) "
_CARRY = "(?:move|bring|carry|take) "
_GOES = "(?:should )?(?:go|goes|belong|belongs) "
_INTO = rf"(?:(?:over )?(?:in to|into|in|inside of|inside|to) |on (?=(?:the )?{_NAME}tray ))"
_BIN = rf"(?:the )?(?P<bin>{_NAME})(?:{_CONTAINER}|one )?"
_OBJECTS = rf"(?P<objects>(?:(?!{_NAME})\w+ )+?)"
_LYING = "(?:(?:up )?(?:off of|off|from|on) (?:the )?(?:belt|conveyor belt|conveyor|table) )?"
_OVER = "(?:over|past) the obstacle "
_IT = "(?:(?P<it>it|them) )?"
_PLEASE, _THEN = "(?:please )?", "(?:and then |and |then )"
_OPENING = re.compile(f"{_PLEASE}(?:sort (?:the objects |everything )?by (?:colou?r|shape) )?")
_BEFORE_BIN = rf"(?:(?:{_PUT}|{_CARRY})?{_INTO}|(?=(?:the )?{_NAME}{_CONTAINER}))"

_OBJECTS_FIRST = [
    re.compile(f"(?:and )?{_PLEASE}{clause}{_BIN}{_PLEASE}")
    for clause in (
        rf"(?:pick up |pick |grab |take ){_OBJECTS}(?:up )?{_LYING}"
        rf"(?:{_THEN}?{_CARRY}(?:it|them) {_OVER})?"
        rf"(?:{_THEN}|(?=\w+ (?:it|them) ))(?:{_PUT}|{_CARRY}){_IT}(?:{_OVER})?{_INTO}",
        rf"{_CARRY}{_OBJECTS}{_LYING}{_OVER}(?:{_THEN}{_PUT}{_IT})?{_INTO}",
        rf"take {_OBJECTS}{_LYING}(?:over )?(?:to|into) ",
        rf"(?:{_PUT}|(?:move|bring|carry) ){_OBJECTS}{_LYING}{_INTO}",
        rf"{_OBJECTS}{_LYING}(?:(?:{_GOES})?{_INTO})?",
    )
]
_BIN_FIRST = re.compile(
    rf"(?:and )?{_PLEASE}{_BEFORE_BIN}{_BIN}{_PLEASE}(?:{_PUT}|{_CARRY}|{_GOES})?{_OBJECTS}{_LYING}"
    rf"{_PLEASE}(?=$|(?:and )?{_PLEASE}{_BEFORE_BIN}(?:the )?{_NAME})"
)

# What the clauses would refuse too, with a plainer reason. Groups fill the reason in.
_REFUSALS = {
    "^(?:please )?(can|is|are|isnt|arent|should|which) ": (
        f"An instruction that begins with {{0!r}} is a question. Give an order, {_EXAMPLE}"
    ),
    r"(?<!\bthe )\bcan (?:not )?(go|belong) ": (
        f"'can {{0}}' may say what is allowed, or name a cylinder. Give an order, {_EXAMPLE}"
    ),
    r"\bor ": "'or' leaves a choice open. Name the objects and the bin that are meant.",
    rf"\b(from|off|past|by|over|on(?! (?:the )?{_NAME}tray )) (?:the )?{_NAME}": (
        "Objects go into bins, and not {0} them. Name where each one goes."
    ),
    rf"\b(?:behind|(?:left|right|front) of) (?:the )?{_NAME}": (
        "A place beside a bin cannot be read. Objects lie beside other objects, and go in bins."
    ),
    rf"\b({any_word('colour', 'side', 'size', 'rest')})((?:{_NAME})?{_CONTAINER})": (
        f"There is no {{0}} {{1}}. {_BINS}"
    ),
    rf"\b({_NAME})({any_word('shape')})": "There is no {0} {1} in the scene. Only bins are {0}.",
    r"\b(left|right|front) (?!of )": "Say {0} of what, as in 'the one left of the green cylinder'.",
    rf"\b(is|are) {_INTO}(?:the )?{_NAME}": (
        f"{{0!r}} says where objects are, and not where they go. Give an order, {_EXAMPLE}"
    ),
    rf"(?:{_NAME}|{_CONTAINER})(?:and )?then ": (
        "'then' asks for an order in time, which is not scored. Join the parts with 'and'."
    ),
}


def read(text: str, lexicon: Lexicon = BUILTIN) -> list[Rule]:
    """Parse an instruction into its rules, or raise a `UserError` that says why it is unclear."""
    words = lexicon.tagged(text)
    try:
        rules = _read_words(words, text)
        for rule in rules if lexicon.bins else ():
            if not rule.bin.startswith("BIN"):
                raise UserError(f"There is no {rule.bin} bin. {_BINS}")
    except UserError as error:
        # The user's own text is quoted in some messages, and stays as it is.
        pieces = (
            str(error)
            .replace(_BINS, _BINS.replace("BINS", ", ".join(lexicon.bin_names)))
            .split(repr(text))
        )
        raise UserError(repr(text).join(map(lexicon.untagged, pieces))) from None
    if lexicon == BUILTIN:
        return rules
    return [Rule(_named(r.objects, lexicon), lexicon.untagged(r.bin), r.one) for r in rules]


def _named(objects: Description, lexicon: Lexicon) -> Description:
    but, anchor = (one and _named(one, lexicon) for one in (objects.but, objects.anchor))
    return objects._replace(shape=lexicon.untagged(objects.shape), but=but, anchor=anchor)


def _read_words(words: str, text: str) -> list[Rule]:
    for pattern, reason in _REFUSALS.items():
        if found := re.search(pattern, words):
            raise UserError(reason.format(*(group.strip() for group in found.groups())))
    if not re.search(rf"\b{_NAME}", words):
        raise UserError(f"The instruction {text!r} names no bin. {_BINS}")
    rules: list[Rule] = []
    earlier: list[Phrase] = []
    for clause in _clauses(_OPENING.sub("", words, count=1), text):
        phrases = read_list(clause["objects"])
        if clause.groupdict().get("it") == "it" and len(phrases) > 1:
            raise UserError("Cannot tell which of the objects 'it' stands for. Say 'them'.")
        for phrase in phrases:
            _require_complete(phrase, earlier)
            rules.append(Rule(phrase.objects, clause["bin"].strip(), phrase.several is False))
            earlier.append(phrase)
    return rules


def _clauses(words: str, text: str) -> Iterator[re.Match[str]]:
    patterns = [_BIN_FIRST] if _BIN_FIRST.match(words) else _OBJECTS_FIRST
    while words:
        clause = next(filter(None, (pattern.match(words) for pattern in patterns)), None)
        if clause is None:
            raise UserError(
                f"Cannot tell what goes where in {text!r}. Give each bin its objects, {_EXAMPLE}"
            )
        yield clause
        words = words[clause.end() :]


def _require_complete(phrase: Phrase, earlier: list[Phrase]) -> None:
    """After "the red cubes", "the blue ones" may be cubes, or all that is blue."""
    objects = phrase.objects
    if objects.shape or objects.anchor or objects.but or phrase.noun not in ("", "one", "ones"):
        return
    for other in (before.objects for before in earlier):
        narrowed = other.shape and (phrase.noun or other.colour or other.size or objects.size)
        if narrowed or (other.colour and objects.size and not objects.colour):
            raise UserError(
                f"Cannot tell whether the {objects} is any object, or of a kind with the {other} "
                "before it. Name its shape, or say 'object'."
            )
