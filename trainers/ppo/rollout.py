"""Collecting on-policy experience from any vector env, and estimating its advantages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from simgym.envloop import EnvLoop
from simgym.errors import require_finite
from simgym.policies.layers import flatten
from simgym.utils.arrays import Array, Observation, take
from simgym.utils.envs import AnyVectorEnv


@dataclass
class Rollout:
    """Arrays of [steps, envs, ...]."""

    observations: Array
    """Flattened, and one step longer than the rest."""
    rewards: Array
    terminated: Array
    ended: Array
    valid: Array
    """False for a step in which the env only reset itself, and ignored the action."""
    final_observations: dict[tuple[int, int], Array]
    """By (step, env): the last observation of an episode, where the env reset in the same step."""


class Collector:
    """Gathers flat observations and what came of them."""

    def __init__(self, env: AnyVectorEnv, keys: list[str], seed: int) -> None:
        self.env, self.keys = env, keys
        self._loop = EnvLoop(env, seed)
        self.log = self._loop.log
        self.observation = self._flatten(self._loop.observation)

    def collect(self, steps: int, act: Callable[[Array], Array]) -> Rollout:
        """Run `act`, which maps flat observations to the env's actions, for `steps` steps."""
        shape = (steps, self.env.num_envs)
        rollout = Rollout(
            np.empty((steps + 1, *self.observation.shape), np.float32),
            np.empty(shape, np.float32),
            np.empty(shape, bool),
            np.empty(shape, bool),
            np.empty(shape, bool),
            {},
        )
        rollout.observations[0] = self.observation
        for step in range(steps):
            reward, terminated, ended, valid, info = self._loop.step(act(self.observation))
            self.observation = self._flatten(self._loop.observation)
            rollout.observations[step + 1] = self.observation
            rollout.rewards[step], rollout.valid[step] = reward, valid
            rollout.terminated[step], rollout.ended[step] = terminated, ended
            for row in np.flatnonzero(ended).tolist() if self._loop.same_step else ():
                final = self._flatten(take(info["final_obs"][row], None))
                rollout.final_observations[step, row] = final[0]
        return rollout

    def _flatten(self, observation: Observation) -> Array:
        flat = flatten(observation, self.keys)
        require_finite(flat, "observation")
        return flat

    def get_state(self) -> dict[str, Any]:
        return self._loop.get_state()

    def set_state(self, state: dict[str, Any]) -> None:
        self._loop.set_state(state)
        self.observation = self._flatten(self._loop.observation)


def advantages(
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    terminated: Tensor,
    ended: Tensor,
    discount: float,
    gae_lambda: float,
) -> Tensor:
    """Generalised advantage estimates [steps, envs]. A time-out keeps its next state's value."""
    estimates = rewards + discount * next_values * ~terminated - values
    carried = discount * gae_lambda * ~ended
    for step in reversed(range(len(rewards) - 1)):
        estimates[step] += carried[step] * estimates[step + 1]
    return estimates
