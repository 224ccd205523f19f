"""The text of a table of numbers, as programs and spreadsheets save it."""

import csv
import re
from collections.abc import Sequence
from itertools import islice

import numpy as np

from simgym.errors import UserError
from simgym.files import decode
from simgym.utils.arrays import Array

SNIFFED_BYTES = 2**16
_TITLE_LINES, _FEWEST_COLUMNS = 100, 12
_NUMBER = re.compile(r"[-+]?((\d+(\.\d*|,\d+)?|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_BLANK = re.compile(r'[\s,;"]*')
_COMMENT = re.compile(r'\s*"?#(?!N/A|[A-Z/0]+[!?]|#+[,;\t])')
"""A spreadsheet's failed cell, such as #DIV/0!, begins no comment."""


class Cells:
    """A table's lines: titles and comments, perhaps a header, and then a frame in each."""

    def __init__(self, data: bytes, source: object) -> None:
        self.source = source
        text = decode(data).replace("\N{MINUS SIGN}", "-")
        lines = {
            n: line for n, line in enumerate(text.splitlines(), 1) if not _BLANK.fullmatch(line)
        }
        first, self._separator = _first_frame(lines)
        self.titles = [line for number, line in lines.items() if number < first]
        """The lines above the frames."""
        self.frames = {
            n: line for n, line in lines.items() if 0 < first <= n and not _COMMENT.match(line)
        }
        """The frames' lines, by their numbers. There are none if the text is no table."""
        sample = [self._split(line) for line in islice(self.frames.values(), _TITLE_LINES)]
        self.first = sample[0] if sample else []
        """The first frame's cells."""
        titles = [_split(line.lstrip("# "), self._separator) for line in reversed(self.titles)]
        headers = [cells for cells in titles if len(set(cells)) >= _FEWEST_COLUMNS]
        self.header = min(headers, key=lambda cells: abs(len(cells) - len(self.first)), default=[])
        numbers = "".join(cell for cells in sample for cell in cells if _NUMBER.fullmatch(cell))
        self._decimal = "." if "." in numbers else ","

    def numbers(self, columns: Sequence[int]) -> Array:
        """Parse these columns into finite values [frames, columns]. Others may hold anything."""
        values, width = np.empty((len(self.frames), len(columns))), len(self.header or self.first)
        needed = max(columns, default=-1) + 1
        for row, line in enumerate(self.frames.values()):
            if not needed <= len(cells := self._split(line)) <= width:
                raise self.error(
                    row,
                    f"the frame holds {len(cells)} values, but the table has {width} columns. The "
                    "file may be cut short: copy or export it again",
                )
            values[row] = [self._number(cells[column]) for column in columns]
        if len(bad := np.argwhere(~np.isfinite(values))):
            row, column = bad[0]
            cell = self._split(list(self.frames.values())[row])[columns[column]]
            raise self.error(
                row,
                f"{cell[:30]!r} is not a finite number. Write it with one kind of decimal mark and "
                "no other separators, or cut its frame",
            )
        return values

    def error(self, row: int, problem: str) -> UserError:
        """Make an error that names the file and a frame's line."""
        return UserError(f"{self.source}, line {list(self.frames)[row]}: {problem}.")

    def _split(self, line: str) -> list[str]:
        cells = _split(line, self._separator)
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def _number(self, cell: str) -> float:
        if self._decimal == "," and "." in cell:
            return np.nan
        try:
            return float(cell.replace(self._decimal, "."))
        except ValueError:
            return np.nan


def _first_frame(lines: dict[int, str]) -> tuple[int, str | None]:
    """Find the number of the first line that is a long row of numbers, and what separates them."""
    for number, line in islice(lines.items(), _TITLE_LINES):
        for separator in (";", "\t", "|", None, ",") if not _COMMENT.match(line) else ():
            cells = [cell for cell in _split(line[:SNIFFED_BYTES], separator) if cell]
            is_long = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= _FEWEST_COLUMNS
            # pandas heads its columns with their numbers.
            if is_long and cells != [str(column) for column in range(len(cells))]:
                return number, separator
    return 0, None


def _split(line: str, separator: str | None) -> list[str]:
    """Split a line into cells. None stands for any spaces."""
    if '"' in line and len(line) <= SNIFFED_BYTES:
        cells = next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True))
    else:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]
