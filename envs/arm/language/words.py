"""The words of instructions and of the expert's reasoning, and their token ids."""

import difflib
from collections.abc import Iterable, Sequence

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array
from simgym.utils.text import plain_words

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
_IDS = {word: index for index, word in enumerate(VOCABULARY)}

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


def any_word(*roles: str) -> str:
    """Return a regular expression for one word with one of these roles, and the space after it."""
    return f"(?:{'|'.join(words_of(*roles))}) "


def split_words(text: str) -> list[str]:
    """Return the words of an instruction, whatever its letter case and punctuation."""
    if not isinstance(text, str):
        raise UserError(f"An instruction must be text, not {text!r:.80}.")
    if len(text) > MAX_BYTES or len(text.encode(errors="replace")) > MAX_BYTES:
        raise UserError(f"The instruction is over the limit of {MAX_BYTES} bytes.")
    words = plain_words(text)
    if not words:
        raise UserError("The instruction is empty. Try 'put the red cube in the white bin'.")
    for word in words:
        if word not in MEANINGS:
            nearest = difflib.get_close_matches(word, MEANINGS, n=1, cutoff=0.7)
            hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
            known = ", ".join(sorted(MEANINGS))
            raise UserError(f"Unknown word {word!r:.40} in the instruction.{hint} Known: {known}.")
    if len(words) > INSTRUCTION_TOKENS:
        raise UserError(
            f"The instruction has {len(words)} words, and the limit is {INSTRUCTION_TOKENS}."
        )
    return words


def encode(text: str) -> Array:
    """Return an instruction's token ids [32] as the observation holds them: one for each word, and
    then zeros."""
    ids = [_IDS[word] for word in split_words(text)]
    return np.array(ids + [0] * (INSTRUCTION_TOKENS - len(ids)), np.int64)


def encode_reason(description: str) -> list[int]:
    """Return at most `REASON_TOKENS` reasoning tokens for a description of objects."""
    words = [word for word in description.split() if word != "object"] or ["object"]
    return [REASONING_VOCABULARY.index(word) for word in words[:REASON_TOKENS]]


def decode(tokens: Iterable[int], vocabulary: Sequence[str] = VOCABULARY) -> str:
    """Return the text of one env's tokens. Reasoning has its own `vocabulary`, in `label_spec`."""
    return " ".join(vocabulary[int(token)] for token in tokens if token)
