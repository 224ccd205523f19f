"""A cell's own names for objects and bins, and how they pass through the grammar.

The grammar knows no names. Before it reads a text, each name is replaced by a tag such as SHAPE2 or
BIN0, which no user can type, since texts are read in lower case.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array
from simgym.utils.text import plain_words

from ..model.objects import BIN_NAMES
from .words import (
    INSTRUCTION_TOKENS,
    MEANINGS,
    REASON_TOKENS,
    REASONING_VOCABULARY,
    VOCABULARY,
    any_word,
    split_words,
    words_of,
)

MAX_NAME_WORDS, MAX_NAME_LENGTH = 3, 40
_CONTAINER = any_word("container")


def spoken(name: str) -> str:
    """Return a name as instructions have it."""
    return " ".join(plain_words(name))


def plural(name: str) -> str:
    """Return the plural of an object's name, by the regular rules of English."""
    name = spoken(name)
    if re.search("[^aeiou]y$", name):
        return f"{name[:-1]}ies"
    return name + ("es" if re.search("(s|x|z|ch|sh)$", name) else "s")


def names_its_container(name: str) -> bool:
    """Return whether a bin's name has a word such as "tray" in it."""
    return bool(set(plain_words(name)) & set(words_of("container")))


@dataclass(frozen=True)
class Lexicon:
    """The words of one cell. With no `shapes` or no `bins`, those are the built-in ones."""

    shapes: tuple[str, ...] = ()
    bins: tuple[str, ...] = ()

    @property
    def bin_names(self) -> tuple[str, ...]:
        return self.bins or BIN_NAMES

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:
        """The built-in words, and then any that only the names have."""
        texts = [*map(spoken, (*self.shapes, *self.bins)), *map(plural, self.shapes)]
        return tuple(dict.fromkeys([*VOCABULARY, *" ".join(texts).split()]))

    @cached_property
    def reasoning_vocabulary(self) -> tuple[str, ...]:
        """The same for the expert's reasoning, in which a name is one token."""
        return (*REASONING_VOCABULARY, *self.shapes, *self.bins)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.vocabulary) if index}

    def first_tokens(self) -> tuple[int, int]:
        """Return where the names of the shapes and of the bins begin in `reasoning_vocabulary`."""
        own = len(REASONING_VOCABULARY)
        shape = own if self.shapes else REASONING_VOCABULARY.index("cube")
        return shape, own + len(self.shapes) if self.bins else REASONING_VOCABULARY.index("white")

    def encode(self, text: str) -> Array:
        """Return an instruction's token ids [32]: one for each word, and then zeros."""
        ids = [self._ids[word] for word in split_words(text, self._ids)]
        return np.array(ids + [0] * (INSTRUCTION_TOKENS - len(ids)), np.int64)

    def encode_any(self, text: str) -> Array:
        """Do as `encode`, but give all zeros for a text that has no tokens. To leave out only its
        unknown words could change its meaning."""
        words = plain_words(text)
        fits = 0 < len(words) <= INSTRUCTION_TOKENS and all(word in self._ids for word in words)
        return self.encode(text) if fits else np.zeros(INSTRUCTION_TOKENS, np.int64)

    def encode_reason(self, description: str) -> list[int]:
        """Return at most `REASON_TOKENS` reasoning tokens for a description of objects."""
        for name in sorted(self.shapes, key=len, reverse=True):
            tag = f"#{len(REASONING_VOCABULARY) + self.shapes.index(name)}"
            description = re.sub(rf"(?<!\S){re.escape(name)}(?!\S)", tag, description)
        said = (w for w in description.split() if w[0] == "#" or w in REASONING_VOCABULARY)
        words = [word for word in said if word != "object"] or ["object"]
        return [
            int(w[1:]) if w[0] == "#" else REASONING_VOCABULARY.index(w)
            for w in words[:REASON_TOKENS]
        ]

    @cached_property
    def _tags(self) -> dict[str, str]:
        """For each pattern of a name, its tag. The longest names come first."""
        tags = {}
        for number, name in enumerate(self.shapes):
            tags[f"{spoken(name)} "], tags[f"{plural(name)} "] = (
                f"SHAPE{number} ",
                f"SHAPE{number}s ",
            )
        other_meanings = {
            *tags,
            *(
                f"{word} "
                for word, (role, _) in MEANINGS.items()
                if role not in ("bin", "container")
            ),
        }
        for number, name in enumerate(self.bins):
            said, tag = f"{spoken(name)} ", f"BIN{number} "
            # A name that means something else too, such as "red", is a bin's only beside "bin".
            tags[f"{said}{_CONTAINER}"] = f"{tag}bin "
            tags[f"{_CONTAINER}{said}" + "(?=$|and |then |please )" * (said in other_meanings)] = (
                f"{tag}bin "
            )
            if said not in other_meanings:
                tags[said] = f"{tag}bin "
        return dict(
            sorted(
                tags.items(),
                key=lambda pair: -pair[0].replace(_CONTAINER, " ").partition("(")[0].count(" "),
            )
        )

    def tagged(self, text: str) -> str:
        """Return the words of `text`, each with a space after it, and with tags for the names."""
        words = "".join(f"{word} " for word in split_words(text, self._ids))
        if tags := list(self._tags.values()):
            pattern = r"(?<!\S)(?:{})".format("|".join(f"({one})" for one in self._tags))
            words = re.sub(pattern, lambda found: tags[(found.lastindex or 1) - 1], words)
            for word in (
                word for word in words.split() if word not in MEANINGS and word == word.lower()
            ):
                names = ", ".join(map(spoken, (*self.shapes, *self.bins)))
                raise UserError(
                    f"{word!r} is only a part of a name, or needs 'bin' after it. The names "
                    f"are {names}."
                )
        return words

    def untagged(self, text: str) -> str:
        """Return `text` with the names in place of their tags."""
        text = re.sub(
            r"SHAPE(\d+)(s?)", lambda m: (plural if m[2] else str)(self.shapes[int(m[1])]), text
        )
        return re.sub(r"BIN(\d+)", lambda found: self.bins[int(found[1])], text)

    def require_clear(self) -> None:
        """Raise a `ValueError` for a name that an instruction could not tell from other words."""
        for name in (*self.shapes, *self.bins):
            if not 0 < len(plain_words(name)) <= MAX_NAME_WORDS or not re.fullmatch(
                rf"\w[\w -]{{0,{MAX_NAME_LENGTH - 1}}}", name
            ):
                raise ValueError(
                    f"the name {name!r:.60} must be 1 to {MAX_NAME_WORDS} words of letters and "
                    f"digits, and at most {MAX_NAME_LENGTH} characters"
                )
        for name in self.shapes:
            roles = {MEANINGS.get(word, ("own",))[0] for word in plain_words(name)}
            if not roles & {"own", "shape"}:
                raise ValueError(
                    f"instructions already use {name!r}, so add a word to it, as in '{name}_part'"
                )
        forms = [(form(name), name) for name in self.shapes for form in (spoken, plural)]
        for said in (forms, [(spoken(name), name) for name in self.bins]):
            first: dict[str, str] = {}
            for form, name in said:
                if first.setdefault(form, name) != name:
                    raise ValueError(f"an instruction could not tell {first[form]!r} from {name!r}")


BUILTIN = Lexicon()


def encode(text: str) -> Array:
    """Return an instruction's token ids [32] as the default cell's observation holds them."""
    return BUILTIN.encode(text)
