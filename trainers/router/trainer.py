"""Trains the mixture-of-experts tracker: DAgger on a teacher, and then PPO."""

import math
from typing import Any, Self, cast

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from simgym import ranks
from simgym.batched import BatchedEnv
from simgym.config import Config, OneOrMore
from simgym.errors import UserError
from simgym.inputs.names import PolicyPath
from simgym.policies.model import Model
from simgym.policies.moe import MoePolicy
from simgym.runs.experiment import Experiment
from simgym.training import Trainer, TrainerSettings, Training
from simgym.utils.arrays import Array
from simgym.utils.envs import AnyVectorEnv

from ..imitation.trainer import ImitationLoop
from ..optim.schedules import Schedule
from ..ppo.trainer import POLICY_OPTIMISERS, PPO, PPOSettings
from .distil import Distiller, DistilSettings
from .routing_watch import RoutingWatch
from .teacher import Recipe, Teacher, train_teacher

_FIRST_LEARNING_RATE = 2e-5
"""It is low, since a trained policy is easily spoiled. It then adapts to the KL target."""


class FineTuningSettings(Config):
    """The settings of the router trainer's PPO stage, which makes one pass with SOAP a rollout."""

    warm_up_steps: NonNegativeInt = 50_000
    """The first env steps of PPO, in which only the new critic learns."""
    initial_noise: PositiveFloat = 0.2
    """The exploration's first standard deviation, with the action range as [-1, 1]."""
    minibatches: PositiveInt = 8
    """How many gradient steps share out a rollout's segments."""
    discount: float = Field(default=0.97, ge=0, le=1)
    """The discount of a step, as for the trainer `ppo`."""
    gae_lambda: float = Field(default=0.9, ge=0, le=1)
    """The decay of advantage estimation, as for the trainer `ppo`."""
    clip: PositiveFloat = 0.4
    """The limit on an action's probability ratio, as for the trainer `ppo`."""
    target_kl: PositiveFloat = 0.08
    """How far an update should move the policy, in nats."""
    final_kl_share: float = Field(default=0.1, gt=0, le=1)
    """The share of `target_kl` that is left after `schedule_steps`."""
    schedule_steps: PositiveInt = 4_000_000
    """The env steps of PPO over which the target falls."""
    critic_hidden: OneOrMore[PositiveInt] = (256, 128)
    """The widths of the hidden layers of the critic, which reads `privileged` too."""
    critic_learning_rate: PositiveFloat = 2e-3
    """The critic's learning rate."""


