"""The words of instructions and of the expert's reasoning, and their token ids."""

import difflib
from collections.abc import Collection, Iterable, Sequence

from simgym.errors import UserError
from simgym.utils.arrays import Array
from simgym.utils.text import bytes_of, plain_words

from ..model.objects import BIN_NAMES, COLOUR_NAMES, MAX_OBJECTS, SHAPES

INSTRUCTION_TOKENS, REASON_TOKENS = 32, 8
MAX_BYTES = 512
PAD = "<pad>"

# Each meaning, by its role, with the words that have it.
SENSES: dict[tuple[str, str], str] = {
    ("colour", "red"): "red",
    ("colour", "green"): "green",
    ("colour", "blue"): "blue",
    ("colour", "yellow"): "yellow",
    ("colour", "purple"): "purple violet",
    ("colour", "orange"): "orange",
    ("shape", "cube"): "cube block cubes blocks",
    ("shape", "cylinder"): "cylinder can cylinders cans",
    ("shape", "ball"): "ball sphere balls spheres",
    ("generic", ""): "one object item thing ones objects items things everything anything",
    ("bin", "white"): "white",
    ("bin", "black"): "black",
    ("bin", "brown"): "brown",
    ("container", ""): "bin tray container",
    ("size", "larger"): "larger bigger largest biggest large big",
    ("size", "smaller"): "smaller smallest small little",
    ("side", "left"): "left",
    ("side", "right"): "right",
    ("side", "front"): "front",
    ("side", "behind"): "behind",
    ("not", ""): "not except isnt arent",
    ("rest", ""): "rest else other others remaining",
    ("and", ""): "and or",
    ("of", ""): "of",
    ("filler", ""): (
        "the a an all every each it them that which is are in into inside to on off from up "
        "put place move drop take pick grab bring carry sort go goes belong belongs should "
        "please then by colour color shape belt conveyor table over past obstacle"
    ),
}
MEANINGS = {word: sense for sense, words in SENSES.items() for word in words.split()}
VOCABULARY = (PAD, *MEANINGS)
"""Checkpoints and datasets hold these ids, so a new word must come after all the others."""
_TAGS = {"shape": r"SHAPE\d+s?", "bin": r"BIN\d+"}
"""What stands for a cell's own names. See `lexicon`."""

SUBGOALS = ("reach", "grasp", "lift", "carry", "release", "return", "wait", "finish")
REASONING_VOCABULARY = (
    *(PAD, "<end>", ",", ".", *COLOUR_NAMES, *SHAPES, *BIN_NAMES, *SUBGOALS),
    *map(str, range(MAX_OBJECTS + 1)),
    *("back", "front", "left", "middle", "right", "in", "held", "gone", "clutter"),
    *("bins", "done", "of", "next", "for", "because", "unwanted"),
    *("larger", "smaller", "not", "other", "behind", "object"),
)
"""The words of the expert's reasoning. Their ids are stored too, so a new word must come last."""


def words_of(*roles: str) -> list[str]:
    """Return the words that have one of these roles, in the order of their ids."""
    return [word for word, (role, _) in MEANINGS.items() if role in roles]


def shape_of(word: str) -> str:
    """Return the shape that a word or a tag names, if it names one."""
    role, shape = MEANINGS.get(word, ("shape", word.removesuffix("s")))
    return shape if role == "shape" else ""


def any_word(*roles: str) -> str:
    """Return a regular expression for one word with one of these roles, and the space after it."""
    tags = [_TAGS[role] for role in roles if role in _TAGS]
    return f"(?:{'|'.join(words_of(*roles) + tags)}) "


def as_bytes(text: str) -> Array:
    """Return an instruction as the part `text` holds it, or refuse what can be none."""
    if not isinstance(text, str):
        raise UserError(f"An instruction must be text, not {text!r:.80}.")
    if not text.strip():
        raise UserError("The instruction is empty. Try 'put the red cube in the white bin'.")
    return bytes_of(text, MAX_BYTES)


def split_words(text: str, known: Collection[str]) -> list[str]:
    """Return the words of an instruction, whatever its letter case and punctuation."""
    as_bytes(text)
    if not (words := plain_words(text)):
        raise UserError("The instruction has no words. Try 'put the red cube in the white bin'.")
    for word in words:
        if word not in known:
            nearest = difflib.get_close_matches(word, known, n=1, cutoff=0.7)
            hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
            listed = ", ".join(sorted(known))
            raise UserError(f"Unknown word {word!r:.40} in the instruction.{hint} Known: {listed}.")
    if len(words) > INSTRUCTION_TOKENS:
        raise UserError(
            f"The instruction has {len(words)} words, and the limit is {INSTRUCTION_TOKENS}."
        )
    return words


def decode(tokens: Iterable[int], vocabulary: Sequence[str] = VOCABULARY) -> str:
    """Return the text of one env's tokens. Reasoning has its own `vocabulary`, in `label_spec`."""
    return " ".join(vocabulary[int(token)] for token in tokens if token)
