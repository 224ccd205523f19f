"""Proximal policy optimisation with an asymmetric critic, for any actor and any vector env."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from simgym import ranks
from simgym.config import OneOrMore
from simgym.errors import UserError
from simgym.policies.actor import Actor, Replayed, unrolled
from simgym.policies.layers import Normaliser, mlp
from simgym.policies.losses import Losses, means
from simgym.policies.model import Model
from simgym.policies.stateful import Tensors
from simgym.policies.symmetry import Pairing, SymmetricMlp, SymmetricNormaliser, pairings
from simgym.training import Trainer, TrainerSettings, Training
from simgym.utils.envs import AnyVectorEnv

from ..optim.schedules import Schedule
from ..optim.soap import Soap
from .rollout import Collector, Rollout, advantages
from .surrogate import adapted_rate, clipped_surrogate

_OPTIMISERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": partial(torch.optim.Adam, fused=True),
    "soap": Soap,
}
POLICY_OPTIMISERS = ("policy_optimiser", "sparse_optimiser")
"""Their names in the trainer's state."""


class PPOSettings(TrainerSettings):
    """The settings of the trainer `ppo`."""

    rollout_steps: int = Field(16, ge=2)
    """How many steps every env takes between updates. For a policy with a state, it is also the
    length of the segments through which gradients flow."""
    epochs: PositiveInt = 3
    """How many passes an update makes over a rollout."""
    minibatches: PositiveInt = 4
    """How many gradient steps a pass takes. They share out the rollout's steps, or its segments."""
    discount: float = Field(0.99, ge=0, le=1)
    """The factor by which a reward counts less for each step that it lies ahead."""
    gae_lambda: float = Field(0.95, ge=0, le=1)
    """The decay of generalised advantage estimation. Lower values rely more on the critic."""
    clip: PositiveFloat = 0.2
    """How far an action's probability ratio may depart from 1 before its gradient stops."""
    entropy: NonNegativeFloat = 0.0
    """The weight of the entropy bonus."""
    optimiser: Literal["adam", "soap"] = "adam"
    """The optimiser of the policy and the critic. `soap` is Adam in the eigenbasis of each weight
    matrix's gradients. It suits strongly correlated inputs, such as the humanoid's, and its cost
    grows with the cube of a layer's width."""
    learning_rate: PositiveFloat = 3e-4
    """The policy's first learning rate. After each update it adapts toward `target_kl`."""
    target_kl: PositiveFloat | None = 0.03
    """How far an update should move the policy, in nats. Null keeps the learning rate fixed."""
    final_kl_share: float = Field(1.0, gt=0, le=1)
    """The share of `target_kl` that is left after `schedule_steps`."""
    schedule_steps: PositiveInt = 10_000_000
    """The env steps over which the target falls linearly to `final_kl_share` of itself."""
    warm_up_steps: NonNegativeInt = 0
    """The first env steps, in which only the critic learns. They protect a trained policy."""
    critic_hidden: OneOrMore[PositiveInt] = (256, 128)
    """The widths of the critic's hidden layers."""
    critic_learning_rate: PositiveFloat = 1e-3
    """The critic's learning rate, which stays fixed."""
    max_gradient_norm: PositiveFloat = 1.0
    """The policy's gradient and the critic's are each scaled down to at most this norm."""


class Critic(nn.Module):
    """Estimates returns from the actor's features and every other part of the observation."""

    def __init__(
        self, features: int, others: int, hidden: tuple[int, ...], pairing: Pairing | None
    ) -> None:
        """With the `pairing` of all inputs, it gives a state and its mirror image one value."""
        super().__init__()
        self.features, self.returns = features, Normaliser(1)
        self.network: nn.Module
        if pairing:
            unseen = [(index - features, sign) for index, sign in pairing[features:]]
            self.normaliser: Normaliser = SymmetricNormaliser(unseen)
            self.network = SymmetricMlp(pairing, hidden, [(0, 1)], output_gain=0.1)
        else:
            self.normaliser = Normaliser(others)
            self.network = mlp([features + others, *hidden, 1], output_gain=0.1)

    def value(self, inputs: Tensor) -> Tensor:
        """Return the values [...] of standardised `inputs` [..., features + others]."""
        # The network learns standardised returns, so one learning rate suits any reward scale.
        standard: Tensor = self.network(inputs)
        return (standard * self.returns.deviation + self.returns.mean).squeeze(-1)


