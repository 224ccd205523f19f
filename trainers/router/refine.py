"""The router trainer's second stage: PPO on the env's reward, with the router left as it is."""

import math
from typing import Any

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from simgym import ranks
from simgym.config import Config, OneOrMore
from simgym.dagger import Record
from simgym.devices import torch_threads
from simgym.envloop import EnvLoop
from simgym.policies.experts import Choice
from simgym.policies.stateful import Tensors
from simgym.trainers.optim.soap import Soap
from simgym.trainers.ppo.rollout import advantages
from simgym.trainers.ppo.surrogate import adapted_rate, clipped_surrogate
from simgym.trainers.ppo.trainer import Critic
from simgym.training import Training
from simgym.utils.spaces import shapes

from .student import Student

_FIRST_LEARNING_RATE = 2e-5
"""Low, since a trained policy is easily spoiled. It then adapts to the KL target."""


class RefineSettings(Config):
    warm_up_steps: NonNegativeInt = 50_000
    """The first steps, in which only the new critic learns."""
    initial_noise: PositiveFloat = 0.2
    """The exploration's first standard deviation."""
    minibatches: PositiveInt = 8
    discount: float = Field(default=0.97, ge=0, le=1)
    gae_lambda: float = Field(default=0.9, ge=0, le=1)
    clip: PositiveFloat = 0.4
    target_kl: PositiveFloat = 0.08
    """How far an update should move the policy."""
    final_kl_share: float = Field(default=0.1, gt=0, le=1)
    """The share of `target_kl` that is left after `schedule_steps` of PPO."""
    schedule_steps: PositiveInt = 4_000_000
    critic_hidden: OneOrMore[PositiveInt] = (256, 128)
    critic_learning_rate: PositiveFloat = 2e-3


