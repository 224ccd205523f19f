"""Whether a dataset's columns mean what a task's observations and actions mean."""

import json
from collections.abc import Collection
from pathlib import Path

from simgym.adapters.making import task_in
from simgym.datasets.metadata import read_source
from simgym.errors import UserError
from simgym.inputs.hashes import inputs_of, record, require_unchanged
from simgym.utils.envs import AnyEnv


def require_same_settings(root: Path, env: AnyEnv, but: Collection[str]) -> None:
    """Refuse a dataset that was collected under other values of the settings that travel with a
    policy, which would then claim the env's. `but` names those that the trainer does not feel."""
    source, task = read_source(root), task_in(env)
    if not source or task is None:
        return
    keys = [key for key in task.policy_settings if key in source.settings and key not in but]
    files = {f"env.{key}": source.inputs[f"env.{key}"] for key in keys if source.has_hashes(key)}
    named = {key: one for key, one in inputs_of(task.settings, "env.").items() if key in files}
    require_unchanged(files, record(named), root, "Give the files that it was collected with.")
    own = task.settings.model_dump(mode="json")
    for key in keys:
        if not source.has_hashes(key) and source.settings[key] != own[key]:
            theirs, ours = json.dumps(source.settings[key]), json.dumps(own[key])
            raise UserError(
                f"{root} was collected with env.{key}={theirs:.200}, but the env has {ours}. "
                "Train with the dataset's setting, or collect with the env's."
            )
