"""Finding run folders, and reading how they were trained and what they scored."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from simgym.checkpoints import checkpoint_name, list_checkpoints
from simgym.config import Config, leaves
from simgym.errors import UserError
from simgym.files import read_json, read_yaml
from simgym.runs import RunFolder
from simgym.sweeps.ledger import LEDGER, Entry, Ledger

MAX_DEPTH = 6
_MAX_SCORE_BYTES = 2**28


class Scores(Config):
    """What a comparison reads of `eval.json`."""

    model_config = ConfigDict(extra="ignore", allow_inf_nan=True)

    success_rate: float | None
    mean_return: float
    metrics: dict[str, float]
    headline_metrics: list[str] | None = None
    steps: int
    training_seconds: float

    def figures(self) -> dict[str, float]:
        shown = self.headline_metrics or self.metrics
        success = {} if self.success_rate is None else {"success_rate": self.success_rate}
        metrics = {name: value for name, value in self.metrics.items() if name in shown}
        return success | {"mean_return": self.mean_return} | metrics


@dataclass(frozen=True)
class Run:
    path: Path
    settings: dict[str, Any]
    """By dotted key, with "seed". Nothing that they name is imported."""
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
    return Run(folder.path, {"seed": 0} | dict(leaves(read_yaml(folder.config))), scores)
