"""Chunks that one robot has made before, for use when it is in the same task state again."""

import numpy as np

from simgym.utils.arrays import Array

from .settings import CacheSettings


class ActionCache:
    """An entry is found by the cosine similarity of its `view`. It answers only a `state` of
    which no value is further than 1 from its own, since a chunk is a series of relative moves."""

    def __init__(self, settings: CacheSettings) -> None:
        self.settings = settings
        self._columns: dict[str, Array] = {}
        self._made: Array = np.zeros(0)
        """When each entry was made, or minus infinity once it is evicted."""

    def __len__(self) -> int:
        return int(np.isfinite(self._made).sum())

    @property
    def nbytes(self) -> int:
        return self._made.nbytes + sum(column.nbytes for column in self._columns.values())

    def add(self, now: float, view: Array, state: Array, **content: Array) -> None:
        """Store `content` at `now` seconds. In a full cache, it replaces the oldest entry."""
        entry = {"view": _unit(view), "state": state, **content}
        if (self._made >= now - self.settings.ttl_seconds).all():
            self._grow(entry)
        slot = self._made.argmin()
        self._made[slot] = now
        for name, values in entry.items():
            self._columns[name][slot] = values

    def _grow(self, entry: dict[str, Array]) -> None:
        size = len(self._made)
        more = min(max(size, 16), self.settings.capacity - size)
        if not more:
            return
        self._made = np.append(self._made, np.full(more, -np.inf))
        for name, values in entry.items():
            room = np.zeros((more, *values.shape), values.dtype)
            self._columns[name] = np.concatenate([self._columns.get(name, room[:0]), room])

    def find(self, now: float, view: Array, state: Array) -> int | None:
        """Return the slot of the entry that answers, if any does."""
        settings = self.settings
        self._made[self._made < now - settings.ttl_seconds] = -np.inf
        if not len(self):
            return None
        similarity = np.where(np.isfinite(self._made), self._columns["view"] @ _unit(view), -np.inf)
        gaps = np.abs(self._columns["state"] - state).max(1)
        slots = np.flatnonzero((similarity >= settings.similarity_threshold) & (gaps <= 1))
        slots = slots[np.argsort(-similarity[slots], kind="stable")[: settings.top_k]]
        return int(slots[gaps[slots].argmin()]) if len(slots) else None

    def get(self, slot: int, name: str) -> Array:
        """Return a part of an entry's content."""
        content: Array = self._columns[name][slot]
        return content

    def evict(self, slot: int) -> None:
        """Drop an entry."""
        self._made[slot] = -np.inf


def _unit(vector: Array) -> Array:
    unit: Array = vector / max(float(np.linalg.norm(vector)), 1e-12)
    return unit
