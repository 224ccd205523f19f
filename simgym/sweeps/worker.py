"""The process of one run of a sweep. It lives only as long as the sweep's own does."""

import json
import sys
import time
from pathlib import Path

from simgym.files import LOCK, locked
from simgym.sweeps import watchdog

_PATIENCE_SECONDS = 300


def work() -> None:
    """Train the run that standard input describes."""
    job = json.load(sys.stdin)
    watchdog.follow(out := Path(job["out"]), job["sweep"])
    if ((path := out / job["name"]) / LOCK).exists():
        # The worker of a sweep that was killed may still be writing its last checkpoint.
        with locked(path, "training", _PATIENCE_SECONDS):
            pass
    started = time.monotonic()
    from simgym.runs.experiment import Experiment
    from simgym.runs.folder import RunFolder
    from simgym.sweeps.grid import require_as_planned
    from simgym.sweeps.hparams import describe_run
    from simgym.training.launch import run_experiment

    experiment = Experiment.parse(job["experiment"])
    require_as_planned(experiment, job["inputs"], out)
    run_experiment(
        experiment,
        RunFolder(path),
        resume=True,
        device=job["device"],
        started=started,
        tags=[describe_run(job["name"], job["hparams"])],
        trust=job["trust"],
    )
