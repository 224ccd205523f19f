"""The base of every task: a Gymnasium vector env that is the task's one implementation."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from pydantic import PositiveInt

from simgym.arrays import Array, Info, Observation, take
from simgym.config import Config
from simgym.errors import UserError, require_finite, unknown
from simgym.registry import resolve


class EnvSettings(Config):
    """The settings that every task has."""

    num_threads: PositiveInt | None = None
    """Threads for physics and cameras. By default, one a core."""
    max_episode_steps: PositiveInt | None = None
    """Cuts every episode off after this many steps, on top of the task's own ending."""
    render_size: tuple[PositiveInt, PositiveInt] = (640, 360)
    """Width and height of video frames."""

    def anchored(self) -> "EnvSettings":
        """These settings with absolute paths, so that they mean the same from any folder."""
        return self


class Transition(NamedTuple):
    """What a task's step did. Every array has one row an env, and is newly made."""

    reward: Array
    terminated: Array
    truncated: Array
    info: Info
    """Holds `is_success`. See docs/architecture.md for the other keys that simgym reads."""


@dataclass(frozen=True)
class Case:
    """One row of an evaluation: episodes that start from the same `reset` options."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)


class BatchedEnv(VectorEnv[Any, Array, Array], ABC):
    """Seeding, autoreset, time limits, input checks and snapshots, for a batch of episodes.

    A task sets `Settings` and `control_dt`, and writes `_build`, `_reset`, `_step`, `_observe` and
    `_state`. With autoreset disabled, a finished env stands still until it is reset.
    """

    Settings: ClassVar[type[EnvSettings]] = EnvSettings
    policy_settings: ClassVar[tuple[str, ...]] = ()
    """The settings that shape observations and actions, and so travel with a policy."""
    evaluation_settings: ClassVar[Mapping[str, Any]] = {}
    """What replaces a run's training settings when it is scored."""
    episodes_per_case: ClassVar[int] = 100
    """How many episodes an evaluation gives each case by default."""
    benchmarks: ClassVar[Mapping[str, str]] = {}
    """Name to "module:function", for `simgym bench`."""
    builtins: ClassVar[Mapping[str, Mapping[str, str]]] = {}
    """What else `simgym list` shows of the task: a title, then names with a line about each."""

    control_dt: float
    """Simulated seconds a step."""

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
        self.single_observation_space, action_size = self._build()
        self.single_action_space = gym.spaces.Box(-1.0, 1.0, (action_size,), np.float32)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.metadata = {
            "autoreset_mode": AutoresetMode(autoreset_mode),
            "render_modes": ["rgb_array"],
            "render_fps": round(1 / self.control_dt),
        }
        self.last_action = np.zeros((self.num_envs, action_size))
        self.episode_steps = np.zeros(self.num_envs, np.int64)
        self._ended = np.zeros((2, self.num_envs), bool)  # terminated, truncated
        self._started = False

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
        """Every env's observation, in new arrays."""

    @abstractmethod
    def _state(self) -> dict[str, Array]:
        """The live arrays that decide the task's future. Snapshots copy out of and into them."""

    def _forget(self) -> None:
        """Drop whatever is carried from episode to episode. Called on a seeded reset."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        """Start new episodes: everywhere, or where `options["reset_mask"]` is set."""
        options = dict(options or {})
        mask = np.asarray(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise UserError(f"reset_mask must be {self.num_envs} bools.")
        if not (self._started or mask.all()):
            raise gym.error.ResetNeeded("Reset every env once before resetting some of them.")
        if seed is not None:
            super().reset(seed=seed)
            self._forget()
        self._restart(np.flatnonzero(mask), options)
        self._started = True
        return self._observe(), {}

    def step(self, actions: Array) -> tuple[Observation, Array, Array, Array, Info]:
        """Act in every env. Actions outside [-1, 1] are clipped."""
        if not self._started:
            raise gym.error.ResetNeeded("Call reset() before step().")
        actions = np.asarray(actions, np.float64, order="C")
        if actions.shape != self.last_action.shape:
            raise UserError(f"Actions have shape {actions.shape}, not {self.last_action.shape}.")
        require_finite(actions, "action")
        actions = actions.clip(-1.0, 1.0)

        live = ~(self._ended[0] | self._ended[1])
        self.episode_steps += live
        reward, terminated, truncated, info = self._step(actions, live)
        if limit := self.settings.max_episode_steps:
            truncated = truncated | (self.episode_steps >= limit)
        self._ended[0] |= terminated & live
        self._ended[1] |= truncated & ~terminated & live
        idle = (~live).nonzero()[0]
        actions[idle] = self.last_action[idle]
        self.last_action[:] = actions
        _add_masks(info, live)

        mode = self.metadata["autoreset_mode"]
        if mode == AutoresetMode.NEXT_STEP:
            self._restart(idle, {})
        terminated, truncated = self._ended[0].copy(), self._ended[1].copy()
        if mode == AutoresetMode.SAME_STEP and (ended := terminated | truncated).any():
            info |= self._final_entries(info, ended)
            self._restart(np.flatnonzero(ended), {})
        return self._observe(), np.where(live, reward, 0.0), terminated, truncated, info

    def _restart(self, ids: Array, options: Mapping[str, Any]) -> None:
        if len(ids):
            self._reset(ids, options)
            self.last_action[ids] = 0.0
            self.episode_steps[ids] = 0
            self._ended[:, ids] = False

    def _final_entries(self, info: Info, ended: Array) -> Info:
        observation = self._observe()
        final_obs = np.full(self.num_envs, None, object)
        for row in np.flatnonzero(ended):
            final_obs[row] = take(observation, row)
        final_info = copy.deepcopy(info)
        _add_masks(final_info, ended)
        entries = {"final_obs": final_obs, "final_info": final_info}
        return entries | {f"_{key}": ended.copy() for key in entries}

    def get_state(self) -> dict[str, Any]:
        """A snapshot from which `set_state` replays exactly, on any env of equal settings."""
        arrays = {name: array.copy() for name, array in self._all_state().items()}
        return {"arrays": arrays, "random": self.np_random.bit_generator.state}

    def set_state(self, state: Mapping[str, Any]) -> Observation:
        """Restore a snapshot, and return its observation."""
        live = self._all_state()
        for name, array in live.items():
            if (shape := np.shape(state["arrays"].get(name))) != array.shape:
                raise UserError(
                    f"The snapshot is of an env with other settings: its {name} has shape "
                    f"{shape}, not {array.shape}."
                )
        for name, array in live.items():
            array[...] = state["arrays"][name]
        self.np_random.bit_generator.state = state["random"]
        self._started = True
        return self._observe()

    def _all_state(self) -> dict[str, Array]:
        own = {"action": self.last_action, "steps": self.episode_steps, "ended": self._ended}
        return own | self._state()

    @property
    def label_spec(self) -> dict[str, Any]:
        """What `labels` returns, as JSON: shapes and vocabularies. It is stored in checkpoints."""
        return {}

    def labels(self) -> dict[str, Array]:
        """What a policy may learn from in the current state. An expert's is under "action"."""
        return {}

    def expert_action(self) -> Array:
        labels = self.labels()
        if "action" not in labels:
            raise UserError(f"{type(self).__name__} has no expert. Name a trained policy instead.")
        return labels["action"]

    def hold_action(self) -> Array:
        """What to do when no decision has arrived. By default, the last action again."""
        return self.last_action.astype(np.float32)

    def cases(self) -> list[Case]:
        """What an evaluation runs. Intervals are taken over cases when there are several."""
        return [Case("all")]

    def draw(self, row: int, size: tuple[int, int]) -> Array:
        """A video frame [height, width, 3] of one env, with the task's overlay."""
        raise UserError(f"{type(self).__name__} cannot draw itself.")

    def viewer_scene(self) -> tuple[Any, Callable[[Any], None]]:
        """For MuJoCo's viewer: an `MjModel`, and a function that poses its `MjData` as env 0."""
        raise UserError(f"{type(self).__name__} has no MuJoCo scene. Use --video instead.")

    def render(self) -> tuple[Array, ...] | None:
        if self.render_mode is None:
            return None
        return tuple(self.draw(row, self.settings.render_size) for row in range(self.num_envs))


def _add_masks(info: Info, mask: Array) -> None:
    """Gymnasium's convention: `info["_key"]` says for which envs `info["key"]` holds."""
    for key, value in list(info.items()):
        if key[0] != "_":
            info["_" + key] = mask.copy()
            if isinstance(value, dict):
                _add_masks(value, mask)


def make_batched(task: str, **arguments: Any) -> BatchedEnv:
    """Build the task "module:Class". This is what `gym.make_vec` calls."""
    env: BatchedEnv = resolve(task)(**arguments)
    return env
