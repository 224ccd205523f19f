"""`simgym.Disturb`: disturbances for anyone's env."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from pydantic import PositiveFloat

from simgym.adapters.cameras import rig_of
from simgym.batched import BatchedEnv
from simgym.batched.env import seeded_rows
from simgym.config import Config
from simgym.disturbances.base import World
from simgym.disturbances.choice import DisturbanceSetting
from simgym.disturbances.curriculum import Curriculum
from simgym.disturbances.suite import Suite
from simgym.errors import UserError
from simgym.latency.schedule import lateness_of, splits_steps, with_lateness
from simgym.utils.arrays import NO_ROWS, Array, Info, add_masks, split_info
from simgym.utils.envs import AnyEnv, AnyVectorEnv, control_dt, single_spaces
from simgym.utils.spaces import join, split

_ONLY_ROW = np.zeros(1, np.int64)


class SeparateSimulations:
    """Envs that each have their own `MjModel` and `MjData`, as Gymnasium's do, as one batch."""

    def __init__(self, envs: Sequence[Any]) -> None:
        import mujoco

        self._envs, self._set_constants = envs, mujoco.mj_setConst
        self.model = copy.copy(envs[0].model)
        self._scratch = mujoco.MjData(self.model)  # mj_setConst overwrites the state it is given
        self._fields: dict[str, Array] = {}

    def expand(self, name: str) -> Array:
        values = np.stack([getattr(env.model, name) for env in self._envs])
        return self._fields.setdefault(name, values)

    def commit(self, ids: Array) -> None:
        for row in ids:
            model = self._envs[row].model
            for name, values in self._fields.items():
                getattr(model, name)[...] = values[row]

    def restore(self, ids: Array) -> None:
        """Undo the changes to the models, which an env may read as it resets."""
        for row in ids:
            for name in self._fields:
                getattr(self._envs[row].model, name)[...] = getattr(self.model, name)

    def set_const(self, ids: Array) -> None:
        self.commit(ids)
        for row in ids:
            self._set_constants(self._envs[row].model, self._scratch)

    def add(self, name: str, ids: Array, columns: Array, values: Array) -> None:
        for row, change in zip(ids, values, strict=True):
            getattr(self._envs[row].data, name)[columns] += change


def world_of(env: AnyEnv, dt: float | None = None) -> World:
    """Return what disturbances may touch of any env or vector env."""
    inner = env.unwrapped
    task: Any = getattr(inner, "batch", inner)
    simulator: Any = None
    scales: Any = {}
    observation_space, action_space = single_spaces(env)
    if isinstance(task, BatchedEnv):
        own = task.disturbance_suite.world
        simulator = own.simulator
        scales = own.noise_scales if observation_space == own.observation_space else {}
    else:
        members = [member.unwrapped for member in getattr(inner, "envs", [inner])]
        kinds = {
            type(getattr(one, key, None)).__name__ for one in members for key in ("model", "data")
        }
        if kinds == {"MjModel", "MjData"}:
            simulator = SeparateSimulations(members)
    count = env.num_envs if isinstance(env, VectorEnv) else 1
    dt = dt or control_dt(env)
    # The task's own disturbances come first, and would be missing from a look back into its step.
    splits = splits_steps(env) and not task.disturbance_suite and dt == task.control_dt
    reached = observation_space, action_space, task, simulator, scales
    return World(count, dt, *reached, wrapped=True, splits_steps=splits, rig=rig_of(env))


class _Arguments(Config):
    disturbances: DisturbanceSetting
    """Each disturbance's level from 0 to 1, or its physical values."""
    curriculum: Curriculum | None
    """How the disturbances rise from nothing."""
    dt: PositiveFloat | None
    """The simulated seconds a step, for an env that does not state them."""


def _suite(env: AnyEnv, **arguments: Any) -> Suite:
    given = _Arguments.parse(arguments)
    return Suite(given.disturbances, world_of(env, given.dt), given.curriculum)


def _before_reset(suite: Suite, ids: Array, seed: Any = None) -> None:
    if isinstance(suite.world.simulator, SeparateSimulations):
        suite.world.simulator.restore(ids)
    _begin(suite, ids, seed, moves_rig=True)


def _begin(suite: Suite, begun: Array, seed: Any = None, moves_rig: bool = False) -> None:
    for ids, own_seed in seeded_rows(seed, begun, suite.world.num_envs):
        if own_seed is not None:
            suite.seed(own_seed, moves_rig)
        if len(ids):
            suite.reset(ids, moves_rig)


