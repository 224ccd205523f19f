"""Finding run folders, and reading how they were trained and what they scored."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, PositiveInt

from simgym.adapters.making import comparable_settings
from simgym.config import Config, leaves, merge
from simgym.errors import UserError
from simgym.files import read_json, read_yaml
from simgym.inputs.hashes import Inputs
from simgym.registry import ENVS, MODELS, TRAINERS, resolve
from simgym.runs.checkpoint import checkpoint_name, list_checkpoints
from simgym.runs.folder import RunFolder
from simgym.sweeps.ledger import LEDGER, Entry, Ledger

MAX_DEPTH = 6
WITH_FAILURES = "_with_failures"
_MAX_SCORE_BYTES = 2**28
_SECTIONS = (("policy", "name", MODELS), ("trainer", "name", TRAINERS))


class _Read(Config):
    model_config = ConfigDict(extra="ignore", allow_inf_nan=True)


class CaseScores(_Read):
    """What a comparison reads of one case."""

    name: str
    """The case's name."""
    content: str = ""
    """The hash of the case's data, if it has any."""
    episodes: PositiveInt
    """How many of its episodes were scored."""


class Scores(_Read):
    """What a comparison reads of `eval.json`."""

    success_rate: float | None = Field(ge=0, le=1)
    """The share of episodes that succeeded, or null if the env defines no success."""
    mean_return: float | None
    """The mean of the episodes' returns, or null for a run with no env."""
    metrics: dict[str, float | None]
    """The task's metrics, by name."""
    steps: int
    """The env steps that the policy had trained for."""
    training_seconds: float
    """The wall-clock time of training, in seconds."""
    env: str = ""
    """The env's id."""
    cases: tuple[CaseScores, ...] = ()
    """The cases that were played."""
    sample_size: float = Field(1, ge=1, lt=1e15)
    """The number of independent samples behind the success rate."""
    sampled: str = "cases"
    """Whether those samples are "cases" or "episodes"."""
    headline_metrics: tuple[str, ...] | None = None
    """The metrics that get a column. Null means all of them."""
    notes: tuple[str, ...] = ()
    """What a reader must know beside the scores."""
    failed_metrics: dict[str, float | None] = Field(default_factory=dict)
    """The error metrics of failed episodes, until they failed."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """The env's settings in the evaluation."""
    unapplied_settings: dict[str, Any] = Field(default_factory=dict)
    """What a task inside the user's own env had in place of its settings for scoring."""
    env_kwargs: dict[str, Any] = Field(default_factory=dict)
    """The settings that shape the policy's observations and actions."""
    inputs: dict[str, dict[str, str]] = Field(default_factory=dict)
    """For each setting that names files, their hashes."""
    pools_failures: bool = False
    """Whether the `metrics` that `failed_metrics` names are means over failed episodes too."""

    def columns(self) -> dict[str, float]:
        """Return the values that a table shows, by the name of their column."""
        found = {"success_rate": self.success_rate, "mean_return": self.mean_return}
        for name, value in self.metrics.items():
            pooled = self.pools_failures and name in self.failed_metrics
            if name in (self.headline_metrics or self.metrics):
                found[name] = None if pooled and self.success_rate != 1 else value
                found[name + WITH_FAILURES] = value if pooled else None
        return {name: value for name, value in found.items() if value is not None}

    def upgraded(self) -> Self:
        """Add what an `eval.json` of simgym 0.1.0 leaves unsaid. Only simgym's own tasks are
        asked, so that no code is imported that a run names."""
        task = resolve(ENVS[self.env]) if self.env in ENVS else None
        by_case = len(self.cases) > 1 and (task is None or task.cases_are_sample)
        size = len(self.cases) if by_case else sum(case.episodes for case in self.cases)
        known: dict[str, Any] = {"sample_size": size or 1}
        known["sampled"] = "cases" if by_case else "episodes"
        if task:
            errors = dict.fromkeys(name for name in task.error_metrics if name in self.metrics)
            known |= {
                "env_kwargs": dict.fromkeys(task.policy_settings),
                "failed_metrics": errors,
                "pools_failures": bool(errors),
            }
        return self.model_copy(update=known)


@dataclass(frozen=True)
class Run:
    """A finished run: how it was trained, and what it scored."""

    path: Path
    settings: dict[str, Any]
    """By dotted key. Nothing that they name is imported."""
    inputs: Inputs
    """The hashes of what it was trained on."""
    scores: Scores


def find_runs(paths: Sequence[Path]) -> tuple[list[Run], list[str]]:
    """Return the finished runs in or under `paths`, and a sentence about each of the others."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.is_dir():
            raise UserError(f"{path}: there is no such folder.")
        if not (inside := list(_walk(path, MAX_DEPTH))):
            raise UserError(f"{path} holds no run. A run folder has a config.yaml.")
        found |= {Path(os.path.realpath(one)): one for one in inside}
    runs, faults, ledger_in = [], [], cache(Ledger.read)
    for real, path in found.items():
        entries = [ledger_in(f).runs.get(real.relative_to(f).as_posix()) for f in real.parents[:2]]
        try:
            runs.append(_read(RunFolder(path), next(filter(None, entries), None)))
        except UserError as error:
            faults.append(f"Left out: {' '.join(str(error).split())}")
    return runs, faults


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    if RunFolder(folder).config.is_file():  # and a teacher's run within it is no rival
        yield folder
    elif depth:
        if (folder / LEDGER).is_file():
            yield from (folder / name for name in Ledger.read(folder).runs)
        for child in sorted(path for path in folder.iterdir() if path.is_dir()):
            yield from _walk(child, depth - 1)


def _read(folder: RunFolder, entry: Entry | None) -> Run:
    if entry and entry.status == "failed":
        raise UserError(f"{folder.path} failed. {entry.error}")
    if not folder.evaluation.is_file():
        raise UserError(f"{folder.path} failed or is unfinished: it has no eval.json.")
    content = read_json(folder.evaluation, _MAX_SCORE_BYTES)
    scores = Scores.parse(content if isinstance(content, dict) else {}, f"{folder.evaluation}: ")
    last = list_checkpoints(folder.path / "checkpoints")[-1:]
    if last and last[0].name > checkpoint_name(scores.steps):
        raise UserError(f"{folder.path} is unfinished: it has trained on since its eval.json.")
    config = read_yaml(folder.config)
    stored = dict(leaves(config))
    defaults = {at: _defaults(known, stored.get(f"{at}.{key}")) for at, key, known in _SECTIONS}
    scores = scores if "sample_size" in scores.model_fields_set else scores.upgraded()
    tested = (
        comparable_settings(scores.env, scores.settings) if scores.env in ENVS else scores.settings
    )
    scores = scores.model_copy(update={"settings": tested})
    settings = merge({"seed": 0, **defaults}, config)
    if isinstance(env_id := stored.get("env.id"), str) and env_id in ENVS:
        settings["env"] = comparable_settings(env_id, settings["env"])
    return Run(folder.path, dict(leaves(settings)), folder.inputs(), scores)


def _defaults(known: Mapping[str, str], name: Any) -> dict[str, Any]:
    """Return the default settings of a built-in model or trainer. A run does not list the
    settings that were added after it trained."""
    if not (isinstance(name, str) and name in known):
        return {}
    return dict(resolve(known[name]).Settings.model_construct().model_dump(mode="json"))
