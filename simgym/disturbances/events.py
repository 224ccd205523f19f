"""When disturbances strike, and in which direction."""

import numpy as np

from simgym.disturbances.base import Disturbance
from simgym.utils.arrays import Array


class Timer:
    """Goes off every `interval` seconds of its owner's values in each env, from a random phase."""

    def __init__(self, owner: Disturbance) -> None:
        self._owner, self._countdown = owner, owner.keep("countdown", dtype=int)

    def _periods(self, ids: Array) -> Array:
        return np.asarray(self._owner.world.steps(self._owner.value_of("interval", ids)))

    def reset(self, ids: Array) -> None:
        self._countdown[ids] = self._owner.random.integers(self._periods(ids))

    def tick(self, ids: Array) -> Array:
        """Count a step, and return those of `ids` that are due."""
        due: Array = ids[self._countdown[ids] == 0]
        if len(due):
            self._countdown[due] = self._periods(due)
        self._countdown[ids] -= 1
        return due


def directions(random: np.random.Generator, count: int) -> Array:
    """Draw uniformly random unit vectors [count, 3]."""
    return unit(random.standard_normal((count, 3)))


def unit(vectors: Array) -> Array:
    """Scale `vectors` [count, size] to a length of 1."""
    vectors = np.asarray(vectors, float)
    return np.asarray(vectors / np.sqrt((vectors * vectors).sum(1, keepdims=True) + 1e-300))
