"""Rollouts of a policy through the learned model, and what their gradients teach."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor

from simgym.batched.differentiable import View
from simgym.policies.actor import Actor
from simgym.policies.stateful import Tensors

from .critic import Critic
from .dynamics import Dynamics
from .replay import Runs
from .settings import WorldModelSettings

_LONGEST_GRADIENT, _LONGEST_STEP = 10.0, 4.0
"""No rollout's gradient on an action is longer than the first times the batch's median, as it goes
back through the policy. No target is further from its action than the second times the median."""
_LARGEST_CUE = 10.0
_LEAST_WEIGHT = 0.02
"""A state's slope is its gradient over its weight in the return, which is at least this."""


class Imagined(NamedTuple):
    """A batch of rollouts, step by step. There is one more state and view than of the others."""

    states: list[Tensor]
    views: list[View]
    memories: list[Tensors]
    """The actor's states, with a row for each rollout."""
    means: list[Tensor]
    """The policy's outputs, before they are clipped."""


class PolicyLesson(NamedTuple):
    """Better actions than the policy took. Each tensor is [rollouts, steps, ...]."""

    observations: Tensors
    memories: Tensors
    labels: Tensors
    targets: Tensor

    @classmethod
    def of(cls, imagined: Imagined, steps: Tensor | float = 0) -> "PolicyLesson":
        """Teach the actions that were taken, each moved by `steps`."""
        views = imagined.views[:-1]
        seen = [one.observation for one in views], imagined.memories, [one.labels for one in views]
        obs, memories, labels = (
            {k: torch.stack([one[k].detach() for one in rows], 1) for k in rows[0]} for rows in seen
        )
        return cls(obs, memories, labels, torch.stack(imagined.means, 1).detach() + steps)

    def beside(self, other: "PolicyLesson") -> "PolicyLesson":
        """Return one lesson with the rollouts of both."""
        obs, memories, labels = (
            {name: torch.cat([part, theirs[name]]) for name, part in own.items()}
            for own, theirs in zip(self[:3], other[:3], strict=True)
        )
        return PolicyLesson(obs, memories, labels, torch.cat([self.targets, other.targets]))

    def split(self, count: int) -> list["PolicyLesson"]:
        """Deal the rollouts out into `count` lessons."""

        def some(parts: Tensors, first: int) -> Tensors:
            return {name: part[first::count] for name, part in parts.items()}

        obs, memories, labels, targets = self
        return [
            PolicyLesson(some(obs, n), some(memories, n), some(labels, n), targets[n::count])
            for n in range(count)
        ]


class CriticLesson(NamedTuple):
    """What the critic should have said. Each tensor is [steps, rollouts, ...]."""

    cues: Tensor
    returns: Tensor
    slopes: Tensor


def cues_of(view: View) -> Tensor:
    """Return what the critic reads."""
    return (view.features if view.cues is None else view.cues).detach()


def imagine(
    actor: Actor, model: Dynamics, starts: Runs, steps: int, noise: float, random: Generator
) -> Imagined:
    """Run `actor` from the first states of `starts`, with `noise` on the model's outputs."""
    task, state = model.task, starts.states[0].clone().requires_grad_()
    memory = {name: part.movedim(0, actor.batch_axes[name]) for name, part in starts.memory.items()}
    found = Imagined([state], [view := task.view(state, random)], [], [])
    draws = torch.randn(steps, len(state), task.change_size, generator=random).mul_(noise)
    for draw in draws.to(state.device):
        found.memories.append(actor.batch_first(memory))
        mean, memory = actor.action_mean(view.observation, dict(memory))
        if mean.requires_grad:
            mean.register_hook(_tame)
        action = mean.clamp(-1, 1)
        state = task.advance(state, action, model(view.features, action) + draw, random)
        found.means.append(mean)
        found.states.append(state)
        found.views.append(view := task.view(state, random))
    return found


def _tame(gradient: Tensor, longest: float = _LONGEST_GRADIENT) -> Tensor:
    """A few rollouts near a fall or an impact would otherwise drown all the others."""
    lengths = gradient.nan_to_num(0, 0, 0).square_().sum(1, keepdim=True).sqrt_()
    shares = (longest * lengths.median() / (lengths + 1e-20)).clamp_(max=1)
    return (gradient * shares).nan_to_num_(0, 0, 0)


def lambda_returns(
    rewards: Tensor, values: Tensor, survival: Tensor, final: Tensor, discount: float, decay: float
) -> Tensor:
    """Return the lambda-return [steps, rollouts] of each state but the last, as a discounted mean.

    `values` [steps + 1, rollouts] are the critic's. The others are [steps, rollouts]: each step's
    reward, the chance that the episode outlives it, and whether it had run out before.
    """
    # An episode that runs out has not failed, so it is worth as much as any other.
    survival, usual = survival * ~final, values[0].mean().detach() * final
    own = survival * ((1 - discount) * rewards + discount * (1 - decay) * values[1:]) + usual
    returns = [values[-1]]
    for now, carried in zip(own.flip(0), (discount * decay * survival).flip(0), strict=True):
        returns.append(torch.addcmul(now, carried, returns[-1]))
    return torch.stack(returns[:0:-1])


def lessons(
    imagined: Imagined, critic: Critic, settings: WorldModelSettings
) -> tuple[PolicyLesson, CriticLesson]:
    """Send the return's gradient back through the rollouts. A step's reward is 1 less its loss and
    its action's costs."""
    states, views, _, outputs = imagined
    means, losses = torch.stack(outputs), torch.stack([view.loss for view in views[1:]])
    changes = means.diff(dim=0, prepend=means[:1])
    costs = (settings.action_rate * changes.square() + settings.effort * means.square()).mean(2)
    safeties = [view.safety for view in views[1:] if view.safety is not None]
    finals = [view.final for view in views[:-1] if view.final is not None]
    survival = torch.stack(safeties).sigmoid() if safeties else torch.ones_like(losses)
    final = torch.stack(finals) if finals else torch.zeros_like(losses, dtype=torch.bool)
    cues = torch.stack([cues_of(view) for view in views]).clamp_(-_LARGEST_CUE, _LARGEST_CUE)
    rates = settings.discount, settings.trace_decay
    returns = lambda_returns(
        1 - losses - costs, critic(cues, torch.stack(states)), survival, final, *rates
    )

    # The returns of a rollout's second half are mostly the critic's own guess.
    half = len(outputs) // 2
    gradients = torch.autograd.grad(returns[0].sum(), [*states[:half], *outputs])
    carried = (rates[0] * rates[1] * survival.detach()[: half - 1]).cumprod(0)
    weights = torch.cat([torch.ones_like(returns[:1]), carried.clamp(min=_LEAST_WEIGHT)])
    slopes = torch.stack(gradients[:half])[..., : len(critic.sizes)].nan_to_num(0, 0, 0)
    # `grad` returns what the hooks were given. And a late step teaches as much as an early one.
    steps = torch.stack([_tame(one, _LONGEST_STEP) for one in gradients[half:]], 1)
    steps /= (rates[0] * rates[1]) ** torch.arange(len(outputs), device=steps.device)[:, None]
    steps *= settings.target_step / (steps.square().mean(2).sqrt().mean() + 1e-20)
    return (
        PolicyLesson.of(imagined, steps),
        CriticLesson(cues[:half], returns.detach()[:half], slopes / weights[..., None]),
    )
