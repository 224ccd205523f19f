"""How near the legs come to each other, as a formula.

`Mechanics` lets one leg pass through the other, where a real one trips over it. So imagination
charges for coming near.
"""

from typing import Any

import numpy as np

from simgym.jit.tracing import bounded, detach, is_positive
from simgym.utils.arrays import Array

from ..model.hull import Hull
from ..model.robot import Robot
from .body import Moving

MARGIN = 0.025
"""The gap that the legs should keep, in metres at the G1's size."""


def crowding(robot: Robot, moving: Moving) -> Any:
    """Return the sum of the squared metres by which the legs' capsules lack their margin."""
    hull, legs = Hull.of(robot), [robot.tree.path(robot.pelvis, foot) for foot in robot.feet]
    total = 0
    for pair in hull.pairs[np.isin(hull.capsule_link[hull.pairs], np.concatenate(legs)).all(1)]:
        first, second = (
            np.array([moving.point(link, end)[0] for end in capsule[:6].reshape(2, 3)])
            for link, capsule in zip(hull.capsule_link[pair], hull.capsules[pair], strict=True)
        )
        lack = hull.capsules[pair, 6].sum() + MARGIN * robot.size - _distance(first, second)
        total += lack * lack * is_positive(lack)
    return total


def _distance(first: Array, second: Array) -> Any:
    """Return that of two segments [2, 3]. It is least at the nearest points, so their places along
    the segments need no gradient."""

    def clamped(share: Any) -> Any:
        return detach(0.5 + bounded(np.array([share - 0.5]), 0.5)[0])

    u, v, gap = first[1] - first[0], second[1] - second[0], first[0] - second[0]
    uu, uv, vv = u @ u + 1e-6, u @ v, v @ v + 1e-6
    s = clamped((uv * (v @ gap) - vv * (u @ gap)) / (uu * vv - uv * uv))
    t = clamped((uv * s + v @ gap) / vv)
    between = gap + u * clamped((uv * t - u @ gap) / uu) - v * t
    return np.sqrt(between @ between + 1e-8)
