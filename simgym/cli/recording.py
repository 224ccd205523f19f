"""The commands that make motions and datasets."""

from pathlib import Path
from typing import Annotated

import typer

from simgym import registry
from simgym.cli.options import Overrides, Overwrite, Seed, Trust
from simgym.errors import UserError
from simgym.output.progress import console


def retarget(
    motions: Annotated[list[str], typer.Argument(help="Motion files, folders or built-in names.")],
    out: Annotated[Path, typer.Option(help="The folder for the .npz files.")],
    skeleton: Annotated[Path | None, typer.Option(help="A YAML map of joint names.")] = None,
    overwrite: Overwrite = False,
    robot: Annotated[str, typer.Option(help="A built-in name, or a robot's YAML map.")] = "g1",
    body_model: Annotated[
        Path | None, typer.Option(help="An SMPL-X or SMPL-H model, or a folder of them.")
    ] = None,
    csv_fps: Annotated[float, typer.Option(help="The frame rate of CSV files.")] = 30,
) -> None:
    """Turn motion capture into the robot's joint angles."""
    failures, options = 0, (skeleton, overwrite, robot, body_model, csv_fps)
    for path, clip in registry.resolve(registry.RETARGETER)(motions, out, *options):
        if isinstance(clip, UserError):
            console.print(f"Error: {clip}")
            failures += 1
            continue
        print(f"{path}: {len(clip.qpos)} frames, {clip.seconds:.2f} s")
        for warning in clip.warnings:
            console.print(f"Warning: {clip.name}: {warning}.")
    if failures:
        raise typer.Exit(2)


def collect(
    env: Annotated[str, typer.Argument(help="An env id.")],
    episodes: Annotated[int, typer.Option(min=1, help="How many the dataset is to hold.")],
    out: Annotated[Path, typer.Option(help="A new folder for the dataset.")],
    overrides: Overrides = None,
    policy: Annotated[str, typer.Option(help="Any policy that `eval` takes.")] = "expert",
    noise: Annotated[
        float, typer.Option(min=0, help="Gaussian noise on actions that range over [-1, 1].")
    ] = 0,
    seed: Seed = 0,
    resume: Annotated[
        bool, typer.Option("--resume", help="Add to the episodes that the folder holds.")
    ] = False,
    trust: Trust = False,
) -> None:
    """Record the expert or a policy as a LeRobot v3.0 dataset."""
    from simgym import datasets

    found = datasets.collect(
        env,
        episodes,
        out,
        policy=policy,
        noise=noise,
        seed=seed,
        resume=resume,
        overrides=overrides or (),
        trust=trust,
    ).episodes
    successes = sum(episode.get("success", 0) for episode in found)
    outcome = f", {successes} successes" if "success" in found[0] else ""
    print(f"{out}: {len(found)} episodes, {sum(row['length'] for row in found)} frames{outcome}")
