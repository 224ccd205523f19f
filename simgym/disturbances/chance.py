"""When disturbances strike, and in which direction."""

import numpy as np

from simgym.arrays import Array
from simgym.disturbances.base import Disturbance


class Timer:
    """Goes off every `interval` seconds in each env, from a random phase."""

    def __init__(self, owner: Disturbance, interval: float) -> None:
        self._owner, self._period = owner, owner.world.steps(interval)
        self._countdown = owner.keep("countdown", dtype=int)

    def reset(self, ids: Array) -> None:
        self._countdown[ids] = self._owner.random.integers(self._period, size=len(ids))

    def tick(self, ids: Array) -> Array:
        """Count a step, and return those of `ids` that are due."""
        due: Array = ids[self._countdown[ids] == 0]
        self._countdown[ids] = (self._countdown[ids] - 1) % self._period
        return due


def directions(random: np.random.Generator, count: int, size: int = 3) -> Array:
    """Uniformly random unit vectors [count, size]."""
    draws = random.standard_normal((count, size))
    units: Array = draws / np.sqrt((draws * draws).sum(1, keepdims=True))
    return units
