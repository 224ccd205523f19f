"""How other libraries' envs say that an episode has succeeded, in the keys that simgym reads."""

from typing import Any, SupportsFloat

import gymnasium as gym

from simgym.utils.arrays import Info


class Outcomes(gym.Wrapper[Any, Any, Any, Any]):
    """An env that reports `success` has succeeded from the first step at which that is set, as
    Meta-World counts it. One that reports `coverage`, as PushT does, gets its best as a metric."""

    passes_lateness = True

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        self._succeeded, self._best = False, dict[str, float]()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if "success" in info and "is_success" not in info:
            self._succeeded |= bool(info["success"])
            info = info | {"is_success": self._succeeded}
        if "coverage" in info and "metrics" not in info:
            now = {"best_coverage": float(info["coverage"]), "best_reward": float(reward)}
            self._best = {name: max(one, self._best.get(name, one)) for name, one in now.items()}
            info = info | {"metrics": self._best}
        return observation, reward, terminated, truncated, info
