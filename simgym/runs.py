"""Run folders."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from simgym.checkpoints import Checkpoint, checkpoint_name, list_checkpoints
from simgym.errors import UserError
from simgym.experiment import Experiment, load_experiment
from simgym.files import check_writable, numbered_paths, write_text

ROOT = Path("runs")
MAY_CHANGE_ON_RESUME = {
    "env.num_threads",
    "env.render_size",
    "trainer.checkpoint_seconds",
    "trainer.eval_episodes",
    "trainer.eval_steps",
    "trainer.max_minutes",
    "trainer.max_steps",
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

    def require_unused(self) -> None:
        if self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
            raise UserError(
                f"{self.path} already exists. Choose another --out, or pass --resume to "
                "continue the run in it."
            )
        check_writable(self.config)

    def resume_point(self, experiment: Experiment) -> Checkpoint | None:
        """The checkpoint to go on from, or `None` if the run stopped before its first."""
        if not self.config.is_file():
            raise UserError(f"{self.path} holds no run to resume. Check --out, or drop --resume.")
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
        """Keep the last, and remove any that a killed process left unfinished."""
        folder = self.path / "checkpoints"
        for path in [*list_checkpoints(folder)[:-1], *folder.glob(".partial-*")]:
            shutil.rmtree(path)
