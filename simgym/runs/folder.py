"""Run folders."""

import math
import shutil
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from simgym.config import Config, merge
from simgym.errors import UserError
from simgym.files import (
    LOCK,
    PARTIAL,
    locked,
    numbered_paths,
    read_yaml,
    require_empty,
    write_json,
    write_text,
)
from simgym.inputs.hashes import Input, Inputs, require_same
from simgym.inputs.trust import Trust, require_trusted, with_typed
from simgym.inputs.versions import read_versioned
from simgym.runs.checkpoint import Checkpoint, list_checkpoints
from simgym.runs.experiment import CONFIG, Experiment
from simgym.runs.inputs import experiment_inputs
from simgym.runs.kept import keep_files

ROOT, INPUTS = Path("runs"), "inputs.json"
MAY_CHANGE_ON_RESUME = {
    "env.looks",
    "env.num_threads",
    "env.render_size",
    "trainer.checkpoint_seconds",
    "trainer.disturbed_eval.episodes",
    "trainer.disturbed_eval.stop_at_success",
    "trainer.eval_episodes",
    "trainer.eval_steps",
    "trainer.export",
    "trainer.max_minutes",
    "trainer.max_steps",
    "trainer.stop_at_success",
    "trainer.video",
}
_NAMES = {"env.id", "policy.name", "trainer.name"}


class _StoredInputs(Config):
    """The content of `inputs.json`."""

    format_version: Literal[1] = 1
    """The version of this file's format."""
    inputs: Inputs
    """The hashes of the files that the run reads, by setting."""


