"""Frames from the simulator: the noisy expert or the policy drives, and the expert labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from simgym import dagger
from simgym.arrays import Array, Observation
from simgym.config import merge
from simgym.dagger import Record
from simgym.devices import torch_threads
from simgym.envloop import EnvLoop
from simgym.errors import UserError
from simgym.experiment import Experiment
from simgym.policies.runner import Runner
from simgym.policies.thinkact.control import PARTS, Controller
from simgym.policies.thinkact.model import ThinkActPolicy
from simgym.spaces import require_same_shapes
from simgym.tasks import AnyVectorEnv, control_dt, make_envs, resolve_settings

from .settings import ChunkedSettings


class World:
    """One kind of env. A twin of it is only ever reset, to show the first frames of episodes."""

    def __init__(self, env: AnyVectorEnv, twin: AnyVectorEnv, seed: int) -> None:
        self.loop, self.twin = EnvLoop(env, seed), twin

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


class Practice:
    def __init__(
        self,
        settings: ChunkedSettings,
        env: AnyVectorEnv,
        model: ThinkActPolicy,
        experiment: Experiment,
    ) -> None:
        self.settings, self.model = settings, model
        own = {"id": experiment.env.id, **experiment.env.settings}
        kinds = [(own["id"], env.num_envs, experiment.env.settings)]
        kinds += [self._resolve(own, index) for index in range(len(settings.more_envs))]
        seeds = np.random.SeedSequence(experiment.seed).generate_state(len(kinds)).tolist()
        self.worlds: list[World] = []
        for (env_id, count, changed), seed in zip(kinds, seeds, strict=True):
            made = make_envs(env_id, count, changed) if self.worlds else env
            require_same_shapes(
                "observation", model.observation_space, made.single_observation_space
            )
            require_same_shapes("action", model.action_space, made.single_action_space)
            # A glance never steps, so a curriculum would leave it undisturbed.
            twin = make_envs(env_id, count, {**changed, "curriculum": None})
            self.worlds.append(World(made, twin, seed))

    def _resolve(self, own: Mapping[str, Any], index: int) -> tuple[str, int, dict[str, Any]]:
        changed, name = merge(own, self.settings.more_envs[index]), f"trainer.more_envs[{index}]."
        env_id, count = str(changed.pop("id")), changed.pop("num_envs", self.settings.num_envs)
        if type(count) is not int or count < 1:
            raise UserError(f"{name}num_envs must be a whole number of 1 or more, not {count!r}.")
        return env_id, count, resolve_settings(env_id, changed, name)

    def round(self, expert_share: float) -> tuple[Record, Array]:
        """Flat frames, and the rows to learn from."""
        parts = [world.play(self.model, self.settings, expert_share) for world in self.worlds]
        parts += [
            world.glance() for world in self.worlds for _ in range(self.settings.fresh_scenes)
        ]
        frames = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return frames, np.flatnonzero(frames["valid"])

    def drain(self) -> dict[str, float]:
        """Each kind of env's episodes since the last call, whoever drove."""
        return {
            tag.replace("episode/", f"episode_{index}/" if index else "episode/"): value
            for index, world in enumerate(self.worlds)
            for tag, value in world.loop.log.drain().items()
            if tag.startswith("episode/")
        }

    def get_state(self) -> dict[str, Any]:
        return {str(index): world.loop.get_state() for index, world in enumerate(self.worlds)}

    def set_state(self, state: Mapping[str, Any]) -> None:
        for index, world in enumerate(self.worlds):
            world.loop.set_state(state[str(index)])