class RouterTrainerSettings(TrainerSettings):
    """The settings of the trainer `router`."""

    teacher: PolicyPath | None = None
    """A shipped policy, a run folder or a checkpoint to learn from. It must have the same `robot`
    and `action_scale`."""
    teacher_recipe: Recipe | None = None
    """How to train a teacher first, if neither `teacher` nor `init_from` is given."""
    rollout_steps: int = Field(16, ge=2)
    """How many steps every env takes between updates. Gradients flow within such a segment, which
    attends to the cache as it was when the segment began."""
    max_gradient_norm: PositiveFloat = 1.0
    """Each gradient is scaled down to at most this norm."""
    dagger: DistilSettings = DistilSettings()
    """The first stage, which imitates the teacher."""
    ppo: FineTuningSettings = FineTuningSettings()
    """The second stage, which learns from the env's reward and leaves the router as it is."""

    def for_ppo(self) -> PPOSettings:
        """Return the settings with which the trainer `ppo` runs the second stage."""
        shared = self.model_dump(include={"rollout_steps", "max_gradient_norm"})
        fixed = {"epochs": 1, "optimiser": "soap", "learning_rate": _FIRST_LEARNING_RATE}
        return PPOSettings.parse(self.ppo.model_dump(exclude={"initial_noise"}) | shared | fixed)

    @property
    def dagger_steps(self) -> int:
        """The env steps of the first stage. A trained policy with no teacher has none."""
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
        if not hasattr(model, "distillation_pass"):
            raise UserError(
                f"The router trainer needs the routing losses of the moe policy, which "
                f"{type(model).__name__} lacks. Use trainer.name=ppo, or policy.name=moe."
            )
        if settings.dagger_steps and cast(MoePolicy, model).recall.size:
            raise UserError(
                "DAgger cannot teach a policy that has policy.averaged or policy.odometry_seconds. "
                "Leave out the teacher, or use the trainer world_model, as humanoid-general does."
            )
        assert isinstance(env.unwrapped, BatchedEnv)  # the policy has read its `label_spec`
        self.settings, self.task, self.device = settings, env.unwrapped, str(model.device)
        self.student = student = cast(MoePolicy, model)
        student.freeze_routing(True)
        self.ppo, self.ppo_steps = PPO(settings.for_ppo(), env, student, seed), 0
        self.ppo.log_std.detach().fill_(math.log(settings.ppo.initial_noise))
        self.distiller = Distiller(
            settings.dagger, student, self.ppo.collector, settings.rollout_steps
        )
        self.watch = RoutingWatch(student.settings.experts, self.task.control_dt)
        self.teacher: Teacher | None = None
        self._teacher_state: dict[str, Any] = {}
        """What a checkpoint holds of a teacher, which may be loaded only later, by `prelude`."""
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
        settings, teacher, loop = self.settings, self.teacher, self.ppo.collector.loop
        count, distiller = settings.rollout_steps * loop.env.num_envs, self.distiller
        guided, max_norm = settings.dagger.teacher_steps, settings.max_gradient_norm
        optimisers = dict.fromkeys(distiller.groups, distiller.optimisers)
        imitation = ImitationLoop(distiller, distiller, optimisers, settings.dagger.steps, max_norm)
        if teacher:
            teacher.set_state(self._teacher_state)
            distiller.teacher = teacher
        while training.running:
            if teacher and training.steps < settings.dagger_steps:
                self.student.freeze_routing(False)
                share = Schedule().at(training.steps / guided) if guided else 0.0
                data = imitation.round(training, share)
                segments, scalars = data.frames.labels, data.scalars
                scalars["dagger/teacher_share"] = share
                experts, first = segments.get("experts"), segments["steps"] == 0
            else:
                self.student.freeze_routing(True)
                rollout, scalars = self.ppo.update(training, self.ppo_steps)
                self.ppo_steps += ranks.count * count
                segments = {k: v.transpose(0, 1).cpu().numpy() for k, v in rollout.columns.items()}
                experts, first = segments.get("experts"), segments["first"]
            if experts is not None:
                scalars |= self._watch_routing(experts, first, training)
            training.advance(count, scalars | loop.log.drain())

    def _watch_routing(self, experts: Array, first: Array, training: Training) -> dict[str, float]:
        scalars = self.watch.add(experts, first, self.ppo.collector.state["routing"].cpu().numpy())
        for tag, picture in self.watch.due_pictures().items():
            training.board.image(tag, picture, training.steps)
        return scalars

    def get_state(self) -> dict[str, Any]:
        return {
            "distiller": self.distiller.get_state(),
            "ppo": self.ppo.get_state(),
            "ppo_steps": self.ppo_steps,
            "teacher": self.teacher.get_state() if self.teacher else {},
        }

    def set_state(self, state: dict[str, Any]) -> None:
        state = _migrated(state) if "refiner" in state else state
        self.distiller.set_state(state["distiller"])
        self.ppo.set_state(state["ppo"])
        self.ppo_steps, self._teacher_state = state["ppo_steps"], state["teacher"]


def _migrated(state: dict[str, Any]) -> dict[str, Any]:
    """Rearrange the state that version 0.1.0 stored."""
    old, names = state["refiner"], ("critic", "critic_optimiser", *POLICY_OPTIMISERS)
    ppo = dict(zip(names, old["parts"], strict=False))
    ppo |= {"collector": state["loop"], "actor_state": state["student"], "log_std": old["log_std"]}
    extras = {k.replace("guess.", "predictor."): v for k, v in state["distiller"]["extras"].items()}
    distiller = state["distiller"] | {"extras": extras}
    return {"distiller": distiller, "ppo": ppo, "ppo_steps": old["steps"], "teacher": {}}
