"""The program that `simgym export` writes beside a model, to run it without simgym."""

import re
from collections.abc import Collection, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from simgym.adapters.making import make_envs, task_class
from simgym.batched import BatchedEnv
from simgym.errors import UserError, warn
from simgym.export.writer import export_policy
from simgym.files import check_writable, write_text
from simgym.policies.runner import Runner
from simgym.utils.spaces import shapes


def export_with_controller(
    runner: Runner,
    trained_with: Mapping[str, Any],
    model: Path,
    asked: Path | None = None,
    int8: bool = False,
    overwrite: bool = False,
) -> Path | None:
    """Write the ONNX file `model`, and any controller, whose path it returns. `trained_with` are
    the env's settings in training."""
    used = [key for key, value in trained_with.items() if value]
    program = plan_controller(runner, model, asked, overwrite, used)
    export_policy(runner, model, int8, overwrite)
    if program:
        write_controller(*program, overwrite)
    return program[0] if program else None


def plan_controller(
    runner: Runner,
    model: Path,
    asked: Path | None,
    overwrite: bool = False,
    trained_with: Collection[str] = (),
) -> tuple[Path, str] | None:
    """Return its path and source. If there can be none, that is an error only if `asked` for.

    A file in its way is always one, since the model must not lie beside another's controller.
    `trained_with` are the keys of the env's settings that had a value in training.
    """
    try:
        source = _source(runner, trained_with)
    except UserError as error:
        if asked:
            raise
        warn(f"No controller is written. {error}")
        return None
    if source is None:
        if asked:
            raise UserError(f"{runner.env_id} has no standalone controller.")
        return None
    path = asked or model.with_name(re.sub(r"\W", "_", model.stem) + "_controller.py")
    if path.suffix != ".py":
        raise UserError(f"{path}: the name of a controller must end in .py.")
    if not _holds(path, source):
        if path.is_file() and not overwrite:
            raise UserError(
                f"{path} exists, with other content. Give --controller another name, or pass "
                "--overwrite."
            )
        check_writable(path, overwrite)
    return path, source


def write_controller(path: Path, source: str, overwrite: bool = False) -> None:
    """Write a controller, unless the file has this source already."""
    if not _holds(path, source):
        write_text(path, source, overwrite)


def _holds(path: Path, source: str) -> bool:
    """Compare with any line ends, since git and editors on Windows change them."""
    return path.is_file() and path.read_bytes().replace(b"\r\n", b"\n") == source.encode()


def _source(runner: Runner, trained_with: Collection[str]) -> str | None:
    task = task_class(runner.env_id) if runner.env_id else None
    if (
        not (runner.env_id and task)
        or task.standalone_controller is BatchedEnv.standalone_controller
    ):
        return None
    if keys := [key for key in task.unknown_to_controller if key in trained_with]:
        raise UserError(
            f"This policy was trained with env.{keys[0]}, which shapes its observations and which "
            "the controller does not know. Run the ONNX file from a program of your own."
        )
    parts = shapes(getattr(runner.policy, "observation_space", runner.observation_space))
    with closing(make_envs(runner.env_id, 1, runner.env_kwargs)) as env:
        assert isinstance(env.unwrapped, BatchedEnv)
        return env.unwrapped.standalone_controller(parts)
