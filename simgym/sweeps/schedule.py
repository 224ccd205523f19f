"""Running the runs of a sweep, several at a time."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from simgym.devices import select_device
from simgym.errors import UserError
from simgym.experiment import load_experiment
from simgym.files import decode, locked, require_empty
from simgym.progress import bar, say
from simgym.runs import MAY_CHANGE_ON_RESUME, RunFolder
from simgym.sweeps import hparams
from simgym.sweeps.grid import PlannedRun
from simgym.sweeps.ledger import LEDGER, Entry, Ledger
from simgym.threads import THREADS, available_threads

_POLL_SECONDS = 0.05


class Worker:
    """A run's process. It has a session of its own, so that Ctrl-C reaches only the sweep."""

    def __init__(
        self, run: PlannedRun, out: Path, row: hparams.Columns, device: str, threads: int
    ) -> None:
        assert run.experiment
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
                bufsize=0,
                env=os.environ | shares,
                start_new_session=True,
            )
        assert self.process.stdin
        self.lifeline = self.process.stdin
        job = {"name": run.name, "folder": str(out / run.name), "hparams": row, "device": device}
        experiment = run.experiment.model_dump(mode="json")
        with suppress(BrokenPipeError):  # its log says why
            self.lifeline.write(json.dumps(job | {"experiment": experiment}).encode() + b"\n")

    def outcome(self) -> Entry:
        """How the process, which has ended, fared."""
        self.lifeline.close()
        if not (code := self.process.returncode):
            return Entry(status="finished")
        lines = decode(self.log.read_bytes()[self._log_start :]).strip().splitlines()
        said = [line.removeprefix("Error: ") for line in lines if line.startswith("Error: ")]
        cause = f"Signal {-code} ended it." if code < 0 else (said or lines or ["It failed."])[-1]
        return Entry(status="failed", error=cause[:500])


def run_sweep(runs: Sequence[PlannedRun], out: Path, jobs: int | None, device: str) -> list[str]:
    """Bring every run to its end, and return the names of those that failed."""
    select_device(device)
    if not (out / LEDGER).is_file():
        require_empty(out, "It holds no sweep. Choose another --out.")
    with locked(out, "sweeping"):
        ledger = Ledger.read(out)
        todo = [run for run in runs if not _is_finished(run, RunFolder(out / run.name), ledger)]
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
        jobs = min(jobs or available_threads(), len(rows))
        say(f"{len(runs) - len(todo)} of {len(runs)} runs are finished. {jobs} train at a time.")
        _work_through(waiting, out, ledger, rows, jobs, device)
    return [run.name for run in runs if ledger.runs[run.name].status == "failed"]


def _is_finished(run: PlannedRun, folder: RunFolder, ledger: Ledger) -> bool:
    """A finished run whose budget has changed goes on. Any other change is refused."""
    if not (run.experiment and folder.config.is_file()):
        return False
    changed = set(load_experiment(str(folder.config)).differences(run.experiment))
    if fixed := changed - MAY_CHANGE_ON_RESUME:
        raise UserError(
            f"{folder.path} was trained with other values of {', '.join(sorted(fixed))}. "
            "Repeat the sweep's first command, or choose another --out."
        )
    finished = ledger.runs.get(run.name) == Entry(status="finished")
    return finished and not changed and folder.evaluation.is_file()


def _work_through(
    waiting: list[PlannedRun],
    out: Path,
    ledger: Ledger,
    rows: dict[str, hparams.Columns],
    jobs: int,
    device: str,
) -> None:
    total, threads = len(waiting), max(1, available_threads() // jobs)
    working: dict[str, Worker] = {}
    try:
        with bar("Sweeping") as update:
            while waiting or working:
                while waiting and len(working) < jobs:
                    run = waiting.pop(0)
                    working[run.name] = Worker(run, out, rows[run.name], device, threads)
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
            worker.lifeline.close()
        for worker in working.values():
            worker.process.wait()