@dataclass(frozen=True)
class RunFolder:
    """Holds `config.yaml`, TensorBoard events, `checkpoints/`, `eval.json` and `video.mp4`."""

    path: Path

    @classmethod
    def default(cls, experiment: Path, resume: bool) -> Self:
        """Return the first unused of `runs/name`, `runs/name-2` and so on, or the last used to
        resume.

        Resuming from a run's own `config.yaml` continues that run.
        """
        if resume and experiment == cls(experiment.parent).config:
            return cls(experiment.parent)
        last = ROOT / experiment.stem
        for path in numbered_paths(last):
            if not path.exists():
                break
            last = path
        return cls(last if resume else path)

    @property
    def config(self) -> Path:
        return self.path / CONFIG

    @property
    def evaluation(self) -> Path:
        return self.path / "eval.json"

    @property
    def video(self) -> Path:
        return self.path / "video.mp4"

    @property
    def export(self) -> Path:
        return self.path / "policy.onnx"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def best(self) -> Path:
        """Holds the checkpoint that scored best, and is itself valid as a policy."""
        return self.checkpoints / "best"

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.path, "training")

    def require_free(self) -> None:
        """Refuse a folder in which another process is training."""
        if (self.path / LOCK).is_file():
            with self.lock():
                pass

    def require_unused(self) -> None:
        """Refuse a folder that holds anything."""
        remedy = "Choose another --out, or pass --resume to continue the run in it."
        require_empty(self.path, remedy)

    def has_begun(self) -> bool:
        """Return whether there is a run to resume. If not, the folder must be free for a new
        one."""
        if self.config.is_file() and (self._has_weights() or self._was_only_opened()):
            return True
        remedy = (
            "No run to resume is in it. As --out, give a run's folder, or a new one to start in."
        )
        require_empty(self.path, remedy)
        return False

    def _has_weights(self) -> bool:
        return bool(list_checkpoints(self.checkpoints) or list_checkpoints(self.best))

    def _was_only_opened(self) -> bool:
        """Whether `config.yaml` is as simgym writes one, and is not among the user's own files."""
        try:
            written = Experiment.parse(read_yaml(self.config)).to_yaml()
        except UserError:
            return False
        others = [p for p in self.path.iterdir() if p != self.config and p.name[0] != "."]
        logged = any(path.name.startswith(("events.out.", INPUTS)) for path in others)
        return (logged or not others) and written == self.config.read_text("utf-8", "replace")

    def changes(
        self, experiment: Experiment, trust: Trust = False, unread: Collection[str] = ()
    ) -> set[str]:
        """Return the dotted keys in which the resolved `experiment` differs from the run's.

        Files that have moved are no change. Files with other content are refused by name, but for
        those of the settings `unread` that still have their old value.
        """
        content = read_yaml(self.config)
        require_trusted(content, self.config, with_typed(trust, experiment.model_dump()))
        stored = Experiment.parse(content, f"{self.config}: ")
        if renamed := stored.differences(experiment) & _NAMES:
            return renamed
        try:
            was = experiment_inputs(stored)
        except UserError as error:
            raise UserError(f"{self.config}: {error}") from None
        now, recorded, same = experiment_inputs(experiment), self.inputs(), set()
        remedy = "Restore it, or train in another --out."
        for key in was | now:
            old, new = (inputs.get(key, Input(None, dict)) for inputs in (was, now))
            if key in unread and old.value == new.value:
                continue
            if key in recorded or old.is_recorded or new.is_recorded:
                require_same(key, recorded.get(key), old, new, self.path, remedy)
                same.add(key)
        # Resolving fills in any newer defaults, and may read the files, so it needs their places.
        places: dict[str, dict[str, Any]] = {"env": {}, "trainer": {}}
        for key in same:
            section, _, setting = key.partition(".")
            if key in now and "." not in setting:
                places[section][setting] = now[key].value
        stored = Experiment.parse(merge(stored.model_dump(mode="json"), places)).resolved()
        return stored.comparable().differences(experiment.comparable()) - same

    def resume_point(self, experiment: Experiment, trust: Trust = False) -> Checkpoint | None:
        """Return the checkpoint to go on from, or `None` if the run stopped before its first."""
        found = list_checkpoints(self.checkpoints)
        changed = self.changes(experiment, trust, unread=["trainer.init_from"] if found else [])
        if changed := changed - MAY_CHANGE_ON_RESUME:
            raise UserError(
                f"{self.path} was trained with other values of {', '.join(sorted(changed))}. "
                f"To resume it as it was, give {self.config} as the experiment."
            )
        if found:
            checkpoint = Checkpoint.find(found[-1], with_typed(trust, experiment.model_dump()))
            self._require_budgets(checkpoint, experiment)
            return checkpoint
        if self._has_weights() or self.evaluation.exists():
            best = f", with trainer.init_from={self.best} for its weights" * self._has_weights()
            raise UserError(
                f"{self.path} has no last checkpoint to resume from, and to start again would "
                f"replace its results. Train in another --out{best}."
            )
        return None

    def _require_budgets(self, checkpoint: Checkpoint, experiment: Experiment) -> None:
        """The config must not come to claim less training than the weights have had."""
        about = checkpoint.description
        for key, spent in (("max_steps", about.steps), ("max_minutes", about.seconds / 60)):
            # The last update may overshoot the budget that it ran under.
            allowed = min(spent, about.experiment.trainer.settings.get(key) or spent)
            if (budget := experiment.trainer.settings.get(key)) and budget < allowed:
                raise UserError(
                    f"trainer.{key}={budget} is less than {self.path} has spent already. Give "
                    f"{math.ceil(spent)} or more, or train in another --out."
                )

    def write_config(self, experiment: Experiment) -> None:
        write_text(self.config, experiment.to_yaml())
        if experiment.inputs:
            write_json(self.path / INPUTS, _StoredInputs(inputs=experiment.inputs).model_dump())
        keep_files(experiment.env.id, experiment.env.settings, self.path)
        for leftover in self.path.glob(f"{PARTIAL}*"):
            _remove(leftover)

    def inputs(self) -> Inputs:
        """Return the hashes of the files that the run reads. One of version 0.1.0 has none."""
        path = self.path / INPUTS
        return read_versioned(path, _StoredInputs).inputs if path.exists() else {}


def remove_others(checkpoint: Path) -> None:
    """Remove the checkpoints beside this one, and any that a killed process left unfinished."""
    for path in [*list_checkpoints(checkpoint.parent), *checkpoint.parent.glob(f"{PARTIAL}*")]:
        if path != checkpoint:
            _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
