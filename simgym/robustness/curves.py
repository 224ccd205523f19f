"""One policy's scores under one disturbance, and where its success halves."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

Point = dict[str, Any]
"""A score. In a curve it also has its `level`, and the physical `values` that were applied."""


def half_level(rates: Sequence[tuple[float, float | None]]) -> float | None:
    """Interpolate the level at which success first falls to half of its first value.

    `rates` are pairs of a level and a success rate. The result is `None` if success never halves,
    or if there is none to halve.
    """
    half = (rates[0][1] or 0) / 2
    known = [(level, rate) for level, rate in rates if rate is not None]
    for (level, rate), (next_level, next_rate) in pairwise(known):
        if half and next_rate <= half < rate:
            return level + (next_level - level) * (rate - half) / (rate - next_rate)
    return None


def curve_of(points: list[Point]) -> dict[str, Any]:
    """Return a sweep's entry in the report: its points, and where its success halves."""
    half = half_level([(point["level"], point["success_rate"]) for point in points])
    levels = [point["level"] for point in points]
    values = half and {
        name: round(float(np.interp(half, levels, [p["values"][name] for p in points])), 12)
        for name in points[0]["values"]
    }
    return {"half_level": half, "half_values": values, "points": points}


def representative_point(curve: dict[str, Any]) -> Point:
    """Return the first point past the halving, or else the worst one."""
    points: list[Point] = [p for p in curve["points"] if p["success_rate"] is not None]
    if half := curve["half_level"]:
        return next(point for point in points if point["level"] >= half)
    return min(reversed(points), key=lambda p: p["success_rate"], default=curve["points"][0])


def points_of(policy: Mapping[str, Any]) -> dict[str, list[Point]]:
    """Return one policy's points by sweep. A preset is level 1, beside the baseline."""
    presets = {
        name: [{"level": level, "values": {}, **one} for level, one in enumerate(both)]
        for name, score in policy.get("presets", {}).items()
        for both in [(policy["baseline"], score)]
    }
    return presets | {name: curve["points"] for name, curve in policy["sweeps"].items()}


def has_success(report: Mapping[str, Any]) -> bool:
    """Return whether the report's env defines success. Otherwise its return is shown."""
    sweeps = points_of(report["policies"][0]).values()
    return any(points[0]["success_rate"] is not None for points in sweeps)


def band_of(points: Sequence[Point], scored: bool) -> list[tuple[float, float, float, float]]:
    """Return each point's level, mean and interval, of success if `scored` and else of return.

    A point at which nothing struck is left out, and one with no interval has a band of no width.
    """
    mean, interval = ("success_rate", "success_ci95") if scored else ("mean_return", "return_ci95")
    known = (point for point in points if point[mean] is not None)
    return [(p["level"], p[mean], *(p[interval] or [p[mean]] * 2)) for p in known]
