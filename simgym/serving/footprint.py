"""What a served policy remembers, and how large a batch of it the memory holds."""

import math
from collections.abc import Mapping

import numpy as np
import psutil

from simgym.policies.base import Policy
from simgym.policies.runner import Runner
from simgym.utils.spaces import shapes

BATCH_BYTES = 2**29
"""The most that one client's batch may take, however much is free."""
_BYTES_AN_ENV, _BYTES_A_VALUE = 2**14, 16
"""With twice the state, these give 1.5 to 2 times what each shipped policy was measured to take."""


class Footprint:
    """Estimates a policy's memory for each env, and knows whether it remembers anything."""

    def __init__(self, runner: Runner, max_batch: int | None = None) -> None:
        policy, self._max_batch = runner.policy, max_batch
        shrink(policy)
        state = getattr(policy, "state", None)
        parts = state.values() if isinstance(state, Mapping) else ()
        forgets = getattr(type(policy), "reset", Policy.reset) is not Policy.reset
        known = bool(parts) if isinstance(state, Mapping) else forgets
        self.has_memory: bool = getattr(policy, "has_memory", known)
        values = sum(math.prod(shape or ()) for shape in shapes(runner.observation_space).values())
        kept = sum(getattr(part, "nbytes", 0) for part in parts)
        self._bytes_an_env = _BYTES_AN_ENV + _BYTES_A_VALUE * values + 2 * kept

    def largest_batch(self) -> int:
        """Return how many envs fit in the memory that is free now, beside other clients'
        batches."""
        room = min(BATCH_BYTES, psutil.virtual_memory().available // 4)
        return self._max_batch or max(1, int(room // self._bytes_an_env))


def shrink(policy: Policy) -> None:
    """Make it hold the state of one env, and so free that of a batch."""
    if reset := getattr(policy, "reset", None):
        reset(np.ones(1, bool))
