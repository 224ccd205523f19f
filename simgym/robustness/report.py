"""Running a sweep, and writing its JSON, its TensorBoard curves and its HTML."""

import re
from collections.abc import Sequence
from contextlib import closing, nullcontext
from itertools import product
from pathlib import Path
from typing import Any

from simgym import ranks
from simgym.errors import PolicyLostError
from simgym.files import check_writable, locked, require_empty, write_json, write_text
from simgym.output.progress import say, track
from simgym.robustness.curves import Point, curve_of, points_of, representative_point
from simgym.robustness.failures import Failure, Failures
from simgym.robustness.sweep import Sweep

FORMAT_VERSION = 1
JSON, HTML, PICTURE = "robustness.json", "robustness.html", "robustness.png"
BOARDS = "tensorboard"


def require_place(out: Path, overwrite: bool, names: Sequence[str] = (JSON, HTML, PICTURE)) -> None:
    """Refuse a folder that the report cannot be written to, or only by replacing files unasked."""
    if not overwrite:
        require_empty(out, "Choose another --out, or pass --overwrite.")
    for name in names:
        check_writable(out / name, overwrite)


def write_report(
    sweep: Sweep, labels: Sequence[str], out: Path, overwrite: bool = False
) -> dict[str, Any]:
    """Run `sweep` on its policies, which `labels` name, and return what the JSON file holds.

    The files are brought up to date after each disturbance, so a stop loses only the current one.
    Until the last they are marked as incomplete. The ranks of a job work on as many disturbances
    at a time as they are.
    """
    with locked(out, "writing a report") if ranks.leads() else nullcontext():
        require_place(out, overwrite)  # another process may have finished meanwhile
        ranks.wait()
        policies = [
            {"policy": label, **sweep.describe(policy), "presets": {}, "sweeps": {}}
            for policy, label in enumerate(labels)
        ]
        report = {
            "format_version": FORMAT_VERSION,
            "env": sweep.setups[0].env_id,
            "seed": sweep.seed,
            "levels": list(sweep.levels),
            "latency": sweep.latency.describe(),
            "policies": policies,
        }
        failures: Failures = {}
        charts: dict[str, str] = {}
        for first in track(range(0, len(sweep.names), ranks.count), "Sweeping"):
            names, left = sweep.names[first:][: ranks.count], sweep.names[first + ranks.count :]
            try:
                failures |= _add_sweeps(sweep, names, policies)
            except PolicyLostError as error:
                swept = [name for name in names if name not in sweep.presets]
                for index, policy in enumerate(policies):
                    policy["unfinished"] = {n: sweep.scored_points(index, n) for n in swept}
                write_json(out / JSON, report | {"incomplete": str(error)})
                raise PolicyLostError(f"{error} {out / JSON} holds the points so far.") from None
            if not left:
                sweep.close()  # matplotlib and TensorBoard then reuse the memory of the envs
            if ranks.leads():
                from simgym.robustness.html import render

                if not first:
                    _drop_older_report(out)
                missing = {"incomplete": f"Not yet scored: {', '.join(left)}."} if left else {}
                write_text(out / HTML, render(report | missing, failures, charts))
                write_json(out / JSON, report | missing)
        if ranks.leads():
            _write_curves(report, out)
    return report


def _drop_older_report(out: Path) -> None:
    """Under `--overwrite`, these would else be taken for parts of the new one."""
    for path in (out / PICTURE, *out.glob(f"{BOARDS}/*/events.out.tfevents.*")):
        if path.is_file() and not path.is_symlink():
            path.unlink()


def _add_sweeps(sweep: Sweep, names: Sequence[str], policies: Sequence[dict[str, Any]]) -> Failures:
    """Put the scores into each policy's entry, and return a failure of each that has one."""
    sweep.share_out(names)
    shown = {}
    for name, (index, policy) in product(names, enumerate(policies)):
        policy["baseline"] = sweep.baseline(index)
        if name in sweep.presets:
            shown[index, name] = policy["presets"][name] = sweep.under_preset(index, name)
            points = [policy["baseline"], shown[index, name]]
        else:
            curve = policy["sweeps"][name] = curve_of(points := sweep.scored_points(index, name))
            shown[index, name] = representative_point(curve)
        say(f"{name}, {policy['policy']}: {' '.join(map(_outline, points))}")

    videos = ranks.share(lambda at: sweep.failure(*at, shown[at]), list(shown))
    return {at: Failure(*fields) for at, fields in zip(shown, videos, strict=True) if fields}


def _outline(point: Point) -> str:
    if (rate := point["success_rate"]) is not None:
        return f"{rate:.0%}"
    return "-" if point.get("scored_episodes") == 0 else f"{point['mean_return']:.4g}"


def _write_curves(report: dict[str, Any], out: Path) -> None:
    """Write the picture and the TensorBoard runs. Their libraries are large, and so load late."""
    from simgym.output.tensorboard import Board
    from simgym.robustness.charts import draw_report

    draw_report(report, out / PICTURE)
    for number, policy in enumerate(report["policies"], 1):
        label = re.sub(r"[^\w-]+", "_", policy["policy"]).strip("_")[-60:]
        with closing(Board(out / BOARDS / f"{number}-{label}", 0)) as board:
            for name, points in points_of(policy).items():
                for point in points:
                    keys = (k for k in ("success_rate", "mean_return") if point[k] is not None)
                    percent = round(100 * point["level"])  # TensorBoard's steps are whole numbers
                    board.scalars({f"{key}/{name}": point[key] for key in keys}, percent)
