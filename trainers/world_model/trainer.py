"""Learning a model of the dynamics, and a policy by backpropagation through it.

An iteration has two phases, each of jobs that share nothing that changes, and so can run on two
threads. First two jobs imagine half of the rollouts each. Then one fits the policy, one steps the
env, and one fits the model and the critic. The result does not depend on the threads.
"""

import copy
import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Generator, Tensor, nn

from simgym import ranks
from simgym.batched import BatchedEnv
from simgym.devices import in_shards, retain_freed_memory, torch_threads
from simgym.envloop import EnvLoop
from simgym.errors import UserError
from simgym.policies.actor import Actor
from simgym.policies.layers import flatten
from simgym.policies.losses import Losses
from simgym.policies.model import Model
from simgym.policies.stateful import Tensors
from simgym.training import Trainer, Training
from simgym.utils.arrays import Array
from simgym.utils.envs import AnyVectorEnv

from ..optim.soap import Soap
from .critic import Critic
from .dynamics import Dynamics
from .imagining import CriticLesson, Imagined, PolicyLesson, cues_of, imagine, lessons
from .replay import Replay, Runs
from .settings import WorldModelSettings

T = TypeVar("T")
Scalars = dict[str, float]

_SURVIVED_STEPS = 5
"""A rollout starts only where the real episode went on this long, and so was not lost already."""
_CHECK_ITERATIONS = 32
"""The iterations between checks of the model against real rollouts."""
_STATISTICS_ITERATIONS = 100
"""The iterations after which the statistics of the policy's inputs stand still."""


