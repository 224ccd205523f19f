"""A batched task seen as one `gym.Env`."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from simgym.batched.env import make_batched
from simgym.latency.schedule import lateness_of, with_lateness
from simgym.utils.arrays import Array, Info, split_info, take


class SingleEnv(gym.Env[Any, Array]):
    """A batch of one that never resets itself. The task's other attributes show through."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, task: str, render_mode: str | None = None, **settings: Any) -> None:
        self.batch = make_batched(
            task, render_mode=render_mode, autoreset_mode=AutoresetMode.DISABLED, **settings
        )
        self.observation_space = self.batch.single_observation_space
        self.action_space = self.batch.single_action_space
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": self.batch.metadata["render_fps"]}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        if seed is None:
            self.batch.np_random = self.np_random
        observation, info = self.batch.reset(seed=seed, options=options)
        if seed is not None:
            self._np_random, self._np_random_seed = self.batch.np_random, seed
        return take(observation, 0), split_info(info, 1)[0]

    def step(self, action: Array) -> tuple[Any, float, bool, bool, Info]:
        actions = with_lateness(np.asarray(action)[None], lateness_of(action))
        observation, reward, terminated, truncated, info = self.batch.step(actions)
        flags = bool(terminated[0]), bool(truncated[0])
        return take(observation, 0), float(reward[0]), *flags, split_info(info, 1)[0]

    def render(self) -> Any:
        frames = self.batch.render()
        return frames[0] if frames else None

    def close(self) -> None:
        self.batch.close()

    def set_state(self, state: Mapping[str, Any]) -> Any:
        observation = self.batch.set_state(state)
        self.np_random = self.batch.np_random
        return take(observation, 0)

    def labels(self) -> Any:
        return take(self.batch.labels(), 0)

    def expert_action(self) -> Any:
        return self.batch.expert_action()[0]

    def hold_action(self) -> Any:
        return self.batch.hold_action()[0]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("batch", "num_envs"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        value = getattr(self.batch, name)
        return value[0] if name in self.batch.per_env_attributes else value
