"""Users' text as words, as tokens and as cells."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from simgym.errors import UserError, unknown
from simgym.utils.arrays import Array


def plain_words(text: str) -> list[str]:
    """Split `text` into lower-case words, without its punctuation."""
    plain = re.sub("['\u2019\xad]", "", unicodedata.normalize("NFKC", text).casefold())
    return re.findall(r"[^\W_]+", plain)


def tokens_of(text: str, vocabulary: Sequence[str], length: int) -> Array:
    """Return each word's index in `vocabulary`, padded with zeros to [length]."""
    words = plain_words(text)
    if len(words) > length:
        raise UserError(f"The instruction {text!r:.60} has over {length} words.")
    for word in (word for word in words if word not in vocabulary):
        raise unknown("word in a task:", word[:60], vocabulary[1:])
    return np.array([*map(vocabulary.index, words), *[0] * (length - len(words))])


def bytes_of(text: str, length: int) -> Array:
    """Return `text` in UTF-8, padded with zeros to [length]."""
    if len(encoded := text[: length + 1].encode(errors="replace")) > length:
        raise UserError(f"The instruction is over the limit of {length} bytes.")
    return np.frombuffer(encoded.ljust(length, b"\0"), np.uint8)


def text_of(encoded: Array) -> str:
    """Return the text that `bytes_of` made these bytes from."""
    return np.asarray(encoded, np.uint8).tobytes().rstrip(b"\0").decode(errors="replace")


def check_tokens(tokens: Array, words: int) -> None:
    """Refuse an instruction's tokens unless a vocabulary of so many `words` has them all."""
    if not 0 <= np.min(tokens) <= np.max(tokens) < words:
        raise UserError(f"The instruction's tokens must be from 0 to {words - 1}.")


def words_in(tokens: Array, vocabulary: Sequence[str]) -> str:
    """Return the text that `tokens_of` made these tokens from."""
    check_tokens(tokens, len(vocabulary))
    return " ".join(vocabulary[int(token)] for token in tokens if token)


def text_part(instruction: str | Array, vocabulary: Sequence[str], length: int) -> Array:
    """Return the bytes [..., length] of an `instruction` that is text, or tokens [..., words]."""
    if isinstance(instruction, str):
        return bytes_of(instruction, length)
    return np.apply_along_axis(
        lambda row: bytes_of(words_in(row, vocabulary), length), -1, instruction
    )


def as_cell(text: str) -> str:
    """Escape `text` for a CSV file, if a spreadsheet would run it as a formula."""
    is_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula else text


def summary_of(described: object) -> str:
    """Return the first line of a class's or a function's docstring."""
    return (described.__doc__ or "").partition("\n")[0]
