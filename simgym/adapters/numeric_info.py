"""Wrappers that fit simgym's envs to other libraries."""

from typing import Any

from gymnasium.vector import VectorWrapper

from simgym.utils.arrays import Info


class NumericInfo(VectorWrapper):
    """Leaves text and other objects out of infos, since Gymnasium's `NumpyToTorch` cannot convert
    them. The last whole info stays in `info`."""

    info: Info

    def reset(self, **arguments: Any) -> tuple[Any, Info]:
        observation, self.info = self.env.reset(**arguments)
        return observation, _numbers(self.info)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        observation, reward, terminated, truncated, self.info = self.env.step(actions)
        return observation, reward, terminated, truncated, _numbers(self.info)


def _numbers(info: Info) -> Info:
    texts = {key for key, value in info.items() if getattr(value, "dtype", None) == "O"}
    return {
        key: _numbers(value) if isinstance(value, dict) else value
        for key, value in info.items()
        if key.removeprefix("_") not in texts
    }