class WorldModelTrainer(Trainer):
    """Trains any actor on a task that has `differentiable` formulas."""

    Settings = WorldModelSettings
    data_parallel = True

    def __init__(
        self, settings: WorldModelSettings, env: AnyVectorEnv, model: Model, seed: int
    ) -> None:
        if not isinstance(model, Actor):
            raise UserError(
                "The world_model trainer trains mlp, history, moe and any other "
                f"`simgym.policies.actor.Actor`, but {type(model).__name__} is none. Change "
                "policy.name or trainer.name."
            )
        if not isinstance(bare := env.unwrapped, BatchedEnv):
            raise UserError(
                "The world_model trainer needs a `simgym.BatchedEnv` with `differentiable` "
                "formulas. For another env, use trainer.name=ppo."
            )
        retain_freed_memory()
        self.settings, self.averaged, self.loop = settings, model, EnvLoop(env, seed)
        self.task = task = bare.differentiable(model.input_keys, model.device)
        self.learner, self.actor = copy.deepcopy(model), copy.deepcopy(model)
        self.actor.requires_grad_(False)
        self.memory = model.new_state(env.num_envs)
        self.iteration, self.is_new = 0, settings.init_from is None
        keeps = not self.is_new and 0 < task.first_rehearsing < env.num_envs
        self.original = copy.deepcopy(self.actor) if keeps else None
        """The policy that the run began with. In envs that rehearse, the learner imitates it."""
        self.learning = slice(task.first_rehearsing if keeps else None)
        """The envs in whose states it learns from the return."""
        self.began = 0, 0
        """The present stage's `from_steps`, and its first iteration."""
        seeds = np.random.SeedSequence(seed).generate_state(3).tolist()
        self.randoms = [Generator().manual_seed(one) for one in seeds]
        """One for each half of the rollouts, and the last for real steps."""

        state = task.read(None).to(model.device)
        kept, most = (settings.replay_steps, settings.recent_steps), task.lifetime or sys.maxsize
        slots = (
            min(steps // env.num_envs, max(2, most - settings.rollout_steps)) for steps in kept
        )
        self.replay = Replay(state, model.action_size, model.batch_first(self.memory), *slots)
        view = task.view(state, Generator())
        inputs = task.model_inputs(view.features, self.replay.actions[0]).shape[1]
        self.model = Dynamics(task, inputs, settings.model_hidden).to(model.device)
        sizes = cues_of(view).shape[1], settings.critic_hidden, task.moving_size or state.shape[1]
        self.critic = Critic(*sizes).to(model.device)

        learned = [weights for weights in self.learner.parameters() if weights.requires_grad]
        dense, sparse = self.learner.split_sparse(learned)
        self.optimisers: dict[str, torch.optim.Optimizer] = {
            "model": Soap(self.model.parameters(), settings.model_learning_rate),
            "critic": Soap(self.critic.parameters(), settings.critic_learning_rate),
            "policy": Soap(dense, settings.learning_rate),
        }
        if settings.freeze_sparse:
            for weights in sparse:
                weights.requires_grad_(False)
        elif sparse:
            self.optimisers["sparse"] = torch.optim.Adam(sparse, settings.learning_rate, fused=True)

    def run(self, training: Training) -> None:
        threads = torch.get_num_threads()
        with torch_threads(1):
            while training.running:
                scalars = self._iterate(training, threads)
                training.advance(self.settings.rollout_steps * self.settings.num_envs, scalars)

    def _iterate(self, training: Training, threads: int) -> Scalars:
        settings, following = self.settings, self._schedule(training.steps)
        _follow(self.actor, self.learner, 1.0)
        seen: list[Tensor] = []
        jobs: list[Callable[[], Scalars]] = [partial(self._collect, seen)]
        if self.iteration:
            real = [
                self.replay.draw(settings.model_batch, 1, self.randoms[-1])
                for _ in range(settings.model_updates)
            ]
            imagining = self.randoms[:2] if self.iteration > settings.warm_up_iterations else []
            halves = _together([partial(self._imagine, one) for one in imagining], threads)
            fits = (
                partial(self._fit_policy, training, [lesson for lesson, _ in halves]),
                lambda: self._fit_model(training, real) | self._fit_critic(training, halves),
            )
            # Ranks must meet for their gradients in one order.
            together = [lambda: fits[0]() | fits[1]()] if ranks.count > 1 else fits
            jobs = [together[0], *jobs, *together[1:]]
        logs = _together(jobs, threads)
        if self.is_new and self.iteration < _STATISTICS_ITERATIONS:
            self.learner.update_statistics(self.learner.split_parts(torch.cat(seen)))
        _follow(self.averaged, self.learner, following)
        self.iteration += 1
        logs += [] if self.iteration % _CHECK_ITERATIONS else [self._check()]
        return {tag: value for log in logs for tag, value in log.items()}

    def _schedule(self, steps: int) -> float:
        """Set the learning rates after `steps` env steps, and return the share by which the
        averaged weights are to follow."""
        settings, stage = self.settings, self.settings.stage_at(steps)
        if stage.from_steps != self.began[0]:
            self.began = stage.from_steps, self.iteration
            _follow(self.learner, self.averaged, 1.0)
        age = self.iteration - self.began[1]
        share: float = min(1.0, stage.steady_iterations / (age + 1)) ** settings.rate_power
        rates = {"model": settings.model_learning_rate, "critic": settings.critic_learning_rate}
        for name, optimiser in self.optimisers.items():
            optimiser.param_groups[0]["lr"] = share * rates.get(name, stage.learning_rate)
        return math.sqrt(share) * (1 - stage.average)

    def _collect(self, seen: list[Tensor]) -> Scalars:
        """Take real steps, and add their observations to `seen`."""
        settings = self.settings
        shape = settings.rollout_steps, settings.num_envs, self.actor.action_size
        for noise in torch.randn(shape, generator=self.randoms[-1]).mul_(settings.noise):
            seen.append(self._step(noise.to(self.actor.device)))
        return self.loop.log.drain()

    def _fit_model(self, training: Training, batches: list[Runs]) -> Scalars:
        for runs in batches:
            (loss,) = self.model.losses(runs)
            training.apply_gradients(loss, self.optimisers["model"], 1.0)
        return {"world_model/model_loss": loss.item()}

    @torch.no_grad()
    def _step(self, noise: Tensor) -> Tensor:
        actor, loop = self.actor, self.loop
        flat = torch.from_numpy(flatten(loop.observation, actor.input_keys)).to(actor.device)
        before = self.memory
        mean, memory = actor.action_mean(actor.split_parts(flat), dict(before))
        action = (mean + noise).clamp_(-1, 1)
        loop.step(action.cpu().numpy())
        state, first = self.task.read(self.replay.present), torch.from_numpy(loop.first)
        self.replay.add(actor.batch_first(before), action, state.to(actor.device), first)
        self.memory = {name: memory[name].clone() for name in before}
        actor.clear_state(self.memory, first)
        return flat

    def _imagine(self, random: Generator) -> tuple[PolicyLesson, CriticLesson]:
        settings = self.settings
        plan = settings.horizon, settings.model_noise, random

        def roll_out(actor: Actor, envs: slice) -> Imagined:
            starts = self.replay.draw(settings.batch // 2, _SURVIVED_STEPS, random, True, envs)
            return imagine(actor, self.model, starts, *plan)

        for_policy, for_critic = lessons(roll_out(self.actor, self.learning), self.critic, settings)
        if self.original:
            with torch.no_grad():
                kept = roll_out(self.original, slice(self.learning.stop, None))
            for_policy = for_policy.beside(PolicyLesson.of(kept))
        return for_policy, for_critic

    def _fit_policy(self, training: Training, halves: list[PolicyLesson]) -> Scalars:
        settings, further = self.settings, Losses()
        own = [one for name, one in self.optimisers.items() if name in ("policy", "sparse")]
        batches = [one for half in halves for one in half.split(settings.minibatches // 2)]
        for obs, memories, labels, targets in islice(cycle(batches), settings.policy_updates):
            means, further = self.learner.repeat(obs, memories, labels)
            loss = nn.functional.mse_loss(means, targets)
            training.apply_gradients(sum(further.values(), loss), own, 1.0)
        return {f"loss/{name}": value.item() for name, value in further.items()}

    def _fit_critic(
        self, training: Training, halves: list[tuple[PolicyLesson, CriticLesson]]
    ) -> Scalars:
        found = {}
        for _, lesson in islice(cycle(halves), self.settings.critic_updates):
            self.critic.update_sizes(lesson.slopes)
            loss = self.critic.loss(*lesson)
            training.apply_gradients(loss, self.optimisers["critic"], 1.0)
            found = {"critic_loss": loss, "imagined_return": lesson.returns[0].mean()}
        return {f"world_model/{tag}": value.item() for tag, value in found.items()}

    @torch.no_grad()
    def _check(self) -> Scalars:
        """Compare the model with recent real rollouts: on their actions, and under the policy."""
        random = Generator().manual_seed(self.iteration)
        runs = self.replay.draw(self.settings.batch, self.settings.horizon, random, recent=True)
        errors = dict(enumerate(self.model.losses(runs), 1))
        shown = (steps for steps in errors if steps.bit_count() == 1 or steps == len(errors))
        views = imagine(self.actor, self.model, runs, len(errors), 0.0, random).views
        imagined = torch.stack([view.loss for view in views[1:]]).mean()
        real = self.task.view(runs.states[1:].flatten(0, 1), random).loss.mean()
        costs = {"imagined_cost": imagined, "real_cost": real, "cost_gap": real - imagined}
        found = {f"error_after_{steps:02}": errors[steps] for steps in shown} | costs
        return {f"world_model/{tag}": value.item() for tag, value in found.items()}

    def _parts(self) -> dict[str, Any]:
        optimisers = {f"{name}_optimiser": one for name, one in self.optimisers.items()}
        networks = {"learner": self.learner, "model": self.model, "critic": self.critic}
        networks |= {"original": self.original} if self.original else {}
        return networks | optimisers | {"replay": self.replay}

    def get_state(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()} | {
            "loop": self.loop.get_state(),
            "memory": self.memory,
            "iteration": self.iteration,
            "began": list(self.began),
            "random": [random.get_state() for random in self.randoms],
        }

    def set_state(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.loop.set_state(state["loop"])
        self.task.read(None)  # The formulas may keep tables of the env, which has just changed.
        memory: Tensors = state["memory"]
        self.memory = {name: part.to(self.actor.device) for name, part in memory.items()}
        self.iteration, self.began = state["iteration"], tuple(state["began"])
        for random, stored in zip(self.randoms, state["random"], strict=True):
            random.set_state(stored)


def _together(jobs: Sequence[Callable[[], T]], threads: int) -> list[T]:
    """Return the jobs' results. Two threads, if there are that many, each take the next in turn."""
    waiting, results = iter(enumerate(jobs)), {}

    def work(_: Array) -> None:
        torch.set_flush_denormal(True)  # The gradients of failed rollouts fade into them.
        try:
            for index, job in waiting:
                results[index] = job()
        finally:
            torch.set_flush_denormal(False)

    in_shards(work, len(jobs), min(threads, 2), least=1)
    return [results[index] for index in range(len(jobs))]


@torch.no_grad()
def _follow(follower: nn.Module, leader: nn.Module, share: float) -> None:
    """Move the weights of `follower` by `share` of the way to the leader's, and copy the rest."""
    for own, other in zip(follower.parameters(), leader.parameters(), strict=True):
        own.lerp_(other, share)
    for kept, given in zip(follower.buffers(), leader.buffers(), strict=True):
        kept.copy_(given)
