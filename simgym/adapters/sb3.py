"""A batched task seen as a Stable-Baselines3 `VecEnv`."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from simgym.adapters.making import task_class
from simgym.errors import UserError
from simgym.utils.arrays import Array, Info, split_info, take
from simgym.utils.envs import AnyVectorEnv


def make_sb3_env(env_id: str, num_envs: int, **settings: Any) -> "SB3View":
    """Make `num_envs` envs of a simgym task, stepped as one batch, for Stable-Baselines3."""
    task = task_class(env_id)
    if task is None:
        raise UserError(f"{env_id} is not a simgym task. Use SB3's own `make_vec_env` for it.")
    return SB3View(task(num_envs, autoreset_mode=AutoresetMode.DISABLED, **settings))


class SB3View(VecEnv):
    """Resets in the same step, and reports each episode as SB3's `Monitor` does.

    The envs are one object, so attributes and methods are the whole batch's, and it has one seed
    and one set of reset options: the first env's. Any vector env with autoreset disabled will do.
    """

    def __init__(self, batch: AnyVectorEnv) -> None:
        self.batch = batch
        super().__init__(batch.num_envs, batch.single_observation_space, batch.single_action_space)
        self.metadata["render_fps"] = batch.metadata.get("render_fps", 30)
        self._returns, self._lengths = np.zeros((2, batch.num_envs))

    def reset(self) -> Any:
        observation, info = self.batch.reset(seed=self._seeds[0], options=self._options[0] or None)
        self.reset_infos = split_info(info, self.num_envs)
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = self._lengths[:] = 0
        return self._shown(observation)

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observation, reward, terminated, truncated, info = self._step(self._actions)
        observation = self._shown(observation)
        self._returns += reward
        self._lengths += 1
        ended = terminated | truncated
        infos = split_info(info, self.num_envs)
        for row in np.flatnonzero(ended):
            infos[row] |= {
                "terminal_observation": take(observation, row),
                "TimeLimit.truncated": bool(truncated[row] and not terminated[row]),
                "episode": {"r": float(self._returns[row]), "l": int(self._lengths[row])},
            }
        if ended.any():
            self._returns[ended] = self._lengths[ended] = 0
            observation, info = self.batch.reset(options={"reset_mask": ended.copy()})
            observation, begun = self._shown(observation), split_info(info, self.num_envs)
            for row in np.flatnonzero(ended):
                self.reset_infos[row] = begun[row]
        return observation, reward.astype(np.float32), ended, infos

    def _step(self, actions: Array) -> tuple[Any, Array, Array, Array, Info]:
        return self.batch.step(actions)

    def _shown(self, observation: Any) -> Any:
        return observation

    def close(self) -> None:
        self.batch.close()

    def get_images(self) -> Sequence[Array | None]:
        frames: Any = self.batch.render()
        return frames or [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self.batch, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._require_whole_batch(indices)
        setattr(self.batch, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        self._require_whole_batch(indices)
        return [getattr(self.batch, method_name)(*args, **kwargs)] * self.num_envs

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        # SB3 asks this to learn whether infos hold "episode", which they do.
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]

    def _require_whole_batch(self, indices: VecEnvIndices) -> None:
        if len(set(self._get_indices(indices))) != self.num_envs:
            raise UserError("The envs of a simgym batch are one object: leave `indices` out.")
