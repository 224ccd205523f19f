"""What an episode allows the ego, so that it is held to no more than its own log did."""

import numpy as np
from scipy.ndimage import binary_dilation, uniform_filter1d

from simgym.jit import kernel
from simgym.utils.arrays import Array

from ..model import kinds as k
from ..model.car import DRY_GRIP, GRAVITY
from ..model.geometry import Box, extents, seen_from
from ..model.scene import DT, SPACING, Record, positions_of
from . import lines
from .egos import logged_box

_CORNERING, _BRAKING, _SPEEDING_UP = 6.0, 4.0, 3.0
"""What a log is slowed to, in m/s²."""
_CLEARANCE, _DEEPEST_GRAZE, _LEAST_HALF = 0.4, 0.5, 0.1
_NEAR_LINE, _NEAR_TICKS, _LINE_SHIFTS = 0.5, 3, (0.0, 0.5, 1.0, 1.5)


def within_grip(log: Array, first: int, goal: float, path: Array) -> Array:
    """Return a log that is slowed for its bends from the row `first` on, if no car could take them.

    Simulated traffic may turn a corner at 25 m/s. The file's own positions stay at their ticks.
    """
    rest = log[first:]
    bends = np.interp(rest["s"], np.arange(len(path)) * SPACING, path["curvature"])
    logged = rest["speed"].astype(float) ** 2
    # A car cuts across a kink, so only what lasts a second counts.
    sideways = np.abs(uniform_filter1d(logged * bends, round(1 / DT), mode="constant"))
    if sideways[rest["s"] <= goal].max(initial=0.0) <= DRY_GRIP * GRAVITY:
        return log
    along, most = lines.distances(positions_of(rest)), _CORNERING / (np.abs(bends) + 1e-9)
    before = np.minimum.accumulate((most + 2 * _BRAKING * along)[::-1])[::-1] - 2 * _BRAKING * along
    after = np.minimum.accumulate(most - 2 * _SPEEDING_UP * along) + 2 * _SPEEDING_UP * along
    slower = np.sqrt(np.maximum(logged / np.minimum(before, after), 1.0))
    ticks = np.concatenate([[0.0], (slower[1:] + slower[:-1]).cumsum() / 2])
    rows = np.interp(np.arange(int(ticks[-1]) + 1), ticks, np.arange(len(rest)))
    slowed = rest[np.minimum(np.arange(len(rows)), len(rest) - 1)]
    for name in ("x", "y", "cos", "sin", "s"):
        slowed[name] = np.interp(rows, np.arange(len(rest)), rest[name])
    slowed["speed"] = np.interp(rows, np.arange(len(rest)), rest["speed"] / slower)
    return np.concatenate([log[:first], slowed])


@kernel
def _gap_along_axes(a: Box, b: Box) -> float:
    ahead, left = seen_from(a[:4], b[0], b[1])
    along, across = extents(a[:4], b[:4], b[4], b[5])
    return max(abs(ahead) - a[4] - along, abs(left) - a[5] - across)


@kernel
def trim_grazed(users: Array, logs: Array, ego: Record, first: int) -> None:
    """Make smaller whoever the ego's log grazes from the row `first` on, since boxes are noisy.

    A deeper overlap is a crash, and stays one.
    """
    for other in users:
        least = _CLEARANCE
        for row in range(first, ego.log_count):
            at = ego.log_start + row - other.log_start
            if other.log != ego.log and 0 <= at < other.log_count:
                a, b = logged_box(ego, logs[ego.log + row]), logged_box(other, logs[other.log + at])
                least = min(least, max(_gap_along_axes(a, b), _gap_along_axes(b, a)))
        if -_DEEPEST_GRAZE < least < _CLEARANCE:
            trim = _CLEARANCE - least
            other.half_length = max(other.half_length - trim, min(other.half_length, _LEAST_HALF))
            other.half_width = max(other.half_width - trim, min(other.half_width, _LEAST_HALF))


def fair_line(at: float, fronts: Array, colours: Array) -> float | None:
    """Return where a light's line is for the ego, or None if the light does not count.

    `fronts` has the s of its log's front at each tick of `colours`. The line moves on a little
    where the log waits right at it, and is dropped where the log crosses it as good as on red.
    """
    red = colours[np.minimum(np.arange(len(fronts)), len(colours) - 1)] == k.RED
    for line in at + np.array(_LINE_SHIFTS):
        crossing = binary_dilation(np.diff(fronts > line, prepend=False), iterations=_NEAR_TICKS)
        if not (red & (crossing | (np.abs(fronts - line) < _NEAR_LINE))).any():
            return float(line)
    return None
