"""Runs that differ only in their seed as one row, with means and intervals across them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, Self

from simgym.comparison.equivalence import (
    Fingerprint,
    as_text,
    describe,
    differences,
    evaluation_conditions,
    fingerprints,
    identity,
)
from simgym.comparison.runs import WITH_FAILURES, Run, Scores
from simgym.output.tables import format_value
from simgym.runs.folder import MAY_CHANGE_ON_RESUME
from simgym.utils.intervals import student_interval, wilson_interval

BUDGETS = ("trainer.max_steps", "trainer.max_minutes", "trainer.stop_at_success")
_UNIMPORTANT = {"seed", *MAY_CHANGE_ON_RESUME} - set(BUDGETS)
_MOST_KEYS = 4
"""The most settings that a label or a title lists."""
_EQUAL_STEPS = 1.1
"""The most that one run's steps may be of another's, since the last update overshoots."""
_LIMITS = (0, 1, 100)
"""Where errors, shares and percentages end."""


class Estimate(NamedTuple):
    """A mean, and the ends of its 95% interval if it has one."""

    mean: float
    low: float | None = None
    high: float | None = None


def estimate(values: Sequence[float], limits: Sequence[float] = ()) -> Estimate:
    """Return the mean, and Student's 95% interval for it if there is one."""
    return Estimate(fmean(values), *student_interval(values, limits=limits) or ())


def estimate_success(runs: Sequence[Scores]) -> Estimate:
    """Estimate success, with an interval that spans that of the seeds and that of the episodes,
    since seeds may happen to agree."""
    mean = fmean(rates := [run.success_rate or 0.0 for run in runs])
    if len(runs) < 2:
        return Estimate(mean)
    # Each seed is scored on episodes of its own, but on the same clips or recordings.
    sizes = [run.sample_size for run in runs]
    count = sum(sizes) if all(run.sampled == "episodes" for run in runs) else min(sizes)
    known = [*wilson_interval(mean, count), *(student_interval(rates) or ())]
    return Estimate(mean, max(0.0, min(known)), min(1.0, max(known)))


@dataclass(frozen=True)
class Row:
    """The runs that differ only in their seed."""

    label: str
    runs: list[Run]
    test: int
    """Rows of one number were scored on the same cases and settings. They count from 1."""

    def metric(self, name: str) -> Estimate | None:
        """Estimate one column across the seeds, unless a seed lacks it."""
        scores = [run.scores for run in self.runs]
        known = [value for one in scores if (value := one.columns().get(name)) is not None]
        if len(known) < len(scores):
            return None
        if name == "success_rate":
            return estimate_success(scores)
        is_error = name.removesuffix(WITH_FAILURES) in scores[0].failed_metrics
        return estimate(known, _LIMITS[:1] if is_error or name == "mean_return" else _LIMITS)

    @property
    def steps(self) -> float:
        return fmean(run.scores.steps for run in self.runs)

    @property
    def seconds(self) -> float:
        return fmean(run.scores.training_seconds for run in self.runs)


class Part(NamedTuple):
    """The rows of one test."""

    title: str
    """Empty if there is no other test."""
    rows: list[Row]


@dataclass(frozen=True)
class Table:
    """A comparison: its rows by test, the names of its metrics, and notes for the reader."""

    parts: list[Part]
    metrics: list[str]
    notes: list[str]

    @classmethod
    def of(cls, runs: Sequence[Run], faults: Sequence[str] = ()) -> Self:
        """Group `runs` into rows. `faults` are sentences about runs that were left out."""
        groups: dict[tuple[str, str], dict[str, Run]] = {}
        tests: dict[str, dict[str, Fingerprint]] = {}
        notes = list(faults)
        for run in runs:
            tests.setdefault(test := identity(conditions := evaluation_conditions(run)), conditions)
            group = groups.setdefault((test, identity(_setting(run))), {})
            if (twin := group.setdefault(str(run.settings.get("seed")), run)) is not run:
                notes.append(f"Left out: {run.path} has the settings and the seed of {twin.path}.")
        members = [list(group.values()) for group in groups.values()]
        numbers = [list(tests).index(test) + 1 for test, _ in groups]
        rows = [Row(*one) for one in zip(_labels(members), members, numbers, strict=True)]
        parts = _parts(rows, list(tests.values()))
        metrics, remarks = _metrics(parts)
        if unlike := differences(list(tests.values())):
            notes.append(
                f"Unlike tests: the runs were scored with different {', '.join(unlike)}. Scores "
                "are pooled, and can be compared, only within one test."
            )
        return cls(parts, metrics, notes + remarks + _unequal_budgets(rows))

    @property
    def rows(self) -> list[Row]:
        return [row for part in self.parts for row in part.rows]

    def headers(self) -> list[str]:
        return ["setting", "seeds", *self.metrics, "steps", "seconds"]

    def cells(self, part: Part) -> list[list[str]]:
        """Format the rows of `part`, in the order of `headers`."""
        return [
            [
                row.label,
                str(len(row.runs)),
                *(_show(row.metric(name), name == "success_rate") for name in self.metrics),
                f"{row.steps:,.0f}",
                f"{row.seconds:,.0f}",
            ]
            for row in part.rows
        ]