class PPO(Trainer):
    """PPO with an asymmetric critic, for any vector env with continuous actions."""

    Settings = PPOSettings
    data_parallel = True

    def __init__(self, settings: PPOSettings, env: AnyVectorEnv, model: Model, seed: int) -> None:
        if not isinstance(model, Actor):
            raise UserError(
                "The ppo trainer trains mlp, moe and any other `simgym.policies.actor.Actor`, "
                f"but {type(model).__name__} is none. Change policy.name or trainer.name."
            )
        self.settings, self.actor = settings, model
        self.collector = collector = Collector(model, env, seed)
        flat = collector.read()
        _require_answers(model, model.split_parts(flat), len(flat))
        pairing = pairings(model.label_spec, collector.keys)[0] if model.symmetric else None
        sizes = collector.features(flat).shape[1], flat.shape[1] - model.input_size
        self.critic = Critic(*sizes, settings.critic_hidden, pairing).to(model.device)

        learned = [weights for weights in model.parameters() if weights.requires_grad]
        if (log_std := model.log_std) is None:
            log_std = model.new_log_std(model.settings.initial_noise, model.device)
            learned.append(log_std)
        self.log_std = log_std
        optimiser = _OPTIMISERS[settings.optimiser]
        dense, sparse = model.split_sparse(learned)
        self.optimisers = [optimiser(dense, settings.learning_rate)]
        self.optimisers += [_OPTIMISERS["adam"](sparse, settings.learning_rate)] if sparse else []
        self.critic_optimiser = optimiser(self.critic.parameters(), settings.critic_learning_rate)
        self._update_statistics(flat)

    def run(self, training: Training) -> None:
        while training.running:
            rollout, scalars = self.update(training, training.steps)
            training.advance(rollout.outcomes[0].numel(), scalars | self.collector.loop.log.drain())

    def update(self, training: Training, steps: int) -> tuple[Rollout, dict[str, float]]:
        """Collect a rollout and learn from it, after `steps` env steps of PPO on all ranks.
        Return the rollout, and the scalars to log."""
        rollout = self.collector.collect(self.settings.rollout_steps, self.log_std.detach().exp())
        warm = steps >= self.settings.warm_up_steps
        logs = list(self._learn(training, self._prepare(rollout), rollout.state, warm))
        scalars = means(logs) | {"ppo/noise": float(self.log_std.detach().exp().mean())}
        if warm:
            scalars["ppo/kl"] = kl = float(logs[-1]["ppo/kl"])
            scalars["ppo/learning_rate"] = self._adapt_learning_rate(ranks.mean(kl), steps)
        self._update_statistics(rollout.observations[1:].flatten(0, 1))
        return rollout, scalars

    @torch.no_grad()
    def _prepare(self, rollout: Rollout) -> Tensors:
        """Return columns [steps, envs, ...], with standardised advantages and returns."""
        critic, (rewards, terminated, ended, valid) = self.critic, rollout.outcomes
        inputs = self._critic_inputs(rollout.features, rollout.observations)
        values = critic.value(inputs)
        values, next_values = values[:-1], values[1:].clone()
        if finals := rollout.final_observations:
            flat = torch.cat(list(finals.values()))
            final_values = critic.value(self._critic_inputs(self.collector.features(flat), flat))
            next_values[tuple(torch.tensor(list(finals)).T)] = final_values
        rates = self.settings.discount, self.settings.gae_lambda
        estimates = advantages(rewards, values, next_values, terminated, ended, *rates)
        returns, kept = (estimates + values)[..., None], estimates[valid]
        critic.returns.update(returns[valid])
        return rollout.columns | {
            "observations": rollout.observations[:-1],
            "inputs": inputs[:-1],
            "valid": valid,
            "advantages": (estimates - kept.mean()) / (kept.std(correction=0) + 1e-8),
            "returns": critic.returns(returns),
        }

    def _minibatches(self, columns: Tensors, state: Tensors) -> Iterator[tuple[Tensors, Tensors]]:
        """Shuffle whole segments [envs, steps, ...] with their states, or else the valid steps."""
        axes, valid = self.actor.batch_axes, columns["valid"]
        if self.actor.learns_from_segments:
            columns = {name: column.transpose(0, 1) for name, column in columns.items()}
            usable = valid.any(0).nonzero()[:, 0]
        else:
            columns = {name: column.flatten(0, 1) for name, column in columns.items()}
            usable = valid.flatten().nonzero()[:, 0]
        for _ in range(self.settings.epochs):
            order = usable[torch.randperm(len(usable))]
            for rows in ranks.in_step(order.chunk(self.settings.minibatches)):
                batch = {name: column.index_select(0, rows) for name, column in columns.items()}
                yield batch, {k: v.index_select(axes[k], rows) for k, v in state.items()}

    def _learn(
        self, training: Training, columns: Tensors, start: Tensors, warm: bool
    ) -> Iterator[Losses]:
        old_log_std, max_norm = self.log_std.detach().clone(), self.settings.max_gradient_norm
        for batch, state in self._minibatches(columns, start):
            valid = batch["valid"] if self.actor.learns_from_segments else slice(None)
            predicted = self.critic.network(batch["inputs"][valid])
            value_loss = nn.functional.mse_loss(predicted, batch["returns"][valid])
            training.apply_gradients(value_loss, self.critic_optimiser, max_norm)
            yield {"ppo/value_loss": value_loss.detach()}
            if warm:
                loss, logs = self._policy_loss(batch, state, valid, old_log_std)
                training.apply_gradients(loss, self.optimisers, max_norm)
                yield {tag: value.detach() for tag, value in logs.items()}

    def _policy_loss(
        self, batch: Tensors, state: Tensors, valid: Tensor | slice, old_log_std: Tensor
    ) -> tuple[Tensor, Losses]:
        """Return the clipped surrogate plus the actor's own losses, and the values to log."""
        actor, settings = self.actor, self.settings
        features = batch["inputs"][..., : self.critic.features]
        obs = Replayed(actor.split_parts(batch["observations"]), batch | {"features": features})
        if actor.learns_from_segments:
            new_means, further = unrolled(actor.unroll(obs, state, batch["first"]))
        else:
            new_means, further = actor.action_mean(obs, state)[0], {}
        old_means, noise, estimates = (batch[k][valid] for k in ("means", "noise", "advantages"))
        loss, kl = clipped_surrogate(
            new_means[valid], self.log_std, old_means, old_log_std, noise, estimates, settings.clip
        )
        loss = loss - settings.entropy * self.log_std.sum()
        logs = {f"loss/{name}": value for name, value in further.items()}
        return sum(further.values(), loss), logs | {"ppo/policy_loss": loss, "ppo/kl": kl}

    def _adapt_learning_rate(self, kl: float, steps: int) -> float:
        settings, rate = self.settings, float(self.optimisers[0].param_groups[0]["lr"])
        if settings.target_kl is not None:
            share = Schedule(last=settings.final_kl_share).at(steps / settings.schedule_steps)
            rate = adapted_rate(rate, kl, share * settings.target_kl)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = rate
        return rate

    def _critic_inputs(self, features: Tensor, flat: Tensor) -> Tensor:
        return torch.cat([features, self.critic.normaliser(flat[..., self.actor.input_size :])], -1)

    def _update_statistics(self, flat: Tensor) -> None:
        self.actor.update_statistics(self.actor.split_parts(flat))
        self.critic.normaliser.update(flat[:, self.actor.input_size :])

    def _parts(self) -> dict[str, Any]:
        parts = {"critic": self.critic, "critic_optimiser": self.critic_optimiser}
        return parts | dict(zip(POLICY_OPTIMISERS, self.optimisers, strict=False))

    def get_state(self) -> dict[str, Any]:
        state = {name: part.state_dict() for name, part in self._parts().items()}
        return state | self.collector.get_state() | {"log_std": self.log_std.detach()}

    def set_state(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.collector.set_state(state)
        if self.actor.log_std is None:
            self.log_std.detach().copy_(state["log_std"])


@torch.no_grad()
def _require_answers(actor: Actor, obs: Tensors, batch: int) -> None:
    """Refuse an `action_mean` of the wrong shapes, which broadcasting would otherwise hide."""

    def describe(answer: Any) -> Any:
        if isinstance(answer, Mapping):
            return {name: describe(part) for name, part in answer.items()}
        if isinstance(answer, tuple | list):
            return tuple(map(describe, answer))
        return list(answer.shape) if isinstance(answer, Tensor) else answer

    wanted = [batch, actor.action_size], describe(state := actor.new_state(batch))
    if (given := describe(actor.action_mean(obs, state))) != wanted:
        raise UserError(
            f"{type(actor).__name__}.action_mean returned the shapes {given!s:.300}. It must "
            f"return the mean and a state like that of `empty_state`: {wanted}."
        )
