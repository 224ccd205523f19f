"""The subword tokeniser, for which no word is unknown. Nothing here imports torch.

A word is the hashes of itself, of its letters in alphabetical order, and of its runs of letters, as
in fastText. So a mistyped word keeps most of its pieces. Checkpoints rely on these hashes.
"""

import re
import unicodedata
import zlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from simgym.utils.arrays import Array

BUCKETS, PIECES = 8192, 16
_WORD = re.compile(
    r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+(?:'[^\W_\u3400-\u9fff]+)?|[-=]*>+|(\S)\1*"
)
"""A Chinese character, a run of letters, an arrow or a mark."""


def plain(text: str) -> str:
    """Return `text` in lower case, with one form for each character and each space."""
    text = (
        unicodedata.normalize("NFKC", text).lower().replace("\u2019", "'").replace("\u2192", "->")
    )
    return " ".join("".join(c for c in text if unicodedata.category(c) != "Cf").split())


def spans(text: str) -> list[tuple[int, int]]:
    """Return where each word or mark of a `plain` text begins and ends."""
    return [found.span() for found in _WORD.finditer(text)]


def pieces_of(texts: Sequence[str]) -> Array:
    """Return the pieces [texts, words, PIECES] of `plain` texts, padded with zeros."""
    words = [[_pieces(found[0]) for found in _WORD.finditer(text)] for text in texts]
    table = np.zeros((len(texts), max(2, *map(len, words)), PIECES), np.int64)
    for row, own in zip(table, words, strict=True):
        row[: len(own)] = np.reshape(own, (-1, PIECES))
    return table


@lru_cache(maxsize=2**16)
def _pieces(word: str) -> Array:
    letters = unicodedata.normalize("NFD", word.replace("'", "") or word)
    word = "".join(c for c in letters if not unicodedata.combining(c))
    marked = f"<{word}>"
    runs = [marked[at : at + size] for size in (3, 2) for at in range(len(marked) - size + 1)]
    pieces = [f"word {word}", f"again {word}", f"sorted {''.join(sorted(word))}", *runs][:PIECES]
    hashes = [1 + zlib.crc32(piece.encode(errors="replace")) % (BUCKETS - 1) for piece in pieces]
    return np.array(hashes + [0] * (PIECES - len(hashes)))
