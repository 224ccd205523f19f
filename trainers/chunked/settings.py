"""The chunked trainer's settings."""

import warnings
from pathlib import Path
from typing import Any

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from simgym.config import AbsolutePath
from simgym.datasets.metadata import read_info
from simgym.errors import SimgymWarning
from simgym.lerobot.names import LABEL
from simgym.policies.thinkact.plan import PLAN_LABELS
from simgym.training import TrainerSettings


class ChunkedSettings(TrainerSettings):
    num_envs: PositiveInt = 64
    max_steps: PositiveInt = 150_000
    """Stop after this many frames. The learning rate and the expert's share fall over them."""
    more_envs: tuple[dict[str, Any], ...] = ()
    """Further envs to learn in. Each entry changes the section `env`, and may give `num_envs`."""
    dataset: AbsolutePath | None = None
    """A dataset folder to learn from, in place of the envs' expert."""
    rename: dict[str, str | None] = {}  # noqa: RUF012 (pydantic copies defaults)
    """New names for the dataset's columns."""
    rollout_steps: int = Field(32, ge=2)
    """Steps of every env in a round. Each frame is learned from once, in its own round."""
    fresh_scenes: NonNegativeInt = 10
    """First frames of further episodes, for each env and round. They teach Think the most."""
    noise: NonNegativeFloat = 0.3
    """The most deviation of the noise on the expert's actions."""
    expert_share: float = Field(0.4, ge=0, le=1)
    """The share of envs that the expert still drives at the end. The policy drives the others."""
    batch_size: int = Field(128, ge=2)
    think_share: float = Field(0.5, gt=0, le=1)
    """The share of a batch that Think learns from."""
    text_share: float = Field(0.2, ge=0, le=1)
    """The share of those that the text path, the verbaliser and the drafts learn from."""
    learning_rate: PositiveFloat = 2e-3
    max_gradient_norm: PositiveFloat = 10.0

    def adapt_policy(self, name: str, settings: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """visuomotor takes the place of the default, mlp. A new thinkact gets no Think from a
        dataset that could not teach one."""
        if name in ("mlp", "visuomotor"):
            return "visuomotor", settings
        if self.dataset and not self.init_from and settings.get("think", True):
            columns = read_info(Path(self.dataset)).renamed(self.rename).values()
            if missing := [one for one in PLAN_LABELS if LABEL + one not in columns]:
                message = f"{self.dataset} has no label {missing[0]}, so policy.think is false."
                warnings.warn(message, SimgymWarning, stacklevel=1)
                return name, settings | {"think": False}
        return name, settings
