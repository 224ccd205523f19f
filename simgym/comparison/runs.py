"""Finding run folders, and reading how they were trained and what they scored."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, PositiveInt

from simgym.config import Config, leaves
from simgym.errors import UserError
from simgym.files import read_json, read_yaml
from simgym.inputs.hashes import Inputs
from simgym.inputs.ledger import LEDGER, Entry, Ledger
from simgym.registry import ENVS, resolve
from simgym.runs.checkpoint import checkpoint_name, list_checkpoints
from simgym.runs.folder import RunFolder

MAX_DEPTH = 6
WITH_FAILURES = "_with_failures"
_MAX_SCORE_BYTES = 2**28


class _Read(Config):
    model_config = ConfigDict(extra="ignore", allow_inf_nan=True)


class CaseScores(_Read):
    name: str
    content: str = ""
    episodes: PositiveInt


class Scores(_Read):
    """What a comparison reads of `eval.json`."""

    success_rate: float | None = Field(ge=0, le=1)
    mean_return: float
    metrics: dict[str, float | None]
    steps: int
    training_seconds: float
    env: str = ""
    cases: tuple[CaseScores, ...] = ()
    sample_size: float = Field(1, ge=1, lt=1e15)
    sampled: str = "cases"
    headline_metrics: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()
    failed_metrics: dict[str, float | None] = Field(default_factory=dict)
    settings: dict[str, Any] = Field(default_factory=dict)
    unapplied_settings: dict[str, Any] = Field(default_factory=dict)
    env_kwargs: dict[str, Any] = Field(default_factory=dict)
    inputs: dict[str, dict[str, str]] = Field(default_factory=dict)
    pools_failures: bool = False
    """Whether the `metrics` that `failed_metrics` names are means over failed episodes too."""

    def figures(self) -> dict[str, float]:
        found = {"success_rate": self.success_rate, "mean_return": self.mean_return}
        for name, value in self.metrics.items():
            pooled = self.pools_failures and name in self.failed_metrics
            if name in (self.headline_metrics or self.metrics):
                found[name] = None if pooled and self.success_rate != 1 else value
                found[name + WITH_FAILURES] = value if pooled else None
        return {name: value for name, value in found.items() if value is not None}

    def upgraded(self) -> Self:
        """With what an `eval.json` of simgym 0.1.0 leaves unsaid. Only simgym's own tasks are
        asked, so that no code is imported that a run names."""
        task = resolve(ENVS[self.env]) if self.env in ENVS else None
        by_case = len(self.cases) > 1 and (task is None or task.cases_are_sample)
        size = len(self.cases) if by_case else sum(case.episodes for case in self.cases)
        known: dict[str, Any] = {"sample_size": size or 1}
        known["sampled"] = "cases" if by_case else "episodes"
        if task:
            errors = dict.fromkeys(name for name in task.error_metrics if name in self.metrics)
            known |= {
                "settings": task.Settings().model_dump(mode="json") | self.settings,
                "env_kwargs": dict.fromkeys(task.policy_settings),
                "failed_metrics": errors,
                "pools_failures": bool(errors),
            }
        return self.model_copy(update=known)


@dataclass(frozen=True)
class Run:
    path: Path
    settings: dict[str, Any]
    """By dotted key, with "seed". Nothing that they name is imported."""
    inputs: Inputs
    """The hashes of what it was trained on."""
    scores: Scores


def find_runs(paths: Sequence[Path]) -> tuple[list[Run], list[str]]:
    """The finished runs in or under `paths`, and a sentence about each of the others."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.is_dir():
            raise UserError(f"{path}: there is no such folder.")
        if not (inside := list(_walk(path, MAX_DEPTH))):
            raise UserError(f"{path} holds no run. A run folder has a config.yaml.")
        found |= {Path(os.path.realpath(one)): one for one in inside}
    runs, faults, ledgers = [], [], {}
    for real, path in found.items():
        for sweep in (folder for folder in real.parents[:2] if folder not in ledgers):
            ledgers[sweep] = {sweep / name: e for name, e in Ledger.read(sweep).runs.items()}
        entry = next((ledgers[f][real] for f in real.parents[:2] if real in ledgers[f]), None)
        try:
            runs.append(_read(RunFolder(path), entry))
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
    settings = {"seed": 0} | dict(leaves(read_yaml(folder.config)))
    scores = scores if "sample_size" in scores.model_fields_set else scores.upgraded()
    return Run(folder.path, settings, folder.inputs(), scores)
