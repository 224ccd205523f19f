"""The `World` of an env that is not one of simgym's tasks."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from simgym.batched import BatchedEnv
from simgym.disturbances.base import World
from simgym.latency.schedule import splits_steps
from simgym.utils.arrays import Array
from simgym.utils.envs import AnyEnv, control_dt, single_spaces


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
        if all(type(getattr(member, "data", None)).__name__ == "MjData" for member in members):
            simulator = SeparateSimulations(members)
    count = env.num_envs if isinstance(env, VectorEnv) else 1
    dt = dt or control_dt(env)
    # The task's own disturbances come first, and would be missing from a look back into its step.
    splits = splits_steps(env) and not task.disturbance_suite and dt == task.control_dt
    spaces = observation_space, action_space
    return World(count, dt, *spaces, task, simulator, scales, wrapped=True, splits_steps=splits)
