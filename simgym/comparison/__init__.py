"""`simgym compare`: finished runs as a table over seeds, and their learning curves."""

from collections.abc import Sequence
from pathlib import Path

from simgym.comparison.curves import FILES, draw_curves
from simgym.comparison.formats import FORMATS
from simgym.comparison.runs import find_runs
from simgym.comparison.table import Table
from simgym.errors import UserError
from simgym.files import check_writable, write_text


def write_comparison(
    paths: Sequence[Path], out: Path, overwrite: bool = False
) -> tuple[Table, list[str]]:
    """Compare the runs under `paths`. Return the table, and the names of the files in `out`."""
    for name in (*(f"comparison.{suffix}" for suffix in FORMATS), *FILES):
        check_writable(out / name, overwrite)
    runs, faults = find_runs(paths)
    if not runs:
        raise UserError("\n".join(["There is no finished run to compare.", *faults]))
    table = Table.of(runs, faults)
    texts = {f"comparison.{suffix}": render(table) for suffix, render in FORMATS.items()}
    for name, text in texts.items():
        write_text(out / name, text, overwrite)
    return table, [*texts, *draw_curves(table, out, overwrite)]
