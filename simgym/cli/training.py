"""The commands that train: one run, or a sweep of them."""

import time
from pathlib import Path
from typing import Annotated

import typer

from simgym import ranks
from simgym.cli.options import Device, ExperimentName, Overrides, Trust
from simgym.cli.scoring import compare
from simgym.output.progress import console
from simgym.output.tables import print_evaluation


def train(
    experiment: ExperimentName,
    overrides: Overrides = None,
    out: Annotated[
        Path | None, typer.Option(help="The run folder. By default, one in runs/.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Replaces the experiment's seed.")] = None,
    resume: Annotated[
        bool,
        typer.Option(
            "--resume", help="Go on from the last checkpoint, or start if there is no run."
        ),
    ] = False,
    device: Device = "cpu",
    trust: Trust = False,
) -> None:
    """Train a policy, score it and record a video of it."""
    started = time.monotonic()
    from simgym.runs.experiment_files import load_experiment

    resolved = load_experiment(experiment, overrides or (), seed)
    from simgym.inputs.names import BUILTIN
    from simgym.runs.folder import RunFolder
    from simgym.training.launch import run_experiment

    with ranks.joined(device):
        path = out or RunFolder.default(Path(experiment.removeprefix(BUILTIN)), resume).path
        folder = RunFolder(Path(ranks.gather(str(path))[0]))
        result = run_experiment(
            resolved, folder, resume=resume, device=device, started=started, trust=trust
        )
        if ranks.leads():
            print_evaluation(result)
            files = {"Run": folder.path, "Video": folder.video, "Export": folder.export}
            print(*(f"{name}: {path}" for name, path in files.items() if path.exists()), sep="\n")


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
    """Train one run of a sweep, which `sweep` describes on standard input."""
    from simgym.sweeps.worker import work

    work()
