"""What a driving policy is compared with."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simgym.batched.cases import Reference
from simgym.errors import UserError
from simgym.utils.arrays import Array

from .observations.vectors import NOISE
from .settings import DriveSettings
from .sim.tracking import WAYPOINT_SCALE, WAYPOINTS

_VELOCITY = [list(NOISE["ego"]).index(name) for name in ("vx_0", "vy_0")]
_OF_THE_POLICY = {"observations", "rewards", "disturbances", "curriculum"}


def coasting(velocity: Array) -> Array:
    """Return the waypoints [batch, 5, 2] in metres of going on at `velocity` [batch, 2]."""
    return np.asarray(np.arange(1, WAYPOINTS + 1)[:, None] * velocity[:, None])


class ConstantVelocity:
    """Goes straight on at its present speed, whatever is ahead."""

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        self._plans = action_space.shape != (2,)
        if self._plans and "ego" not in observation_space.spaces:
            raise UserError("Constant velocity needs the observation part `ego`. Do not remove it.")

    def decide(self, obs: Mapping[str, Array], time: Array) -> Array:
        if not self._plans:
            return np.zeros((len(time), 1, 2), np.float32)
        actions = coasting(obs["ego"][:, _VELOCITY]) / WAYPOINT_SCALE
        return np.asarray(actions.reshape(len(time), 1, -1).clip(-1, 1), np.float32)


def references(settings: DriveSettings) -> list[Reference]:
    """Return the drivers that a table of recordings shows. They drive undisturbed, from state."""
    plain = settings.model_dump(mode="json", exclude=_OF_THE_POLICY) | {"obs": "state"}
    return [
        Reference("log", "expert", plain | {"expert": "log"}),
        Reference("expert", "expert", plain | {"expert": "rules"}),
        Reference("constant_velocity", "constant-velocity", plain | {"expert": "rules"}, True),
    ]
