"""Finding where two pads that come from above can hold an object, from points on its surface."""

from dataclasses import dataclass

import numpy as np

from simgym.utils.arrays import Array

from ...model.geometry import Dimensions
from ...model.kinds import GRASP, MAX_GRASPS
from .resting import edge_angles

CLEARANCE = 0.008
"""How much wider than an object the built-in gripper must open."""
OVER_THE_TABLE = 0.0012
"""How near to the table the fingers' tips come."""
_TOUCH, _PROBE = 6e-4, 0.003
_GRID = np.radians(np.arange(0, 180, 15))
_UNSOUND = 1.0


@dataclass(frozen=True)
class GraspFinder:
    """Finds the grasps of one object by the gripper of `dims`. Points are from its centre of mass,
    with z up."""

    dims: Dimensions
    weight: float
    friction: float

    def grasps(self, points: Array) -> tuple[Array, bool]:
        """Return the best `GRASP`s, and whether any yaw is as good as another. If none is sound,
        there is one whose cost is at least 1."""
        floor, top = points[:, 2].min(), points[:, 2].max()
        lowest = max(floor + self.dims.finger_tip + OVER_THE_TABLE, top - self.dims.palm + 0.005)
        edges = edge_angles(points[:, :2])[:6] % np.pi
        angles = [*_GRID, *(a for a in edges if abs(np.sin(a - _GRID)).min() > 0.03)]
        found = np.array(
            [self._best_at(points, angle, max(lowest, 0.0)) for angle in angles], GRASP
        )
        if found["cost"].min() >= _UNSOUND and lowest < 0:
            found = np.array([self._best_at(points, angle, lowest) for angle in angles], GRASP)
        is_round = (
            found["cost"].max() < _UNSOUND and np.ptp(found["width"]) < 0.05 * found["width"].min()
        )
        is_round &= np.ptp(found["point"], axis=0).max() < 0.002
        found = found[np.argsort(found["cost"], kind="stable")][:MAX_GRASPS]
        kept = found["cost"] < min(found["cost"][0] + 0.005 * self.dims.fine, _UNSOUND)
        return found[: max(kept.sum(), 1)], bool(is_round)

    def _best_at(
        self, points: Array, angle: float, height: float
    ) -> tuple[float, Array, float, float]:
        """Try places along the object, outward from its centre of mass, with the tool at a yaw."""
        axes = np.array(
            [(-np.sin(angle), np.cos(angle), 0), (np.cos(angle), np.sin(angle), 0), (0, 0, 1)]
        )
        reached = points[points[:, 2] > height - self.dims.finger_tip + 0.001] @ axes.T
        best = angle, np.array([0, 0, height]), self.dims.stroke, 2 * _UNSOUND
        if not len(reached):
            return best
        low, high = reached[:, 1].min(), reached[:, 1].max()
        for shift in sorted(np.arange(-8, 9) * max(high - low, 0.04) / 16, key=abs):
            if 0.3 * abs(shift) > best[3] or not low <= shift <= high:
                continue
            middle, width, cost = self._judge(reached, shift)
            if cost < best[3]:
                best = angle, np.array([middle, shift, height]) @ axes, width, cost
        return best

    def _judge(self, reached: Array, shift: float) -> tuple[float, float, float]:
        """Return the middle, the width and the cost of a grasp. `reached` [n, 3] is along the line
        of closing, across it and up."""
        dims, half = self.dims, self.dims.finger_half_width
        between = reached[abs(reached[:, 1] - shift) < half]
        if len(between) < 8:
            return 0.0, dims.stroke, 2 * _UNSOUND
        low, high = between[:, 0].min(), between[:, 0].max()
        width, slack = high - low, dims.stroke - high + low
        if slack < CLEARANCE * dims.fine:
            return (low + high) / 2, width, _UNSOUND + width
        # The pads twist an object unless they touch it at places that face each other.
        one, other = (
            between[between[:, 0] < low + _TOUCH, 1:],
            between[between[:, 0] > high - _TOUCH, 1:],
        )
        overlap = np.minimum(one.max(0), other.max(0)) - np.maximum(one.min(0), other.min(0))
        twist = np.maximum(-overlap, 0).sum() / (width + 1e-3)
        # They squeeze out one that goes on widening past their edges.
        inner = between[abs(between[:, 1] - shift) < half - min(_PROBE, half / 2), 0]
        upper = between[
            between[:, 2] > between[:, 2].min() + min(_PROBE, np.ptp(between[:, 2]) / 2), 0
        ]
        slope = max(
            (width - np.ptp(part)) / (2 * _PROBE) if len(part) else 1 for part in (inner, upper)
        )
        is_sound = (
            max(2 * twist, slope) < 0.55 * self.friction
            and self.weight * abs(shift) < 0.003 * dims.force
        )
        is_flat = overlap[0] > 0.6 * half
        cost = (0.05 * twist + 0.01 * slope + 0.003 * (not is_flat)) * dims.fine
        cost += (
            0.3 * abs(shift)
            + 0.1 * width
            + 0.005 * (width > 8 * np.ptp(between[:, 2]))
            + 0.5 * max(0.02 * dims.fine - slack, 0)
        )
        return (low + high) / 2, width, cost + _UNSOUND * (not is_sound)
