"""A comparison as Markdown, CSV and LaTeX. Settings and paths stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Iterator

from tabulate import tabulate

from simgym.comparison.table import Table
from simgym.utils.text import as_cell

CAPTION = "Means across training seeds, with 95% intervals where the seeds allow one."
_TEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
}


def _blocks(table: Table, style: str, escape: Callable[[str], str]) -> Iterator[str]:
    """Yield each test's title and table, in one of tabulate's styles."""
    for part in table.parts:
        if part.title:
            yield escape(part.title)
        headers, *rows = (list(map(escape, line)) for line in (table.headers(), *table.cells(part)))
        alignment = ["left", *["right"] * (len(headers) - 1)]
        text = tabulate(rows, headers, style, disable_numparse=True, colalign=alignment)
        yield re.sub(" +", " ", text)  # one long label would otherwise pad every line


def _escape_markdown(text: str) -> str:
    text = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*|\[\]~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _escape_tex(text: str) -> str:
    """Tabulate's own escaping misses `|`, and a `[` or `*` that begins a row."""
    return " ".join(text.split()).translate(str.maketrans(_TEX))


def as_markdown(table: Table) -> str:
    """Return a table for each test, with the caption and the notes below."""
    blocks = _blocks(table, "pipe", _escape_markdown)
    return "\n\n".join([*blocks, CAPTION, *map(_escape_markdown, table.notes)]) + "\n"


def as_csv(table: Table) -> str:
    """Return one row for each setting, with each metric's mean and interval in three columns."""
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    metrics = (as_cell(name + end) for name in table.metrics for end in ("", "_low", "_high"))
    writer.writerow(["setting", "seeds", *metrics, "steps", "seconds", "test"])
    for row in table.rows:
        values = (value for name in table.metrics for value in row.metric(name) or [None] * 3)
        label = as_cell(row.label)
        writer.writerow([label, len(row.runs), *values, row.steps, row.seconds, row.test])
    return file.getvalue()


def as_tex(table: Table) -> str:
    """Return a `tabular` for each test, which needs no package. The notes are comments above."""
    comments = "".join(f"% {' '.join(note.split())}\n" for note in (CAPTION, *table.notes))
    return comments + "\n\n".join(_blocks(table, "latex_raw", _escape_tex)) + "\n"


FORMATS = {"md": as_markdown, "csv": as_csv, "tex": as_tex}
