"""The program that `simgym export` writes beside a model, to run it without simgym."""

import re
import warnings
from contextlib import closing
from pathlib import Path

from simgym.batched import BatchedEnv
from simgym.errors import SimgymWarning, UserError
from simgym.files import check_writable
from simgym.policies.runner import Runner
from simgym.spaces import shapes
from simgym.tasks import make_envs, task_class


def plan_controller(runner: Runner, model: Path, asked: Path | None) -> tuple[Path, str] | None:
    """Its path and source. If there can be none, that is an error only if one was `asked` for."""
    path = asked or model.with_name(re.sub(r"\W", "_", model.stem) + "_controller.py")
    try:
        if (source := _source(runner)) is None:
            if asked:
                raise UserError(f"{runner.env_id} has no standalone controller.")
            return None
        if path.suffix != ".py":
            raise UserError(f"{path}: the name of a controller must end in .py.")
        check_writable(path)
        if path.exists() and path.read_bytes() != source.encode():
            raise UserError(
                f"{path} exists, with other content. Delete it, or choose --controller."
            )
    except UserError as error:
        if asked:
            raise
        warnings.warn(f"No controller is written. {error}", SimgymWarning, stacklevel=1)
        return None
    return path, source


def _source(runner: Runner) -> str | None:
    task = task_class(runner.env_id) if runner.env_id else None
    if (
        not (runner.env_id and task)
        or task.standalone_controller is BatchedEnv.standalone_controller
    ):
        return None
    parts = shapes(getattr(runner.policy, "observation_space", runner.observation_space))
    with closing(make_envs(runner.env_id, 1, runner.env_kwargs)) as env:
        assert isinstance(env.unwrapped, BatchedEnv)
        return env.unwrapped.standalone_controller(parts)
