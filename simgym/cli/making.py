"""The commands that make motions, robots' maps, datasets and exported policies."""

from pathlib import Path
from typing import Annotated

import typer

from simgym import registry
from simgym.cli.options import Browser, Overrides, Overwrite, Port, Seed, Trust
from simgym.errors import UserError
from simgym.files import check_writable


def retarget(
    motions: Annotated[list[str], typer.Argument(help="Motion files, folders or built-in names.")],
    out: Annotated[Path, typer.Option(help="The folder for the .npz files.")],
    skeleton: Annotated[Path | None, typer.Option(help="A YAML map of joint names.")] = None,
    overwrite: Overwrite = False,
    robot: Annotated[
        str, typer.Option(help="A built-in name, a maker's MJCF or URDF file, or a YAML map.")
    ] = "g1",
    body_model: Annotated[
        Path | None, typer.Option(help="An SMPL-X or SMPL-H model, or a folder of them.")
    ] = None,
    fps: Annotated[float | None, typer.Option(help="The rate of files that state none.")] = None,
    csv_fps: Annotated[float | None, typer.Option(help="The same, for CSV files alone.")] = None,
    up: Annotated[
        str | None, typer.Option(help="What is up in a human's motion: y, -y, or as 0,0.97,0.26.")
    ] = None,
    start: Annotated[float, typer.Option(help="Keep the source from this second on.")] = 0,
    end: Annotated[float | None, typer.Option(help="Keep the source up to this second.")] = None,
    scene: Annotated[
        Path | None, typer.Option(help="Static MJCF, in which a motion keeps its heights.")
    ] = None,
    draw: Annotated[
        str | None, typer.Option(help="Draw each source beside the robot: png, mp4 or gif.")
    ] = None,
    browser: Browser = False,
    port: Port = 8080,
) -> None:
    """Turn motion capture into the robot's joint angles."""
    files = {"robot": robot, "skeleton": skeleton, "body_model": body_model, "scene": scene}
    options = files | {"fps": fps, "csv_fps": csv_fps, "up": up}
    shown = draw, overwrite, port if browser else None
    if registry.resolve(registry.RETARGETER)(motions, out, options, start, end, *shown):
        raise typer.Exit(2)


def robot_map(
    model: Annotated[str, typer.Argument(help="A robot's MJCF or URDF file, or its map.")],
    out: Annotated[Path, typer.Option(help="The .yaml file.")],
    overwrite: Overwrite = False,
) -> None:
    """Write what is inferred of a humanoid's or an arm's model, as a map to edit."""
    is_arm = registry.resolve(registry.IS_ARM)(model)
    notes = registry.resolve(registry.ARM_MAPPER if is_arm else registry.HUMANOID_MAPPER)(
        model, out, overwrite
    )
    print(*notes, f"Map: {out}", sep="\n")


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


_KEYS = (
    "An export takes only the policy's settings, as in policy.active=2, and the place of a robot "
    "that has moved, as in env.robot=FILE."
)


def export(
    policy: Annotated[str, typer.Argument(help="A shipped name, a run folder or a checkpoint.")],
    out: Annotated[Path, typer.Option(help="The .onnx file.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="Such as policy.router.smoothing=0.9."),
    ] = None,
    int8: Annotated[bool, typer.Option("--int8", help="Store the weights in 8 bits.")] = False,
    controller: Annotated[
        Path | None, typer.Option(help="The humanoid's. By default, NAME_controller.py beside it.")
    ] = None,
    overwrite: Overwrite = False,
    trust: Trust = False,
) -> None:
    """Write a policy as one ONNX file, and for the humanoid programs for the robot."""
    from simgym.adapters.making import parse_settings
    from simgym.config import parse_overrides
    from simgym.policies.fit import same_files
    from simgym.runs.loading import find_checkpoint, is_exported

    check_writable(out, overwrite)
    if not is_exported(out):
        raise UserError(f"{out}: the name of an exported file must end in .onnx.")
    changes = parse_overrides(overrides or ())
    settings, moved = changes.pop("policy", {}), changes.pop("env", {})
    if changes or not (isinstance(settings, dict) and isinstance(moved, dict)):
        raise UserError(_KEYS)
    if (checkpoint := find_checkpoint(policy, trust)) is None:
        raise UserError(f"Cannot export {policy!r}. Give a shipped name, a run or a checkpoint.")
    from simgym.export.standalone import export_with_programs

    env = parse_settings(checkpoint.env_id, checkpoint.env_kwargs | moved, "env.", typed=moved)
    places = same_files(policy, checkpoint, env)
    if moved.keys() - places.keys():
        raise UserError(_KEYS)
    runner = checkpoint.runner("cpu", settings)
    runner.env_kwargs |= places
    trained_with = checkpoint.description.experiment.env.settings
    programs = export_with_programs(runner, trained_with, out, controller, int8, overwrite)
    written = (f"{role.capitalize()}: {path}" for role, path in programs.items())
    print(f"{out}: {out.stat().st_size / 1e6:.1f} MB", *written, sep="\n")
