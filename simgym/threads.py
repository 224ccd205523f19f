"""How many threads to use, and sharing a batch among them."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from simgym.arrays import Array


def available_threads() -> int:
    """The cores that this process may use."""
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
