"""Sparing another library's envs the steps and the images that no score depends on."""

from typing import Any, SupportsFloat

import gymnasium as gym

from simgym.adapters.cameras import AddCamerasVector
from simgym.adapters.disturb import DisturbVector
from simgym.utils.arrays import Array, Info
from simgym.utils.envs import AnyVectorEnv


class Resting(gym.Wrapper[Any, Any, Any, Any]):
    """While it `rests`, the env stands still. A reset with a seed wakes it."""

    passes_lateness = True
    rests = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        self.rests &= seed is None
        self._seen, info = self.env.reset(seed=seed, options=options)
        return self._seen, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        if self.rests:
            return self._seen, 0.0, False, False, {}
        self._seen, *_ = result = self.env.step(action)
        return result


def spare(env: AnyVectorEnv, playing: Array, looking: Array) -> None:
    """Let those of `make_envs`'s envs rest that are not `playing`. In the next step, cameras that
    it added draw only for those that are also `looking`, and the others keep their images."""
    if isinstance(env, DisturbVector):
        looking, env = looking | env.disturbance_suite.remembers_observations, env.env
    if isinstance(env, AddCamerasVector):
        env.skipped, env = ~(playing & looking), env.env
    for member, plays in zip(getattr(env, "envs", ()), playing, strict=False):
        if isinstance(member, Resting):
            member.rests = not plays
