"""The router trainer's first stage: DAgger, with the losses that shape the router."""

from typing import Any

import gymnasium as gym
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from simgym.config import Config
from simgym.dagger import Dataset, Expert, Record, collect, env_expert
from simgym.envloop import EnvLoop
from simgym.policies.layers import Normaliser
from simgym.policies.moe import Inputs
from simgym.policies.stateful import Tensors
from simgym.trainers.optim.soap import Soap
from simgym.training import Training
from simgym.utils.arrays import Array
from simgym.utils.spaces import shapes

from .losses import gumbel_choice, indecision, jensen_shannon, load_balance, masked_mean, shares_of
from .student import Student

_HUBER_WIDTH = 0.05
_WARM_UP_SHARE, _LAST_RATE_SHARE = 0.02, 0.02
_USAGE_MEMORY = 0.9


class Losses(Config):
    """The weight of each loss, beside an imitation loss of weight 1."""

    consistency: NonNegativeFloat = 1.0
    """Multiplies the next three."""
    adjacent: NonNegativeFloat = 2.0
    """The Jensen-Shannon divergence between the routing of adjacent steps."""
    jittered: NonNegativeFloat = 1.0
    """The same between the clean reference and the one that the env disturbed."""
    indecision: NonNegativeFloat = 0.02
    """Keeps the active experts well ahead of the rest."""
    balance: NonNegativeFloat = 0.05
    unseen: NonNegativeFloat = 0.02
    """Predicting the parts of the observation that the policy does not read."""

    def weights(self) -> dict[str, float]:
        parts = {
            "adjacent": self.adjacent,
            "jittered": self.jittered,
            "indecision": self.indecision,
        }
        others = {"imitation": 1.0, "balance": self.balance, "unseen": self.unseen}
        return {name: self.consistency * weight for name, weight in parts.items()} | others


class DistilSettings(Config):
    steps: NonNegativeInt = 10_000_000
    """Env steps of DAgger. The learning rates fall over them, and PPO takes over after them."""
    teacher_steps: NonNegativeInt = 100_000
    """Over this many steps, the share of envs that the teacher drives falls from 1 to 0."""
    kept_rollouts: PositiveInt = 2
    """How many of the latest rollouts the dataset holds."""
    batches: PositiveInt = 8
    """Gradient steps a rollout."""
    batch_segments: PositiveInt = 64
    learning_rate: PositiveFloat = 2e-3
    router_learning_rate: PositiveFloat = 1e-3
    """Of the router and the routed experts."""
    temperature: float = Field(default=0.3, gt=0)
    """Of the Gumbel-softmax."""
    losses: Losses = Losses()


