"""Frames from the simulator: the noisy expert or the policy drives, and the expert labels."""

import numpy as np
import torch

from simgym import dagger
from simgym.adapters.making import make_envs
from simgym.dagger import Record
from simgym.devices import torch_threads
from simgym.envloop import EnvLoop
from simgym.errors import UserError
from simgym.policies.runner import Runner
from simgym.runs.experiment import Experiment
from simgym.trainers.worlds import Worlds
from simgym.utils.arrays import Array, Observation
from simgym.utils.envs import AnyVectorEnv, control_dt
from simgym.utils.parts import as_parts

from .lesson import Lesson
from .settings import ChunkedSettings


class World:
    """One kind of env. A twin of it is only ever reset, to show the first frames of episodes."""

    def __init__(self, loop: EnvLoop, twin: AnyVectorEnv | None, lesson: Lesson) -> None:
        self.loop, self.twin, self.lesson = loop, twin, lesson

    def play(self, settings: ChunkedSettings, share: float) -> Record:
        env, model = self.loop.env, self.lesson.model
        spaces = model.observation_space, model.action_space
        runner = Runner(self.lesson.policy(), *spaces, control_dt(env))
        guided = torch.rand(env.num_envs).numpy() < share

        def learner(loop: EnvLoop) -> tuple[Array, Record]:
            runner.reset(loop.first)
            runner.retire(guided)
            seen = self._parts(loop.observation)
            return runner.act(loop.observation), seen | {"first": loop.first}

        steps = settings.rollout_steps
        frames = dagger.collect(
            self.loop, learner, dagger.env_expert, steps, guided, settings.noise
        )
        starts = np.maximum.accumulate(frames.pop("first") * np.arange(steps), axis=1)
        frames |= {"age": np.arange(steps) - starts, "fresh": np.zeros_like(frames["valid"])}
        if "chunk" not in frames or frames["chunk"].shape[2] < self.lesson.horizon:
            frames["chunk"] = following_actions(frames, self.lesson.horizon)
        return {name: column.reshape(-1, *column.shape[2:]) for name, column in frames.items()}

    def glance(self) -> Record:
        assert self.twin
        with torch_threads(1):
            observation, _ = self.twin.reset(seed=int(torch.randint(2**62, ())))
            labels = self.twin.unwrapped.labels()  # type: ignore[attr-defined]
        yes = np.ones(self.twin.num_envs, bool)
        return {**labels, **self._parts(observation), "valid": yes, "age": 0 * yes, "fresh": yes}

    def _parts(self, observation: Observation) -> Record:
        parts = as_parts(observation)
        return {name: parts[name] for name in self.lesson.parts}


def following_actions(frames: Record, horizon: int) -> Array:
    """What the expert asked for at each frame [envs, steps] and at those after it. The last action
    of an episode, or of the round, repeats."""
    envs, steps = frames["age"].shape
    goes_on = np.pad(frames["valid"][:, 1:] & (frames["age"][:, 1:] > 0), ((0, 0), (0, 1)))
    last = np.minimum.accumulate(np.where(goes_on, steps, np.arange(steps))[:, ::-1], 1)[:, ::-1]
    times = np.minimum(np.arange(steps)[:, None] + np.arange(horizon), last[..., None])
    chunks: Array = frames["action"][np.arange(envs)[:, None, None], times]
    return chunks.astype(np.float32)


class Practice(Worlds):
    def __init__(
        self, settings: ChunkedSettings, env: AnyVectorEnv, lesson: Lesson, experiment: Experiment
    ) -> None:
        super().__init__(experiment, env, lesson.model, settings.more_envs)
        self.settings, self.worlds = settings, []
        self._glances = settings.fresh_scenes * lesson.glances
        for loop, (env_id, count, changed) in zip(self.loops, self.kinds, strict=True):
            if not lesson.glances and "action" not in getattr(loop.env.unwrapped, "labels", dict)():
                raise UserError(f"{env_id} has no expert to clone. Give trainer.dataset.")
            # A glance never steps, so a curriculum would leave it undisturbed.
            still = {**changed, "curriculum": None}
            twin = make_envs(env_id, count, still) if self._glances else None
            self.worlds.append(World(loop, twin, lesson))

    def round(self, expert_share: float) -> tuple[Record, Array]:
        """Flat frames, and the rows to learn from."""
        parts = [world.play(self.settings, expert_share) for world in self.worlds]
        parts += [world.glance() for world in self.worlds for _ in range(self._glances)]
        frames = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return frames, np.flatnonzero(frames["valid"])
