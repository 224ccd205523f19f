"""Playing one episode, and keeping its columns."""

import math
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np

from simgym.batched import BatchedEnv
from simgym.errors import UserError, require_finite
from simgym.evaluation.cases import EpisodeSpec
from simgym.evaluation.episodes import play_episodes
from simgym.lerobot.names import ACTION, LABEL, STATE, STATE_PART, column_of
from simgym.policies.runner import Runner
from simgym.utils.arrays import Array, Observation
from simgym.utils.envs import AnyVectorEnv, control_dt
from simgym.utils.spaces import as_parts, holds_text


class Recorder:
    """Plays episodes in a batch of one, so that each replays from its own seed."""

    def __init__(self, env: AnyVectorEnv, runner: Runner, noise: float, env_id: str) -> None:
        self._env, self._runner, self._noise, self._env_id = env, runner, noise, env_id
        self._task = env.unwrapped if isinstance(env.unwrapped, BatchedEnv) else None
        self.columns: set[str] | None = None
        """If set, other labels are left out."""
        rate = 1 / control_dt(env)
        self.fps = round(rate) if math.isclose(rate, round(rate)) else rate
        space = env.single_action_space
        if noise and not (isinstance(space, gym.spaces.Box) and space.is_bounded()):
            raise UserError(f"Noise needs continuous and bounded actions, not {space}.")

    def names(self) -> dict[str, list[str]]:
        known = self._task.deployment() if self._task else {}
        wanted = {ACTION: "action_names", STATE: "proprio_names"}
        return {column: known[key] for column, key in wanted.items() if key in known}

    def record(
        self, spec: EpisodeSpec, steps: int | None = None
    ) -> tuple[dict[str, Array], list[str]]:
        """Play an episode, or its first `steps`. Return its columns [steps, ...] and each step's
        instruction."""
        random, instructions = np.random.default_rng([spec.seed, 1]), []
        rows: list[dict[str, Array]] = []

        def act(observation: Observation) -> Array:
            rows.append(self._columns(observation))
            meant = self._runner.act(observation)
            rows[-1][ACTION] = self._with_noise(meant, random)
            if (
                self._noise
                and not self._task
                and LABEL + ACTION in (self.columns or [LABEL + ACTION])
            ):
                rows[-1][LABEL + ACTION] = self._with_noise(meant, None)
            return rows[-1][ACTION].copy()

        played = play_episodes(self._env, self._runner, [spec], act)
        for number, _, reward, info, ended, _ in islice(played, steps and steps + 1):
            instructions.append(str(info.get("instruction", [self._env_id])[0]))
            if number:
                rows[-1] |= {"next.reward": reward.astype(np.float32), "next.done": ended}
        columns = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
        if "is_success" in info:
            columns["next.success"] = columns["next.done"] & bool(info["is_success"][0])
        return columns, instructions[:-1]

    def _columns(self, observation: Any) -> dict[str, Array]:
        parts = as_parts(observation)
        row = {}
        for name, values in parts.items():
            if not isinstance(values, np.ndarray):
                raise UserError("Only observations of arrays, and Dicts of them, can be recorded.")
            if not holds_text(name, values):  # each step's task has it
                row[column_of(name, values)] = _stored(values)
        if STATE_PART in row and self.columns and STATE_PART not in self.columns:
            row.setdefault(STATE, row.pop(STATE_PART))  # as simgym 0.1.0 began this dataset
        labels = self._task.labels() if self._task else {}
        named = ((LABEL + name, values) for name, values in labels.items())
        return row | {k: _stored(v) for k, v in named if self.columns is None or k in self.columns}

    def _with_noise(self, actions: Array, random: np.random.Generator | None) -> Array:
        space = self._env.single_action_space
        require_finite(actions, "policy's action")
        if isinstance(space, gym.spaces.Box):
            if self._noise and random:
                actions = actions + random.normal(0, self._noise * (space.high - space.low) / 2)
            actions = np.clip(actions, space.low, space.high)
        return _stored(actions)


def _stored(values: Array) -> Array:
    """A copy, with floats in the 32 bits that LeRobot's policies take."""
    return np.array(values, np.float32 if values.dtype.kind == "f" else None)
