"""A report's curves: all of them in one picture, and each sweep's as SVG."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from simgym.output.plots import figure_for, inline_svg, show_percent
from simgym.output.tables import format_value
from simgym.robustness.curves import Point, band_of, has_success, points_of

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
"""Okabe and Ito's, which people with any kind of colour vision can tell apart."""
_GREY = "#6b7280"
"""It is legible on a light background and on a dark one."""
_COLUMNS = 6


def colour(policy: int) -> str:
    """Return the colour of the policy with this index."""
    return _COLOURS[policy % len(_COLOURS)]


def draw_report(report: Mapping[str, Any], path: Path) -> None:
    """Save a picture with a panel for each sweep and preset, and a curve for each policy."""
    policies = [points_of(policy) for policy in report["policies"]]
    names, scored = list(policies[0]), has_success(report)
    columns, rows = min(_COLUMNS, len(names)), math.ceil(len(names) / _COLUMNS)
    size = max(5, 2.1 * columns), 0.5 + 0.2 * len(policies) + 1.7 * rows
    with figure_for([path], *size, dpi=90) as figure:
        panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
        for axes, name in zip(panels, names, strict=False):
            _draw_curves(axes, [policy[name] for policy in policies], scored)
            axes.set_title(name, fontsize=10)
            if (last := policies[0][name][-1])["values"]:
                key, value = next(iter(last["values"].items()))
                axes.set_xticks([0, last["level"]], ["0", f"{key} {value:g}"], ha="right", size=8)
            else:
                axes.set_xticks([0, 1], ["level 0", name], size=8)
        for axes in panels[len(names) :]:
            axes.remove()
        figure.supylabel("Success" if scored else "Return", fontsize=10)
        labels = [f"{policy['policy'][-60:]} in {report['env']}" for policy in report["policies"]]
        keys = [Line2D([], [], color=colour(number)) for number in range(len(labels))]
        legend_columns = 1 + (columns == _COLUMNS)
        figure.legend(keys, labels, loc="outside lower center", ncols=legend_columns, frameon=False)


def sweep_svg(curves: Sequence[Mapping[str, Any]], scored: bool, prefix: str) -> str:
    """Draw one sweep's curve of each policy as an SVG element, whose ids begin with `prefix`."""
    points = curves[0]["points"]
    unit = next(iter(points[0]["values"]), "")
    with figure_for([], 4.8, 2.9) as figure:
        _draw_curves(axes := figure.subplots(), [curve["points"] for curve in curves], scored)
        for number, curve in enumerate(curves):
            if half := curve["half_level"]:
                rate = curve["points"][0]["success_rate"] / 2
                axes.vlines(half, 0, rate, colour(number), "dashed", linewidth=1)
        ticks = [f"{p['level']:g}\n{format_value(p['values'].get(unit, 0))}" for p in points]
        axes.set_xticks([point["level"] for point in points], ticks)
        axes.set_xlabel(f"level, and {unit}", color=_GREY)
        axes.set_ylabel("success" if scored else "return", color=_GREY)
        axes.tick_params(colors=_GREY)
        axes.spines[:].set_color(_GREY)
        return inline_svg(figure, prefix)


def _draw_curves(axes: Axes, curves: Sequence[Sequence[Point]], scored: bool) -> None:
    """Draw lines with their 95% bands. A preset has no levels between its two, and gets dots."""
    for number, points in enumerate(curves):
        levels, means, low, high = np.reshape(band_of(points, scored), (-1, 4)).T
        if points[-1]["values"]:
            axes.plot(levels, means, marker=".", color=colour(number), gid=f"curve-{number}")
            axes.fill_between(levels, low, high, alpha=0.18, color=colour(number), linewidth=0)
        else:
            places = levels + 0.7 * ((number + 0.5) / len(curves) - 0.5)
            spread = [means - low, high - means]
            axes.errorbar(places, means, spread, fmt="o", color=colour(number), capsize=3)
            axes.set_xlim(-0.5, 1.5)
    axes.grid(axis="y", alpha=0.25)
    if scored:
        show_percent(axes)
