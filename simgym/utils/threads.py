"""How many threads to use, and sharing a batch among them."""

import os
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

T = TypeVar("T")
R = TypeVar("R")

THREADS = "SIMGYM_THREADS"
_AHEAD = 16
"""The items that may wait for each thread, so that one long item does not idle the others."""


def available_threads() -> int:
    """Count the cores that this process may use. `SIMGYM_THREADS` gives another number."""
    if given := os.environ.get(THREADS):
        if not (given.isdecimal() and int(given)):
            raise UserError(f"{THREADS} must be a whole number of 1 or more, not {given!r:.40}.")
        return int(given)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def share_out(work: Callable[[Array], R], ids: Array, threads: int | None, least: int) -> list[R]:
    """Call `work` on runs of `ids`, one a thread. No thread is started for fewer than `least`."""
    threads = min(threads or available_threads(), len(ids) // least)
    return run_on_threads(work, np.array_split(ids, threads) if threads > 1 else [ids])


def run_on_threads(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Call `work` on all `items` at once: the first on this thread, and each other on its own."""
    if len(items) == 1:
        return [work(items[0])]
    with ThreadPoolExecutor(len(items) - 1) as pool:
        others = pool.map(work, items[1:])
        return [work(items[0]), *others]


def map_ahead(
    work: Callable[[T], R], items: Sequence[T], threads: int, size: Callable[[T], int], room: int
) -> Generator[R]:
    """Yield the result of `work` for each item in order, while `threads` threads work ahead.

    The items whose results have not been taken fit in `room` by their `size`, or are only one.
    Closing the generator waits for those that have begun, and drops the others.
    """
    if min(threads, len(items)) < 2:
        yield from map(work, items)
        return
    pool, waiting = ThreadPoolExecutor(threads), deque[tuple[Future[R], int]]()
    try:
        for item in items:
            room -= (needed := size(item))
            while waiting and (room < 0 or len(waiting) == _AHEAD * threads):
                future, freed = waiting.popleft()
                room += freed
                yield future.result()
            waiting.append((pool.submit(work, item), needed))
        while waiting:
            yield waiting.popleft()[0].result()
    finally:
        pool.shutdown(cancel_futures=True)
