"""A simgym task under the names that LeRobot's evaluation reads."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from simgym.arrays import Array, Info
from simgym.errors import UserError
from simgym.registry import ENVS
from simgym.single import SingleEnv
from simgym.tasks import task_class


def full_id(task: str) -> str:
    """A built-in task may lack its "simgym/" and its "-v0"."""
    name = f"simgym/{task.removeprefix('simgym/').removesuffix('-v0')}-v0"
    return name if name in ENVS else task


class LeRobotView(gym.Env[Any, Array]):
    """Images go under `pixels` and `proprio` is `agent_pos`. So a policy finds the columns of
    `simgym collect`'s datasets."""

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
        self.task = self.task_description = task
        self.metadata, self.render_mode = self.env.metadata, render_mode
        self._max_episode_steps = self.env.batch.longest_episode()
        space = self.env.observation_space
        assert isinstance(space, gym.spaces.Dict)
        self._images = [
            k for k, v in space.items() if v.dtype == "uint8" and len(v.shape or ()) == 3
        ]
        parts = self._renamed(space.spaces).items()
        self.observation_space = gym.spaces.Dict(
            {key: gym.spaces.Dict(part) if key == "pixels" else part for key, part in parts}
        )
        self.action_space = self.env.action_space

    def _renamed(self, parts: Mapping[str, Any]) -> dict[str, Any]:
        pixels = {"pixels": {key: parts[key] for key in self._images}} if self._images else {}
        others = (key for key in parts if key not in self._images)
        return pixels | {"agent_pos" if key == "proprio" else key: parts[key] for key in others}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        super().reset(seed=seed)
        observation, info = self.env.reset(seed=seed, options=options)
        return self._renamed(observation), self._heed(info)

    def step(self, action: Array) -> tuple[Any, float, bool, bool, Info]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._renamed(observation), reward, terminated, truncated, self._heed(info)

    def _heed(self, info: Info) -> Info:
        self.task_description = info.get("instruction", self.task)
        return {"is_success": bool(info.get("is_success", False))}

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()
