"""Frames from the simulator: the noisy expert or the policy drives, and the expert labels."""

import numpy as np
import torch

from simgym import dagger
from simgym.arrays import Array, Observation
from simgym.dagger import Record
from simgym.devices import torch_threads
from simgym.envloop import EnvLoop
from simgym.experiment import Experiment
from simgym.policies.runner import Runner
from simgym.policies.thinkact.control import PARTS, Controller
from simgym.policies.thinkact.model import ThinkActPolicy
from simgym.tasks import AnyVectorEnv, control_dt, make_envs

from ..worlds import Worlds
from .settings import ChunkedSettings


class World:
    """One kind of env. A twin of it is only ever reset, to show the first frames of episodes."""

    def __init__(self, loop: EnvLoop, twin: AnyVectorEnv) -> None:
        self.loop, self.twin = loop, twin

    def play(self, model: ThinkActPolicy, settings: ChunkedSettings, share: float) -> Record:
        env, space = self.loop.env, model.action_space
        policy = Controller(model.run_stage, model.label_spec, model.settings.model_dump())
        runner = Runner(policy, model.observation_space, space, control_dt(env))
        guided = torch.rand(env.num_envs).numpy() < share

        def learner(loop: EnvLoop) -> tuple[Array, Record]:
            runner.reset(loop.first)
            runner.retire(guided)
            return runner.act(loop.observation), _parts(loop.observation) | {"first": loop.first}

        steps = settings.rollout_steps
        frames = dagger.collect(
            self.loop, learner, dagger.env_expert, steps, guided, settings.noise
        )
        starts = np.maximum.accumulate(frames.pop("first") * np.arange(steps), axis=1)
        frames |= {"age": np.arange(steps) - starts, "fresh": np.zeros_like(frames["valid"])}
        return {name: column.reshape(-1, *column.shape[2:]) for name, column in frames.items()}

    def glance(self) -> Record:
        with torch_threads(1):
            observation, _ = self.twin.reset(seed=int(torch.randint(2**62, ())))
            labels = self.twin.unwrapped.labels()  # type: ignore[attr-defined]
        yes = np.ones(self.twin.num_envs, bool)
        return {**labels, **_parts(observation), "valid": yes, "age": 0 * yes, "fresh": yes}


def _parts(observation: Observation) -> Record:
    return {name: observation[name] for name in PARTS}


class Practice(Worlds):
    def __init__(
        self,
        settings: ChunkedSettings,
        env: AnyVectorEnv,
        model: ThinkActPolicy,
        experiment: Experiment,
    ) -> None:
        super().__init__(experiment, env, model, settings.more_envs)
        self.settings, self.model = settings, model
        # A glance never steps, so a curriculum would leave it undisturbed.
        self.worlds = [
            World(loop, make_envs(env_id, count, {**changed, "curriculum": None}))
            for loop, (env_id, count, changed) in zip(self.loops, self.kinds, strict=True)
        ]

    def round(self, expert_share: float) -> tuple[Record, Array]:
        """Flat frames, and the rows to learn from."""
        parts = [world.play(self.model, self.settings, expert_share) for world in self.worlds]
        parts += [
            world.glance() for world in self.worlds for _ in range(self.settings.fresh_scenes)
        ]
        frames = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return frames, np.flatnonzero(frames["valid"])
