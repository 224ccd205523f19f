"""The waypoints that the car keeps to when no new plan has arrived."""

import numpy as np
from scipy.interpolate import CubicSpline

from simgym.envs.driving.model.scene import DT, TRAIL_TICKS, Scene
from simgym.utils.arrays import Array

from .tracking import TICKS_A_PLAN, WAYPOINT_SCALE, WAYPOINTS

_TIMES = np.arange(WAYPOINTS + 1.0)
_LATER = CubicSpline(_TIMES, np.eye(len(_TIMES)))(_TIMES[1:] + TICKS_A_PLAN * DT)[:, 1:]
"""Takes a plan's waypoints to where they are a step later."""


def carry_on(scenes: Scene, last_actions: Array, planned: Array) -> Array:
    """The last plan as seen from here and now. Envs that have not `planned` yet go straight on."""
    envs, tick = np.arange(len(planned)), scenes.status["tick"]
    now, then = (scenes.trail[envs, (tick - ago) % TRAIL_TICKS] for ago in (0, TICKS_A_PLAN))
    plan = _LATER @ (last_actions.reshape(-1, WAYPOINTS, 2) * WAYPOINT_SCALE) @ [1, 1j]
    moved = now["x"] - then["x"] + 1j * (now["y"] - then["y"])
    plan = plan * np.exp(1j * then["heading"])[:, None] - moved[:, None]
    plan = plan * np.exp(-1j * now["heading"])[:, None]
    plan = np.where(planned[:, None], plan, now["speed"][:, None] * _TIMES[1:])
    actions: Array = np.stack([plan.real, plan.imag], -1) / WAYPOINT_SCALE
    return actions.reshape(len(envs), -1).clip(-1, 1).astype(np.float32)
