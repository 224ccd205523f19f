"""Whether a dataset's columns mean what a task's observations and actions mean."""

import json
from collections.abc import Collection
from pathlib import Path

from simgym.adapters.making import task_in
from simgym.datasets.metadata import read_source
from simgym.errors import UserError
from simgym.inputs.hashes import inputs_of, record, require_unchanged
from simgym.policies.fit import unmet
from simgym.utils.envs import AnyEnv


def require_same_settings(root: Path, env: AnyEnv, but: Collection[str]) -> None:
    """Refuse a dataset that was collected under other values of the settings that travel with a
    policy, which would then claim the env's. `but` names those that the trainer does not feel."""
    source, task = read_source(root), task_in(env)
    if not source or task is None:
        return
    keys = [key for key in task.travelling_settings() if key not in but]
    files = {key: one for key, one in source.inputs.items() if key.removeprefix("env.") in keys}
    named = {key: one for key, one in inputs_of(task.settings, "env.").items() if key in files}
    require_unchanged(files, record(named), root, "Give the files that it was collected with.")
    own = task.settings.model_dump(
        mode="json", include={k for k in keys if f"env.{k}" not in files}
    )
    for key, ours, theirs in unmet(own, source.settings):
        raise UserError(
            f"{root} was collected with env.{key}={json.dumps(theirs):.200}, but the env has "
            f"{json.dumps(ours)}. Train with the dataset's setting, or collect with the env's."
        )
