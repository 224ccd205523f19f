"""The commands that train, and that compare what was trained."""

import time
from pathlib import Path
from typing import Annotated

import typer

from simgym import ranks
from simgym.cli.options import Device, ExperimentName, Overrides
from simgym.progress import console
from simgym.tables import print_evaluation


def train(
    experiment: ExperimentName,
    overrides: Overrides = None,
    out: Annotated[
        Path | None, typer.Option(help="The run folder. By default, one in runs/.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Replaces the experiment's seed.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the last checkpoint.")
    ] = False,
    device: Device = "cpu",
) -> None:
    """Train a policy, then score and film it."""
    started = time.monotonic()
    from simgym.experiment import load_experiment

    resolved = load_experiment(experiment, overrides or (), seed)
    from simgym.launch import run_experiment
    from simgym.runs import RunFolder

    with ranks.joined(device):
        path = out or RunFolder.default(Path(experiment), resume).path
        folder = RunFolder(Path(ranks.gather(str(path))[0]))
        result = run_experiment(resolved, folder, resume=resume, device=device, started=started)
        if ranks.leads():
            print_evaluation(result)
            print(f"Run: {folder.path}" + f"\nVideo: {folder.video}" * folder.video.exists())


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
        int | None, typer.Option(min=1, help="Runs at a time. By default, one a core.")
    ] = None,
    device: Device = "cpu",
    resume: Annotated[
        bool, typer.Option("--resume", help="Not needed: a sweep always goes on where it stopped.")
    ] = False,
) -> None:
    """Train every combination of settings with every seed, and compare them."""
    from simgym.sweeps.grid import plan_runs
    from simgym.sweeps.schedule import run_sweep

    runs = plan_runs(experiment, grid or (), seeds)
    failed = run_sweep(runs, out, jobs, device)
    if len(failed) < len(runs):
        compare([out], out / "report")
    if failed:
        console.print(f"Error: {len(failed)} of {len(runs)} runs failed. Repeat to retry them.")
        raise typer.Exit(1)


def sweep_run() -> None:
    """One run of a sweep, which `sweep` describes on standard input."""
    from simgym.sweeps.worker import work

    work()


def compare(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Run folders, or folders of them.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the table and the curves.")],
) -> None:
    """Write a table of means and intervals across seeds, and plot the learning curves."""
    from simgym.comparison import write_comparison
    from simgym.tables import print_table

    table, files = write_comparison(runs, out)
    print_table(table.headers(), table.cells())
    print(*table.notes, f"Wrote {', '.join(files)} in {out}", sep="\n")
