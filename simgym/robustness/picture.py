"""Every curve of a report in one picture."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from simgym.figures import figure_for

_COLUMNS = 6
_SUCCESS, _RETURN = ("success_rate", "success_ci95"), ("mean_return", "return_ci95")


def draw_report(report: Mapping[str, Any], path: Path) -> None:
    """A panel a sweep, with a line and its 95% band for each policy."""
    policies = report["policies"]
    names = list(policies[0]["sweeps"])
    columns, rows = min(_COLUMNS, len(names)), math.ceil(len(names) / _COLUMNS)
    with figure_for([path], max(5, 2.1 * columns), 0.7 + 1.7 * rows, dpi=90) as figure:
        panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
        for axes, name in zip(panels, names, strict=False):
            for policy in policies:
                points = policy["sweeps"][name]["points"]
                scored = points[0]["success_rate"] is not None
                mean, band = _SUCCESS if scored else _RETURN
                levels = [point["level"] for point in points]
                axes.plot(levels, [point[mean] for point in points], marker=".")
                axes.fill_between(levels, *np.transpose([p[band] for p in points]), alpha=0.18)
            key, value = next(iter(points[-1]["values"].items()))
            axes.set_title(name, fontsize=10)
            axes.set_xticks([0, levels[-1]], ["0", f"{key} {value:g}"], ha="right", fontsize=8)
            axes.grid(axis="y", alpha=0.25)
        for axes in panels[len(names) :]:
            axes.remove()
        if scored:
            panels[0].set_ylim(-0.04, 1.04)
            panels[0].yaxis.set_major_formatter(PercentFormatter(1))
        figure.supylabel("Success" if scored else "Return", fontsize=10)
        labels = [f"{policy['policy'][-60:]} in {report['env']}" for policy in policies]
        figure.legend(panels[0].lines, labels, loc="outside lower center", ncols=2, frameon=False)
