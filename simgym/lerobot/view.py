"""A simgym task under the names that LeRobot's evaluation reads."""

import multiprocessing
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from simgym.adapters.making import task_class
from simgym.adapters.single import SingleEnv
from simgym.errors import UserError
from simgym.lerobot.names import STATE, column_of, for_lerobot, is_image, part_of
from simgym.registry import ENVS
from simgym.utils.arrays import Array, Info
from simgym.utils.spaces import as_parts, holds_text


def full_id(task: str) -> str:
    """Return a task's whole id. A built-in one may be given without its "simgym/" and its "-v0"."""
    name = f"simgym/{task.removeprefix('simgym/').removesuffix('-v0')}-v0"
    return name if name in ENVS else task


class LeRobotView(gym.Env[Any, Array]):
    """Images go under `pixels`, `proprio` is `agent_pos`, and other parts are flat. So a policy
    finds the columns of `simgym collect`'s datasets."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self,
        task: str = "ArmPick-v0",
        settings: Mapping[str, Any] | None = None,
        render_mode: str | None = None,
    ) -> None:
        if (kind := task_class(full_id(task))) is None:
            raise UserError(f"{task} is not a simgym task.")
        self.env = SingleEnv(f"{kind.__module__}:{kind.__name__}", render_mode, **(settings or {}))
        self.task, self.task_description = task, full_id(task)
        self.metadata, self.render_mode = self.env.metadata, render_mode
        self._max_episode_steps = self.env.batch.longest_episode()
        space = self.env.observation_space
        spaces = as_parts(space)
        self._keys = {
            part: _key(part, one) for part, one in spaces.items() if not holds_text(part, one)
        }
        parts = self._renamed(spaces, gym.spaces.flatten_space).items()
        self.observation_space = gym.spaces.Dict(
            {key: gym.spaces.Dict(part) if key == "pixels" else part for key, part in parts}
        )
        self.action_space = self.env.action_space

    def _renamed(self, whole: Any, flatten: Callable[[Any], Any] = np.ravel) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        parts = as_parts(whole)
        for part, key in self._keys.items():
            value = parts[part]
            if key:
                shown[key] = flatten(value) if len(value.shape) > 1 else value
            else:
                shown.setdefault("pixels", {})[part or "image"] = value
        return shown

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        super().reset(seed=seed)
        observation, info = self.env.reset(seed=seed, options=options)
        self.task_description = info.get("instruction", full_id(self.task))
        return self._renamed(observation), _outcome(info)

    def step(self, action: Array) -> tuple[Any, float, bool, bool, Info]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        instruction = info.get("instruction", self.task_description)
        if instruction != self.task_description and multiprocessing.current_process().daemon:
            raise UserError(
                "The instruction changed during an episode, and LeRobot's workers pass it on only "
                "at a reset. Give --eval.use_async_envs=false."
            )
        self.task_description = instruction
        return self._renamed(observation), reward, terminated, truncated, _outcome(info)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


def _outcome(info: Info) -> Info:
    return {"is_success": bool(info.get("is_success", False))}


def _key(part: str, space: gym.Space[Any]) -> str | None:
    """LeRobot's name for a part of the observation, or `None` for an image."""
    frames = np.zeros((1, *(space.shape or ())), space.dtype)
    if is_image(frames):
        return None
    column, _ = for_lerobot(column_of(part, frames), frames)
    return "agent_pos" if column == STATE else part_of(column)
