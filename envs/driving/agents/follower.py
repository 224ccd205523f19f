"""What self-play is compared with."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ..model import car
from ..model.following import USUAL_ACCELERATION
from ..model.kinds import CAR, SIZES
from ..observations.vectors import NOISE

_COLUMN = {name: column for column, name in enumerate(NOISE["road"])}
_WHEELBASE = car.AXLE * SIZES[CAR, 0]


class RouteFollower:
    """Follows its route at the allowed speed, and ignores everyone else."""

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        if action_space.shape != (2,) or "road" not in observation_space.spaces:
            raise UserError("The route follower needs action=control, and the part `road`.")

    def decide(self, obs: Mapping[str, Array], time: Array) -> Array:
        ahead, left, speed, allowed = (
            obs["road"][:, _COLUMN[name]]
            for name in ("lane_x_5", "lane_y_5", "speed", "allowed_speed")
        )
        curvature = 2 * left / np.maximum(ahead * (ahead + _WHEELBASE) + left**2, 1e-3)
        lock = np.minimum(car.LOCK, car.LOCK_ACCELERATION * _WHEELBASE / (speed**2 + 1e-9))
        change = np.minimum(2 * (allowed - speed), USUAL_ACCELERATION)
        pedal = change / np.where(change > 0, car.THROTTLE, car.BRAKE)
        actions = np.stack([pedal, np.arctan(_WHEELBASE * curvature) / lock], 1)
        return np.asarray(actions[:, None].clip(-1, 1), np.float32)
