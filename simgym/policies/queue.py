"""The actions that a batch of robots has yet to take, and the answers on their way to it."""

from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from simgym.arrays import Array

_REMEMBERED_DELAYS = 5


class ActionQueue:
    """Each row takes one action a step, and waits for at most one answer at a time.

    A row asks early, so that the answer comes before its actions run out. The answer then replaces
    them, less as many of its first actions as the row took while it waited. `execute` and `join`
    are a `Policy`'s.
    """

    def __init__(
        self,
        batch: int,
        action_shape: tuple[int, ...],
        dtype: DTypeLike | None,
        execute: int | None = None,
        join: Callable[[Array, Array], Array] | None = None,
    ) -> None:
        self._execute, self._join = execute, join
        self._chunks = np.zeros((2, batch, 0, *action_shape), dtype)
        """The queued chunks and the awaited ones. A row's actions are at the end of its chunk."""
        self._left = np.zeros(batch, np.int64)
        self._awaited = np.zeros(batch, np.int64)
        """The length of the answer on its way, or 0."""
        self._wait = np.zeros(batch, np.int64)
        self._taken = np.zeros(batch, np.int64)
        self._delays: deque[int] = deque(maxlen=_REMEMBERED_DELAYS)
        self._lead = 0

    def clear(self, rows: Array) -> None:
        self._left[rows] = self._awaited[rows] = 0

    def asking(self) -> Array:
        """Take in the answers that have arrived, and return the mask of rows that now ask."""
        self._deliver()
        due = self._left <= self._lead
        if self._execute:
            due |= self._taken >= self._execute
        asking: Array = (self._awaited == 0) & due
        return asking

    def send(self, rows: Array, chunk: Array, delay: int) -> None:
        """Answer the mask `rows` from `chunk` [batch, horizon, ...], after `delay` steps."""
        _, batch, room, *action = self._chunks.shape
        horizon = chunk.shape[1]
        if horizon > room:
            padding = np.zeros((2, batch, horizon - room, *action), self._chunks.dtype)
            self._chunks = np.concatenate([padding, self._chunks], axis=2)
        self._chunks[1, rows, -horizon:] = chunk[rows]
        self._awaited[rows], self._wait[rows], self._taken[rows] = horizon, delay, 0
        # A median forgets one slow call at once. Asking over half a chunk early would throw away
        # more of each answer than it kept.
        self._delays.append(delay)
        expected = sorted(self._delays)[(len(self._delays) - 1) // 2]
        self._lead = min(expected, (horizon + 1) // 2)
        self._deliver()

    def take(self) -> tuple[Array, Array]:
        """Every row's next action, and the mask of the rows that had one."""
        ready = self._left > 0
        actions = self._chunks[0, np.arange(len(ready)), -self._left]
        self._left -= ready
        self._taken += ready
        self._wait -= 1
        return actions, ready

    def _deliver(self) -> None:
        if (due := (self._awaited > 0) & (self._wait <= 0)).any():
            left = np.maximum(self._awaited - self._taken, 1)
            if self._join:
                for row in np.flatnonzero(due & (self._taken > 0)):
                    old, new = self._chunks[:, row]
                    taken = old[: len(old) - self._left[row]][-self._taken[row] :]
                    rest = self._join(taken, new[-self._awaited[row] :])
                    new[-len(rest) :], left[row] = rest, len(rest)
            self._chunks[0, due], self._left[due] = self._chunks[1, due], left[due]
            self._awaited[due] = 0
