"""How a run's process learns that its sweep has ended, or wants it to stop.

It polls. Windows has no signal that a process can catch from another, and there a thread that
waits on standard input makes the import of numpy or scipy wait too.
"""

import os
import signal
import threading
import time
from _thread import interrupt_main
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_POLL_SECONDS = 0.1


def _marker(out: Path, sweep: int) -> Path:
    return out / f".running-{sweep}"


@contextmanager
def held(out: Path) -> Iterator[None]:
    """Let the runs go on within this block. Removing the marker works even on a full disk."""
    for left in out.glob(".running-*"):  # by a sweep that was killed
        left.unlink()
    (marker := _marker(out, os.getpid())).touch()
    try:
        yield
    finally:
        marker.unlink(missing_ok=True)


def follow(out: Path, sweep: int) -> None:
    """Once the process `sweep` lets go or dies, call this one's handler of SIGTERM.

    Training has one that stops at a checkpoint. Before and after it, the process just ends.
    """

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(sweep)
            while marker.exists() and process.is_running():
                if process.status() == psutil.STATUS_ZOMBIE:
                    break
                time.sleep(_POLL_SECONDS)
        interrupt_main(signal.SIGTERM)

    marker = _marker(out, sweep)
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    threading.Thread(target=watch, daemon=True).start()
