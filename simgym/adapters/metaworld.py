"""Meta-World's tasks with seeded starts and scripted experts. It is imported on first use."""

import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, Literal, SupportsFloat, cast

import gymnasium as gym
import numpy as np

from simgym.errors import UserError, unknown
from simgym.utils.arrays import Array, Info

_OWN_STATE = 4
"""An observation begins with the hand's place and the gripper's opening."""


def _module(name: str) -> Any:
    try:
        return import_module(f"metaworld.{name}")
    except ModuleNotFoundError:
        raise UserError(
            "This needs Meta-World. Run `pip install --no-deps metaworld`, since a plain install "
            "would replace MuJoCo with an older one."
        ) from None


def is_metaworld(env: gym.Env[Any, Any]) -> bool:
    """Return whether `env` is one of Meta-World's tasks, under any wrappers."""
    return type(env.unwrapped).__module__.startswith("metaworld.envs.")


class SeededStarts(gym.Wrapper[Any, Any, Any, Any]):
    """Draws each of a task's starts anew, from the seed of `reset`, and gives its script.

    Meta-World ignores that seed, and goes through 50 starts. A policy would then be scored on those
    that it was taught on.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.task = cast(Any, env.unwrapped)
        self._seen, _ = env.reset()  # which tells the task whether to show its goal
        if env.has_wrapper_attr("toggle_sample_tasks_on_reset"):
            env.get_wrapper_attr("toggle_sample_tasks_on_reset")(False)
        self.task._freeze_rand_vec, self.task.seeded_rand_vec = False, True
        tasks = _module("env_dict").ALL_V3_ENVIRONMENTS
        name = next(name for kind in type(self.task).mro() for name in tasks if tasks[name] is kind)
        self._script = _module("policies").ENV_POLICY_MAP[name]()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        if seed is not None:
            self.task.seed(seed)
        self._seen, info = self.env.reset(options=options)
        return self._seen, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        self._seen, *_ = result = self.env.step(action)
        return result

    def expert_action(self) -> Array:
        """Return the script's action, within the bounds."""
        with warnings.catch_warnings(action="ignore"):  # it warns of any action beyond them
            action = self._script.get_action(self._seen[:39].copy())
        return np.asarray(np.clip(action, -1, 1), np.float32)


class MetaWorld(gym.Env[Any, Array]):
    """One or several of Meta-World's tasks. An episode ends at its first success.

    Args:
        tasks: Names such as "reach-v3", or "MT10" or "MT50". A seed takes the task at its remainder
            by their number, so consecutive seeds take them in turn.
        obs: With "robot" the observation has no `objects`, for a policy with cameras.
    """

    def __init__(
        self, tasks: str | Sequence[str] = "MT10", obs: Literal["state", "robot"] = "state"
    ) -> None:
        known = _module("env_dict")
        suites = {"MT10": known.MT10_V3, "MT50": known.MT50_V3}
        self.tasks = list(suites.get(tasks, [tasks]) if isinstance(tasks, str) else tasks)
        for name in (name for name in self.tasks or [""] if name not in known.ALL_V3_ENVIRONMENTS):
            raise unknown("Meta-World task", str(name), [*suites, *known.ALL_V3_ENVIRONMENTS])
        if obs not in ("state", "robot"):
            raise unknown("env.obs", str(obs), ["state", "robot"])
        self._makers = known.ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE
        self._choose(0)
        self.dt, self.action_space = self._env.task.dt, gym.spaces.Box(-1, 1, (4,))
        self._left_out = ["objects"] * (obs == "robot") + ["task"] * (len(self.tasks) == 1)
        parts = self._parts(np.zeros(39)).items()
        boxes = [(name, gym.spaces.Box(-np.inf, np.inf, part.shape)) for name, part in parts]
        self.observation_space = gym.spaces.Dict(boxes)

    def _choose(self, index: int) -> None:
        self._index = index
        self._env = SeededStarts(self._makers[f"{self.tasks[index]}-goal-observable"]())
        self.data = self._env.task.data
        if len(self.tasks) == 1:  # disturbances of the physics need a model that stays
            self.model = self._env.task.model

    def _parts(self, seen: Array) -> dict[str, Array]:
        parts = {"proprio": seen[:_OWN_STATE], "objects": seen[_OWN_STATE:]}
        parts["task"] = np.eye(len(self.tasks))[self._index]
        return {k: part.astype(np.float32) for k, part in parts.items() if k not in self._left_out}

    def _info(self, succeeded: bool) -> Info:
        name = self.tasks[self._index]
        metrics = {"metrics": {f"success/{name}": float(succeeded)}} if len(self.tasks) > 1 else {}
        return {"is_success": succeeded, "instruction": name.removesuffix("-v3")} | metrics

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], Info]:
        super().reset(seed=seed)
        if seed is not None and seed % len(self.tasks) != self._index:
            self._choose(seed % len(self.tasks))
        return self._parts(self._env.reset(seed=seed)[0]), self._info(False)

    def step(self, action: Array) -> tuple[dict[str, Array], SupportsFloat, bool, bool, Info]:
        seen, reward, _, truncated, info = self._env.step(action)
        succeeded = bool(info["success"])
        return self._parts(seen), reward, succeeded, truncated, self._info(succeeded)

    def expert_action(self) -> Array:
        """Return the action of the task's script."""
        return self._env.expert_action()
