"""The kind of each motion, such as walk or dance, by which a score groups them."""

import csv
import io
import re
from collections.abc import Iterable
from functools import cache
from itertools import islice
from pathlib import Path

from simgym.errors import UserError, warn
from simgym.files import decode, read_bytes

from .listing import Source

INDEX = "index.csv"
_MAX_BYTES = 2**26
_LEVELS = 3
"""An index is looked for in a file's folder and the ones above it, this many in all."""


def kinds_of(sources: Iterable[Source]) -> dict[Source, str]:
    """Take each kind from an index, or else from the file's first subfolder, or else from the
    letters that its name begins with, as in "walk1_subject2"."""
    index_in = cache(_read_index)

    def kind_of(source: Source) -> str:
        if not isinstance(source.place, Path):
            return ""
        file = source.place.absolute()
        for folder in islice(file.parents, _LEVELS):
            index, within = index_in(folder), file.relative_to(folder).with_suffix("").as_posix()
            if kind := index.get(within.casefold()) or index.get(file.stem.casefold()):
                return kind
        folders = source.place.relative_to(source.folder).parts[:-1] if source.folder else ()
        return folders[0] if folders else re.split(r"[\W\d_]", file.stem, maxsplit=1)[0].casefold()

    return {source: kind_of(source) for source in sources}


def _read_index(folder: Path) -> dict[str, str]:
    """Return the kinds by file, without its suffix. An index with no such columns is another
    program's, and has none."""
    path, lines = folder / INDEX, []
    try:
        if path.is_file() and path.stat().st_size:
            lines = io.StringIO(decode(read_bytes(path, _MAX_BYTES)), newline="").readlines()
    except UserError as error:
        warn(f"{error} No kinds of motion are taken from it.")
    cells = (set(re.split(r'\s*[,;\t"]\s*', line.strip().casefold())) for line in lines)
    first = next((n for n, some in enumerate(cells) if {"file", "kind"} <= some), None)
    if first is None:
        return {}
    rows = csv.reader(lines[first:], delimiter=max(",;\t", key=lines[first].count))
    try:
        header = [cell.strip().casefold() for cell in next(rows)]
        named = [dict(zip(header, map(str.strip, row), strict=False)) for row in rows]
    except csv.Error as error:
        raise UserError(f"{path}: {error}. Mend the table, or rename it.") from None
    return {_key(row.get("file", "")): _words(row.get("kind", "")) for row in named}


def _words(text: str) -> str:
    return "".join(filter(str.isprintable, " ".join(text.split())))


def _key(file: str) -> str:
    return re.sub(r"^\./|\.[a-z]{3,6}$", "", file.replace("\\", "/").casefold())
