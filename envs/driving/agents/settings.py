"""The settings of driving with several learners."""

from typing import Any, Literal

from pydantic import Field, field_validator

from simgym.config import OneOrMore
from simgym.terms.settings import Reward

from ..rewards import DriveRewards
from ..settings import DriveSettings, SceneName

_USUAL_AGENTS = 32


class AgentsRewards(DriveRewards):
    """The reward terms of one ego, and one that keeps learners from standing for good."""

    idling: Reward | None = Reward(weight=1.0)
    """Under `action=control`, subtracts for each second at a standstill how far the brake is
    pressed, from 0 to 1."""


class AgentsSettings(DriveSettings):
    """The settings of `simgym/DriveAgents-v0`."""

    scenes: OneOrMore[SceneName] = Field(("towns",), min_length=1)
    """These are as for one ego. Each scene draws one family or file, with equal probability."""
    obs: Literal["state"] = "state"
    """Each car observes the state. There are no cameras."""
    agents: int | None = Field(None, ge=1, le=1001)
    """A scene has up to this many learners. By default that is 32, or `vehicles` plus one."""
    vehicles: int | None = Field(None, ge=0, le=1000)
    """A map or `multilane` has this many cars beside the first. Those beyond `agents` are traffic.
    By default there are as many cars as `agents`."""
    rewards: AgentsRewards = AgentsRewards()
    """These change or remove the built-in reward terms by name, or add functions of yours."""

    @field_validator("obs", mode="before")
    @classmethod
    def _refuse_cameras(cls, value: Any) -> Any:
        if value == "camera":
            raise ValueError("several learners have no cameras, so use obs=state")
        return value

    @property
    def most_agents(self) -> int:
        """The most learners in one scene."""
        return self.agents or (_USUAL_AGENTS if self.vehicles is None else self.vehicles + 1)

    @property
    def cars(self) -> int:
        """How many cars are put on a map, if it has the room."""
        return max(self.most_agents, (self.vehicles or 0) + 1)
