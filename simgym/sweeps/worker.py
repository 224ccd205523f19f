"""The process of one run of a sweep. It lives only as long as the sweep's own does."""

import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

from simgym.files import LOCK, locked

_PATIENCE_SECONDS = 300


def work() -> None:
    """Train the run that the first line of standard input describes."""
    job = json.loads(sys.stdin.readline())
    threading.Thread(target=_stop_with_the_sweep, daemon=True).start()
    if ((path := Path(job["folder"])) / LOCK).exists():
        # The worker of a sweep that was killed may still be writing its last checkpoint.
        with locked(path, "training", _PATIENCE_SECONDS):
            pass
    started = time.monotonic()
    from simgym.experiment import Experiment
    from simgym.launch import run_experiment
    from simgym.runs import RunFolder
    from simgym.sweeps.hparams import describe_run

    folder = RunFolder(path)
    run_experiment(
        Experiment.parse(job["experiment"]),
        folder,
        resume=folder.config.exists(),
        device=job["device"],
        started=started,
        tags=[describe_run(job["name"], job["hparams"])],
    )


def _stop_with_the_sweep() -> None:
    """The system closes the pipe however the sweep ends. Training then saves, as on SIGTERM."""
    while os.read(sys.stdin.fileno(), 1024):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
