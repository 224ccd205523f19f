"""Typed orders with their rules, from the phrase books in this folder. Models wrote those."""

import string
import unicodedata
from functools import cache
from pathlib import Path
from random import Random

from ..meaning import Rule
from .grammar import PhraseBook
from .meanings import meaning_of
from .rules import plain_rules, puzzle_rules, spoiled

LANGUAGES = ("en", "de", "es", "fr", "zh")
_KEYS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")


@cache
def phrase_book(language: str) -> PhraseBook:
    """Return the book of one of `LANGUAGES`. Only the English one has puzzles."""
    return PhraseBook(Path(__file__).with_name(f"{language}.txt").read_text(encoding="utf-8"))


def typed_order(language: str, kind: str, random: Random) -> tuple[str, list[Rule]]:
    """Draw a text and its rules, of the `kind` "plain", "puzzle" or "impossible". The last has no
    rules."""
    rules = (puzzle_rules if kind == "puzzle" else plain_rules)(random)
    if kind != "impossible":
        return typed(language, rules, random), rules
    if random.random() < 0.5:
        return typed(language, spoiled(rules, random), random), []
    return typed(language, rules[:1], random, "impossible"), []


def typed(language: str, rules: list[Rule], random: Random, symbol: str = "order") -> str:
    """Draw a text that says `rules`, from the book's `symbol`."""
    text = phrase_book(language).say(symbol, meaning_of(rules, random), random)
    return text if language == "zh" else mistyped(text, random)


def mistyped(text: str, random: Random) -> str:
    """Return `text` as it is, or with slips of the fingers, or with no accents or punctuation."""
    if random.random() < 0.15:
        text = "".join(
            c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c)
        )
    if random.random() < 0.15:
        text = text.translate(str.maketrans("", "", ",.!?¿¡'"))
    words = text.split()
    for _ in range(random.choices((0, 1, 2, 3), (72, 18, 7, 3))[0] if words else 0):
        at = random.randrange(len(words))
        words[at] = _slipped(words[at], random) if len(words[at]) > 2 else words[at]
    return " ".join(words)


def _slipped(word: str, random: Random) -> str:
    at = random.randrange(random.random() < 0.85, len(word))
    before, letter, after = word[:at], word[at], word[at + 1 :]
    row = next((row for row in _KEYS if letter in row), string.ascii_lowercase)
    beside = row[max(row.find(letter) + random.choice((-1, 1)), 0) % len(row)]
    swapped = before[:-1] + letter + before[-1:]
    return (
        random.choice([swapped, swapped, before, before, before + letter * 2, before + beside])
        + after
    )
