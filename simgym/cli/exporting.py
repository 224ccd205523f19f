"""The command that exports a policy."""

from pathlib import Path
from typing import Annotated

import typer

from simgym.cli.options import Overwrite, Trust
from simgym.errors import UserError
from simgym.files import check_writable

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
    """Write a policy as one ONNX file, and for the humanoid a controller for the robot."""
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
    from simgym.export.standalone import plan_controller, write_controller
    from simgym.export.writer import export_policy

    env = parse_settings(checkpoint.env_id, checkpoint.env_kwargs | moved, "env.", typed=moved)
    places = same_files(policy, checkpoint, env)
    if moved.keys() - places.keys():
        raise UserError(_KEYS)
    runner = checkpoint.runner("cpu", settings)
    runner.env_kwargs |= places
    program = plan_controller(runner, out, controller, overwrite)
    size = export_policy(runner, out, int8, overwrite)
    print(f"{out}: {size / 1e6:.1f} MB")
    if program:
        write_controller(*program, overwrite)
        print(f"Controller: {program[0]}")
