"""Finding out how late the robot's observations are, and making up for it."""

import numpy as np

from simgym.policies.joining import join
from simgym.utils.arrays import Array

from .settings import CHUNK_STEPS

_FORGETTING, _EVIDENCE = 0.9, 0.5
"""The share of earlier errors that each decision keeps, and how much smaller than with no delay
they must be."""


class DelayTracker:
    """Compares how the tool's target was seen to move with the moves that were asked for.

    An action of 1 moves it by `metres`, and lasts `seconds`. A delay is at most `most` steps.
    """

    def __init__(self, batch: int, actions: int, most: int, metres: float, seconds: float) -> None:
        self._most, self._metres, self._seconds = most, metres, seconds
        self._before = np.zeros((batch, most, actions), np.float32)
        """The actions that led up to the last decision."""
        self._chunks = np.zeros((batch, CHUNK_STEPS, actions), np.float32)
        self._targets, self._errors = np.zeros((batch, 3)), np.zeros((batch, most + 1))
        self._times = np.full(batch, np.nan)

    def reset(self, mask: Array) -> None:
        """Forget the episodes of the rows in `mask`."""
        self._times[mask], self._errors[mask], self._before[mask] = np.nan, 0, 0

    def catch_up(self, row: int, time: float, target: Array, chunk: Array, blend: int) -> Array:
        """Return `chunk`, less what the robot has done since it was seen with that `target` [3]."""
        steps = (time - self._times[row]) / self._seconds
        if 0.5 < steps < CHUNK_STEPS + 0.5:
            taken = np.concatenate([self._before[row], self._chunks[row, : round(steps)]])
            path = np.vstack([np.zeros(3), taken[:, :3].cumsum(0)])
            moves = (path[round(steps) :] - path[: self._most + 1])[::-1]
            errors = np.square(moves - (target - self._targets[row]) / self._metres).sum(1)
            self._errors[row] = _FORGETTING * self._errors[row] + errors
            self._before[row] = taken[-self._most :]
        delay = int((errors := self._errors[row]).argmin())
        if errors[delay] < _EVIDENCE * errors[0]:
            rest = join(self._before[row, -delay:], chunk, chunk.shape[1] - 1, blend)
            chunk = np.concatenate([rest, chunk[len(rest) :]])
        self._times[row], self._targets[row], self._chunks[row] = time, target, chunk
        return chunk
