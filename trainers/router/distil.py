"""The router trainer's first stage: DAgger, with the losses that shape the router."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from simgym.config import Config
from simgym.dagger import Dataset, Expert, collect, env_expert
from simgym.envloop import EnvLoop
from simgym.policies.imitation import Batch, ImitationHooks, Round, Update
from simgym.policies.layers import Normaliser
from simgym.policies.losses import Losses, masked_mean, smooth_l1
from simgym.policies.moe import MoePolicy
from simgym.utils.arrays import Array, Columns
from simgym.utils.envs import control_dt

from ..imitation.source import Source
from ..optim.schedules import Schedule, ScheduledOptimiser
from ..optim.soap import Soap
from ..ppo.rollout import Collector

_HUBER_WIDTH = 0.05
_RATES = Schedule(first=0, warm_up=0.02, decay_from=1 / 3, decay_until=1 - 0.02 / 1.5, last=0.02)


class LossWeights(Config):
    """The weight of each loss, beside a Huber loss of weight 1 on the teacher's action."""

    consistency: NonNegativeFloat = 1.0
    """Multiplies `adjacent`, `jittered` and `indecision`, so 0 turns router consistency off."""
    adjacent: NonNegativeFloat = 2.0
    """Weighs the Jensen-Shannon divergence between the router's probabilities at adjacent steps."""
    jittered: NonNegativeFloat = 1.0
    """Weighs the same divergence between the clean reference and the observed one, at each
    segment's first step. It needs `reference_noise` or `reference_dropout` in the env."""
    indecision: NonNegativeFloat = 0.02
    """Weighs the divergence from an even split between the active experts. Without it the router
    meets `adjacent` and `jittered` with flat probabilities, whose order still flickers."""
    balance: NonNegativeFloat = 0.05
    """Weighs the number of experts, times the sum of each one's recent share of the choices times
    its mean probability."""
    unseen: NonNegativeFloat = 0.02
    """Weighs the squared error of a prediction of the parts that the policy does not read, such as
    `privileged`, which teaches the history to stand in for them."""

    def by_loss(self) -> dict[str, float]:
        """Return the weight of each loss by its name, with `consistency` multiplied in."""
        weights = {"imitation": 1.0, **dict(self)}
        scaled = ("adjacent", "jittered", "indecision")
        return weights | {name: self.consistency * weights[name] for name in scaled}


class DistilSettings(Config):
    """The settings of the router trainer's DAgger stage."""

    steps: NonNegativeInt = 10_000_000
    """The env steps of DAgger, after which PPO takes over. The learning rates fall over them, so
    for a shorter run lower this with `max_steps`."""
    teacher_steps: NonNegativeInt = 100_000
    """Over this many env steps, the share of envs that the teacher drives falls from 1 to 0."""
    kept_rollouts: PositiveInt = 2
    """How many of the latest rollouts the dataset holds."""
    batches: PositiveInt = 8
    """How many gradient steps follow each rollout."""
    batch_segments: PositiveInt = 64
    """How many segments each gradient step learns from."""
    learning_rate: PositiveFloat = 2e-3
    """The peak learning rate of SOAP, which trains all but the router and the routed experts."""
    router_learning_rate: PositiveFloat = 1e-3
    """The peak learning rate of Adam, which trains the router and the routed experts."""
    temperature: float = Field(default=0.3, gt=0)
    """The temperature of the Gumbel-softmax that draws experts and their gates."""
    losses: LossWeights = LossWeights()
    """The weights of the losses."""


