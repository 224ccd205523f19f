"""The CSV file of clips' quality, which `simgym retarget` keeps beside them."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from simgym.errors import UserError
from simgym.files import (
    cache_folder,
    check_writable,
    decode,
    locked,
    numbered_paths,
    read_bytes,
    write_text,
)
from simgym.utils.text import as_cell

from ..clip import Clip
from .quality import Quality

COLUMNS = ["file", "source", *Quality._fields, "warnings", "notes"]
MAX_BYTES = 2**28
_SNIFFED_BYTES = 2**12
_OWN_COLUMNS = {"penetration_cm", "foot_slide_cm_per_s", "self_overlap_cm"}


def is_quality_table(path: Path) -> bool:
    """Tell whether a file is such a table, even one that a spreadsheet has saved again."""
    if path.suffix.lower() == ".csv" and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return _OWN_COLUMNS.issubset(re.findall(r"\w+", decode(file.read(_SNIFFED_BYTES))))
    return False


def table_row(file: Path, source: str | Path, clip: Clip, quality: Quality) -> list[str]:
    """Return the cells for a clip that is stored as `file`. The name keeps its suffix, so that no
    spreadsheet takes it for a number or a date."""
    values = file.name, str(source), *quality, " ".join(clip.warnings), " ".join(clip.notes)
    return [
        as_cell(value.encode(errors="backslashreplace").decode())
        if isinstance(value, str)
        else f"{value:.2f}"
        for value in values
    ]


def update_table(folder: Path, rows: Sequence[list[str]]) -> Path:
    """Put `rows` into the folder's table, and return its path.

    A row replaces that of the same file. Other rows stay, and so do columns that the user has added
    on the right. The table is the first of quality.csv, quality-2.csv and so on that is free or is
    an earlier one.
    """
    with ExitStack() as stack:
        with suppress(OSError, UserError):  # several commands may write into one folder at once
            stack.enter_context(locked(cache_folder() / "tables", "writing", patience=30))
        paths = numbered_paths(folder / "quality", ".csv")
        path, lines = next((path, lines) for path in paths if (lines := _earlier_lines(path)))
        by_file = {line[0]: line for line in lines[1:] if line}
        for row in rows:
            if line := by_file.get(row[0]):
                line[: len(row)] = row
            else:
                lines.append(row + [""] * (len(lines[0]) - len(row)))
        csv.writer(text := io.StringIO()).writerows(lines)
        write_text(path, text.getvalue())
    return path


def _earlier_lines(path: Path) -> list[list[str]] | None:
    """Return the lines to add to, or `None` if the file is the user's own or cannot be changed."""
    if not path.exists():
        return [COLUMNS]
    if is_quality_table(path):
        with suppress(UserError, csv.Error):
            check_writable(path, overwrite=True)
            lines = list(csv.reader(io.StringIO(decode(read_bytes(path, MAX_BYTES)), newline="")))
            return lines if lines[0][: len(COLUMNS)] == COLUMNS else None
    return None
