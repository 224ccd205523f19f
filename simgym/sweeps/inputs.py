"""The files that a sweep reads, which must be the same for all its runs, whenever they train."""

from collections.abc import Sequence
from pathlib import Path

from simgym.inputs.hashes import Inputs, record, require_unchanged
from simgym.runs.experiment import CONFIG, Experiment
from simgym.runs.inputs import experiment_inputs
from simgym.sweeps.grid import PlannedRun

_REMEDY = "Restore it, or sweep in another --out."


def checked_inputs(recorded: Inputs, runs: Sequence[PlannedRun], out: Path) -> Inputs:
    """Return the hashes of the files of `runs`. One that a run has read must match `recorded`.

    A setting that the grid varies is recorded for each row, as "env.motions in FOLDER".
    """
    rows = {run.row: run.experiment.inputs for run in runs if run.experiment}
    first = next(iter(rows.values()))
    alike = {k for k in first if all(inputs.get(k) == first[k] for inputs in rows.values())}
    now = {key: first[key] for key in sorted(alike - runs[0].values.keys())}
    read = set(now) if any(out.glob(f"**/seed-*/{CONFIG}")) else set()
    for row, inputs in rows.items():
        own = {f"{key} in {row}": hashes for key, hashes in inputs.items() if key not in now}
        if any((out / row).glob(f"seed-*/{CONFIG}")):
            read |= own.keys()
        now |= own
    require_unchanged({k: v for k, v in recorded.items() if k in read}, now, out, _REMEDY)
    return now


def require_as_planned(experiment: Experiment, planned: Inputs, out: Path) -> None:
    """Refuse files that have changed since the sweep began, which may be hours ago."""
    require_unchanged(planned, record(experiment_inputs(experiment)), out, _REMEDY)