class Distiller:
    def __init__(self, settings: DistilSettings, student: Student, loop: EnvLoop) -> None:
        self.settings, self.student, self.loop = settings, student, loop
        self.policy = policy = student.policy
        self.dataset = Dataset(settings.kept_rollouts * loop.env.num_envs)
        space = loop.env.single_observation_space
        assert isinstance(space, gym.spaces.Dict)
        self.unseen_keys = [key for key in shapes(space) if key not in policy.keys]
        unseen = sum(gym.spaces.flatdim(space[key]) for key in self.unseen_keys)
        self.extras = nn.Module()
        if unseen:
            self.extras.normaliser = self.normaliser = Normaliser(unseen)
            self.extras.guess = self.guess = nn.Linear(policy.settings.width, unseen)
        self.usage = torch.full((policy.settings.experts,), 1 / max(1, policy.settings.experts))
        self.extras.to(policy.device)

        # An expert sees a few rows of each batch, too few for SOAP's bases to repay their cost.
        named = dict(policy.named_parameters())
        sparse = [named.pop(k) for k in list(named) if k.startswith("router.") or ".experts." in k]
        dense = [*named.values(), *self.extras.parameters()]
        self.optimisers: list[torch.optim.Optimizer] = [Soap(dense, settings.learning_rate)]
        if sparse:
            self.optimisers.append(torch.optim.Adam(sparse, betas=(0.9, 0.99), fused=True))

    def update(
        self, teacher: Expert, steps: int, training: Training, max_norm: float
    ) -> tuple[Record, dict[str, float]]:
        """Collect a rollout and learn. Return the rollout, and the scalars to log."""
        settings = self.settings
        share = max(0.0, 1 - training.steps / max(1, settings.teacher_steps))
        rollout = self._collect(teacher, steps, share if settings.teacher_steps else 0.0)
        self.dataset.add(rollout)
        rate = self._set_learning_rates(training.steps + rollout["valid"].size / 2)
        weights, records = settings.losses.weights(), []
        device = self.policy.device
        for batch in self.dataset.batches(settings.batches, settings.batch_segments, device):
            terms = self._losses(batch)
            loss = torch.stack([weights.get(name, 0) * term for name, term in terms.items()]).sum()
            training.apply_gradients(loss, self.optimisers, max_norm)
            records.append(torch.stack(list(terms.values())).detach())
        means = dict(zip(terms, torch.stack(records).mean(0).tolist(), strict=True))
        scalars = {f"loss/{name}": value for name, value in means.items()}
        return rollout, scalars | {"dagger/teacher_share": share, "dagger/learning_rate": rate}

    @torch.no_grad()
    def _collect(self, teacher: Expert, steps: int, teacher_share: float) -> Record:
        student, loop = self.student, self.loop

        def learner(loop: EnvLoop) -> tuple[Array, Record]:
            flat = student.flatten(loop.observation)
            actions, record = student.act(flat, loop.first)
            record["inputs"] = flat
            if self.unseen_keys:
                record["unseen"] = student.flatten(loop.observation, self.unseen_keys)
            return actions.cpu().numpy(), {name: v.cpu().numpy() for name, v in record.items()}

        student.update_statistics(student.flatten(loop.observation))
        if self.unseen_keys:
            self.normaliser.update(student.flatten(loop.observation, self.unseen_keys))
        start = {"memory": student.memory().cpu().numpy(), "clean": env_expert(loop)["reference"]}
        return collect(loop, learner, teacher, steps, teacher_share) | start

    def _losses(self, batch: Tensors) -> Tensors:
        policy, valid = self.policy, batch["valid"]
        inputs = policy.standardise(*policy.split(batch["inputs"]))
        choice, terms = None, {}
        if policy.router:
            logits = policy.route(inputs)
            choice = gumbel_choice(logits, policy.settings.active, self.settings.temperature)
            terms = self._router_losses(logits.log_softmax(-1), inputs, batch)
        actions, hidden = self.student.replay(policy.features(inputs), choice, batch)
        errors = nn.functional.smooth_l1_loss(
            actions, batch["action"], reduction="none", beta=_HUBER_WIDTH
        )
        terms["imitation"] = masked_mean(errors.mean(-1), valid)
        if self.unseen_keys:
            errors = (self.guess(hidden) - self.normaliser(batch["unseen"])).square()
            terms["unseen"] = masked_mean(errors.mean(-1), valid)
        return terms

    def _router_losses(self, log_p: Tensor, inputs: Inputs, batch: Tensors) -> Tensors:
        policy, active = self.policy, self.policy.settings.active
        # The clean reference is kept for each segment's first step, which spares a second pass.
        clean = Inputs(policy.frame_normaliser(batch["clean"]), inputs.senses[:, 0])
        continues = batch["steps"][:, 1:] > 0
        # A batch holds few episodes, so use is judged over the last several batches.
        shares = shares_of(log_p.topk(active).indices, len(self.usage)).cpu()
        self.usage.lerp_(shares, 1 - _USAGE_MEMORY)
        probabilities = log_p.exp()
        return {
            "adjacent": masked_mean(jensen_shannon(log_p[:, 1:], log_p[:, :-1]), continues),
            "jittered": jensen_shannon(policy.route(clean).log_softmax(-1), log_p[:, 0]).mean(),
            "balance": load_balance(probabilities.flatten(0, 1), self.usage.to(log_p, copy=True)),
            "indecision": indecision(log_p, active).mean(),
            "entropy": -(probabilities * log_p).sum(-1).mean().detach(),
        }

    def _set_learning_rates(self, steps: float) -> float:
        settings, done = self.settings, steps / self.settings.steps
        factor = min(1.0, done / _WARM_UP_SHARE, max(_LAST_RATE_SHARE, 1.5 * (1 - done)))
        rates = settings.learning_rate, settings.router_learning_rate
        for optimiser, rate in zip(self.optimisers, rates, strict=False):
            optimiser.param_groups[0]["lr"] = factor * rate
        return factor * settings.learning_rate

    def get_state(self) -> dict[str, Any]:
        return {
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
            "extras": self.extras.state_dict(),
            "usage": self.usage,
            "dataset": self.dataset.get_state(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        self.extras.load_state_dict(state["extras"])
        self.usage = state["usage"]
        self.dataset.set_state(state["dataset"])
