"""Loading many sources on several cores.

Threads would wait for each other, since half of the work is short numpy calls. So workers are
processes, which do nothing but fill the cache from the end of the list, while this one loads from
its beginning. It never waits for them, and one that fails costs only time. They are started as
plain programs, because `multiprocessing` runs the user's script again, and a daemon cannot use it.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Generator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from simgym.errors import UserError
from simgym.files import cache_folder, locked
from simgym.output.progress import track
from simgym.utils.threads import available_threads

from ...model.robot import load_robot
from ..clip import Clip
from .listing import Source
from .loader import Loader

_PROBE_SECONDS, _WORTHWHILE_SECONDS = 1.0, 3.0
"""Workers start once this much has been retargeted, if that much seems to be left."""
_USUAL_WORKERS, _BYTES_A_WORKER = 2, 2**27
"""A process takes a quarter of a GB, so there are more only for a library that outweighs them."""


def load_each(
    sources: Sequence[Source], loader: Loader, cores: int | None, description: str
) -> Generator[tuple[Source, list[Clip | UserError]]]:
    """Yield each source with its clips, in order and under a progress bar. By default all `cores`
    may be used. Closing the generator ends the workers."""
    spare = (cores or available_threads()) - 1
    with ExitStack() as stack:
        for done, source in enumerate(track(sources, description)):
            spent, left = loader.seconds_spent, len(sources) - done - 1
            if spare and spent > _PROBE_SECONDS and spent * left > _WORTHWHILE_SECONDS * done:
                # Without the lock, the cache is read-only or another load's workers have the cores.
                with suppress(OSError, UserError):
                    stack.enter_context(locked(cache_folder() / "workers", "loading"))
                    _start_workers(sources[done + 1 :], loader, spare, stack)
                spare = 0
            yield source, loader.load(source)


def _start_workers(sources: Sequence[Source], loader: Loader, most: int, stack: ExitStack) -> None:
    if getattr(sys, "frozen", False):  # its executable is the user's program, and no Python
        return
    files = [source for source in reversed(sources) if isinstance(source.place, Path)]
    size = sum(Path(source.place).stat().st_size for source in files)
    count = min(most, len(files), _USUAL_WORKERS + size // _BYTES_A_WORKER)
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    env |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    command, quiet = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
    shared = os.getpid(), loader.robot.files[0], loader.hints
    for first in range(count):
        with tempfile.TemporaryFile() as job:
            pickle.dump((*shared, files[first::count]), job)
            job.seek(0)
            worker = subprocess.Popen(command, stdin=job, stdout=quiet, stderr=quiet, env=env)
        stack.callback(worker.wait)
        stack.callback(worker.kill)


def _work() -> None:
    owner, robot, hints, sources = pickle.load(sys.stdin.buffer)
    process, loader = psutil.Process(owner), Loader(load_robot(robot), hints)
    for source in sources:
        if not process.is_running() or process.status() == psutil.STATUS_ZOMBIE:  # it was killed
            return
        loader.load(source)


if __name__ == "__main__":
    _work()
