"""Reading a trace of latencies: one number a line, or a table with a column of them."""

import csv
import re
from pathlib import Path

from simgym.errors import UserError

MAX_MS = 3_600_000
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")
"""A spreadsheet's `#N/A` or `#REF!` is a faulty value, and no comment."""
_VALUE = re.compile(r"(\+?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([^\W\d]*)")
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


def parse_trace(content: str, path: Path) -> tuple[float, ...]:
    """Milliseconds. A first line may name the columns and the unit, and `#` begins a comment."""
    texts = content.splitlines()
    numbered = ((number, _COMMENT.sub("", text).casefold()) for number, text in enumerate(texts, 1))
    lines = [(number, text) for number, text in numbered if text.strip(' \t,;"\xa0')]
    delimiter = next((mark for mark in "\t;" if lines and mark in lines[0][1]), ",")
    rows = [(number, _cells(text, delimiter, f"{path}, line {number}")) for number, text in lines]
    header, column, unit = [""], 0, None
    if rows and not any(map(_is_number, rows[0][1])) and any(map(_words, rows[0][1])):
        header = rows.pop(0)[1]
        column = _column(header, path)
        unit = _unit(header[column], path)
    values = []
    for number, cells in rows:
        fits = column < len(cells) <= len(header)
        cell = cells[column] if fits else delimiter.join(cells)
        found = _VALUE.fullmatch(cell)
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
    words = re.findall(r"[^\W\d_]+", name)
    # The header's case is gone, so "latencyMs" is split by its known first word.
    known = "|".join(sorted(set().union(*_NAMES), key=len, reverse=True))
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
