"""Every curve of a report in one picture."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from simgym.output.plots import figure_for
from simgym.robustness.curves import Point, band_of, points_of
from simgym.utils.arrays import Array

_COLUMNS = 6


def draw_report(report: Mapping[str, Any], path: Path) -> None:
    """A panel a sweep, with a line and its 95% band for each policy. A preset's has dots."""
    policies = [points_of(policy) for policy in report["policies"]]
    names = list(policies[0])
    scored = any(points[0]["success_rate"] is not None for points in policies[0].values())
    columns, rows = min(_COLUMNS, len(names)), math.ceil(len(names) / _COLUMNS)
    with figure_for(
        [path], max(5, 2.1 * columns), 0.5 + 0.2 * len(policies) + 1.7 * rows, dpi=90
    ) as figure:
        panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
        for axes, name in zip(panels, names, strict=False):
            bands = [np.reshape(band_of(policy[name], scored), (-1, 4)).T for policy in policies]
            if (last := policies[0][name][-1])["values"]:
                _draw_lines(axes, bands, last)
            else:
                _draw_dots(axes, bands, name)
            axes.set_title(name, fontsize=10)
            axes.grid(axis="y", alpha=0.25)
        for axes in panels[len(names) :]:
            axes.remove()
        if scored:
            panels[0].set_ylim(-0.04, 1.04)
            panels[0].yaxis.set_major_formatter(PercentFormatter(1))
        figure.supylabel("Success" if scored else "Return", fontsize=10)
        labels = [f"{policy['policy'][-60:]} in {report['env']}" for policy in report["policies"]]
        keys = [Line2D([], [], color=f"C{number}") for number in range(len(labels))]
        figure.legend(
            keys, labels, loc="outside lower center", ncols=1 + (columns == _COLUMNS), frameon=False
        )


def _draw_lines(axes: Axes, bands: Sequence[Array], last: Point) -> None:
    for number, (levels, means, low, high) in enumerate(bands):
        axes.plot(levels, means, marker=".", color=f"C{number}")
        axes.fill_between(levels, low, high, alpha=0.18, color=f"C{number}", linewidth=0)
    key, value = next(iter(last["values"].items()))
    axes.set_xticks([0, last["level"]], ["0", f"{key} {value:g}"], ha="right", fontsize=8)


def _draw_dots(axes: Axes, bands: Sequence[Array], name: str) -> None:
    width = 0.7 / len(bands)
    for number, (levels, means, low, high) in enumerate(bands):
        places, spread = levels + width * (number + 0.5) - 0.35, [means - low, high - means]
        axes.errorbar(places, means, spread, fmt="o", color=f"C{number}", capsize=3)
    axes.set_xlim(-0.5, 1.5)
    axes.set_xticks([0, 1], ["level 0", name], fontsize=8)
