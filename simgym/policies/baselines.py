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
        try:
            self._experts = [_expert_of(member) for member in members]
        except AttributeError:
            raise UserError("This env has no expert. Name a trained policy instead.") from None

    def decide(self, obs: Observation, time: Array) -> Array:
        actions = [expert() for expert in self._experts]
        return np.asarray(actions[0] if self._batched else actions)[:, None]


def _expert_of(env: Any) -> Any:
    return env.get_wrapper_attr("expert_action") if isinstance(env, gym.Env) else env.expert_action
