"""The summaries that fill TensorBoard's HParams dashboard."""

import math
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from tensorboard.plugins.hparams import summary_v2 as hp

from simgym.output.tensorboard import EVENTS, Board
from simgym.sweeps.grid import PlannedRun

METRICS = ("eval/success_rate", "eval/mean_return", "time/steps", "time/seconds")
Columns = dict[str, str | float]


def columns(runs: Sequence[PlannedRun]) -> dict[str, Columns]:
    """Return each valid run's row. TensorBoard hides rows if a column mixes numbers and text."""
    valid = [(run, run.experiment.seed) for run in runs if run.experiment]
    texts = {key for run, _ in valid for key, text in run.values.items() if not _is_number(text)}
    return {
        run.name: {key: text if key in texts else float(text) for key, text in run.values.items()}
        | {"seed": seed}
        for run, seed in valid
    }


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text)) and "_" not in text
    except ValueError:
        return False


def describe_sweep(folder: Path, rows: dict[str, Columns]) -> None:
    """Name the dashboard's columns. Without this it would offer every scalar of the runs."""
    for old in folder.glob(f"{EVENTS}*"):
        old.unlink()
    parameters = []
    for key, first in next(iter(rows.values())).items():
        values = sorted({row[key] for row in rows.values()})
        kind = str if isinstance(first, str) else float
        parameters.append(hp.HParam(key, hp.Discrete(map(kind, values), kind)))
    with closing(Board(folder, 0)) as board:
        board.summary(hp.hparams_config_pb(parameters, list(map(hp.Metric, METRICS))), 0)


def describe_run(name: str, row: Columns) -> Any:
    """Return the summary that gives a run its row."""
    return hp.hparams_pb(row, name)
