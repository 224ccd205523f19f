"""The runner, which owns a policy's queue of actions and hands out one a step."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from simgym.arrays import Array, Observation, take
from simgym.errors import UserError, require_finite
from simgym.latency import DecisionLog, Delays, Latency, finished_at
from simgym.policies.base import ChunkedPolicy, Policy
from simgym.policies.queue import ActionQueue
from simgym.spaces import Space, rest_action, shapes


class Runner:
    """Asks a policy for a chunk of actions whenever a row's queue runs out, and can delay it."""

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
        self.log: DecisionLog | None = None
        """Set one to record the decisions' times and the waits for them."""
        self._shapes = shapes(observation_space)
        self.set_latency(Latency())
        self._start(0)

    def set_latency(self, latency: Latency, hold: Callable[[], Array] | None = None) -> None:
        """Make answers arrive late, by the nearest whole number of steps.

        Meanwhile `act` hands out the queued actions, and after them those of `hold`, such as a
        task's `hold_action`. By default the last action repeats.
        """
        self._delays, self._hold = Delays(latency), hold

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
        self._steps[rows] = self._stalls[rows] = self._retired[rows] = 0
        self._last[rows] = rest_action(self.action_space)
        self._queue.clear(rows)
        if reset := getattr(self.policy, "reset", None):
            reset(rows)

    def retire(self, mask: Array) -> None:
        """Let the policy skip these rows, whose actions go unused until they are reset."""
        if len(mask) != len(self._steps):
            self._start(len(mask))
        self._retired |= mask

    def act(self, obs: Observation) -> Array:
        """The next action for one observation, or the next actions for a batch."""
        batch = self._batch_size(obs)
        if batch is None:
            single: Array = self.act(take(obs, None))[0]
            return single
        if batch != len(self._steps):
            self._start(batch)
        if (asking := self._queue.asking()).any():
            self._decide(obs, asking)
        actions, ready = self._queue.take()
        if not ready.all():
            held = self._last if self._hold is None else np.reshape(self._hold(), actions.shape)
            actions[~ready] = held[~ready]
        self._last[:] = actions
        self._stalls[:] = np.where(ready, 0, self._stalls + 1)
        self._steps += 1
        if self.log:
            self.log.add_step(self._stalls)
        return actions

    def plan(self, obs: Observation, **options: Any) -> Any:
        """A planner's whole answer to one observation, or a list of them for a batch.

        `options` are such as `decoder` and `rollouts`, for this call alone.
        """
        if not (plan := getattr(self.policy, "plan", None)):
            raise UserError("This policy gives only actions. The `planner` policy gives plans.")
        if self._batch_size(obs) is None:
            return plan(take(obs, None), **options)[0]
        return plan(obs, **options)

    def _start(self, batch: int) -> None:
        space = self.action_space
        shape = space.shape or ()
        dtype = space.dtype if np.issubdtype(space.dtype, np.integer) else np.float32
        self._steps: Array = np.zeros(batch, np.int64)
        self._stalls: Array = np.zeros(batch, np.int64)
        manner = (
            (self.policy.execute, self.policy.join)
            if isinstance(self.policy, ChunkedPolicy)
            else (None, None)
        )
        self._queue: ActionQueue = ActionQueue(batch, shape, dtype, *manner)
        self._retired: Array = np.zeros(batch, bool)
        self._last: Array = np.zeros((batch, *shape), dtype)
        if batch:
            self.reset(np.ones(batch, bool))

    def _decide(self, obs: Observation, asking: Array) -> None:
        start = finished_at()
        time = self._steps * self.control_dt
        if isinstance(self.policy, ChunkedPolicy):
            chunk = np.asarray(self.policy.decide_for(asking & ~self._retired, obs, time))
        else:
            chunk = np.asarray(self.policy.decide(obs, time))
        measured = 1000 * (finished_at() - start)
        batch, *action = self._last.shape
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
        delay = self._delays.next(measured)
        self._queue.send(asking, chunk, int(delay / 1000 / self.control_dt + 0.5))
        stages = getattr(self.policy, "stage_seconds", {})
        if self.log:
            self.log.add_decision(measured, delay, stages)
            if isinstance(self.policy, ChunkedPolicy):
                self.log.counts.update(self.policy.counts())
        stages.clear()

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
