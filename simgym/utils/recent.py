"""A cache whose limit is in bytes."""

import pickle
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """Keeps the values that were last used, up to `most_bytes` of their pickled sizes."""

    def __init__(self, most_bytes: int) -> None:
        self.most_bytes, self._bytes, self._lock = most_bytes, 0, threading.Lock()
        self._kept: dict[Hashable, tuple[T, int]] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return the value of `key`, which is made if it is not kept."""
        with self._lock:
            if key in self._kept:
                self._kept[key] = self._kept.pop(key)
            else:
                value = make()
                self._kept[key] = value, len(pickle.dumps(value))
                self._bytes += self._kept[key][1]
            while self._bytes > self.most_bytes and len(self._kept) > 1:
                self._bytes -= self._kept.pop(next(iter(self._kept)))[1]
            return self._kept[key][0]
