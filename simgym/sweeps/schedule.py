"""Running the runs of a sweep, several at a time."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from simgym.devices import select_device
from simgym.errors import UserError
from simgym.files import locked, require_empty
from simgym.output.progress import bar, say
from simgym.runs.folder import MAY_CHANGE_ON_RESUME, RunFolder
from simgym.sweeps import hparams, watchdog
from simgym.sweeps.grid import PlannedRun, checked_inputs
from simgym.sweeps.ledger import LEDGER, Entry, Ledger
from simgym.utils.threads import THREADS, available_threads

_POLL_SECONDS = 0.05


class Worker:
    """A run's process. It has a group of its own, so that Ctrl-C reaches only the sweep."""

    def __init__(self, run: PlannedRun, out: Path, threads: int, options: dict[str, Any]) -> None:
        experiment = run.experiment
        assert experiment
        self.log = out / f"{run.name}.log"
        self.log.parent.mkdir(exist_ok=True)
        shares = dict.fromkeys((THREADS, "OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "simgym", "sweep-run"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | shares,
                start_new_session=True,  # only POSIX has the one, and only Windows the other
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        assert self.process.stdin
        job = options | {"name": run.name, "out": str(out), "sweep": os.getpid()}
        job |= {"experiment": experiment.model_dump(mode="json"), "inputs": experiment.inputs}
        with suppress(OSError), self.process.stdin as pipe:  # if it has died, its log says why
            pipe.write(json.dumps(job).encode())

    def outcome(self) -> Entry:
        """Return the status of the process, which has ended, with its last error."""
        if not (code := self.process.returncode):
            return Entry(status="finished")
        output = self.log.read_bytes()[self._log_start :].decode(errors="backslashreplace")
        lines = output.strip().splitlines()
        said = [line.removeprefix("Error: ") for line in lines if line.startswith("Error: ")]
        cause = f"Signal {-code} ended it." if code < 0 else (said or lines or ["It failed."])[-1]
        return Entry(status="failed", error=cause[:500])


def run_sweep(
    runs: Sequence[PlannedRun], out: Path, jobs: int | None, device: str, trust: bool = False
) -> list[str]:
    """Bring every run to its end, and return the names of those that failed."""
    select_device(device)
    if not (out / LEDGER).is_file():
        require_empty(out, "It holds no sweep. Choose another --out.")
    with locked(out, "sweeping"):
        ledger = Ledger.read(out)
        todo = [run for run in runs if not _is_finished(run, out, ledger, trust)]
        ledger.inputs.update(checked_inputs(ledger.inputs, runs, out))
        # An earlier grid's run that never began has nothing to report.
        for name in [name for name in ledger.runs if not (out / name).exists()]:
            del ledger.runs[name]
        for run in todo:
            status = "unfinished" if run.experiment else "failed"
            ledger.runs[run.name] = Entry.parse({"status": status, "error": run.refusal})
            if run.refusal:
                say(f"{run.name} is not valid: {run.refusal}")
        ledger.write(out)
        hparams.describe_sweep(out, rows := hparams.columns(runs))
        waiting = [run for run in todo if run.experiment]
        # A run's share of the cores must not depend on how many are left, or its budget would.
        jobs = min(jobs or _usual_jobs(runs), len(rows))
        say(f"{len(runs) - len(todo)} of {len(runs)} runs are finished. {jobs} train at a time.")
        threads = max(1, available_threads() // jobs)

        def start(run: PlannedRun) -> Worker:
            options = {"hparams": rows[run.name], "device": device, "trust": trust}
            return Worker(run, out, threads, options)

        _work_through(waiting, out, ledger, jobs, start)
    return [run.name for run in runs if ledger.runs[run.name].status == "failed"]


def _usual_jobs(runs: Sequence[PlannedRun]) -> int:
    """The built-in experiments' minutes are for two cores, and on one they would end early."""
    timed = any(run.experiment.trainer.settings["max_minutes"] for run in runs if run.experiment)
    return max(1, available_threads() // (2 if timed else 1))


def _is_finished(run: PlannedRun, out: Path, ledger: Ledger, trust: bool) -> bool:
    """A finished run whose budget has been raised goes on. Any other change is refused."""
    if not (folder := RunFolder(out / run.name)).config.is_file():
        return False
    if not run.experiment:
        raise UserError(f"{folder.path} has trained, but is no longer valid: {run.refusal}")
    changed = folder.changes(run.experiment, trust)
    if fixed := changed - MAY_CHANGE_ON_RESUME:
        raise UserError(
            f"{folder.path} was trained with other values of {', '.join(sorted(fixed))}. "
            "Repeat the sweep's first command, or choose another --out."
        )
    if changed:  # refused here, a lower budget does not make a finished run a failed one
        folder.resume_point(run.experiment, trust)
    finished = ledger.runs.get(run.name) == Entry(status="finished")
    return finished and not changed and folder.evaluation.is_file()


def _work_through(
    waiting: list[PlannedRun],
    out: Path,
    ledger: Ledger,
    jobs: int,
    start: Callable[[PlannedRun], Worker],
) -> None:
    total = len(waiting)
    working: dict[str, Worker] = {}
    try:
        with watchdog.held(out), bar("Sweeping") as update:
            while waiting or working:
                while waiting and len(working) < jobs:
                    run = waiting.pop(0)
                    working[run.name] = start(run)
                update(1 - (len(waiting) + len(working)) / total, ", ".join(working)[:60])
                time.sleep(_POLL_SECONDS)
                for name in [n for n, one in working.items() if one.process.poll() is not None]:
                    worker = working.pop(name)
                    entry = ledger.runs[name] = worker.outcome()
                    ledger.write(out)
                    cause = f": {entry.error} See {worker.log}" if entry.error else ""
                    say(f"{name} {entry.status}{cause}")
    finally:
        if working:
            say("Stopping the runs at a checkpoint. Repeat the command to go on.")
        for worker in working.values():
            worker.process.wait()
