"""Seeding, autoreset, terms, disturbances and snapshots for a batch of envs."""

import copy
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self, SupportsIndex

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from simgym.batched import snapshots
from simgym.batched.interface import TaskInterface
from simgym.camera.rig import Rig
from simgym.disturbances.base import World
from simgym.disturbances.suite import Suite
from simgym.errors import UserError, require_finite, unknown, warn
from simgym.latency.schedule import ActionLine, LookBack, Schedule, lateness_of
from simgym.registry import resolve
from simgym.terms import Terms
from simgym.utils.arrays import NO_ROWS, Array, Info, Observation, add_masks, overlay, take
from simgym.utils.spaces import batch_of


class Transition(NamedTuple):
    """What a task's step did. Every array has one row an env, and is newly made."""

    reward: Array
    terminated: Array
    truncated: Array
    info: Info
    """Holds `is_success`. See docs/plugins.md for the other keys that simgym reads."""


class Demonstrator(Protocol):
    """A trained policy in its runner, as a task needs it to label states."""

    env_kwargs: dict[str, Any]

    def act(self, obs: Observation) -> Array: ...


def seeded_rows(seed: Any, ids: Array, num_envs: int) -> Iterator[tuple[Array, int | None]]:
    """Yield `ids` with their one seed or, given a seed for each env, each of them with its own."""
    if not isinstance(seed, Sequence | np.ndarray):
        yield ids, seed
        return
    if len(seed) != num_envs:
        raise UserError(f"Give one seed, or one for each of the {num_envs} envs, not {len(seed)}.")
    for row, env in enumerate(ids):
        yield ids[row : row + 1], None if seed[env] is None else operator.index(seed[env])


