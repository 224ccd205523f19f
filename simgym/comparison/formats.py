"""A comparison as Markdown, CSV and LaTeX. Settings and paths stay text in each."""

import csv
import io
import re

from simgym.comparison.table import Table
from simgym.text import as_cell

CAPTION = "Means across training seeds, with Student's 95% intervals."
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


def as_markdown(table: Table) -> str:
    def plain(text: str) -> str:
        text = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;")
        return re.sub(r"[\\`*|\[\]~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    headers = table.headers()
    lines = [map(plain, headers), ["---"] * len(headers), *(map(plain, r) for r in table.cells())]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([grid, CAPTION, *map(plain, table.notes)]) + "\n"


def as_csv(table: Table) -> str:
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    figures = (as_cell(name + end) for name in table.figures for end in ("", "_low", "_high"))
    writer.writerow(["setting", "seeds", *figures, "steps", "seconds"])
    for row in table.rows:
        values = (value for name in table.figures for value in row.figure(name) or [None] * 3)
        writer.writerow([as_cell(row.label), len(row.runs), *values, row.steps, row.seconds])
    return file.getvalue()


def as_tex(table: Table) -> str:
    """A `tabular` that needs no package. The caption and the notes are comments above it."""

    def line(cells: list[str]) -> str:
        texts = (" ".join(cell.split()).translate(str.maketrans(_TEX)) for cell in cells)
        return " & ".join(texts) + r" \\"

    headers = table.headers()
    lines = [
        *(f"% {' '.join(note.split())}" for note in (CAPTION, *table.notes)),
        rf"\begin{{tabular}}{{l{'r' * (len(headers) - 1)}}}",
        *(r"\hline", line(headers), r"\hline"),
        *map(line, table.cells()),
        *(r"\hline", r"\end{tabular}"),
    ]
    return "\n".join(lines) + "\n"


FORMATS = {"md": as_markdown, "csv": as_csv, "tex": as_tex}
