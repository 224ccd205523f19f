"""The runner, which owns a policy's queue of actions and hands out one a step."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from simgym.errors import UserError, require_finite
from simgym.inputs.hashes import Inputs
from simgym.latency.delays import DecisionLog, Delays, Latency, finished_at
from simgym.latency.schedule import in_steps, is_task_id, lateness_of, splits_steps, with_lateness
from simgym.policies.base import ChunkedPolicy, Policy, ask
from simgym.policies.queue import ActionQueue
from simgym.utils.arrays import Array, Observation, take
from simgym.utils.spaces import TEXT, Space, as_parts, rest_action, shapes
from simgym.utils.text import text_part, tokens_of

_NO_DELAY = np.zeros(1)


@dataclass(eq=False, repr=False)
class Runner:
    """Asks a policy for a chunk of actions whenever a row's queue runs out, and can delay it."""

    policy: Policy
    observation_space: Space
    action_space: Space
    control_dt: float
    env_id: str | None = None
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    """The env settings that shape this policy's observations and actions."""
    inputs: Inputs = field(default_factory=dict)
    """The hashes of the files that it was trained with."""

    def __post_init__(self) -> None:
        self.env_kwargs = dict(self.env_kwargs)  # its own, since callers change it
        self.decisions = 0
        """How many times the policy has been asked."""
        self.log: DecisionLog | None = None
        """Set one to record the decisions' times and the waits for them."""
        self._shapes = shapes(self.observation_space)
        self._places: ArrayLike | None = None
        self._start(0)
        self.set_latency(Latency())

    def set_latency(
        self, latency: Latency, hold: Callable[[], Array] | None = None, env: Any = None
    ) -> None:
        """Make answers arrive late, in `env`, which by default is the policy's own kind.

        Meanwhile `act` hands out the queued actions, and after them those of `hold`. That is by
        default the `hold_action` of `env`, or else the last action again. A simgym task reads from
        `act`'s actions how far into the step they arrive. Other envs get the nearest whole steps.
        """
        self._splits = is_task_id(self.env_id) if env is None else splits_steps(env)
        self._hold = hold or getattr(getattr(env, "unwrapped", None), "hold_action", None)
        self._delays = Delays(latency) if latency else None
        if self._delays:
            self._delays.begin(np.ones(len(self._steps), bool), None)

    def reset(self, mask: ArrayLike | None = None, places: ArrayLike | None = None) -> None:
        """Begin new episodes, in every row or where `mask` is set. `places` [batch], from 0 to 1,
        are where they enter a latency trace. By default they spread evenly over it."""
        if mask is None or not len(self._steps):
            self._start(0)
            self._places = places
            return
        rows = np.atleast_1d(np.asarray(mask, bool))
        if rows.shape != self._steps.shape:
            raise UserError(
                f"The mask has shape {rows.shape}, but the batch is {len(self._steps)}."
            )
        self._steps[rows] = self._stalls[rows] = self._retired[rows] = 0
        self._last[rows] = rest_action(self.action_space)
        self._queue.clear(rows)
        self._late[rows] = 0
        if self._delays:
            self._delays.begin(rows, places)
        if reset := getattr(self.policy, "reset", None):
            reset(rows)

    def retire(self, mask: Array) -> None:
        """Let the policy skip these rows, whose actions go unused until they are reset."""
        if len(mask) != len(self._steps):
            self._start(len(mask))
        self._retired |= mask

    def will_look(self) -> Array:
        """Return the mask of the rows whose observations the next `act` reads."""
        return self._queue.asking() | (not isinstance(self.policy, ChunkedPolicy))

    def act(self, obs: Observation) -> Array:
        """Return the next action for one observation, or the next actions [batch, ...] for a
        batch."""
        obs = self._with_tokens(obs)
        batch = self._batch_size(obs)
        if batch is None:
            single = self.act(take(obs, None))
            late = lateness_of(single)
            return single[0] if late is None else with_lateness(single[0], late)
        if batch != len(self._steps):
            self._start(batch)
        if (asking := self._queue.asking()).any():
            self._decide(obs, asking)
        actions, ready = self._queue.take()
        if not ready.all():
            held = self._last if self._hold is None else np.reshape(self._hold(), actions.shape)
            actions[~ready] = held[~ready]
        self._last[:] = actions
        late = self._queue.late if self._delays and self._splits else None
        if self.log:
            self._log_waits(self.log, ready, self._late if late is None else late)
        self._steps += 1
        return with_lateness(actions, late)

    def _with_tokens(self, obs: Observation) -> Observation:
        """One observation's `instruction` may be text, for a policy that has its words. One that
        reads `text` takes that too, and the tokens of an observation that has no `text`."""
        parts = as_parts(obs)
        given: Any = parts.get("instruction")
        words = getattr(self.policy, "label_spec", {}).get("instruction", {}).get("vocabulary")
        if given is None or not words:
            return obs
        if (shape := self._shapes.get(TEXT)) and (isinstance(given, str) or TEXT not in parts):
            parts = obs = {**parts, TEXT: text_part(given, words, shape[0])}
        if (shape := self._shapes.get("instruction")) and isinstance(given, str):
            return {**parts, "instruction": tokens_of(given, words, shape[0])}
        return obs

    def _log_waits(self, log: DecisionLog, ready: Array, late: Array) -> None:
        # A stall begins and ends as far into a step as the actions on either side of it do.
        resumed = ready & ((self._stalls > 0) | (self._steps == 0))
        waited = ~ready + resumed * (late - self._late)
        playing = ~self._retired
        log.add_step(waited[playing], (self._stalls + waited)[playing])
        self._stalls[:], self._late[:] = np.where(ready, 0, self._stalls + 1), late

    def plan(self, obs: Observation, **options: Any) -> Any:
        """Return a planner's whole answer to one observation, or a list of them for a batch.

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
        self._late: Array = np.zeros(batch)
        chunked = self.policy if isinstance(self.policy, ChunkedPolicy) else None
        self._queue: ActionQueue = ActionQueue(batch, shape, dtype, chunked)
        self._retired: Array = np.zeros(batch, bool)
        self._last: Array = np.zeros((batch, *shape), dtype)
        if batch:
            places, self._places = self._places, None
            self.reset(np.ones(batch, bool), places)

    def _decide(self, obs: Observation, asking: Array) -> None:
        start = finished_at()
        chunk = ask(self.policy, asking & ~self._retired, obs, self._steps * self.control_dt)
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
        delay = None
        if self._delays:
            delay = in_steps(self._delays.next(asking, measured), self.control_dt, self._splits)
        self._queue.send(asking, chunk, delay)
        stages = getattr(self.policy, "stage_seconds", {})
        if self.log:
            steps = np.add(*delay)[~self._retired[asking]] if delay else _NO_DELAY
            self.log.add_decision(measured, 1000 * self.control_dt * steps, stages)
            if isinstance(self.policy, ChunkedPolicy):
                self.log.counts.update(self.policy.counts())
        stages.clear()

    def _batch_size(self, obs: Observation) -> int | None:
        """`None` for a single observation."""
        parts = as_parts(obs)
        leading = set()
        for key, wanted in self._shapes.items():
            name = f"The observation's {key!r}" if key else "The observation"
            if key in ("instruction", TEXT) and key not in parts:
                raise UserError(f"{name} is missing. Give it as the task's text, or as its tokens.")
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
