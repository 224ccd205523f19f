"""`simgym scan`: a policy's success over the values of one env setting, at several latencies."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simgym.errors import UserError
from simgym.evaluation.evaluator import Evaluator
from simgym.evaluation.setup import EvaluationSetup
from simgym.files import write_text
from simgym.latency.delays import Latency
from simgym.output.plots import figure_for, show_percent
from simgym.output.tables import headline
from simgym.robustness.charts import colour
from simgym.utils.text import as_cell

TABLE, PICTURE = "scan.csv", "scan.png"
MAX_POINTS = 400


class Point(NamedTuple):
    """The score at one value, as it was typed, and at one latency in milliseconds."""

    value: str
    latency_ms: float
    score: dict[str, Any]


def parse_values(text: str) -> tuple[str, list[str]]:
    """Split `env.KEY=A,B,C` into its key and its values."""
    key, _, listed = text.partition("=")
    values = list(dict.fromkeys(filter(None, map(str.strip, listed.split(",")))))
    if not key.startswith("env.") or not values or set(listed) & set("[]{}"):
        raise UserError(
            f"Cannot read --over {text!r:.80}. Give a setting and plain values, as in "
            "env.conveyor.speed=0.1,0.2,0.4."
        )
    return key, values


def parse_latencies(text: str) -> list[Latency]:
    """Read milliseconds between commas."""
    numbers = dict.fromkeys(text.replace(",", " ").split() or ["0"])
    return [Latency.parse({"ms": number}, "--latencies-") for number in numbers]


def scan(
    setup_at: Callable[[str], EvaluationSetup],
    values: Sequence[str],
    latencies: Sequence[Latency],
    episodes: int | None,
    seed: int,
) -> Iterator[Point]:
    """Yield the score at each value and latency, all from the same seed."""
    if len(values) * len(latencies) > MAX_POINTS:
        raise UserError(f"A scan has at most {MAX_POINTS} pairs of a value and a latency.")
    setups = [setup_at(value) for value in values]  # so that a bad value is refused first
    for value, setup in zip(values, setups, strict=True):
        for latency in latencies:
            with closing(Evaluator(setup.env_id, setup.env_settings, episodes, latency)) as scorer:
                score = scorer.score(setup.runner, seed, brief=True)
            if score["success_rate"] is None:
                raise UserError(f"{setup.env_id} reports no success, so there is nothing to plot.")
            yield Point(value, latency.ms, score)


def summary_of(key: str, point: Point) -> dict[str, Any]:
    """Return the columns of a point that fit on a line."""
    score = point.score
    row = {key: point.value, "latency_ms": point.latency_ms, "success": score["success_rate"]}
    return row | headline(score, score)


def write_scan(key: str, points: Sequence[Point], title: str, out: Path) -> None:
    """Write the table and the picture into the folder `out`."""
    rows = []
    for value, latency_ms, score in points:
        low, high = score["success_ci95"]
        row = {key: value if _is_number(value) else as_cell(value), "latency_ms": latency_ms}
        row |= {"episodes": score["episodes"], "success": score["success_rate"]}
        row |= {"success_low": low, "success_high": high, **score["metrics"]}
        rows.append(row | {f"failed/{cause}": count for cause, count in score["failures"].items()})
    columns = list(dict.fromkeys(name for row in rows for name in row))
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
        [map(as_cell, columns)]
        + [
            [row.get(name, 0 if name.startswith("failed/") else "") for name in columns]
            for row in rows
        ]
    )
    write_text(out / TABLE, text.getvalue())
    _draw(key, points, title, out / PICTURE)


def _is_number(text: str) -> bool:
    try:
        return bool(np.isfinite(float(text)))
    except ValueError:
        return False


def _draw(key: str, points: Sequence[Point], title: str, path: Path) -> None:
    are_numbers = all(_is_number(point.value) for point in points)
    points = sorted(points, key=lambda point: float(point.value)) if are_numbers else points
    with figure_for([path], 6, 3.6, dpi=120) as figure:
        axes = figure.subplots()
        for number, ms in enumerate(sorted({point.latency_ms for point in points})):
            curve = [point for point in points if point.latency_ms == ms]
            x: list[Any] = [float(one.value) if are_numbers else one.value for one in curve]
            low, high = np.transpose([one.score["success_ci95"] for one in curve])
            rates = [one.score["success_rate"] for one in curve]
            axes.plot(x, rates, marker=".", color=colour(number), label=f"{ms:g} ms")
            axes.fill_between(x, low, high, alpha=0.18, color=colour(number), linewidth=0)
        axes.set(xlabel=key, ylabel="Success")
        axes.set_title(title, fontsize=10)
        axes.grid(axis="y", alpha=0.25)
        figure.legend(title="Latency", frameon=False, loc="outside right center")
        show_percent(axes)