def _act(suite: Suite, actions: Any, ids: Array, late: Array | None) -> tuple[Any, Array | None]:
    space = suite.world.action_space
    if isinstance(space, gym.spaces.Box) and np.asarray(actions).dtype.kind != "f":
        actions = np.asarray(actions, space.dtype)  # whole numbers would round the noise away
    return suite.act(actions, ids, late)


class Disturb(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Disturbs any Gymnasium env. Given a vector env, it makes a `DisturbVector`.

    Args:
        env: The env. Those with a MuJoCo `model` and `data` also take the mechanical disturbances.
        disturbances: Each name's level from 0 to 1, or a mapping of its physical values.
        curriculum: `{"steps": n}` or `{"success": rate}` raises them from nothing.
        dt: Seconds a step, for an env with no `dt` whose `render_fps` does not tell.
    """

    passes_lateness = True

    def __new__(cls, env: Any = None, *arguments: Any, **options: Any) -> Any:
        if isinstance(env, VectorEnv):
            return DisturbVector(env, *arguments, **options)
        return super().__new__(cls)

    def __init__(
        self,
        env: Any,
        disturbances: Mapping[str, Any] | None,
        curriculum: Mapping[str, Any] | None = None,
        dt: float | None = None,
    ) -> None:
        arguments: Any = {"disturbances": disturbances, "curriculum": curriculum, "dt": dt}
        gym.utils.RecordConstructorArgs.__init__(self, **arguments)
        super().__init__(env)
        self.disturbance_suite = _suite(env, **arguments)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        _before_reset(self.disturbance_suite, _ONLY_ROW, seed)
        observation, info = self.env.reset(seed=seed, options=options)
        if not self.disturbance_suite:
            return observation, info
        _begin(self.disturbance_suite, _ONLY_ROW, seed)
        return self._observe(observation, NO_ROWS, _ONLY_ROW), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        if not (suite := self.disturbance_suite):
            return self.env.step(action)
        (action,), late = _act(suite, [action], _ONLY_ROW, lateness_of(action))
        action = action if late is None else with_lateness(action, late)
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation = self._observe(observation, _ONLY_ROW, NO_ROWS)
        report = suite.record(1, np.array([terminated]), np.array([terminated or truncated]), info)
        report = info.get("disturbances", {}) | split_info(report, 1)[0]
        return observation, reward, terminated, truncated, info | {"disturbances": report}

    def _observe(self, observation: Any, stepped: Array, begun: Array) -> Any:
        space = self.observation_space
        batch = {name: np.asarray(part)[None] for name, part in split(space, observation).items()}
        seen = self.disturbance_suite.observe(join(space, observation, batch), stepped, begun)
        return join(space, observation, {name: p[0] for name, p in split(space, seen).items()})


class DisturbVector(VectorWrapper):
    """`Disturb` for a vector env that resets itself in the next step, or not at all."""

    passes_lateness = True

    def __init__(
        self,
        env: AnyVectorEnv,
        disturbances: Mapping[str, Any] | None,
        curriculum: Mapping[str, Any] | None = None,
        dt: float | None = None,
    ) -> None:
        super().__init__(env)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        if self._mode == AutoresetMode.SAME_STEP:
            raise UserError(
                "Disturb cannot follow same-step autoreset. Wrap each env in it instead."
            )
        self.disturbance_suite = _suite(
            env, disturbances=disturbances, curriculum=curriculum, dt=dt
        )
        self._ended = np.zeros(env.num_envs, bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        begun = np.flatnonzero((options or {}).get("reset_mask", np.ones(self.num_envs)))
        _before_reset(self.disturbance_suite, begun, seed)
        observation, info = self.env.reset(seed=seed, options=options)
        self._ended[begun] = False
        _begin(self.disturbance_suite, begun, seed)
        return self.disturbance_suite.observe(observation, NO_ROWS, begun), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        if not (suite := self.disturbance_suite):
            return self.env.step(actions)
        live = ~self._ended
        stepped = np.flatnonzero(live)
        begun = np.flatnonzero(~live) if self._mode == AutoresetMode.NEXT_STEP else NO_ROWS
        _before_reset(suite, begun)
        actions, late = _act(suite, actions, stepped, lateness_of(actions))
        actions = actions if late is None else with_lateness(actions, late)
        observation, reward, terminated, truncated, info = self.env.step(actions)
        _begin(suite, begun)
        observation = suite.observe(observation, stepped, begun)
        self._ended = terminated | truncated
        report = suite.record(len(stepped), terminated, self._ended & live, info)
        added = {"disturbances": info.get("disturbances", {}) | report}
        add_masks(added, live)
        return observation, reward, terminated, truncated, info | added