class BatchedEnv(TaskInterface, VectorEnv[Any, Array, Array], ABC):
    """Seeding, autoreset, time limits, input checks, disturbances and snapshots, for a batch.

    A task sets `Settings` and `control_dt`, and writes `_build`, `_reset`, `_step`, `_observe` and
    `_state`. With autoreset disabled, a finished env stands still until it is reset.
    """

    failure_names: ClassVar[tuple[str, ...]] = ()
    """If given, `_step` puts indices into it in `info["failure"]`, where 0 is the name "". The base
    turns them into names, counts and flags "diverged", and sets "timeout" if that is a name."""
    per_env_attributes: ClassVar[tuple[str, ...]] = ("qpos", "qvel")
    """The attributes that have a row for each env. The single env shows its own row."""

    optional_state: ClassVar[tuple[str, ...]] = ()
    """The arrays of `_state` that an older snapshot may lack. Zeros are then restored."""

    control_dt: float
    """Simulated seconds a step."""
    own_step_limit: int | None = None
    """The steps after which the base truncates an episode, beside `max_episode_steps`."""
    schedule: Schedule | None = None
    """During `_step`, when actions arrive inside the step. `_step` then gets their mean over time,
    and a task with shorter physics steps can do better."""
    takes_snapshots = True
    divergences = 0
    """How many episodes have ended because their simulation diverged."""
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *arguments: Any, **settings: Any) -> Self:
        env = super().__new__(cls)
        env._arguments = arguments, settings
        return env

    def __init__(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        if not isinstance(num_envs, int | np.integer) or num_envs < 1:
            raise UserError(f"num_envs must be a whole number of 1 or more, not {num_envs!r}.")
        if render_mode not in (None, "rgb_array"):
            raise unknown("render_mode", render_mode, ["rgb_array"])
        self.num_envs = int(num_envs)
        self.render_mode = render_mode
        self.settings = self.Settings.parse(settings)
        self.episode_steps = np.zeros(self.num_envs, np.int64)
        """[envs]: the steps of each episode so far. During `_step` they include that one."""
        self.user_terms = Terms(self.settings, self.num_envs)
        space, action_size = self._build()
        self.single_action_space = gym.spaces.Box(-1.0, 1.0, (action_size,), np.float32)
        self.action_space = batch_of(self.single_action_space, self.num_envs)
        self.metadata = {
            "autoreset_mode": AutoresetMode(autoreset_mode),
            "render_modes": ["rgb_array"],
            "render_fps": round(1 / self.control_dt),
        }
        self.last_action = np.zeros((self.num_envs, action_size))
        self.given_action = self.last_action
        """[envs, actions]: during a step, the actions as the policy gave them, before any
        disturbance. Between steps it is `last_action`."""
        self._ended = np.zeros((2, self.num_envs), bool)  # terminated, truncated
        self._started, self._failure_texts = False, np.array(self.failure_names, object)
        self.action_line = ActionLine(self.num_envs, action_size)
        if self.user_terms.observations or self.user_terms.removed:
            # The user's functions need a valid state to show their sizes.
            self.disturbance_suite = Suite({}, self._world(space), None)
            self._reset(np.arange(self.num_envs), {})
            space = self.user_terms.extend(space, self)
        world = self._world(space)
        self.disturbance_suite = Suite(self.settings.disturbances, world, self.settings.curriculum)
        if self.user_terms.removed:
            space = gym.spaces.Dict(list(self._without_removed(space).items()))
        self.single_observation_space = space
        self.observation_space = batch_of(space, self.num_envs)

    def _world(self, observation_space: gym.Space[Any]) -> World:
        physics = getattr(self, "physics", None)
        return World(
            self.num_envs,
            self.control_dt,
            observation_space,
            self.single_action_space,
            task=self,
            simulator=physics if hasattr(physics, "expand") else None,
            noise_scales=self._noise_scales(),
            splits_steps=True,
            rig=rig if isinstance(rig := getattr(self, "rig", None), Rig) else None,
        )

    @abstractmethod
    def _build(self) -> tuple[gym.Space[Any], int]:
        """Set the task up from `self.settings`. Return one env's observation space and the
        number of actions."""

    @abstractmethod
    def _reset(self, ids: Array, options: Mapping[str, Any]) -> None:
        """Start new episodes in the envs `ids`, drawing only from `self.np_random`."""

    @abstractmethod
    def _step(self, actions: Array, live: Array) -> Transition:
        """Advance the envs in the mask `live`, and leave the others as they are."""

    @abstractmethod
    def _observe(self) -> Observation:
        """Return every env's observation, in new arrays."""

    @abstractmethod
    def _state(self) -> dict[str, Array]:
        """Return the live arrays that decide the task's future. Snapshots copy out of and into
        them."""

    def _options_by_env(
        self, ids: Array, options: Mapping[str, Any], kind: str, *keys: str
    ) -> dict[str, list[Any]]:
        """Return the values of the reset options `keys` for the envs `ids`, and refuse any other.

        An option is one value, which the error calls a `kind`, or one an env. Absent, it is `None`.
        """
        for key in options.keys() - set(keys):
            raise unknown("reset option", key, keys)
        chosen = {}
        for key in keys:
            if (values := np.asarray(options.get(key), object)).shape not in ((), (self.num_envs,)):
                raise UserError(f"The reset option {key!r} must be one {kind}, or one an env.")
            chosen[key] = np.full(self.num_envs, values, object)[ids].tolist()
        return chosen

    def _forget(self) -> None:
        """Drop whatever is carried from episode to episode. Called on a seeded reset."""

    def _noise_scales(self) -> Mapping[str, Array]:
        """For parts of the observation, how much of `observation_noise` each value gets."""
        return {}

    def _reset_info(self) -> Info:
        """Return what `reset` returns beside the observation, in new arrays."""
        return {}

    def look_back(self, ago: Array) -> LookBack | None:
        """Return what shows each env's observation as it was `ago` [envs] steps before the end of
        the last one. With `None`, it is interpolated between steps."""
        return None

    def _starts_alike(self, options: Mapping[str, Any]) -> bool:
        """Return whether the seed changes nothing in an undisturbed episode with these reset
        options."""
        return False

    def repeats_exactly(self, options: Mapping[str, Any]) -> bool:
        """Return whether equal actions make equal episodes from these reset options, whatever the
        seed."""
        return self._starts_alike(options) and not self.disturbance_suite.is_random

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observation, Info]:
        """Start new episodes: everywhere, or where `options["reset_mask"]` is set.

        Given a seed an env, each episode is the one that a single env makes of that seed.
        """
        options = dict(options or {})
        mask = np.asarray(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise UserError(f"reset_mask must be {self.num_envs} bools.")
        if not (self._started or mask.all()):
            raise gym.error.ResetNeeded("Reset every env once before resetting some of them.")
        begun = np.flatnonzero(mask)
        for ids, own_seed in seeded_rows(seed, begun, self.num_envs):
            if own_seed is not None:
                super().reset(seed=own_seed)
                self._forget()
                self.disturbance_suite.seed(own_seed)
            self._restart(ids, options)
        self._started = True
        info = self._reset_info()
        add_masks(info, mask)
        return self._sense(NO_ROWS, begun), info

    def step(self, actions: Array) -> tuple[Observation, Array, Array, Array, Info]:
        """Take actions [envs, actions] in every env. Those outside [-1, 1] are clipped."""
        if not self._started:
            raise gym.error.ResetNeeded("Call reset() before step().")
        actions, late = np.asarray(actions, np.float64, order="C"), lateness_of(actions)
        if actions.shape != self.last_action.shape:
            raise UserError(f"Actions have shape {actions.shape}, not {self.last_action.shape}.")
        require_finite(actions, "action")
        actions = self.given_action = actions.clip(-1.0, 1.0)

        live = ~(self._ended[0] | self._ended[1])
        stepped, suite = live.nonzero()[0], self.disturbance_suite
        if late is not None or suite.delays_actions:
            self.action_line.fill(live, self.hold_action)
        self.episode_steps += live
        applied, late = suite.act(actions, stepped, late) if suite else (actions, late)
        self.schedule = self.action_line.send(applied, late, live)
        applied = self.schedule.mean() if self.schedule else applied
        step = self._step(applied, live)
        if (limit := self.longest_episode()) and self.episode_steps.max() >= limit:
            step = self._time_out(step, self.episode_steps >= limit)
        if self.failure_names:
            self._name_failures(step.info, live)
        reward, terminated, truncated, info = self._add_terms(step, live)
        if limit := self.settings.max_episode_steps:
            truncated = truncated | (self.episode_steps >= limit)
        if np.count_nonzero(terminated) or np.count_nonzero(truncated):
            self._ended[0] |= terminated & live
            self._ended[1] |= truncated & ~terminated & live
        idle, reward = NO_ROWS, np.array(reward, np.float64)
        if len(stepped) < self.num_envs:
            idle = (~live).nonzero()[0]
            actions[idle], reward = self.last_action[idle], np.where(live, reward, 0.0)
        self.last_action[:] = actions
        self.given_action = self.last_action

        mode = self.metadata["autoreset_mode"]
        begun = self._restart(idle, {}) if mode == AutoresetMode.NEXT_STEP else NO_ROWS
        observation = self._sense(stepped, begun)
        terminated, truncated = self._ended[0].copy(), self._ended[1].copy()
        if suite:
            ended = (terminated | truncated) & live
            info["disturbances"] = suite.record(len(stepped), terminated, ended, info)
        add_masks(info, live)
        if len(begun):
            overlay(info, self._reset_info(), ~live)
        if mode == AutoresetMode.SAME_STEP and (ended := terminated | truncated).any():
            final = self._final_entries(observation, info, ended)
            observation = self._sense(NO_ROWS, self._restart(np.flatnonzero(ended), {}))
            add_masks(info, ~ended)
            overlay(info, self._reset_info(), ended)
            info |= final
        return observation, reward, terminated, truncated, info

    def _sense(self, stepped: Array, begun: Array) -> Observation:
        observation: Observation = self.disturbance_suite.observe(
            self._with_terms(self._observe()), stepped, begun
        )
        return self._without_removed(observation) if self.user_terms.removed else observation

    def _with_terms(self, observation: Any) -> Any:
        terms = self.user_terms
        return observation | terms.observe(self) if terms.observations else observation

    def _without_removed(self, parts: Any) -> dict[str, Any]:
        return {name: part for name, part in parts.items() if name not in self.user_terms.removed}

    def _add_terms(self, step: Transition, live: Array) -> Transition:
        """Add the user's rewards and terminations to the task's own. It is called on every step."""
        (reward, terminated, truncated, info), terms = step, self.user_terms
        sound = live & ~info["diverged"] if "diverged" in info else live
        if terms.rewards:
            reward = reward + terms.reward(self, sound, info)
        if terms.terminations:
            ended = terms.terminate(self, sound & ~(terminated & ~info["is_success"]), info)
            self._record_failures(ended, terminated | truncated)
            terminated = terminated | ended
        return Transition(reward, terminated, truncated, info)

    def _time_out(self, step: Transition, at_limit: Array) -> Transition:
        if "timeout" in self.failure_names:  # in place: the codes may be state that the task draws
            codes, unsolved = step.info["failure"], ~step.terminated & ~step.info["is_success"]
            codes[at_limit & unsolved & (codes <= 0)] = self.failure_names.index("timeout")
        return step._replace(truncated=step.truncated | at_limit)

    def _name_failures(self, info: Info, live: Array) -> None:
        names, codes = self.failure_names, info["failure"]
        info["failure"] = self._failure_texts[codes]
        if "diverged" in names:
            info["diverged"] = codes == names.index("diverged")
            if (new := np.count_nonzero(info["diverged"] & live)) and not self.divergences:
                warn("A simulation diverged, which ends its episode. See info['diverged'].")
            self.divergences += int(new)

    def _record_failures(self, failed: Array, ended: Array) -> None:
        """A user's termination has ended the envs of the mask `failed` in this step. The mask
        `ended` has those that the task's own rules ended. `user_terms.failures` has the names."""

    def _restart(self, ids: Array, options: Mapping[str, Any]) -> Array:
        if len(ids):
            self._reset(ids, options)
            self.last_action[ids] = 0.0
            self.episode_steps[ids], self.user_terms.failures[ids] = 0, ""
            self._ended[:, ids] = self.action_line.filled[ids] = False
            self.disturbance_suite.reset(ids)
        return ids

    def _final_entries(self, observation: Observation, info: Info, ended: Array) -> Info:
        final_obs = np.full(self.num_envs, None, object)
        for row in np.flatnonzero(ended):
            final_obs[row] = take(observation, row)
        final_info = copy.deepcopy(info)
        add_masks(final_info, ended)
        entries = {"final_obs": final_obs, "final_info": final_info}
        return entries | {f"_{key}": ended.copy() for key in entries}

    def get_state(self) -> dict[str, Any]:
        """Take a snapshot from which `set_state` replays exactly, on any env of equal settings."""
        arrays = {name: array.copy() for name, array in self._all_state().items()}
        random = self.np_random.bit_generator.state
        state = {"version": snapshots.VERSION, "arrays": arrays, "random": random}
        return state | (
            {"disturbances": self.disturbance_suite.get_state()} if self.disturbance_suite else {}
        )

    def set_state(self, state: Mapping[str, Any]) -> Observation:
        """Restore a snapshot, and return its observation."""
        for name, array in self._restorable(state).items():
            array[...] = state["arrays"].get(name, 0)
        self.np_random.bit_generator.state = state["random"]
        if self.disturbance_suite:
            self.disturbance_suite.set_state(state["disturbances"])
        self._started, self.user_terms.failures[:] = True, ""
        if "version" not in state:
            self.action_line.filled[:] = False
            return self._sense(NO_ROWS, self.disturbance_suite.renew())
        return self._sense(NO_ROWS, NO_ROWS)

    def _restorable(self, state: Mapping[str, Any]) -> dict[str, Array]:
        renewed = self.disturbance_suite.renewed_arrays()
        return snapshots.restorable(self._all_state(), state, renewed, self.optional_state)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """MuJoCo's batch cannot be copied, so such a task is made again and given a snapshot."""
        if self.disturbance_suite.world.simulator is None:
            return super().__reduce_ex__(protocol)
        state = self.get_state() if self._started and self.takes_snapshots else None
        return _remake, (type(self), *self._arguments, self.spec, state)

    def _all_state(self) -> dict[str, Array]:
        own = {"action": self.last_action, "steps": self.episode_steps, "ended": self._ended}
        return own | self.action_line.state() | self._state() | self.disturbance_suite.arrays()

    def demonstrate(self, teacher: Demonstrator) -> Array:
        """Return a trained policy's actions [envs, actions] on the undisturbed observation."""
        return teacher.act(self._with_terms(self._observe()))

    def hold_action(self) -> Array:
        """Return the actions [envs, actions] for when no decision has arrived. By default they are
        the last ones again."""
        return self.last_action.astype(np.float32)

    def longest_episode(self) -> int | None:
        """Return the steps after which every episode has ended, if the task knows."""
        limits = self.own_step_limit, self.settings.max_episode_steps
        return min(filter(None, limits), default=None)

    def render(self) -> tuple[Array, ...] | None:
        if self.render_mode is None:
            return None
        return tuple(self.draw(row, self.settings.render_size) for row in range(self.num_envs))


def _remake(
    task: type[BatchedEnv], arguments: Any, settings: Any, spec: Any, state: Any
) -> BatchedEnv:
    env = task(*arguments, **settings)
    env.spec = spec
    if state:
        env.set_state(state)
    return env


def make_batched(task: str, **arguments: Any) -> BatchedEnv:
    """Build the task "module:Class". This is what `gym.make_vec` calls."""
    env: BatchedEnv = resolve(task)(**arguments)
    return env
