"""Finding out how late the robot's observations are, and making up for it."""

import numpy as np

from simgym.policies.joining import join
from simgym.utils.arrays import Array

_FORGETTING, _EVIDENCE = 0.9, 0.5
"""The share of earlier errors that each decision keeps, and how much smaller than with no delay
they must be."""


class DelayTracker:
    """Compares how the tool's target was seen to move with the moves that were asked for.

    An action of 1 moves it by `metres`, and lasts `seconds`. The first `execute` of each chunk are
    taken, and a delay is at most `most` steps.
    """

    def __init__(
        self, batch: int, actions: int, execute: int, most: int, metres: float, seconds: float
    ) -> None:
        self._execute, self._most, self._metres, self._seconds = execute, most, metres, seconds
        self._taken = np.zeros((batch, most + execute, actions), np.float32)
        """The actions that lead up to the next decision."""
        self._targets, self._errors = np.zeros((batch, 3)), np.zeros((batch, most + 1))
        self._times = np.full(batch, np.nan)
        self.is_lost = np.zeros(batch, bool)
        """Where answers come late, it is unknown which actions were taken. It then does nothing."""

    def reset(self, mask: Array) -> None:
        """Forget the episodes of the rows in `mask`."""
        self._times[mask], self._errors[mask], self._taken[mask] = np.nan, 0, 0
        self.is_lost[mask] = False

    def catch_up(self, row: int, time: float, target: Array, chunk: Array, blend: int) -> Array:
        """Return `chunk`, less what the robot has done since it was seen with that `target` [3]."""
        self.is_lost[row] |= abs((time - self._times[row]) / self._seconds - self._execute) > 0.5
        if self.is_lost[row]:
            return chunk
        taken, errors = self._taken[row], self._errors[row]
        if np.isfinite(self._times[row]):
            path = np.vstack([np.zeros(3), taken[:, :3].cumsum(0)])
            moves = (path[self._execute :] - path[: self._most + 1])[::-1]
            errors *= _FORGETTING
            errors += np.square(moves - (target - self._targets[row]) / self._metres).sum(1)
        if errors[delay := int(errors.argmin())] < _EVIDENCE * errors[0]:
            rest = join(taken[-delay:], chunk, chunk.shape[1] - 1, blend)
            chunk = np.concatenate([rest, chunk[len(rest) :]])
        self._taken[row] = np.concatenate([taken[-self._most :], chunk[: self._execute]])
        self._times[row], self._targets[row] = time, target
        return chunk
