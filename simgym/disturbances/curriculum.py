"""Raising the strength of disturbances as training goes on."""

from typing import Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from simgym.config import Config
from simgym.utils.arrays import Array, Info


class Curriculum(Config):
    """Strength starts at 0 and rises to 1: on a schedule, or while episodes succeed."""

    steps: PositiveInt | None = None
    """Strength rises linearly over this many env steps."""
    success: float | None = Field(None, gt=0, lt=1)
    """Strength rises while more than this share of episodes succeed, and falls while fewer do."""
    episodes: PositiveInt = 1000
    """With `success`, how many successes in a row would take strength from 0 to 1."""

    @model_validator(mode="after")
    def _require_one(self) -> Self:
        if (self.steps is None) == (self.success is None):
            raise ValueError("give either `steps` or `success`")
        return self

    def advance(
        self, strength: float, stepped: int, terminated: Array, ended: Array, info: Info
    ) -> float:
        """Return the strength after `stepped` envs took a step, in which the episodes `ended`
        ended."""
        if self.steps:
            return min(1.0, strength + stepped / self.steps)
        if self.success and ended.any():
            # An episode that could not succeed, or has no such notion, only has to last.
            scored = "is_success" in info and ~np.asarray(info.get("is_partial", False))
            passed = np.where(scored, info.get("is_success", False), ~terminated)[ended]
            strength += (passed - self.success).sum() / (1 - self.success) / self.episodes
        return min(max(strength, 0.0), 1.0)
