"""The settings that every task has."""

from collections.abc import Mapping
from typing import Any

from pydantic import PositiveInt

from simgym.config import Config
from simgym.disturbances.choice import DisturbanceSetting
from simgym.disturbances.curriculum import Curriculum
from simgym.terms.settings import Observations, Rewards, Terminations, TermSettings


class EnvSettings(Config):
    """The settings that every task has."""

    num_threads: PositiveInt | None = None
    """The number of threads for physics and cameras. By default there is one for each core."""
    max_episode_steps: PositiveInt | None = None
    """Every episode is cut off after this many steps, if the task has not ended it sooner."""
    render_size: tuple[PositiveInt, PositiveInt] = (640, 360)
    """The width and the height of video frames, in pixels."""
    disturbances: DisturbanceSetting = {}  # noqa: RUF012 (pydantic copies defaults)
    """It gives each disturbance a level from 0 to 1 or physical values, or it names a preset."""
    curriculum: Curriculum | None = None
    """It raises the disturbances from nothing, on a schedule or as episodes succeed."""
    rewards: Rewards = Rewards()
    """Reward terms by name. They change or remove the task's own, or add functions of yours."""
    observations: Observations = Observations()
    """Further parts of the observation, by name. They travel with a policy in its `env_kwargs`."""
    terminations: Terminations = Terminations()
    """Rules that end an episode as a failure, by name. Scoring always uses the task's own."""

    @classmethod
    def default_terms(cls, key: str) -> dict[str, Any] | None:
        """Return the default of `rewards`, `observations` or `terminations`, as JSON values.

        A user's task may have a setting of that name with a meaning of its own. That gives `None`.
        """
        default = cls.model_fields[key].default
        return default.model_dump(mode="json") if isinstance(default, TermSettings) else None

    @classmethod
    def own_terminations(cls, values: Mapping[str, Any]) -> dict[str, Any] | None:
        """Return the `terminations` that decide success under the settings `values`."""
        return cls.default_terms("terminations")

    @classmethod
    def comparable(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Rewrite stored settings so that two ways of writing a default are equal, as when an
        earlier version spelled out what is now null. The result is only for comparing."""
        return dict(values)
