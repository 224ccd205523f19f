"""Policies that are not learned, for comparison."""

import gymnasium as gym
import numpy as np

from simgym.arrays import Array, Observation
from simgym.batched import BatchedEnv
from simgym.policies.base import Policy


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

    def __init__(self, env: BatchedEnv) -> None:
        self._env = env

    def decide(self, obs: Observation, time: Array) -> Array:
        return self._env.expert_action()[:, None]
