"""The teacher that a student learns from: a given one, or one that is trained first."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import PositiveFloat

from simgym import ranks
from simgym.adapters.making import task_class
from simgym.batched import BatchedEnv
from simgym.config import Absolute, Config, OneOrMore, merge
from simgym.envloop import EnvLoop
from simgym.errors import errors_prefixed
from simgym.output.progress import say
from simgym.policies.fit import require_settings, same_files
from simgym.policies.stateful import SteppedModel
from simgym.registry import experiments, shipped_policies
from simgym.runs.experiment import Experiment
from simgym.runs.experiment_files import load_experiment
from simgym.runs.folder import RunFolder
from simgym.runs.loading import load_policy, open_trained
from simgym.training import TrainerSettings
from simgym.training.launch import run_experiment
from simgym.utils.arrays import Columns

FOLDER = "teacher"


class Recipe(Config):
    """How to train a teacher, in the run's folder `teacher/` and outside the student's budgets."""

    experiment: Annotated[str, Absolute(experiments, if_exists=True)]
    """The teacher's experiment, as a built-in name or a YAML file."""
    overrides: OneOrMore[str] = ()
    """The changes to it, as on the command line, such as `trainer.max_steps=1000000`."""
    shares: OneOrMore[str] = ()
    """The env settings that it takes from the student's experiment. With the humanoid's `motions`
    come `fps`, `up`, `window_seconds` and `scene`."""
    budget: PositiveFloat = 4.0
    """It trains for at most this many times the student's `max_steps`, and its `max_minutes`."""

    def experiment_for(self, student: Experiment, settings: TrainerSettings) -> Experiment:
        """Return the teacher's resolved experiment, given the student's and its `settings`."""
        with errors_prefixed("trainer.teacher_recipe"):
            own = load_experiment(self.experiment, self.overrides, student.seed)
        limits = own.trainer.settings
        minutes = filter(None, (limits["max_minutes"], settings.max_minutes))
        together = task.shared_with if (task := task_class(student.env.id)) else {}
        shared = {key for one in self.shares for key in (one, *together.get(one, ()))}
        changes = {
            "env": {key: value for key, value in student.env.settings.items() if key in shared},
            "trainer": {
                "max_steps": min(
                    limits["max_steps"], max(1, int(self.budget * settings.max_steps))
                ),
                "max_minutes": min(minutes, default=None),
                "video": limits["video"] and settings.video,
                "eval_episodes": limits["eval_episodes"] or settings.eval_episodes,
            },
        }
        return Experiment.parse(merge(own.model_dump(mode="json"), changes)).resolved()


def train_teacher(experiment: Experiment, run: Path, device: str) -> Path:
    """Train it in a folder of the student's run, unless that is done. Return the folder."""
    folder = RunFolder(run / FOLDER)
    if not ranks.gather(folder.evaluation.exists())[0]:
        say("The teacher trains first. To reuse one, give trainer.teacher.")
        run_experiment(experiment, folder, resume=True, device=device)
        ranks.wait()
    return folder.path


class Teacher:
    """A trained policy as DAgger's expert."""

    def __init__(self, source: str | Path, task: BatchedEnv, device: str) -> None:
        self.task = task
        with errors_prefixed("trainer.teacher"):
            place = shipped_policies().get(str(source), source)
            self.runner = open_trained(place, device=device) or load_policy(place)
            files = same_files(source, self.runner, task.settings)
            require_settings(source, self.runner, task.settings, [*files, *task.teacher_may_differ])
            task.demonstrate(self.runner)
        self.runner.reset()

    def __call__(self, loop: EnvLoop) -> Columns:
        self.runner.reset(loop.first)
        return {"action": self.task.demonstrate(self.runner)}

    def get_state(self) -> dict[str, Any]:
        """Return the state of a teacher that has one, with a row an env."""
        policy = self.runner.policy
        return policy.state if isinstance(policy, SteppedModel) else {}

    def set_state(self, state: dict[str, Any]) -> None:
        # This sizes the runner now. Its first action would do so too, and reset the state.
        self.runner.retire(np.zeros(self.task.num_envs, bool))
        for name, saved in state.items():
            self.get_state()[name].copy_(saved)
