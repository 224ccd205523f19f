"""How many threads to use, and sharing a batch among them."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

THREADS = "SIMGYM_THREADS"


def available_threads() -> int:
    """The cores that this process may use. `SIMGYM_THREADS` gives another number."""
    if given := os.environ.get(THREADS):
        if not (given.isdecimal() and int(given)):
            raise UserError(f"{THREADS} must be a whole number of 1 or more, not {given!r:.40}.")
        return int(given)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def share_out(work: Callable[[Array], None], ids: Array, threads: int | None, least: int) -> None:
    """Call `work` on runs of `ids`, one a thread. No thread is started for fewer than `least`."""
    threads = min(threads or available_threads(), len(ids) // least)
    if threads <= 1:
        work(ids)
        return
    own, *others = np.array_split(ids, threads)
    with ThreadPoolExecutor(len(others)) as pool:
        pending = [pool.submit(work, run) for run in others]
        work(own)
        for future in pending:
            future.result()
