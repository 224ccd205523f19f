"""Reaching the MuJoCo simulations inside any env, to draw them."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from simgym.batched import BatchedEnv
from simgym.utils.envs import AnyEnv

Simulation = Callable[[], Any]
"""Returns an `MjData` in one env's present state. It holds until any simulation's next call."""


def simulations_of(env: AnyEnv) -> list[Simulation]:
    """Return a simulation for each env that `env` holds, or none if MuJoCo is out of reach."""
    found: list[Simulation] = []
    for member in getattr(env.unwrapped, "envs", [env]):
        inner = member.unwrapped
        task = getattr(inner, "batch", inner)
        if isinstance(task, BatchedEnv) and hasattr(getattr(task, "physics", None), "batch"):
            stand_in = _StandIn(task.physics)  # type: ignore[attr-defined]
            found += [partial(stand_in.posed, row) for row in range(task.num_envs)]
        elif type(getattr(inner, "data", None)).__name__ == "MjData":
            found.append(partial(getattr, inner, "data"))
        else:
            return []
    return found


class _StandIn:
    """One model and one `MjData` that take the place of each simulation of a batch in turn."""

    def __init__(self, physics: Any) -> None:
        import mujoco

        self._physics, self._data = physics, mujoco.MjData(copy.copy(physics.model))
        self._stages = mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight
        self._mocap = {name: physics.batch.bind(name) for name in ("mocap_pos", "mocap_quat")}

    def posed(self, row: int) -> Any:
        data = self._data
        for name, values in self._physics.expanded.items():
            if hasattr(data.model, name):
                getattr(data.model, name)[...] = values[row]
        for name, values in (self._mocap | {"qpos": self._physics.true_qpos()}).items():
            getattr(data, name)[...] = values[row]
        for stage in self._stages:
            stage(data.model, data)
        return data
