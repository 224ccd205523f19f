"""The programs that `simgym export` writes beside a model, to run it without simgym."""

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

_CONTROLLER = "controller"


def export_with_programs(
    runner: Runner,
    trained_with: Mapping[str, Any],
    model: Path,
    asked: Path | None = None,
    int8: bool = False,
    overwrite: bool = False,
) -> dict[str, Path]:
    """Write the ONNX file `model` and any programs, whose paths it returns by role. `trained_with`
    are the env's settings in training, and `asked` is a path for the controller."""
    used = [key for key, value in trained_with.items() if value]
    programs = plan_programs(runner, model, asked, overwrite, used)
    export_policy(runner, model, int8, overwrite, trained_with)
    for path, source in programs.values():
        write_program(path, source, overwrite)
    return {role: path for role, (path, _) in programs.items()}


def plan_programs(
    runner: Runner,
    model: Path,
    asked: Path | None,
    overwrite: bool = False,
    trained_with: Collection[str] = (),
) -> dict[str, tuple[Path, str]]:
    """Return their paths and sources. To have no controller is an error only if one is `asked` for.

    A file in their way is always one, since the model must not lie beside another's programs.
    `trained_with` are the keys of the env's settings that had a value in training.
    """
    try:
        sources = _sources(runner, trained_with)
    except UserError as error:
        if asked:
            raise
        warn(f"No controller is written. {error}")
        return {}
    if asked and not sources:
        raise UserError(f"{runner.env_id} has no standalone controller.")
    stem = re.sub(r"\W", "_", model.stem)
    paths = {role: model.with_name(f"{stem}_{role}.py") for role in sources}
    if asked:
        if asked.suffix != ".py" or asked in (paths | {_CONTROLLER: None}).values():
            raise UserError(f"{asked}: a controller needs a name of its own that ends in .py.")
        paths[_CONTROLLER] = asked
    for role, path in paths.items():
        if not _holds(path, sources[role]):
            if path.is_file() and not overwrite:
                option = "--controller" if role == _CONTROLLER else "--out"
                raise UserError(
                    f"{path} exists, with other content. Give {option} another name, or pass "
                    "--overwrite."
                )
            check_writable(path, overwrite)
    return {role: (paths[role], source) for role, source in sources.items()}


def write_program(path: Path, source: str, overwrite: bool = False) -> None:
    """Write a program, unless the file has this source already."""
    if not _holds(path, source):
        write_text(path, source, overwrite)


def _holds(path: Path, source: str) -> bool:
    """Compare with any line ends, since git and editors on Windows change them."""
    return path.is_file() and path.read_bytes().replace(b"\r\n", b"\n") == source.encode()


def _sources(runner: Runner, trained_with: Collection[str]) -> dict[str, str]:
    task = task_class(runner.env_id) if runner.env_id else None
    if (
        not (runner.env_id and task)
        or task.standalone_controller is BatchedEnv.standalone_controller
    ):
        return {}
    if keys := [key for key in task.unknown_to_controller if key in trained_with]:
        raise UserError(
            f"This policy was trained with env.{keys[0]}, which shapes its observations and which "
            "the controller does not know. Run the ONNX file from a program of your own."
        )
    parts = shapes(getattr(runner.policy, "observation_space", runner.observation_space))
    with closing(make_envs(runner.env_id, 1, runner.env_kwargs)) as env:
        bare = env.unwrapped
        assert isinstance(bare, BatchedEnv)
        source = bare.standalone_controller(parts)
        return {_CONTROLLER: source, **bare.standalone_programs()} if source else {}
