"""How many threads to use, and sharing a batch among them."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

T = TypeVar("T")
R = TypeVar("R")

THREADS = "SIMGYM_THREADS"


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
    others = [_helpers(os.getpid()).submit(work, item) for item in items[1:]]
    try:
        return [work(items[0]), *(other.result() for other in others)]
    finally:
        wait(others)


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """They are kept, since to start one takes as long as to draw several images. A forked process
    has none of its parent's."""
    return ThreadPoolExecutor(4096)
