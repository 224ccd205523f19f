"""Proximal policy optimisation with an asymmetric critic, for any vector env."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from simgym import ranks
from simgym.config import OneOrMore
from simgym.devices import torch_threads
from simgym.errors import UserError
from simgym.policies.layers import Normaliser, mlp
from simgym.policies.mlp import MlpPolicy
from simgym.policies.model import Model
from simgym.policies.symmetry import Pairing, SymmetricMlp, SymmetricNormaliser, pairings
from simgym.trainers.optim.soap import Soap
from simgym.training import Trainer, TrainerSettings, Training
from simgym.utils.arrays import Array
from simgym.utils.envs import AnyVectorEnv
from simgym.utils.spaces import shapes

from .rollout import Collector, Rollout, advantages
from .surrogate import adapted_rate, clipped_surrogate

_OPTIMISERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": partial(torch.optim.Adam, fused=True),
    "soap": Soap,
}


class PPOSettings(TrainerSettings):
    rollout_steps: int = Field(16, ge=2)
    """Steps of every env between updates."""
    epochs: PositiveInt = 3
    minibatches: PositiveInt = 4
    discount: float = Field(0.99, ge=0, le=1)
    gae_lambda: float = Field(0.95, ge=0, le=1)
    clip: PositiveFloat = 0.2
    entropy: NonNegativeFloat = 0.0
    """The weight of the entropy bonus."""
    optimiser: Literal["adam", "soap"] = "adam"
    """Of the policy and the critic. `soap` learns more from a step, at more cost."""
    learning_rate: PositiveFloat = 3e-4
    """The policy's first learning rate, which then adapts to `target_kl`."""
    target_kl: PositiveFloat | None = 0.03
    """How far an update should move the policy. Null keeps the learning rate fixed."""
    final_kl_share: float = Field(1.0, gt=0, le=1)
    """The share of `target_kl` that is left after `schedule_steps`."""
    schedule_steps: PositiveInt = 10_000_000
    critic_hidden: OneOrMore[PositiveInt] = (256, 128)
    critic_learning_rate: PositiveFloat = 1e-3
    max_gradient_norm: PositiveFloat = 1.0


class Critic(nn.Module):
    """Reads the policy's inputs and then every other part of the observation."""

    def __init__(
        self,
        policy_inputs: int,
        all_inputs: int,
        hidden: tuple[int, ...],
        pairing: Pairing | None = None,
    ) -> None:
        """With the `pairing` of all inputs, it gives a state and its mirror image one value."""
        super().__init__()
        self.returns = Normaliser(1)
        self.network: nn.Module
        if pairing:
            unseen = [(index - policy_inputs, sign) for index, sign in pairing[policy_inputs:]]
            self.normaliser: Normaliser = SymmetricNormaliser(unseen)
            self.network = SymmetricMlp(pairing, hidden, [(0, 1)], output_gain=0.1)
        else:
            self.normaliser = Normaliser(all_inputs - policy_inputs)
            self.network = mlp([all_inputs, *hidden, 1], output_gain=0.1)

    def value(self, inputs: Tensor) -> Tensor:
        # The network learns standardised returns, so one learning rate suits any reward scale.
        standard: Tensor = self.network(inputs)
        return (standard * self.returns.deviation + self.returns.mean).squeeze(-1)


class Batch(NamedTuple):
    """One row a transition."""

    inputs: Tensor
    means: Tensor
    noise: Tensor
    """The standard normal draws that turned the means into actions."""
    advantages: Tensor
    returns: Tensor


