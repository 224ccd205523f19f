"""A comparison as Markdown, CSV and LaTeX. Settings and paths stay text in each."""

import csv
import io
import re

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


def as_markdown(table: Table) -> str:
    def plain(text: str) -> str:
        text = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;")
        return re.sub(r"[\\`*|\[\]~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    headers, blocks = table.headers(), []
    for part in table.parts:
        lines = [headers, ["---"] * len(headers), *table.cells(part)]
        blocks += [plain(part.title)] * bool(part.title)
        blocks.append("\n".join(f"| {' | '.join(map(plain, line))} |" for line in lines))
    return "\n\n".join([*blocks, CAPTION, *map(plain, table.notes)]) + "\n"


def as_csv(table: Table) -> str:
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    figures = (as_cell(name + end) for name in table.figures for end in ("", "_low", "_high"))
    writer.writerow(["setting", "seeds", *figures, "steps", "seconds", "test"])
    for row in table.rows:
        values = (value for name in table.figures for value in row.figure(name) or [None] * 3)
        label = as_cell(row.label)
        writer.writerow([label, len(row.runs), *values, row.steps, row.seconds, row.test])
    return file.getvalue()


def as_tex(table: Table) -> str:
    """A `tabular` that needs no package. The caption and the notes are comments above it."""

    def plain(text: str) -> str:
        return " ".join(text.split()).translate(str.maketrans(_TEX))

    def line(cells: list[str]) -> str:
        return " & ".join(map(plain, cells)) + r" \\"

    headers = table.headers()
    lines = [
        *(f"% {' '.join(note.split())}" for note in (CAPTION, *table.notes)),
        rf"\begin{{tabular}}{{l{'r' * (len(headers) - 1)}}}",
        *(r"\hline", line(headers), r"\hline"),
    ]
    for part in table.parts:
        title = rf"\multicolumn{{{len(headers)}}}{{l}}{{{plain(part.title)}}} \\"
        lines += [*[title] * bool(part.title), *map(line, table.cells(part)), r"\hline"]
    return "\n".join([*lines, r"\end{tabular}"]) + "\n"


FORMATS = {"md": as_markdown, "csv": as_csv, "tex": as_tex}
