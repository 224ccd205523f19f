"""Filters for signals with time on their first axis. Widths are in seconds, so rates agree."""

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline

from simgym.utils.arrays import Array

from ..onboard.transitions import ease
from .clip import FPS

SMOOTHING_SECONDS = 0.018
"""A Gaussian of this deviation halves the power at 7 Hz, above which capture is mostly noise."""


def smooth(values: Array, seconds: float, fps: float = FPS) -> Array:
    """Blur by a Gaussian of deviation `seconds`, and keep the slope at both ends."""
    margin = int(4 * seconds * fps) + 1
    widths = [(margin, margin)] + [(0, 0)] * (values.ndim - 1)
    padded = np.pad(values.astype(float), widths, "reflect", reflect_type="odd")
    blurred: Array = ndimage.gaussian_filter1d(padded, seconds * fps, axis=0)
    return blurred[margin:-margin]


def resample(values: Array, fps: float, new_fps: float = FPS) -> Array:
    """Interpolate frames at `fps` by a cubic spline, over the nearest whole frames at `new_fps`."""
    times = np.arange(len(values)) / fps
    new_times = np.arange(round(times[-1] * new_fps) + 1) / new_fps
    return np.asarray(CubicSpline(times, values)(new_times))


def envelope(values: Array, seconds: float) -> Array:
    """Return a smooth curve that is nowhere below `values`."""
    radius = round(seconds * FPS)
    peaks = ndimage.maximum_filter1d(values, 2 * radius + 1, mode="nearest")
    curve: Array = ndimage.gaussian_filter1d(peaks, radius / 2, radius=radius, mode="nearest")
    return curve


def fill_gaps(values: Array, known: Array) -> Array:
    """Keep `values` where the mask `known` is set, with straight lines between and level ends."""
    frames = np.arange(len(values))
    columns = values.reshape(len(values), -1).T
    filled = [np.interp(frames, frames[known], column[known]) for column in columns]
    return np.stack(filled, axis=1).reshape(values.shape)


def remove_spikes(tracks: Array, tolerance: float, fps: float) -> Array:
    """Bridge the frames where one of the points `tracks` [frames, points, 3] strays from the median
    of the 0.1 s around them."""
    radius, repaired = max(1, round(0.05 * fps)), tracks.copy()
    # A point whose whole path through any window is shorter than that cannot stray so far.
    path = np.cumsum(np.linalg.norm(np.diff(tracks, axis=0, prepend=tracks[:1]), axis=2), axis=0)
    longest = (path[min(radius, len(path) - 1) :] - path[: max(1, len(path) - radius)]).max(axis=0)
    for point in np.flatnonzero(longest > tolerance / 2):
        track = tracks[:, point]
        medians = [ndimage.median_filter(axis, 2 * radius + 1, mode="mirror") for axis in track.T]
        good = np.linalg.norm(track - np.stack(medians, axis=1), axis=1) < tolerance
        if good.any() and not good.all():
            repaired[:, point] = fill_gaps(track, good)
    return repaired


def limit_rate(values: Array, max_step: Array) -> Array:
    """Spread each change larger than `max_step` over the frames before and after it."""
    if (np.abs(np.diff(values, axis=0)) <= max_step).all():
        return values
    forward, backward = values.copy(), values[::-1].copy()
    for path in (forward, backward):
        for frame in range(1, len(path)):
            path[frame] = path[frame].clip(path[frame - 1] - max_step, path[frame - 1] + max_step)
    mean: Array = (forward + backward[::-1]) / 2
    return mean


def runs(mask: Array) -> list[slice]:
    """List the stretches where `mask` is set."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def speed(points: Array) -> Array:
    """Return the speed, at `FPS`, of points whose coordinates are on the last axis."""
    result: Array = np.linalg.norm(np.gradient(points, axis=0), axis=-1) * FPS
    return result


def smoothstep(values: Array, low: float, high: float) -> Array:
    """Return 0 below `low` and 1 above `high`, with a smooth rise between."""
    return ease((values - low) / (high - low))
