"""Running a sweep, and writing its JSON, its TensorBoard curves and its page."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import astuple
from itertools import product
from pathlib import Path
from typing import Any

from simgym import ranks
from simgym.board import Board
from simgym.errors import PolicyLostError
from simgym.files import require_empty, write_json, write_text
from simgym.progress import say, track
from simgym.robustness.failures import Failure
from simgym.robustness.page import render
from simgym.robustness.picture import draw_report
from simgym.robustness.sweep import Curve, Sweep

FORMAT_VERSION = 1
JSON, PAGE, PICTURE = "robustness.json", "robustness.html", "robustness.png"


def write_report(sweep: Sweep, labels: Sequence[str], out: Path) -> dict[str, Any]:
    """Run `sweep` on its policies, which `labels` name, and return what the JSON file holds.

    The files are brought up to date after each disturbance, so a stop loses only the current one.
    The ranks of a job work on as many disturbances at a time as they are.
    """
    require_empty(out, "Choose another --out.")
    ranks.wait()
    policies: list[dict[str, Any]] = [
        {"policy": label, "settings": trial.env_settings, **sweep.timing(trial), "sweeps": {}}
        for label, trial in zip(labels, sweep.trials, strict=True)
    ]
    report = {
        "format_version": FORMAT_VERSION,
        "env": sweep.trials[0].env_id,
        "seed": sweep.seed,
        "levels": list(sweep.levels),
        "latency": sweep.latency.describe(),
        "policies": policies,
    }
    failures: dict[tuple[int, str], Failure] = {}
    for first in track(range(0, len(sweep.names), ranks.count), "Sweeping"):
        names = sweep.names[first : first + ranks.count]
        try:
            failures |= _add_sweeps(sweep, names, policies)
        except PolicyLostError as error:
            for trial, policy in zip(sweep.trials, policies, strict=True):
                policy["unfinished"] = {name: sweep.scored_points(trial, name) for name in names}
            write_json(out / JSON, report | {"incomplete": str(error)})
            raise PolicyLostError(f"{error} {out / JSON} holds the points so far.") from None
        if ranks.leads():
            write_json(out / JSON, report)
            write_text(out / PAGE, render(report, failures))
    if not ranks.leads():
        return report
    draw_report(report, out / PICTURE)
    for number, policy in enumerate(policies, 1):
        label = re.sub(r"[^\w-]+", "_", policy["policy"]).strip("_")[-60:]
        _log_curves(out / "tensorboard" / f"{number}-{label}", policy["sweeps"])
    return report


def _add_sweeps(
    sweep: Sweep, names: Sequence[str], policies: Sequence[dict[str, Any]]
) -> dict[tuple[int, str], Failure]:
    """Put the curves into each policy's "sweeps", and return a failure of each that has one."""
    sweep.share_out(names)
    curves = {}
    for name, (index, trial) in product(names, enumerate(sweep.trials)):
        curve = curves[index, name] = Curve(sweep.scored_points(trial, name))
        half = curve.half_level
        policies[index]["sweeps"][name] = {
            "half_level": half,
            "half_values": None if half is None else sweep.values(name, half),
            "points": curve.points,
        }
        say(f"{name}, {policies[index]['policy']}: {_outline(curve)}")

    def film(at: tuple[int, str]) -> tuple[Any, ...]:
        failure = sweep.failure(sweep.trials[at[0]], at[1], curves[at])
        return astuple(failure) if failure else ()

    films = zip(curves, ranks.share(film, list(curves)), strict=True)
    return {at: Failure(*fields) for at, fields in films if fields}


def _outline(curve: Curve) -> str:
    return " ".join(
        f"{point['mean_return']:.4g}" if (rate := point["success_rate"]) is None else f"{rate:.0%}"
        for point in curve.points
    )


def _log_curves(folder: Path, sweeps: dict[str, Any]) -> None:
    """TensorBoard's steps are whole numbers, so a step is the level in percent."""
    with closing(Board(folder, 0)) as board:
        for name, curve in sweeps.items():
            for point in curve["points"]:
                scalars = {key: point[key] for key in ("success_rate", "mean_return")}
                tagged = {f"{key}/{name}": v for key, v in scalars.items() if v is not None}
                board.scalars(tagged, round(100 * point["level"]))
