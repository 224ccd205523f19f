"""The observation `ego` of a car that its log drives, from the log's past alone.

The simulated car steers for where its log is a second later, and that log was smoothed with later
positions too. So its own speed, acceleration and wheels would give the near future away.
"""

from functools import cache

import numpy as np

from simgym.utils.arrays import Array

from ..model.car import AXLE, LOCK
from ..model.scene import DT, EGO, Scene
from .vectors import PAST_STATES, STATE_TICKS

_WINDOW, _LEAST_FOR_ACCELERATION = 15, 6
"""The rows of a log to which a parabola is fitted. Fewer than the second get a line."""
_CREEPING, _SLOW = 1.0, 4.0
"""Below the first speed, positions tell no heading. Below the second, they tell a bend poorly."""


def write_logged_past(scenes: Scene, rows: Array) -> None:
    """Rewrite the `rows` of the part `ego` for the cars that only their logs have driven."""
    ego = scenes.users[:, EGO]
    now = scenes.status["clock"] - ego["log_start"]
    # A log's first row has no past, and after its last the car has its own.
    ids = np.flatnonzero(is_on_log(scenes) & (now > 0) & (now < ego["log_count"]))
    ego, motion = ego[ids], _motion(scenes.logs, ids, ego["log"][ids], now[ids])
    place, velocity, acceleration = motion[:, -1].T
    speed, facing = np.abs(velocity), ego["cos"] + 1j * ego["sin"]
    moves = (velocity / facing).real > _CREEPING
    course = np.where(moves, velocity / np.maximum(speed, _CREEPING), facing)
    curvature = moves * (acceleration / course).imag / np.maximum(speed, _SLOW) ** 2
    steering = np.arctan(2 * AXLE * ego["half_length"] * curvature).clip(-LOCK, LOCK)
    # As in the bicycle model, the centre goes a little to the inside of where the car points.
    heading = course * np.exp(-1j * np.arctan(0.5 * np.tan(steering)))
    motion[..., 0] -= place[:, None]
    rows[ids, :-2] = (motion / heading[:, None, None]).reshape(-1, 3 * PAST_STATES).view(float)
    rows[ids, -2] = steering


def is_on_log(scenes: Scene) -> Array:
    """Return the mask [envs] of the egos that only their logs have driven."""
    return np.asarray((scenes.users["log_count"][:, EGO] > 0) & (scenes.episode["off_log"] == 0))


def _motion(logs: Array, ids: Array, first: Array, now: Array) -> Array:
    """Complex positions, velocities and accelerations [ids, states, 3], from the file's positions
    up to the row `now`. Before its log, a car went at its first velocity."""
    now = now[:, None]
    wanted = now - STATE_TICKS * np.arange(PAST_STATES)[::-1]
    row, count = np.maximum(wanted, 0), np.minimum(now + 1, _WINDOW)
    start = np.clip(row - _WINDOW // 2, 0, now + 1 - count)
    window = np.minimum(start[..., None] + np.arange(_WINDOW), now[..., None])
    raw = logs[ids[:, None, None], first[:, None, None] + window]
    places = raw["raw_x"].astype(float) + 1j * raw["raw_y"].astype(float)
    motion: Array = (_fits()[count, row - start] * places[:, :, None]).sum(-1)
    motion[..., 0] += motion[..., 1] * (wanted - row) * DT
    motion[..., 2] *= wanted >= 0
    return motion


@cache
def _fits() -> Array:
    """[rows fitted, row wanted, 3, window]: the weights of a position and of its two rates."""
    fits = np.zeros((_WINDOW + 1, _WINDOW, 3, _WINDOW))
    for count in range(2, _WINDOW + 1):
        terms = 3 if count >= _LEAST_FOR_ACCELERATION else 2
        for row in range(count):
            times = (np.arange(count) - row) * DT
            powers = np.c_[np.ones(count), times, times**2 / 2][:, :terms]
            fits[count, row, :terms, :count] = np.linalg.pinv(powers)
    return fits
