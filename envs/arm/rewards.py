"""The built-in reward terms. Their weights are in `settings.ArmRewards`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from simgym.utils.arrays import Array

from .settings import OutcomeReward


class StepResult(NamedTuple):
    """What a step has done, with one value for each env."""

    progress_gain: Array
    diverged: Array
    succeeded: Array
    failed: Array
    """Whether a termination has ended the episode. A time-out is no termination."""


def progress(step: StepResult, _: object) -> Array:
    """Return the step's change in progress [envs], or 0 where the simulation diverged."""
    return np.where(step.diverged, 0.0, step.progress_gain)


def outcome(step: StepResult, term: OutcomeReward) -> Array:
    """Return the reward [envs] for a success or a failure, and 0 while the episode goes on."""
    return term.success * step.succeeded + term.failure * step.failed


_TERMS: dict[str, Callable[[StepResult, Any], Array]] = {"progress": progress, "outcome": outcome}


def weighted_rewards(terms: dict[str, Any], step: StepResult, live: Array) -> dict[str, Array]:
    """Return each of the built-in `terms` [envs] times its weight, or 0 where not `live`."""
    return {
        name: term.weight * np.where(live, _TERMS[name](step, term), 0.0)
        for name, term in terms.items()
    }