class Distiller(ImitationHooks, Source):
    """The source and the hooks with which the imitation loop teaches a student a teacher's actions.

    Its frames are segments [envs, steps, ...] of the student's own episodes, each with the
    attention's memory at its start. They are played in the envs of `collector`, which PPO goes on
    with.
    """

    teacher: Expert

    def __init__(
        self, settings: DistilSettings, student: MoePolicy, collector: Collector, steps: int
    ) -> None:
        super().__init__(student, settings, control_dt(collector.loop.env))
        self.student, self.collector, self.steps = student, collector, steps
        self.dataset = Dataset(settings.kept_rollouts * collector.loop.env.num_envs)
        self.heads = nn.ModuleDict()
        """What predicts the parts of the observation that the student does not read."""
        if unseen := collector.read().shape[1] - student.input_size:
            self.heads["normaliser"] = self.normaliser = Normaliser(unseen)
            self.heads["predictor"] = nn.Linear(student.settings.width, unseen)
        self.heads.to(student.device)
        experts = student.settings.experts
        self.usage = torch.full((experts,), 1 / max(1, experts))

        dense, sparse = student.split_sparse([*student.parameters(), *self.heads.parameters()])
        rate = settings.learning_rate
        self.optimisers = [ScheduledOptimiser(Soap(dense, rate), rate, _RATES)]
        if sparse:
            adam = torch.optim.Adam(sparse, betas=(0.9, 0.99), fused=True)
            self.optimisers.append(ScheduledOptimiser(adam, settings.router_learning_rate, _RATES))

    @torch.no_grad()
    def round(self, expert_share: float) -> tuple[Batch[Array], Array]:
        student, collector = self.student, self.collector

        def learner(loop: EnvLoop) -> tuple[Array, Columns]:
            inputs, unseen = collector.read().tensor_split([student.input_size], 1)
            mean, record = collector.advance(student.split_parts(inputs))
            record |= {"inputs": inputs, "steps": collector.state["steps"][:, 0] - 1}
            record |= {"unseen": unseen} if self.heads else {}
            return mean.cpu().numpy(), {name: v.cpu().numpy() for name, v in record.items()}

        student.update_statistics(student.split_parts(flat := collector.read()))
        if self.heads:
            self.normaliser.update(flat[:, student.input_size :])
        memory = torch.stack([torch.stack(one, 1) for one in student.past(collector.state)], 1)
        start = {"memory": memory.cpu().numpy(), "clean": env_expert(collector.loop)["reference"]}
        run = collect(collector.loop, learner, self.teacher, self.steps, expert_share) | start
        self.dataset.add(run)
        return Batch({}, run["action"], run["valid"], run), np.arange(run["valid"].size)

    def updates(self, data: Round) -> Iterator[Update]:
        settings, halfway = self.settings, len(data.rows) / 2
        share = _RATES.at((data.step - halfway) / settings.steps)
        data.scalars["dagger/learning_rate"] = share * settings.learning_rate
        device = self.student.device
        for batch in self.dataset.batches(settings.batches, settings.batch_segments, device):
            yield Update(Batch({}, batch["action"], batch["valid"], batch), frames_done=halfway)

    def compute_loss(self, batch: Batch[Tensor]) -> tuple[Tensor, Losses]:
        def average(errors: Tensor) -> Tensor:
            return masked_mean(errors.mean(-1), batch.valid)

        labels, temperature = batch.labels, self.settings.temperature
        actions, hidden, losses = self.student.distillation_pass(labels, temperature, self.usage)
        losses["imitation"] = average(smooth_l1(actions - batch.action, _HUBER_WIDTH))
        if self.heads:
            errors = self.heads["predictor"](hidden) - self.normaliser(labels["unseen"])
            losses["unseen"] = average(errors.square())
        weights = self.settings.losses.by_loss()
        total = torch.stack([weights.get(name, 0) * loss for name, loss in losses.items()]).sum()
        return total, {f"loss/{name}": loss for name, loss in losses.items()}

    def get_state(self) -> dict[str, Any]:
        return {
            "optimisers": [one.optimiser.state_dict() for one in self.optimisers],
            "extras": self.heads.state_dict(),
            "usage": self.usage,
            "dataset": self.dataset.get_state(),
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        for one, saved in zip(self.optimisers, state["optimisers"], strict=True):
            one.optimiser.load_state_dict(saved)
        self.heads.load_state_dict(state["extras"])
        self.usage = state["usage"]
        self.dataset.set_state(state["dataset"])
