"""Frames from the simulator: the expert or the model drives, and the expert labels them."""

from typing import Any

import numpy as np
import torch

from simgym import dagger
from simgym.adapters.making import make_envs
from simgym.devices import torch_threads
from simgym.envloop import EnvLoop
from simgym.errors import UserError
from simgym.policies.imitation import Batch, ImitationHooks
from simgym.runs.experiment import Experiment
from simgym.utils.arrays import Array, Columns, Observation
from simgym.utils.envs import AnyVectorEnv
from simgym.utils.spaces import shapes, split

from ..worlds import Worlds
from .settings import ImitationSettings
from .source import Source, with_chunks

_OBS = "observation."
"""Sets the parts apart from the labels, which may have the same names."""


class DaggerSource(Worlds, Source):
    """Steps every kind of env for a round. A twin of each only resets, to give reset frames."""

    def __init__(
        self,
        settings: ImitationSettings,
        env: AnyVectorEnv,
        hooks: ImitationHooks,
        experiment: Experiment,
    ) -> None:
        super().__init__(experiment, env, hooks.model, settings.further_envs())
        self.steps, self.hooks, self.twins = settings.rollout_steps, hooks, []
        for loop, (env_id, count, changed) in zip(self.loops, self.kinds, strict=True):
            if "action" not in getattr(loop.env.unwrapped, "labels", dict)():
                raise UserError(f"{env_id} has no expert to clone. Give trainer.dataset.")
            if hooks.reset_frames:
                # A twin never steps, so a curriculum would leave it undisturbed.
                self.twins.append(make_envs(env_id, count, {**changed, "curriculum": None}))

    def round(self, expert_share: float) -> tuple[Batch[Array], Array]:
        runs = [self._play(loop, expert_share) for loop in self.loops]
        runs += [self._reset(twin) for twin in self.twins for _ in range(self.hooks.reset_frames)]
        labels = {name: np.concatenate([run.pop(name) for run in runs]) for name in list(runs[0])}
        obs = {name: labels.pop(_OBS + name) for name in shapes(self.hooks.model.observation_space)}
        live = labels.pop("valid")
        usable = live & labels.pop("usable", True)
        rows = np.flatnonzero(usable if usable.any() else live)  # a round must not be empty
        return with_chunks(obs, labels, live, self.hooks.horizon), rows

    def _play(self, loop: EnvLoop, expert_share: float) -> Columns:
        guided, act, label, noise = self.hooks.rollout(loop.env.unwrapped, expert_share)

        def learner(loop: EnvLoop) -> tuple[Array, Columns]:
            actions, record = act(loop.observation, loop.first)
            return actions, record | self._parts(loop.observation) | {"first": loop.first}

        def expert(loop: EnvLoop) -> Columns:
            return label(loop.observation)

        run = dagger.collect(loop, learner, expert, self.steps, guided, noise)
        times = np.arange(self.steps)
        starts = np.maximum.accumulate(run.pop("first") * times, axis=1)
        run |= {"age": times - starts, "fresh": np.zeros_like(run["valid"])}
        return {name: column.reshape(-1, *column.shape[2:]) for name, column in run.items()}

    def _reset(self, twin: Any) -> Columns:
        with torch_threads(1):
            observation, _ = twin.reset(seed=int(torch.randint(2**62, ())))
            labels = twin.unwrapped.labels()
        yes = np.ones(twin.num_envs, bool)
        return {**labels, **self._parts(observation), "valid": yes, "age": 0 * yes, "fresh": yes}

    def _parts(self, observation: Observation) -> Columns:
        parts = split(self.hooks.model.observation_space, observation)
        return {_OBS + name: part for name, part in parts.items()}