class Refiner:
    def __init__(self, settings: RefineSettings, student: Student, loop: EnvLoop) -> None:
        self.settings, self.student, self.loop = settings, student, loop
        self.policy = policy = student.policy
        others = [
            key for key in shapes(loop.env.single_observation_space) if key not in policy.keys
        ]
        self.keys = policy.keys + others
        unseen = student.flatten(loop.observation, self.keys).shape[1] - policy.input_size
        self.critic = Critic(
            policy.feature_size, policy.feature_size + unseen, settings.critic_hidden
        ).to(policy.device)
        self.critic_optimiser = Soap(self.critic.parameters(), settings.critic_learning_rate)
        # The blends stay too, so a rollout's features are worked out once.
        named = {
            name: weights
            for name, weights in policy.named_parameters()
            if not name.startswith(("router.", "blends"))
        }
        actions = policy.head.out_features
        log_std = torch.full((actions,), math.log(settings.initial_noise), device=policy.device)
        named["log_std"] = self.log_std = nn.Parameter(log_std)
        sparse = [named.pop(name) for name in list(named) if ".experts." in name]
        self.optimisers: list[torch.optim.Optimizer] = [Soap(named.values(), _FIRST_LEARNING_RATE)]
        if sparse:
            self.optimisers.append(torch.optim.Adam(sparse, _FIRST_LEARNING_RATE, fused=True))
        self.steps = 0

    def update(
        self, steps: int, training: Training, max_norm: float
    ) -> tuple[Record, dict[str, float]]:
        """Collect a rollout and learn. Return the rollout's routing, and the scalars to log."""
        settings = self.settings
        segments = self._collect(steps)
        old_log_std = self.log_std.detach().clone()
        scalars = {}
        parts = torch.randperm(len(segments["valid"])).chunk(settings.minibatches)
        for rows in ranks.in_step([rows for rows in parts if segments["valid"][rows].any()]):
            batch = {name: column[rows] for name, column in segments.items()}
            valid = batch["valid"]
            guesses = self.critic.network(batch["inputs"][valid])
            value_loss = nn.functional.mse_loss(guesses, batch["returns"][valid])
            training.apply_gradients(value_loss, self.critic_optimiser, max_norm)
            scalars["ppo/value_loss"] = value_loss.item()
            if self.steps >= settings.warm_up_steps:
                loss, kl = self._policy_loss(batch, old_log_std)
                training.apply_gradients(loss, self.optimisers, max_norm)
                scalars |= {"ppo/policy_loss": loss.item(), "ppo/kl": kl.item()}
        if "ppo/kl" in scalars:
            scalars["ppo/learning_rate"] = self._adapt_learning_rate(ranks.mean(scalars["ppo/kl"]))
        self.steps += ranks.count * segments["valid"].numel()
        routing: Record = {
            k: segments[k].cpu().numpy() for k in ("steps", "experts") if k in segments
        }
        return routing, scalars | {"ppo/noise": self.log_std.exp().mean().item()}

    @torch.no_grad()
    def _collect(self, steps: int) -> Tensors:
        """Segments [envs, steps, ...] with their advantages and standardised returns."""
        student, loop, policy = self.student, self.loop, self.policy
        memory, std = student.memory(), self.log_std.exp()
        noise = torch.randn(steps, loop.env.num_envs, len(std)).to(policy.device)
        flats, records, outcomes = [student.flatten(loop.observation, self.keys)], [], []
        with torch_threads(1):
            for draw in noise:
                means, record = student.act(flats[-1][:, : policy.input_size], loop.first)
                outcomes.append(loop.step((means + std * draw).cpu().numpy())[:4])
                records.append(record | {"means": means, "noise": draw})
                flats.append(student.flatten(loop.observation, self.keys))
        rewards, terminated, ended, valid = (
            torch.from_numpy(np.stack(column)).to(policy.device)
            for column in zip(*outcomes, strict=True)
        )
        inputs = torch.stack([self._critic_inputs(flat) for flat in flats])
        values = self.critic.value(inputs)
        rates = self.settings.discount, self.settings.gae_lambda
        gains = advantages(rewards.float(), values[:-1], values[1:], terminated, ended, *rates)
        returns = (gains + values[:-1])[..., None]
        self.critic.returns.update(returns[valid])
        self.critic.normaliser.update(flats[-1][:, policy.input_size :])
        columns = {name: torch.stack([one[name] for one in records]) for name in records[0]} | {
            "inputs": inputs[:-1],
            "valid": valid,
            "returns": self.critic.returns(returns),
            "advantages": (gains - gains[valid].mean()) / (gains[valid].std(correction=0) + 1e-8),
        }
        return {name: column.transpose(0, 1) for name, column in columns.items()} | {
            "memory": memory
        }

    def _critic_inputs(self, flat: Tensor) -> Tensor:
        """The policy's features, and then what it does not see."""
        policy = self.policy
        seen, unseen = flat.tensor_split([policy.input_size], 1)
        features = policy.features(policy.standardise(*policy.split(seen)))
        return torch.cat([features, self.critic.normaliser(unseen)], 1)

    def _policy_loss(self, batch: Tensors, old_log_std: Tensor) -> tuple[Tensor, Tensor]:
        choice = Choice(batch["experts"], batch["gates"]) if self.policy.router else None
        features, valid = batch["inputs"][..., : self.policy.feature_size], batch["valid"]
        means, _ = self.student.replay(features, choice, batch)
        old_means, noise, gains = (batch[name][valid] for name in ("means", "noise", "advantages"))
        log_std, clip = self.log_std, self.settings.clip
        return clipped_surrogate(means[valid], log_std, old_means, old_log_std, noise, gains, clip)

    def _adapt_learning_rate(self, kl: float) -> float:
        settings = self.settings
        elapsed = min(1.0, self.steps / settings.schedule_steps)
        target = settings.target_kl * (1 - (1 - settings.final_kl_share) * elapsed)
        rate = adapted_rate(self.optimisers[0].param_groups[0]["lr"], kl, target)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = rate
        return rate

    def _parts(self) -> list[Any]:
        return [self.critic, self.critic_optimiser, *self.optimisers]

    def get_state(self) -> dict[str, Any]:
        parts = [part.state_dict() for part in self._parts()]
        return {"parts": parts, "steps": self.steps, "log_std": self.log_std.detach()}

    def set_state(self, state: dict[str, Any]) -> None:
        for part, saved in zip(self._parts(), state["parts"], strict=True):
            part.load_state_dict(saved)
        self.steps = state["steps"]
        self.log_std.detach().copy_(state["log_std"])
