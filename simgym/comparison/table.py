"""Runs that differ only in their seed as one row, with means and intervals across them."""

import json
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import stats

from simgym.comparison.runs import Run
from simgym.runs import MAY_CHANGE_ON_RESUME
from simgym.sweeps.grid import short_keys

BUDGETS = ("trainer.max_steps", "trainer.max_minutes", "trainer.stop_at_success")
_UNIMPORTANT = {"seed", *MAY_CHANGE_ON_RESUME} - set(BUDGETS)
_MOST_KEYS_IN_A_LABEL = 4
_EQUAL_STEPS = 1.1
"""The most that one run's steps may be of another's, since the last update overshoots."""


class Estimate(NamedTuple):
    mean: float
    low: float | None
    high: float | None


def estimate(values: Sequence[float], share: bool = False) -> Estimate:
    """The mean, and Student's 95% interval for it. That of a `share` stays within 0 and 1."""
    mean, count = float(np.mean(values)), len(values)
    if count < 2:
        return Estimate(mean, None, None)
    margin = float(stats.t.ppf(0.975, count - 1) * np.std(values, ddof=1) / math.sqrt(count))
    low, high = mean - margin, mean + margin
    return Estimate(mean, max(0.0, low), min(1.0, high)) if share else Estimate(mean, low, high)


@dataclass(frozen=True)
class Row:
    label: str
    runs: list[Run]

    def figure(self, name: str) -> Estimate | None:
        values = [run.scores.figures().get(name) for run in self.runs]
        known = [value for value in values if value is not None]
        return estimate(known, name == "success_rate") if len(known) == len(values) else None

    @property
    def steps(self) -> float:
        return fmean(run.scores.steps for run in self.runs)

    @property
    def seconds(self) -> float:
        return fmean(run.scores.training_seconds for run in self.runs)


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    figures: list[str]
    notes: list[str]

    @classmethod
    def of(cls, runs: Sequence[Run], faults: Sequence[str] = ()) -> Self:
        groups: dict[str, dict[str, Run]] = {}
        notes = list(faults)
        for run in runs:
            group = groups.setdefault(json.dumps(_setting(run), sort_keys=True, default=str), {})
            if (twin := group.setdefault(str(run.settings["seed"]), run)) is not run:
                notes.append(f"Left out: {run.path} has the settings and the seed of {twin.path}.")
        members = [list(group.values()) for group in groups.values()]
        rows = [Row(*pair) for pair in zip(_labels(members), members, strict=True)]
        figures = dict.fromkeys(name for run in runs for name in run.scores.figures())
        return cls(rows, list(figures), notes + _unequal_budgets(rows))

    def headers(self) -> list[str]:
        return ["setting", "seeds", *self.figures, "steps", "seconds"]

    def cells(self) -> list[list[str]]:
        return [
            [
                row.label,
                str(len(row.runs)),
                *(_show(row.figure(name), name == "success_rate") for name in self.figures),
                f"{row.steps:,.0f}",
                f"{row.seconds:,.0f}",
            ]
            for row in self.rows
        ]


def _setting(run: Run) -> dict[str, Any]:
    return {key: value for key, value in run.settings.items() if key not in _UNIMPORTANT}


def _labels(groups: Sequence[Sequence[Run]]) -> list[str]:
    """What sets each group apart: a few settings, or else the folder of its runs."""
    settings = [_setting(runs[0]) for runs in groups]
    keys = dict.fromkeys(key for one in settings for key in one)
    short = short_keys(k for k in keys if any(s.get(k) != settings[0].get(k) for s in settings))
    if 0 < len(short) <= _MOST_KEYS_IN_A_LABEL:
        return [", ".join(f"{short[k]}={_text(one.get(k))}" for k in short) for one in settings]
    stems = [os.path.commonprefix([str(run.path) for run in runs]) for runs in groups]  # noqa: RUF071
    labels = [stem.removesuffix("seed-").rstrip("/-_") for stem in stems]
    distinct = all(labels) and len(set(labels)) == len(labels)
    return labels if distinct else [str(runs[0].path) for runs in groups]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _show(figure: Estimate | None, share: bool) -> str:
    if figure is None:
        return "-"
    mean, *ends = (
        f"{value:.1%}" if share else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        for value in figure
        if value is not None
    )
    return f"{mean} ({' to '.join(ends)})" if ends else mean


def _unequal_budgets(rows: Sequence[Row]) -> list[str]:
    notes = []
    for key in BUDGETS:
        given = {row.label: _text(row.runs[0].settings.get(key)) for row in rows}
        if len(set(given.values())) > 1:
            each = "; ".join(f"{value} for {label}" for label, value in given.items())
            notes.append(f"Unequal budgets: {key} is {each}.")
    runs = sorted((run for row in rows for run in row.runs), key=lambda run: run.scores.steps)
    if not notes and runs[-1].scores.steps > _EQUAL_STEPS * runs[0].scores.steps:
        least, most = (f"{run.scores.steps:,} ({run.path})" for run in (runs[0], runs[-1]))
        notes.append(f"Unequal budgets: the runs' steps range from {least} to {most}.")
    return notes
