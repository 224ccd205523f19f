"""Playing one episode, and keeping its columns."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from simgym.adapters.making import AnyVectorEnv, control_dt
from simgym.batched import BatchedEnv
from simgym.batched.cases import Turn
from simgym.datasets import layout
from simgym.errors import UserError, require_finite
from simgym.evaluation.evaluator import MAX_FOREIGN_STEPS
from simgym.policies.runner import Runner
from simgym.utils.arrays import Array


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
        wanted = {layout.ACTION: "action_names", layout.STATE: "proprio_names"}
        return {column: known[key] for column, key in wanted.items() if key in known}

    def record(self, turn: Turn, steps: int | None = None) -> tuple[dict[str, Array], list[str]]:
        """An episode's columns, and its instruction at each step."""
        env, random = self._env, np.random.default_rng([turn.seed, 1])
        observation, info = env.reset(seed=turn.seed, options=turn.options)
        self._runner.reset()
        rows: list[dict[str, Array]] = []
        instructions, done = [], False
        while not done:
            instructions.append(
                str(info["instruction"][0]) if "instruction" in info else self._env_id
            )
            row = self._columns(observation)
            row[layout.ACTION] = self._shaken(self._runner.act(observation), random)
            observation, reward, terminated, truncated, info = env.step(row[layout.ACTION].copy())
            limit = steps or (math.inf if self._task else MAX_FOREIGN_STEPS)
            done = bool(terminated[0] or truncated[0]) or len(instructions) >= limit
            row |= {"next.reward": reward.astype(np.float32), "next.done": np.array([done])}
            rows.append(row)
        columns = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
        if "is_success" in info:
            columns["next.success"] = columns["next.done"] & bool(info["is_success"][0])
        return columns, instructions

    def _columns(self, observation: Any) -> dict[str, Array]:
        parts = observation if isinstance(observation, Mapping) else {"": observation}
        row = {}
        for name, values in parts.items():
            if not isinstance(values, np.ndarray):
                raise UserError("Only observations of arrays, and Dicts of them, can be recorded.")
            row[layout.column_of(name, values)] = _stored(values)
        labels = self._task.labels() if self._task else {}
        named = ((layout.LABEL + name, values) for name, values in labels.items())
        return row | {k: _stored(v) for k, v in named if self.columns is None or k in self.columns}

    def _shaken(self, actions: Array, random: np.random.Generator) -> Array:
        space = self._env.single_action_space
        require_finite(actions, "policy's action")
        if isinstance(space, gym.spaces.Box):
            if self._noise:
                actions = actions + random.normal(0, self._noise * (space.high - space.low) / 2)
            actions = np.clip(actions, space.low, space.high)
        return _stored(actions)


def _stored(values: Array) -> Array:
    """A copy, with floats in the 32 bits that LeRobot's policies take."""
    return np.array(values, np.float32 if values.dtype.kind == "f" else None)