class PPO(Trainer):
    """PPO with an asymmetric critic, for any vector env with continuous actions."""

    Settings = PPOSettings
    data_parallel = True

    def __init__(self, settings: PPOSettings, env: AnyVectorEnv, model: Model, seed: int) -> None:
        if not isinstance(model, MlpPolicy):
            raise UserError(f"The ppo trainer trains the mlp policy, not {type(model).__name__}.")
        space = env.single_observation_space
        parts = space.values() if isinstance(space, gym.spaces.Dict) else [space]
        if not all(isinstance(part, gym.spaces.Box) for part in parts):
            raise UserError(f"The ppo trainer reads Box spaces and Dicts of them, not {space}.")
        self.settings, self.policy, self.device = settings, model, model.device
        others = [key for key in shapes(env.single_observation_space) if key not in model.keys]
        self.collector = Collector(env, model.keys + others, seed)
        width = self.collector.observation.shape[1]
        symmetric = model.settings.symmetric
        pairing = pairings(model.label_spec, model.keys + others)[0] if symmetric else None
        self.critic = Critic(model.input_size, width, settings.critic_hidden, pairing)
        self.critic.to(self.device)
        optimiser = _OPTIMISERS[settings.optimiser]
        self.policy_optimiser = optimiser(model.parameters(), settings.learning_rate)
        self.critic_optimiser = optimiser(self.critic.parameters(), settings.critic_learning_rate)
        self._update_normalisers(self._tensor(self.collector.observation))

    def run(self, training: Training) -> None:
        while training.running:
            rollout, means, noise = self._collect()
            batch = self._prepare(rollout, means, noise)
            scalars = self._update(batch, training)
            self._update_normalisers(self._tensor(rollout.observations[1:]).flatten(0, 1))
            training.advance(rollout.rewards.size, scalars | self.collector.log.drain())

    @torch.no_grad()
    def _collect(self) -> tuple[Rollout, Tensor, Tensor]:
        policy, std = self.policy, self.policy.log_std.exp()
        shape = (self.settings.rollout_steps, self.collector.env.num_envs, len(std))
        noise = torch.randn(shape).to(self.device)
        means: list[Tensor] = []

        def act(observations: Array) -> Array:
            inputs = policy.normaliser(self._tensor(observations[:, : policy.input_size]))
            means.append(policy.network(inputs))
            return policy.to_env((means[-1] + std * noise[len(means) - 1]).cpu().numpy())

        with torch_threads(1):
            return self.collector.collect(len(noise), act), torch.stack(means), noise

    @torch.no_grad()
    def _prepare(self, rollout: Rollout, means: Tensor, noise: Tensor) -> Batch:
        inputs = self._normalise(rollout.observations)
        values = self.critic.value(inputs)
        values, next_values = values[:-1], values[1:].clone()
        if finals := rollout.final_observations:
            final_values = self.critic.value(self._normalise(np.stack(list(finals.values()))))
            next_values[tuple(torch.tensor(list(finals)).T)] = final_values
        rewards, terminated, ended, valid = map(
            self._tensor, (rollout.rewards, rollout.terminated, rollout.ended, rollout.valid)
        )
        gains = advantages(
            rewards,
            values,
            next_values,
            terminated,
            ended,
            self.settings.discount,
            self.settings.gae_lambda,
        )[valid]
        returns = (gains + values[valid])[:, None]
        self.critic.returns.update(returns)
        gains = (gains - gains.mean()) / (gains.std(correction=0) + 1e-8)
        return Batch(
            inputs[:-1][valid], means[valid], noise[valid], gains, self.critic.returns(returns)
        )

    def _update(self, batch: Batch, training: Training) -> dict[str, float]:
        settings = self.settings
        old_log_std = self.policy.log_std.detach().clone()
        records = []
        for _ in range(settings.epochs):
            order = torch.randperm(len(batch.inputs)).to(self.device)
            for rows in ranks.in_step(order.chunk(settings.minibatches)):
                part = Batch(*(column.index_select(0, rows) for column in batch))
                policy_loss, kl = self._policy_loss(part, old_log_std)
                training.apply_gradients(
                    policy_loss, self.policy_optimiser, settings.max_gradient_norm
                )
                value_loss = nn.functional.mse_loss(self.critic.network(part.inputs), part.returns)
                training.apply_gradients(
                    value_loss, self.critic_optimiser, settings.max_gradient_norm
                )
                records.append(torch.stack([policy_loss.detach(), value_loss.detach(), kl]))
        policy_loss, value_loss, _ = torch.stack(records).mean(0)
        return {
            "ppo/policy_loss": float(policy_loss),
            "ppo/value_loss": float(value_loss),
            "ppo/kl": float(kl),
            "ppo/noise": float(self.policy.log_std.detach().exp().mean()),
            "ppo/learning_rate": self._adapt_learning_rate(ranks.mean(float(kl)), training.steps),
        }

    def _policy_loss(self, batch: Batch, old_log_std: Tensor) -> tuple[Tensor, Tensor]:
        """The clipped surrogate, and the KL divergence from the policy that collected `batch`."""
        policy, settings = self.policy, self.settings
        means = policy.network(batch.inputs[:, : policy.input_size])
        acted = batch.means, old_log_std, batch.noise, batch.advantages
        loss, kl = clipped_surrogate(means, policy.log_std, *acted, settings.clip)
        return loss - settings.entropy * policy.log_std.sum(), kl

    def _adapt_learning_rate(self, kl: float, steps: int) -> float:
        settings, (group,) = self.settings, self.policy_optimiser.param_groups
        if settings.target_kl is not None:
            elapsed = min(1.0, steps / settings.schedule_steps)
            target = settings.target_kl * (1 - (1 - settings.final_kl_share) * elapsed)
            group["lr"] = adapted_rate(group["lr"], kl, target)
        return float(group["lr"])

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _normalise(self, observations: Array) -> Tensor:
        seen, unseen = self._tensor(observations).tensor_split([self.policy.input_size], dim=-1)
        return torch.cat([self.policy.normaliser(seen), self.critic.normaliser(unseen)], dim=-1)

    def _update_normalisers(self, observations: Tensor) -> None:
        seen, unseen = observations.tensor_split([self.policy.input_size], dim=-1)
        self.policy.normaliser.update(seen)
        self.critic.normaliser.update(unseen)

    def _parts(self) -> dict[str, Any]:
        return {
            "critic": self.critic,
            "policy_optimiser": self.policy_optimiser,
            "critic_optimiser": self.critic_optimiser,
        }

    def get_state(self) -> dict[str, Any]:
        state = {name: part.state_dict() for name, part in self._parts().items()}
        return state | {"collector": self.collector.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.collector.set_state(state["collector"])
