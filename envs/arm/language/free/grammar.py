"""Phrase books, which are grammars that put a meaning into words.

A book has symbols, each with indented lines to choose from. Lines that begin with # are comments.

    thing:
      3 [colour shape] the {colour} {noun}
      [colour !shape count~all] (all|every bit of|) the {colour} stuff

A line may begin with a weight, which is otherwise 1, and then with tests that must all hold. A test
is `name`, `!name`, `name=a,b`, `name~a,b` or `name!=a,b`. The name is a variable, or a feature of
the present part of the meaning, or that of a part of it, as in `anchor.shape`.

In a line:
    (a|b|): One of these, drawn evenly. They may nest.
    {symbol}: One of that symbol's lines.
    {symbol@part k=v}: The same for a part of the meaning, with a variable set from there on.
    $k: A variable's value, as the first name of a path or as another's value.
    {!path}: That feature or part goes without saying.

A text must say all of its meaning, or it is drawn again. A test with `=` counts as saying its
feature, and one with `~` does not. A backslash makes the next character plain text.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

_TRIES = 200
_LINE = re.compile(r"(?:(\d+(?:\.\d+)?) )?(?:\[([^]]*)\] ?)?(.*)")
_TEST = re.compile(r"(!?)([$\w.]+)(?:(!=|=|~)(\S+))?")
_PIECE = re.compile(r"\\.|\{[^}]*\}|[(|)]|[^\\{(|)]+")


@dataclass(eq=False)
class Meaning:
    """What a text must say: all of `features` and `parts`. `hints` and `asides` are such things
    that it may leave out."""

    features: dict[str, str] = field(default_factory=dict)
    parts: dict[str, "Meaning"] = field(default_factory=dict)
    hints: dict[str, str] = field(default_factory=dict)
    asides: dict[str, "Meaning"] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.features = {name: value for name, value in self.features.items() if value}
        self.known = {**self.features, **self.hints, **self.parts, **self.asides}


class _Test(NamedTuple):
    negated: bool
    path: list[str]
    values: list[str]
    says: bool


class _Call(NamedTuple):
    symbol: str
    path: list[str]
    variables: list[list[str]]


_Pieces = list["str | _Call | tuple[_Pieces, ...]"]


class _Line(NamedTuple):
    weight: float
    tests: list[_Test]
    pieces: _Pieces


class _DeadEndError(Exception):
    """No line of a symbol fits."""


class PhraseBook:
    """The grammar that `text` holds."""

    def __init__(self, text: str) -> None:
        self.symbols: dict[str, list[_Line]] = {}
        for line in text.splitlines():
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            if line.startswith(" "):
                next(reversed(self.symbols.values())).append(_parse_line(line.strip()))
            elif self.symbols.setdefault(line.strip().removesuffix(":"), []):
                raise ValueError(f"The symbol {line} stands twice.")

    def say(self, symbol: str, meaning: Meaning, random: Random) -> str:
        """Draw a text for `meaning`, beginning with `symbol`."""
        for _ in range(_TRIES):
            draft = _Draft(self.symbols, random)
            try:
                draft.expand(symbol, meaning, {})
            except _DeadEndError:
                continue
            if draft.covers(meaning):
                return re.sub(r" ([,.])", r"\1", " ".join("".join(draft.words).split()))
        raise ValueError(f"The phrase book has no {symbol} for {meaning}.")


def _parse_line(line: str) -> _Line:
    weight, tests, text = _LINE.findall(line)[0]
    parsed = [
        _Test(bool(no) or sign == "!=", path.split("."), re.findall("[^,]+", values), sign == "=")
        for no, path, sign, values in _TEST.findall(tests)
    ]
    return _Line(float(weight or 1), parsed, [_parse_choice(iter(_PIECE.findall(text)))])


def _parse_choice(pieces: Iterator[str]) -> tuple[_Pieces, ...]:
    options: list[_Pieces] = [[]]
    for piece in pieces:
        if piece == ")":
            break
        if piece == "|":
            options.append([])
        elif piece == "(":
            options[-1].append(_parse_choice(pieces))
        elif piece.startswith("{"):
            target, *variables = piece[1:-1].replace("!", "@").split()
            symbol, _, path = target.partition("@")
            settings = [one.split("=") for one in variables]
            options[-1].append(_Call(symbol, re.findall("[^.]+", path), settings))
        else:
            options[-1].append(piece.removeprefix("\\"))
    return tuple(options)


class _Draft:
    """One try at a text."""

    def __init__(self, symbols: Mapping[str, list[_Line]], random: Random) -> None:
        self.symbols, self.random = symbols, random
        self.words: list[str] = []
        self.said: set[tuple[Meaning | None, str]] = set()

    def covers(self, meaning: Meaning) -> bool:
        said = self.said
        return all((meaning, name) in said for name in meaning.features) and all(
            (meaning, name) in said or ((part, "") in said and self.covers(part))
            for name, part in meaning.parts.items()
        )

    def expand(self, symbol: str, meaning: Meaning, variables: dict[str, str]) -> None:
        fitting = [line for line in self.symbols[symbol] if _fits(line, meaning, variables)]
        if not fitting:
            raise _DeadEndError
        (line,) = self.random.choices(fitting, [line.weight for line in fitting])
        self.said.add((meaning, ""))
        self.said.update(_find(t.path, meaning, variables) for t in line.tests if t.says)
        self._write(line.pieces, meaning, variables)

    def _write(self, pieces: _Pieces, meaning: Meaning, variables: dict[str, str]) -> None:
        for piece in pieces:
            if isinstance(piece, str):
                self.words.append(piece)
            elif not isinstance(piece, _Call):
                self._write(self.random.choice(piece), meaning, variables)
            elif not piece.symbol:
                self.said.add(_find(piece.path, meaning, variables))
            else:
                part = _find([*piece.path, ""], meaning, variables)[0]
                if part is None:
                    raise _DeadEndError
                more = {k: variables[v[1:]] if v[0] == "$" else v for k, v in piece.variables}
                self.expand(piece.symbol, part, variables | more)


def _find(
    path: list[str], meaning: Meaning, variables: dict[str, str]
) -> tuple[Meaning | None, str]:
    """Return the part that has the last name of `path`, and that name."""
    if path[0].startswith("$"):
        path = [variables[path[0][1:]], *path[1:]]
    for name in path[:-1]:
        if not isinstance(part := meaning.known.get(name), Meaning):
            return None, ""
        meaning = part
    return meaning, path[-1]


def _fits(line: _Line, meaning: Meaning, variables: dict[str, str]) -> bool:
    for negated, path, values, _ in line.tests:
        if len(path) == 1 and path[0][0] != "$":
            value = variables.get(path[0]) or meaning.known.get(path[0])
        else:
            part, name = _find(path, meaning, variables)
            value = part and part.known.get(name)
        if (value in values if values else bool(value)) == negated:
            return False
    return True
