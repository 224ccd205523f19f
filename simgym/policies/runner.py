"""The runner, which owns a policy's queue of actions and hands out one a step."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from simgym.arrays import Array, Observation, take
from simgym.errors import UserError, require_finite
from simgym.policies.base import Policy
from simgym.spaces import Space, shapes


class Runner:
    """Asks a policy for a chunk of actions whenever a row's queue has run out."""

    def __init__(
        self,
        policy: Policy,
        observation_space: Space,
        action_space: Space,
        control_dt: float,
        env_id: str | None = None,
        env_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        self.policy = policy
        self.observation_space = observation_space
        self.action_space = action_space
        self.control_dt = control_dt
        self.env_id = env_id
        self.env_kwargs = dict(env_kwargs or {})
        """The env settings that shape this policy's observations and actions."""
        self.decisions = 0
        """How many times the policy has been asked."""
        self._shapes = shapes(observation_space)
        self._start(0)

    def reset(self, mask: ArrayLike | None = None) -> None:
        """Begin new episodes, in every row or where `mask` is set."""
        if mask is None or not len(self._steps):
            self._start(0)
            return
        rows = np.atleast_1d(np.asarray(mask, bool))
        if rows.shape != self._steps.shape:
            raise UserError(
                f"The mask has shape {rows.shape}, but the batch is {len(self._steps)}."
            )
        self._steps[rows] = self._left[rows] = 0
        self._reset_policy(rows)

    def act(self, obs: Observation) -> Array:
        """The next action for one observation, or the next actions for a batch."""
        batch = self._batch_size(obs)
        if batch is None:
            single: Array = self.act(take(obs, None))[0]
            return single
        if batch != len(self._steps):
            self._start(batch)
        if (empty := self._left == 0).any():
            self._refill(obs, empty)
        actions = self._queue[np.arange(batch), -self._left]
        self._left -= 1
        self._steps += 1
        return actions

    def _start(self, batch: int) -> None:
        self._steps = np.zeros(batch, np.int64)
        self._left = np.zeros(batch, np.int64)
        self._queue = np.zeros((batch, 0, *(self.action_space.shape or ())), np.float32)
        """Each row's `_left` actions are at its end."""
        if batch:
            self._reset_policy(np.ones(batch, bool))

    def _reset_policy(self, mask: Array) -> None:
        if reset := getattr(self.policy, "reset", None):
            reset(mask)

    def _refill(self, obs: Observation, empty: Array) -> None:
        chunk = np.asarray(self.policy.decide(obs, self._steps * self.control_dt))
        batch, room, *action = self._queue.shape
        if (
            chunk.shape[:1] + chunk.shape[2:] != (batch, *action)
            or not chunk.size
            or chunk.ndim < 2
        ):
            raise UserError(
                f"The policy's decide() returned shape {list(chunk.shape)}. Expected "
                f"[batch, horizon, action] = [{batch}, 1 or more, {', '.join(map(str, action))}]."
            )
        require_finite(chunk, "policy's action")
        self.decisions += 1
        horizon = chunk.shape[1]
        if horizon > room:
            padding = np.zeros((batch, horizon - room, *action), np.float32)
            self._queue = np.concatenate([padding, self._queue], axis=1)
        self._queue[empty, -horizon:] = chunk[empty]
        self._left[empty] = horizon

    def _batch_size(self, obs: Observation) -> int | None:
        """`None` for a single observation."""
        parts = obs if isinstance(obs, Mapping) else {"": obs}
        leading = set()
        for key, wanted in self._shapes.items():
            name = f"The observation's {key!r}" if key else "The observation"
            if key not in parts:
                raise UserError(f"{name} is missing, or is not of the kind that the policy reads.")
            shape, wanted = np.shape(parts[key]), wanted or ()
            if wanted not in (shape, shape[1:]):
                raise UserError(
                    f"{name} has shape {shape}, but the policy reads {wanted}. "
                    "Make the env with the policy's `env_kwargs`."
                )
            leading.add(None if shape == wanted else shape[0])
        if len(leading) != 1:
            raise UserError("The observation's parts have different batch sizes.")
        return leading.pop()
