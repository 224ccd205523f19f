"""Policies that are not learned, for comparison."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import SyncVectorEnv

from simgym.errors import UserError
from simgym.policies.base import Policy
from simgym.utils.arrays import Array, Observation


class RandomPolicy(Policy):
    """Uniformly random actions."""

    def __init__(self, action_space: gym.spaces.Box, seed: int = 0) -> None:
        self._space = action_space
        self._rng = np.random.default_rng(seed)

    def decide(self, obs: Observation, time: Array) -> Array:
        shape = (len(time), 1, *self._space.shape)
        return self._rng.uniform(self._space.low, self._space.high, shape).astype(np.float32)


class ExpertPolicy(Policy):
    """The task's own expert, if it has one. It reads the simulator's state."""

    def __init__(self, env: Any) -> None:
        """`env` is a task, any env with an `expert_action()`, or a `SyncVectorEnv` of those."""
        self._batched = not isinstance(env, gym.Env | SyncVectorEnv)
        members = env.envs if isinstance(env, SyncVectorEnv) else [env]
        self._envs: list[Any] = [getattr(member, "unwrapped", member) for member in members]
        if not hasattr(self._envs[0], "expert_action"):
            raise UserError("This env has no expert. Name a trained policy instead.")

    def decide(self, obs: Observation, time: Array) -> Array:
        actions = [env.expert_action() for env in self._envs]
        return np.asarray(actions[0] if self._batched else actions)[:, None]
