"""The command that trains."""

import time
from pathlib import Path
from typing import Annotated

import typer

from simgym import ranks
from simgym.cli.options import Device, ExperimentName, Overrides, Trust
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
    """Train a policy, then score and film it."""
    started = time.monotonic()
    from simgym.runs.experiment import load_experiment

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
            print(f"Run: {folder.path}" + f"\nVideo: {folder.video}" * folder.video.exists())
