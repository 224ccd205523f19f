"""From a noisy track at any rate to a smooth log at 10 Hz."""

import math

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.signal import savgol_filter

from simgym.utils.arrays import Array

from ..model.scene import DT, LOG
from .recording import Track

_WINDOW_SECONDS = 1.5
_CREEPING, _MOVING = 1.0, 2.5
"""Between these speeds, the heading changes from the file's to the direction of motion."""


def _resampled(values: Array, times: Array, dt: float, wanted: Array) -> tuple[Array, Array]:
    """Savitzky-Golay smoothing of `values` [times, columns]. It gives values and their rates."""
    if len(times) == 1:
        return np.repeat(values, len(wanted), 0), np.zeros((len(wanted), values.shape[1]))
    window = min(round(_WINDOW_SECONDS / dt) | 1, len(times))
    if window > 3:
        values = savgol_filter(values, window - 1 + window % 2, 2, axis=0)
    spline = CubicSpline(times, values)
    return spline(wanted), spline(wanted, 1)


def smooth(track: Track, dt: float, first_step: int) -> tuple[int, Array]:
    """Return the track's first tick, counted from the file's `first_step`, and its `LOG` rows.

    Gaps in the track are bridged by straight lines.
    """
    steps, order = np.unique(track.steps, return_index=True)
    every = np.arange(steps[0], steps[-1] + 1)
    raw = np.stack([np.interp(every, steps, axis) for axis in track.positions[order].T], 1)
    known = np.isfinite(track.headings[order])
    given = np.zeros(len(every))
    if known.any():
        given = np.interp(every, steps[known], np.unwrap(track.headings[order][known]))
    times = (every - first_step) * dt
    start = math.ceil(times[0] / DT - 1e-6)
    wanted = np.arange(start, max(start, math.floor(times[-1] / DT + 1e-6)) + 1) * DT
    values, rates = _resampled(np.c_[raw, given], times, dt, wanted)

    speed, course = np.hypot(rates[:, 0], rates[:, 1]), np.arctan2(rates[:, 1], rates[:, 0])
    heading = values[:, 2] if known.any() else course
    error = np.angle(np.exp(1j * (course - heading)))
    # A vehicle that reverses keeps the heading of its file.
    trust = np.clip((speed - _CREEPING) / (_MOVING - _CREEPING), 0, 1) * (np.abs(error) < 2.0)
    heading = heading + trust * error
    log = np.zeros(len(wanted), LOG)
    log["x"], log["y"], log["cos"], log["sin"] = *values[:, :2].T, np.cos(heading), np.sin(heading)
    log["speed"] = np.maximum(speed * np.cos(course - heading), 0.0)
    log["raw_x"], log["raw_y"] = (np.interp(wanted, times, axis) for axis in raw.T)
    return start, log
