"""Learning curves, from the runs' TensorBoard events."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from simgym.comparison.table import Table
from simgym.output.plots import figure_for, show_percent
from simgym.output.tensorboard import read_scalars
from simgym.utils.arrays import Array

PANELS = {
    "eval/success_rate": "Success in evaluations",
    "eval/mean_return": "Return in evaluations",
    "episode/return": "Return in training",
    "validation/action_error": "Action error on held-out episodes",
}
FILES = ("curves.png", "curves.pdf")
MOST_TESTS = 20
_POINTS = 200


def mean_curve(curves: Sequence[Array]) -> Array:
    """Average curves [steps and values, points] over the steps that all of them cover."""
    first, last = max(curve[0, 0] for curve in curves), min(curve[0, -1] for curve in curves)
    if first > last:
        return np.asarray(np.mean([curve[:, -1:] for curve in curves], axis=0))
    steps = np.unique(np.concatenate([curve[0] for curve in curves]).clip(first, last))
    return np.stack([steps, np.mean([np.interp(steps, *curve) for curve in curves], axis=0)])


def _thinned(curve: Array) -> Array:
    bins = np.array_split(curve, min(_POINTS, curve.shape[1]), axis=1)
    return np.stack([part.mean(1) for part in bins], axis=1)


def draw_curves(table: Table, out: Path, overwrite: bool) -> list[str]:
    """Draw each seed as a thin line and each row's mean as a thick one, with a row of panels for
    each test. Return the files' names."""
    parts = table.parts[:MOST_TESTS]
    rows = [row for part in parts for row in part.rows]
    # Returns under different rewards share no panel, as they share no column.
    wanted = [tag for tag in PANELS if "mean_return" in table.metrics or "return" not in tag]
    logs = [[read_scalars(run.path, wanted) for run in row.runs] for row in rows]
    if not (tags := [t for t in wanted if any(t in log for seeds in logs for log in seeds)]):
        return []
    looks = [
        {"color": f"C{n % 10}", "linestyle": ("-", "--", ":", "-.")[n // 10 % 4]}
        for n in range(len(rows))
    ]
    size = max(6, 4.2 * len(tags)), 0.2 + 3.2 * len(parts) + 0.22 * len(rows)
    with figure_for([out / name for name in FILES], *size, overwrite=overwrite) as figure:
        panels = figure.subplots(len(parts), len(tags), squeeze=False)
        for (test, column), axes in np.ndenumerate(panels):
            tag = tags[column]
            for row, seeds, look in zip(rows, logs, looks, strict=True):
                if row.test == test + 1:
                    _draw(axes, [_thinned(log[tag]) for log in seeds if tag in log], look)
            which = f"Test {test + 1} of {len(table.parts)}: " * (len(table.parts) > 1)
            axes.set(title=which + PANELS[tag], xlabel="Env steps")
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.grid(alpha=0.25)
            if tag.endswith("_rate"):
                show_percent(axes)
        lines = [Line2D([], [], linewidth=2, **look) for look in looks]  # type: ignore[arg-type]
        labels = [f"{row.label[:90]} (n = {len(row.runs)})" for row in rows]
        figure.legend(lines, labels, loc="outside lower center", frameon=False)
    return list(FILES)


def _draw(axes: Axes, curves: Sequence[Array], look: dict[str, str]) -> None:
    lines = [(curve, 0.7, 0.35) for curve in curves]
    for curve, width, alpha in lines + ([(mean_curve(curves), 2, 1)] if curves else []):
        marker = "o" if curve.shape[1] == 1 else ""
        axes.plot(*curve, linewidth=width, alpha=alpha, marker=marker, **look)  # type: ignore[arg-type]
