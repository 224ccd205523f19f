"""What a result says of the policy that it scores."""

from typing import Any

from simgym.config import merge
from simgym.evaluation.setup import Trial
from simgym.inputs.hashes import hash_policy
from simgym.runs.loading import find_checkpoint, is_exported, is_remote


def describe_policy(trial: Trial) -> dict[str, Any]:
    """Its settings with the user's overrides, what runs it, and the hashes of its files."""
    own: dict[str, Any] = {}
    runtime = "onnx" if is_exported(trial.source) else "python"
    if checkpoint := find_checkpoint(trial.source, trial.trust):
        own, runtime = checkpoint.description.experiment.policy.settings, trial.runtime
    return {
        "policy_settings": merge(own, trial.policy_overrides),
        "runtime": "remote" if is_remote(trial.source) else runtime,
        "policy_inputs": hash_policy(trial.source),
    }
