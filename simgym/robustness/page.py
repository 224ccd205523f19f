"""A report as one HTML page that needs no other file and no script."""

import base64
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import jinja2

from simgym.disturbances.choice import disturbance_class
from simgym.files import asset_path
from simgym.output.tables import describe_values, notes_on, show_value
from simgym.robustness.curves import band_of, points_of
from simgym.robustness.failures import Failure
from simgym.robustness.sweep import LATENCY

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
"""Okabe and Ito's, which people with any kind of colour vision can tell apart."""


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(asset_path("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda data: base64.b64encode(data).decode()
    templates.filters["percent"] = lambda rate: f"{rate:.0%}"
    templates.filters["physical"] = describe_values
    templates.globals["colour"] = lambda index: COLOURS[index % len(COLOURS)]
    return templates


def chart(curves: Sequence[Mapping[str, Any]], scored: bool) -> dict[str, Any]:
    """What `chart.svg` draws of one sweep: success, or return for an env that reports none."""
    bands, points = [band_of(curve["points"], scored) for curve in curves], curves[0]["points"]
    ends = [end for band in bands for _, *figures in band for end in figures]
    low, high = (0.0, 1.0) if scored else (min(ends), max(ends))
    span, last = (high - low) or 1.0, points[-1]["level"] or 1.0
    unit = next(iter(points[0]["values"]), "")
    return {
        "title": "success" if scored else "return",
        "unit": unit,
        "y_ticks": [
            (share, f"{share:.0%}" if scored else f"{low + share * span:,.4g}")
            for share in (0, 0.25, 0.5, 0.75, 1)
        ],
        "x_ticks": [
            (point["level"] / last, f"{point['level']:g}", show_value(point["values"].get(unit, 0)))
            for point in points
        ],
        "lines": [
            {
                "points": [(x / last, *((y - low) / span for y in ys)) for x, *ys in band],
                "half": curve["half_level"] and curve["half_level"] / last,
            }
            for curve, band in zip(curves, bands, strict=True)
        ],
    }


def render(report: Mapping[str, Any], failures: Mapping[tuple[int, str], Failure]) -> str:
    """The page of what `robustness.json` holds. `failures` are by policy index and sweep."""
    policies = report["policies"]
    baselines = [p.get("baseline") or next(iter(points_of(p).values()))[0] for p in policies]
    scored = any(
        points[0]["success_rate"] is not None for points in points_of(policies[0]).values()
    )

    def videos(name: str) -> list[tuple[int, Failure]]:
        return [(i, failures[i, name]) for i in range(len(policies)) if (i, name) in failures]

    presets = [
        {"name": name, "scores": [p["presets"][name] for p in policies], "videos": videos(name)}
        for name in policies[0].get("presets", ())
    ]
    sweeps = []
    for name in policies[0]["sweeps"]:
        curves = [policy["sweeps"][name] for policy in policies]
        about = "The policy's answers arrive late, and the world moves on."
        if name != LATENCY:
            about = (disturbance_class(name).__doc__ or "").partition("\n")[0]
        sweeps.append(
            {
                "name": name,
                "about": about,
                "curves": curves,
                "chart": chart(curves, scored),
                "videos": videos(name),
            }
        )
    notes = notes_on(baselines[0] | {"left_out": policies[0].get("left_out", [])})
    return (
        _templates()
        .get_template("robustness.html")
        .render(
            report=report,
            scored=scored,
            baselines=baselines,
            presets=presets,
            sweeps=sweeps,
            notes=notes,
        )
    )
