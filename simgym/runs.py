"""Run folders."""

import json
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from simgym.checkpoints import SCORES, Checkpoint, checkpoint_name, list_checkpoints
from simgym.errors import UserError
from simgym.experiment import Experiment, load_experiment
from simgym.files import LOCK, locked, numbered_paths, require_empty, write_text

ROOT = Path("runs")
MAY_CHANGE_ON_RESUME = {
    "env.num_threads",
    "env.render_size",
    "trainer.checkpoint_seconds",
    "trainer.eval_episodes",
    "trainer.eval_steps",
    "trainer.max_minutes",
    "trainer.max_steps",
    "trainer.stop_at_success",
    "trainer.video",
}


@dataclass(frozen=True)
class RunFolder:
    """Holds `config.yaml`, TensorBoard events, `checkpoints/`, `eval.json` and `video.mp4`."""

    path: Path

    @classmethod
    def default(cls, experiment: Path, resume: bool) -> Self:
        """The first unused of `runs/name`, `runs/name-2` and so on, or the last used to resume.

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
        return self.path / "config.yaml"

    @property
    def evaluation(self) -> Path:
        return self.path / "eval.json"

    @property
    def video(self) -> Path:
        return self.path / "video.mp4"

    def checkpoint_path(self, steps: int) -> Path:
        return self.path / "checkpoints" / checkpoint_name(steps)

    @property
    def best(self) -> Path:
        """Holds the checkpoint that scored best, and is itself valid as a policy."""
        return self.path / "checkpoints" / "best"

    def is_best(self, scores: Mapping[str, Any]) -> bool:
        """Whether `scores` beat those of the best checkpoint: by success, and then by return."""

        def rank(scores: Mapping[str, Any]) -> tuple[float, float]:
            return scores["success_rate"] or 0.0, scores["mean_return"]

        files = [path / SCORES for path in list_checkpoints(self.best)]
        return all(rank(scores) > rank(json.loads(f.read_text())) for f in files if f.exists())

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.path, "training")

    def require_free(self) -> None:
        if (self.path / LOCK).is_file():
            with self.lock():
                pass

    def require_unused(self) -> None:
        remedy = "Choose another --out, or pass --resume to continue the run in it."
        require_empty(self.path, remedy)

    def require_run(self) -> None:
        if not self.config.is_file():
            raise UserError(f"{self.path} holds no run to resume. Check --out, or drop --resume.")

    def resume_point(self, experiment: Experiment) -> Checkpoint | None:
        """The checkpoint to go on from, or `None` if the run stopped before its first."""
        changed = set(load_experiment(str(self.config)).differences(experiment))
        if changed := changed - MAY_CHANGE_ON_RESUME:
            raise UserError(
                f"{self.path} was trained with other values of {', '.join(sorted(changed))}. "
                f"To resume it as it was, give {self.config} as the experiment."
            )
        found = list_checkpoints(self.path / "checkpoints")
        return Checkpoint.find(found[-1]) if found else None

    def write_config(self, experiment: Experiment) -> None:
        write_text(self.config, experiment.to_yaml())

    def drop_old_checkpoints(self) -> None:
        folder = self.path / "checkpoints"
        _keep_only(list_checkpoints(folder)[-1:], folder)

    def drop_beaten_checkpoints(self, best: Path) -> None:
        _keep_only([best], self.best)


def _keep_only(kept: list[Path], folder: Path) -> None:
    """Remove the other checkpoints, and any that a killed process left unfinished."""
    for path in [*list_checkpoints(folder), *folder.glob(".partial-*")]:
        if path not in kept:
            shutil.rmtree(path)
