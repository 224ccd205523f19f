"""Trains the mixture-of-experts tracker: DAgger on a teacher, and then PPO."""

from typing import Any, Self

from pydantic import Field, PositiveFloat, model_validator

from simgym.batched import BatchedEnv
from simgym.dagger import Record
from simgym.envloop import EnvLoop
from simgym.errors import UserError
from simgym.inputs.names import PolicyPath
from simgym.policies.model import Model
from simgym.policies.moe import MoePolicy
from simgym.runs.experiment import Experiment
from simgym.training import Trainer, TrainerSettings, Training
from simgym.utils.envs import AnyVectorEnv

from .distil import Distiller, DistilSettings
from .refine import Refiner, RefineSettings
from .routing_watch import RoutingWatch
from .student import Student
from .teacher import Recipe, Teacher, train_teacher


class RouterTrainerSettings(TrainerSettings):
    teacher: PolicyPath | None = None
    """A shipped policy, a run folder or a checkpoint to learn from."""
    teacher_recipe: Recipe | None = None
    """How to train a teacher first, if neither `teacher` nor `init_from` is given."""
    rollout_steps: int = Field(16, ge=2)
    """Steps of every env between updates, and so the length of a segment."""
    max_gradient_norm: PositiveFloat = 1.0
    dagger: DistilSettings = DistilSettings()
    ppo: RefineSettings = RefineSettings()

    @property
    def dagger_steps(self) -> int:
        """A trained policy with no teacher goes straight to PPO."""
        return 0 if self.init_from and not self.teacher else self.dagger.steps

    @model_validator(mode="after")
    def _have_a_teacher(self) -> Self:
        if self.dagger_steps and not (self.teacher or self.teacher_recipe):
            raise ValueError("give a teacher, a teacher_recipe, or an init_from to fine-tune")
        return self


class RouterTrainer(Trainer):
    """Distils a teacher into the moe policy by DAgger, and fine-tunes it with PPO."""

    Settings = RouterTrainerSettings
    data_parallel = True

    def __init__(
        self, settings: RouterTrainerSettings, env: AnyVectorEnv, model: Model, seed: int
    ) -> None:
        if not isinstance(model, MoePolicy):
            raise UserError(
                f"The router trainer trains the moe policy, not {type(model).__name__}."
            )
        assert isinstance(env.unwrapped, BatchedEnv)  # the policy has read its `label_spec`
        self.settings, self.task, self.device = settings, env.unwrapped, str(model.device)
        self.loop = EnvLoop(env, seed)
        self.student = Student(model, env.num_envs)
        self.distiller = Distiller(settings.dagger, self.student, self.loop)
        self.refiner = Refiner(settings.ppo, self.student, self.loop)
        self.watch = RoutingWatch(model.settings.experts, self.task.control_dt)
        self.teacher: Teacher | None = None
        if settings.teacher:
            self.teacher = Teacher(settings.teacher, self.task, self.device)

    def plan(self, experiment: Experiment) -> None:
        settings = self.settings
        if settings.teacher_recipe and settings.dagger_steps and not self.teacher:
            self.teacher_experiment = settings.teacher_recipe.experiment_for(experiment, settings)

    def prelude(self, training: Training) -> None:
        if training.steps < self.settings.dagger_steps and not self.teacher:
            folder = train_teacher(self.teacher_experiment, training.folder.path, self.device)
            self.teacher = Teacher(folder, self.task, self.device)

    def run(self, training: Training) -> None:
        settings = self.settings
        steps, max_norm = settings.rollout_steps, settings.max_gradient_norm
        while training.running:
            if self.teacher and training.steps < settings.dagger_steps:
                rollout, scalars = self.distiller.update(self.teacher, steps, training, max_norm)
            else:
                rollout, scalars = self.refiner.update(steps, training, max_norm)
            scalars |= self._watch_routing(rollout, training) | self.loop.log.drain()
            training.advance(rollout["steps"].size, scalars)

    def _watch_routing(self, rollout: Record, training: Training) -> dict[str, float]:
        if "experts" not in rollout:
            return {}
        probabilities = self.student.state["routing"].cpu().numpy()
        scalars = self.watch.add(rollout["experts"], rollout["steps"], probabilities)
        for tag, picture in self.watch.due_pictures().items():
            training.board.image(tag, picture, training.steps)
        return scalars

    def _parts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("loop", "student", "distiller", "refiner")}

    def get_state(self) -> dict[str, Any]:
        return {name: part.get_state() for name, part in self._parts().items()}

    def set_state(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.set_state(state[name])
