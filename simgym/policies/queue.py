"""The actions that a batch of robots has yet to take, and the answers on their way to it."""

import numpy as np
from numpy.typing import DTypeLike

from simgym.policies.base import ChunkedPolicy
from simgym.utils.arrays import Array

_REMEMBERED_DELAYS = 5


class ActionQueue:
    """Each row takes one action a step, and waits for at most one answer at a time.

    A row asks early, so that the answer comes before its actions run out. The answer then replaces
    them, less as many of its first actions as the row took while it waited. If it comes inside
    a step, each of its actions begins that far into its own. A `policy` joins its chunks itself.
    """

    def __init__(
        self,
        batch: int,
        action_shape: tuple[int, ...],
        dtype: DTypeLike | None,
        policy: ChunkedPolicy | None = None,
    ) -> None:
        self._policy, self._execute = policy, policy.execute if policy else None
        self._chunks = np.zeros((2, batch, 0, *action_shape), dtype)
        """The queued chunks and the awaited ones. A row's actions are at the end of its chunk."""
        self._left = np.zeros(batch, np.int64)
        self._awaited = np.zeros(batch, np.int64)
        """The length of the answer on its way, or 0."""
        self._wait = np.zeros(batch, np.int64)
        self._taken = np.zeros(batch, np.int64)
        self._shares = np.zeros((2, batch))
        """How far into a step the queued chunk came, and the awaited one will."""
        self._under_way = np.zeros(batch, bool)
        """Whether the last step took a queued action."""
        self._ending = np.zeros(batch, bool)
        """Whether such an action goes on for a part of the wait for the awaited chunk."""
        self._delays = np.zeros((batch, _REMEMBERED_DELAYS), np.int64)
        self._answers = np.zeros(batch, np.int64)
        self._lead = np.zeros(batch, np.int64)

    @property
    def late(self) -> Array:
        """How far into the step each row's action takes effect."""
        return np.array(self._shares[0])

    def clear(self, rows: Array) -> None:
        self._left[rows] = self._awaited[rows] = self._answers[rows] = self._lead[rows] = 0
        self._shares[:, rows] = self._under_way[rows] = 0

    def asking(self) -> Array:
        """Take in the answers that have arrived, and return the mask of rows that now ask."""
        self._deliver()
        due = self._left <= self._lead
        if self._execute:
            due |= self._taken >= self._execute
        # An answer that comes inside this step is still being worked on as the step begins.
        busy = (self._wait == 0) & (self._shares[1] > 0)
        asking: Array = (self._awaited == 0) & due & ~busy
        return asking

    def send(self, rows: Array, chunk: Array, delay: tuple[Array, Array] | None) -> None:
        """Answer the mask `rows` from `chunk` [batch, horizon, ...]. `delay` is their whole steps,
        and the shares of one more."""
        _, batch, room, *action = self._chunks.shape
        horizon = chunk.shape[1]
        if horizon > room:
            padding = np.zeros((2, batch, horizon - room, *action), self._chunks.dtype)
            self._chunks = np.concatenate([padding, self._chunks], axis=2)
        self._chunks[1, rows, -horizon:] = chunk[rows]
        self._awaited[rows], self._wait[rows], self._taken[rows] = horizon, 0, 0
        if delay:
            self._wait[rows], self._shares[1, rows] = delay
            self._ending[rows] = self._under_way[rows] & (delay[1] > 0)
            self._expect(rows, delay[0], horizon)
        self._deliver()

    def _expect(self, rows: Array, delays: Array, horizon: int) -> None:
        # A median forgets one slow call at once. Asking over half a chunk early would throw away
        # more of each answer than it kept.
        self._delays[rows, self._answers[rows] % _REMEMBERED_DELAYS] = delays
        self._answers[rows] += 1
        known = np.minimum(self._answers[rows], _REMEMBERED_DELAYS)
        recent = np.where(
            np.arange(_REMEMBERED_DELAYS) < known[:, None], self._delays[rows], np.inf
        )
        expected = np.sort(recent)[np.arange(len(known)), (known - 1) // 2]
        self._lead[rows] = np.minimum(expected, (horizon + 1) // 2)

    def take(self) -> tuple[Array, Array]:
        """Return every row's next action, and the mask of the rows that had one."""
        ready = self._left > 0
        actions = self._chunks[0, np.arange(len(ready)), -self._left]
        self._left -= ready
        self._taken += ready
        self._wait -= 1
        self._under_way[:] = ready
        return actions, ready

    def _deliver(self) -> None:
        if (due := (self._awaited > 0) & (self._wait <= 0)).any():
            left = np.maximum(self._awaited - self._taken, 1)
            if self._policy:
                for row in np.flatnonzero(due & ((self._taken > 0) | self._ending)).tolist():
                    rest = self._join(self._policy, row)
                    self._chunks[1, row, -len(rest) :], left[row] = rest, len(rest)
            self._chunks[0, due], self._left[due] = self._chunks[1, due], left[due]
            self._awaited[due], self._shares[0, due] = 0, self._shares[1, due]

    def _join(self, policy: ChunkedPolicy, row: int) -> Array:
        old, new = self._chunks[:, row]
        done, chunk = old[: len(old) - self._left[row]], new[-self._awaited[row] :]
        before = len(done) - self._taken[row]
        if self._ending[row] and before:
            return policy.join_after(done[before - 1], self._shares[1, row], done[before:], chunk)
        return policy.join(done[before:], chunk) if self._taken[row] else chunk
