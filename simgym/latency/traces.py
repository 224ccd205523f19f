"""Reading a trace of latencies: one number a line, or a table with a column of them."""

import csv
import re
from itertools import takewhile
from pathlib import Path

from simgym.errors import UserError

MAX_MS = 3_600_000
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")
"""A spreadsheet's `#N/A` or `#REF!` is a faulty value, and no comment."""
_VALUE = re.compile(r"(\+?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([^\W\d]*)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1e3),
    **dict.fromkeys(("ms", "msec", "msecs", "millis", "millisecond", "milliseconds"), 1.0),
    **dict.fromkeys(("us", "μs", "usec", "usecs", "micros", "microsecond", "microseconds"), 1e-3),
    **dict.fromkeys(("ns", "nsec", "nsecs", "nanos", "nanosecond", "nanoseconds"), 1e-6),
}
"""Milliseconds in each."""
_OTHER_UNITS = {"step", "steps", "frames", "ticks", "cycles", "hz", "fps", "minutes", "hours"}
_NAMES = ({"latency", "latencies"}, {"delay", "delays", "lag", "rtt"}, {"duration", "inference"})
"""Words that name the column, from the surest to the least sure."""
_ANY_NAME = set[str]().union(*_NAMES)


def parse_trace(content: str, path: Path) -> tuple[float, ...]:
    """Return a trace's milliseconds. Lines above the numbers may name columns and units, and `#`
    begins a comment."""
    texts = content.splitlines()
    numbered = ((number, _COMMENT.sub("", text).casefold()) for number, text in enumerate(texts, 1))
    lines = [(number, text) for number, text in numbered if text.strip(' \t,;"\xa0')]
    delimiter = next((mark for mark in "\t;" if any(mark in text for _, text in lines[:9])), ",")
    rows = [(number, _cells(text, delimiter, f"{path}, line {number}")) for number, text in lines]
    above = [cells for _, cells in takewhile(lambda row: not any(map(_is_number, row[1])), rows)]
    skipped, header, column, unit = _read_header(above, path) if above else (0, [""], 0, None)
    values = []
    for number, cells in rows[skipped:]:
        fits = len(cells) <= len(header)
        cell = "".join(cells[column : column + 1]) if fits else delimiter.join(cells)
        has_point = delimiter != "," and not _THOUSANDS.fullmatch(cell)
        found = _VALUE.fullmatch(cell.replace(",", ".") if has_point else cell)
        own = found and (_UNITS.get(found[2]) if found[2] else unit or 1.0)
        if not (fits and found and own and float(found[1]) * own <= MAX_MS):
            raise UserError(
                f"{path}, line {number}: {cell!r:.40} is not a latency. A trace has one number a "
                f"line, from 0 to {MAX_MS:,} ms, with a point for decimals. A table needs a first "
                "line that names its columns, such as time,latency_ms."
            )
        values.append(round(float(found[1]) * own, 9))
    if not values:
        raise UserError(f"{path}: the trace holds no latency. Give milliseconds, one a line.")
    return tuple(values)


def _read_header(above: list[list[str]], path: Path) -> tuple[int, list[str], int, float | None]:
    """How many of the rows `above` the numbers are titles, names and units. Then the columns'
    names, and the latency's column and unit."""
    named = [at for at, cells in enumerate(above) if _words(" ".join(cells)) & _ANY_NAME]
    at = named[-1] if named else 0
    header, below = above[at], above[at + 1 : at + 2]
    column = _column(header, path)
    # In a title, "s" and "us" are as likely to be other words.
    titles = {word for cells in above[:at] for word in _words(" ".join(cells)) if len(word) > 2}
    name = " ".join([header[column], *(titles & _UNITS.keys())])
    if below and _words(own := " ".join(below[0][column : column + 1])) & _UNITS.keys():
        return at + 2, header, column, _unit(f"{name} {own}", path)
    return at + 1, header, column, _unit(name, path)


def _cells(text: str, delimiter: str, place: str) -> list[str]:
    """Without the empty ones at the end."""
    try:
        cells = next(csv.reader([text.rstrip(" \t,;")], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise UserError(f"{place}: cannot read the line ({error}).") from None
    return [cell.strip() for cell in cells]


def _is_number(cell: str) -> bool:
    return bool(re.match(r"[-+.]?\d|#|(nan|inf)$", cell))


def _words(name: str) -> set[str]:
    words = re.findall(r"[^\W\d_]+", name.replace("'s", ""))
    # The header's case is gone, so "latencyMs" is split by its known first word.
    known = "|".join(sorted(_ANY_NAME, key=len, reverse=True))
    return {part for word in words for part in re.split(f"^({known})", word) if part}


def _column(header: list[str], path: Path) -> int:
    if len(header) == 1:
        return 0
    for names in _NAMES:
        if found := [index for index, name in enumerate(header) if _words(name) & names]:
            break
    if len(found) != 1:
        raise UserError(
            f"{path}: cannot tell which of the columns {', '.join(header):.200} holds the latency. "
            "Name one of them, and only one, latency_ms."
        )
    return found[0]


def _unit(name: str, path: Path) -> float | None:
    words = _words(name)
    units = {_UNITS[word] for word in words & _UNITS.keys()}
    if len(units) > 1 or (words & _OTHER_UNITS and not units):
        raise UserError(
            f"{path}: cannot tell the unit of the column {name!r:.80}. Give latencies in s, ms, us "
            "or ns, under a name such as latency_ms."
        )
    return units.pop() if units else None