def _setting(run: Run) -> dict[str, Fingerprint]:
    return fingerprints(
        {k: v for k, v in run.settings.items() if k not in _UNIMPORTANT}, run.inputs
    )


def _parts(rows: Sequence[Row], tests: Sequence[dict[str, Fingerprint]]) -> list[Part]:
    keys = differences(tests)[:_MOST_KEYS]
    return [
        Part(
            f"Test {number}: {describe(conditions, keys)}" if len(tests) > 1 else "",
            [row for row in rows if row.test == number],
        )
        for number, conditions in enumerate(tests, 1)
    ]


def _metrics(parts: Sequence[Part]) -> tuple[list[str], list[str]]:
    """The columns, and notes on them."""
    scores = [[run.scores for row in part.rows for run in row.runs] for part in parts]
    names = dict.fromkeys(name for some in scores for one in some for name in one.columns())
    notes = []
    if any(len({as_text(one.settings.get("rewards")) for one in some}) > 1 for some in scores):
        del names["mean_return"]
        notes.append("Returns are left out: the runs have different env.rewards.")
    if any(one.pools_failures and one.success_rate != 1 for some in scores for one in some):
        notes.append(
            f"Columns that end in {WITH_FAILURES} are from evaluations that took failed episodes "
            "into their errors. Repeat such a run's command with --resume to score it again."
        )
    else:
        names = {name: None for name in names if not name.endswith(WITH_FAILURES)}
    notes += dict.fromkeys(note for some in scores for one in some for note in one.notes)
    return list(names), notes


def _labels(groups: Sequence[Sequence[Run]]) -> list[str]:
    """What sets each group apart: a few settings, or else the folder of its runs."""

    def by_settings(*further: str) -> list[str]:
        sides = [
            _setting(runs[0])
            | fingerprints({key: runs[0].settings.get(key) for key in further}, {})
            for runs in groups
        ]
        keys = differences(sides)
        return [describe(side, keys) for side in sides] if len(keys) <= _MOST_KEYS else [""]

    stems = [os.path.commonprefix([str(run.path) for run in runs]) for runs in groups]  # noqa: RUF071
    by_folder = [stem.removesuffix("seed-").rstrip("/-_") for stem in stems]
    for labels in (by_settings(), by_settings("trainer.eval_episodes"), by_folder):
        if all(labels) and len(set(labels)) == len(labels):
            return labels
    return [str(runs[0].path) for runs in groups]


def _show(metric: Estimate | None, share: bool) -> str:
    if metric is None:
        return "-"
    known = (value for value in metric if value is not None)
    mean, *ends = (f"{value:.1%}" if share else format_value(value) for value in known)
    return f"{mean} ({' to '.join(ends)})" if ends else mean


def _unequal_budgets(rows: Sequence[Row]) -> list[str]:
    notes = []
    for key in BUDGETS:
        given = {row.label: as_text(row.runs[0].settings.get(key)) for row in rows}
        if len(set(given.values())) > 1:
            each = "; ".join(f"{value} for {label}" for label, value in given.items())
            notes.append(f"Unequal budgets: {key} is {each}.")
    runs = sorted((run for row in rows for run in row.runs), key=lambda run: run.scores.steps)
    if not notes and runs[-1].scores.steps > _EQUAL_STEPS * runs[0].scores.steps:
        least, most = (f"{run.scores.steps:,} ({run.path})" for run in (runs[0], runs[-1]))
        notes.append(f"Unequal budgets: the runs' steps range from {least} to {most}.")
    return notes
