"""The command that exports a policy."""

from pathlib import Path
from typing import Annotated

import typer

from simgym.errors import UserError
from simgym.files import check_writable, write_text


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
) -> None:
    """Write a policy as one ONNX file, and for the humanoid a controller for the robot."""
    from simgym.config import parse_overrides
    from simgym.policies.loading import find_checkpoint, is_exported

    check_writable(out)
    if not is_exported(out):
        raise UserError(f"{out}: the name of an exported file must end in .onnx.")
    changes = parse_overrides(overrides or ())
    settings = changes.pop("policy", {})
    if changes or not isinstance(settings, dict):
        raise UserError("An export takes only the policy's settings, as in policy.active=2.")
    if (checkpoint := find_checkpoint(policy)) is None:
        raise UserError(f"Cannot export {policy!r}. Give a shipped name, a run or a checkpoint.")
    from simgym.export.standalone import plan_controller
    from simgym.export.writer import export_policy

    runner = checkpoint.runner("cpu", settings)
    program = plan_controller(runner, out, controller)
    export_policy(runner, out, int8)
    print(f"{out}: {out.stat().st_size / 1e6:.1f} MB")
    if program:
        write_text(*program)
        print(f"Controller: {program[0]}")
