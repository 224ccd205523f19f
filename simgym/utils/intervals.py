"""95% intervals. Where the sample allows none that is true, there is none."""

import math
from collections.abc import Sequence

import numpy as np

_Z = 1.959964


def wilson_interval(rate: float, count: float) -> tuple[float, float]:
    """Return the Wilson score interval of a proportion, which has a width even at 0 and 1."""
    centre = rate + _Z * _Z / (2 * count)
    margin = _Z * math.sqrt(rate * (1 - rate) / count + _Z * _Z / (4 * count * count))
    scale = 1 + _Z * _Z / count
    low, high = (centre - margin) / scale, (centre + margin) / scale
    return max(0.0, min(rate, low)), min(1.0, max(rate, high))


def student_interval(
    values: Sequence[float], weights: Sequence[float] | None = None, limits: Sequence[float] = ()
) -> tuple[float, float] | None:
    """Return Student's interval of a mean, with Kish's sample size if there are `weights`.

    One value, or equal ones, say nothing of the spread. Nor is the distribution near enough to
    normal if the interval crosses one of `limits` that no value does. All these give `None`.
    """
    from scipy.special import stdtrit

    shares = np.asarray(weights or np.ones(len(values)), float)
    count = shares.sum() ** 2 / (shares @ shares)
    if round(count) < 2 or not np.isfinite(values).all() or np.allclose(values, values[0], 1e-9, 0):
        return None
    mean = np.average(values, weights=shares)
    variance = np.average(np.square(np.subtract(values, mean)), weights=shares)
    margin = stdtrit(count - 1, 0.975) * math.sqrt(variance / (count - 1))
    low, high = float(mean - margin), float(mean + margin)
    if any(low < limit <= min(values) or max(values) <= limit < high for limit in limits):
        return None
    return low, high
