"""A report as one HTML file that needs no other file and no script."""

import base64
from collections.abc import Mapping
from functools import cache
from typing import Any

import jinja2

from simgym.disturbances.choice import disturbance_class
from simgym.files import asset_path
from simgym.output.tables import describe_halving, describe_values, notes_on
from simgym.robustness.charts import colour, sweep_svg
from simgym.robustness.curves import has_success, points_of
from simgym.robustness.failures import Failures
from simgym.robustness.sweep import LATENCY
from simgym.utils.text import summary_of


@cache
def _template() -> jinja2.Template:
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
    templates.globals |= {"colour": colour, "about": _about, "halving": describe_halving}
    return templates.get_template("robustness.html")


def _about(name: str) -> str:
    if name == LATENCY:
        return "The policy's answers arrive late, and the world moves on."
    return summary_of(disturbance_class(name))


def render(
    report: Mapping[str, Any], failures: Failures, charts: dict[str, str] | None = None
) -> str:
    """Return the HTML for the content of a `robustness.json`.

    `charts` keeps each sweep's SVG, so that a report that grows draws only its new sweeps.
    """
    policies, scored = report["policies"], has_success(report)
    charts = {} if charts is None else charts
    sweeps = {name: [one["sweeps"][name] for one in policies] for name in policies[0]["sweeps"]}
    for number, (name, curves) in enumerate(sweeps.items(), 1):
        if name not in charts:
            charts[name] = sweep_svg(curves, scored, f"chart-{number}")
    baselines = [p.get("baseline") or next(iter(points_of(p).values()))[0] for p in policies]
    return _template().render(
        report=report,
        scored=scored,
        baselines=baselines,
        sweeps=sweeps,
        charts=charts,
        failures=failures,
        notes=notes_on(baselines[0] | {"left_out": policies[0].get("left_out", [])}),
    )
