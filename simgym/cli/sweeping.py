"""The commands of a sweep."""

from pathlib import Path
from typing import Annotated

import typer

from simgym.cli.options import Device, ExperimentName, Trust
from simgym.cli.scoring import compare
from simgym.output.progress import console


def sweep(
    experiment: ExperimentName,
    out: Annotated[Path, typer.Option(help="The sweep's folder.")],
    grid: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=A,B,C]...", help="Such as trainer.learning_rate=1e-4,1e-3."),
    ] = None,
    seeds: Annotated[
        str | None, typer.Option(help="Such as 0,1,2. By default, the experiment's.")
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(
            min=1, help="Runs at a time. By default, one a core, or for two under max_minutes."
        ),
    ] = None,
    device: Device = "cpu",
    resume: Annotated[
        bool, typer.Option("--resume", help="Not needed: a sweep always goes on where it stopped.")
    ] = False,
    trust: Trust = False,
) -> None:
    """Train every combination of settings with every seed, and compare them."""
    from simgym.sweeps.grid import plan_runs
    from simgym.sweeps.schedule import run_sweep

    runs = plan_runs(experiment, grid or (), seeds)
    failed = run_sweep(runs, out, jobs, device, trust)
    if len(failed) < len(runs):
        compare([out], out / "report", overwrite=True)
    if failed:
        console.print(f"Error: {len(failed)} of {len(runs)} runs failed. Repeat to retry them.")
        raise typer.Exit(1)


def sweep_run() -> None:
    """One run of a sweep, which `sweep` describes on standard input."""
    from simgym.sweeps.worker import work

    work()
