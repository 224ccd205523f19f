"""Where the bins, the objects and the belt go, so that the arm reaches them and they have room."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Self

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ..model.design import Arm, Bin, Kind, Range, builtin_spacing, span
from ..model.geometry import BELT_REACH, BELT_TOP, BIN_WALL, SPACING, Area
from ..model.objects import MAX_HALF_HEIGHT, MAX_RADIUS
from .arm.stance import ring

_ENOUGH_AREA, _ENOUGH_BELT = 0.55, 0.75
"""The shares of the largest area and the longest belt with which an arrangement is taken."""


@dataclass(frozen=True)
class FloorPlanner:
    """Plans the table of one arm for one set of objects. Lengths are in metres."""

    arm: Arm
    radii: Range
    """Between which the tool works, about the first axis."""
    radius: float
    """How far from its centre the widest object reaches."""
    span: float
    """How far from an object's centre it and the gripper need room from a bin."""
    offset: float
    """How far from an object's centre it may be gripped."""
    spacing: float
    """The greatest distance that two objects keep."""
    play: float
    """How far from its place a bin may stand."""

    @classmethod
    def of(
        cls, arm: Arm, kinds: Sequence[Kind], bins: Sequence[Bin], top: float, play: float
    ) -> Self:
        """Measure what `kinds` need, or the built-in objects. `top` is the height of carrying."""
        dims, fine, rim = arm.dims, arm.dims.fine, max(one.height for one in bins)
        if not kinds:
            is_palm_low = rim > dims.palm + 0.012 * fine
            room = max(0.06 * fine, is_palm_low * (dims.palm_half.max() + 0.004))
            radii = _radii(arm, MAX_HALF_HEIGHT * fine, top)
            return cls(arm, radii, 1.42 * MAX_RADIUS * fine, room, 0.0, builtin_spacing(dims), play)
        grasps = np.vstack(
            [kind.pose["grasps"]["point"] + [0, 0, kind.pose["rest"]] for kind in kinds]
        )
        return cls(
            arm,
            _radii(arm, grasps[:, 2].max(), top),
            max(kind.radius for kind in kinds),
            max(span(dims, kind, rim) for kind in kinds),
            np.hypot(*grasps[:, :2].T).max(),
            max(span(dims, a, b.pose["top"]) + b.radius for a, b in product(kinds, kinds)),
            play,
        )

    def plan(
        self, bins: Sequence[Bin], unplaced: Sequence[str], area: Area | None
    ) -> tuple[list[Bin], Area]:
        """Return `bins` with places for those named in `unplaced`, and the objects' area."""
        placed = [one for one in bins if one.name not in unplaced]
        if fault := self.fault_of(placed):
            raise UserError(f"env.bins: {fault}")
        others = [one for one in bins if one.name in unplaced]
        by_name = {one.name: one for one in self.place_bins(placed, others, area)}
        bins = [by_name[one.name] for one in bins]
        if area:
            self.require_sound(area, bins)
        elif not (area := self.free_area(bins)):
            raise UserError(f"env.bins: they leave the objects no room. {self.describe_reach()}")
        return bins, area

    def reaches(self, x: Array | float, y: Array | float, margin: float = 0.0) -> Array:
        """Return whether the tool gets to points, and to all within `margin` of them."""
        x, y = np.subtract(x, self.arm.dims.pivot[0]), np.subtract(y, self.arm.dims.pivot[1])
        radius, bearing, (low, high) = np.hypot(x, y), np.arctan2(y, x), self.arm.dims.bearings
        is_ahead = np.minimum(bearing - low, high - bearing) * radius >= margin
        return np.asarray(
            is_ahead & (self.radii[0] + margin <= radius) & (radius <= self.radii[1] - margin)
        )

    def describe_reach(self) -> str:
        """Say where the arm works, for a message."""
        low, high = np.degrees(self.arm.dims.bearings)
        return (
            f"With the tool pointing down, the arm works {self.radii[0]:.2f} to "
            f"{self.radii[1]:.2f} m from its first axis, and from {low:.0f} to {high:.0f} "
            "degrees about +x."
        )

    def fault_of(self, bins: Sequence[Bin]) -> str | None:
        """Return what is wrong with the places of `bins`, if anything."""
        for one in bins:
            where = f"the bin {one.name!r} at {list(np.round(one.place, 3).tolist())}"
            if not self.reaches(*one.place, self.play):
                return f"{where} is out of reach. {self.describe_reach()}"
            if _distance(one, *self.arm.dims.pivot) < 0.8 * self.arm.base_radius + self.play:
                return f"{where} overlaps the arm's base. Move it out, or make it smaller."
        for one, other in combinations(bins, 2):
            gaps = abs(np.subtract(one.place, other.place)) - one.half - other.half
            if gaps.max() < 2 * self.play - 1e-9:
                sizes = " and ".join(
                    "{:.3g} by {:.3g} m".format(*np.multiply(b.half, 2)) for b in (one, other)
                )
                return f"the bins {one.name!r} and {other.name!r} overlap. They are {sizes}."
        return None

    def place_bins(
        self, placed: Sequence[Bin], others: Sequence[Bin], area: Area | None
    ) -> list[Bin]:
        """Return `placed` and `others`, the latter where they leave the most room for the objects
        and for a belt. Objects are to lie in `area`, if that is given."""
        best, most = list(placed), -1.0
        for moved in self._arrangements(placed, others) if others else ():
            bins = [*placed, *moved]
            if self.fault_of(bins) or (
                area and any(self._covers(one, area, self.span) for one in moved)
            ):
                continue
            found = area or self.free_area(bins)
            share = (
                0 if found is None else np.prod(np.ptp(found[:2], axis=1) / self._largest_area())
            )
            belt = (
                max((self.belt_reach(x) for x in self.belt_places(bins)), default=0)
                / self._longest_belt()
            )
            if (
                score := min(share / _ENOUGH_AREA, 1) + min(belt / _ENOUGH_BELT, 1) * (share > 0)
            ) > most:
                best, most = bins, score
            if score == 2:
                break
        if others and most < 0:
            names = ", ".join(one.name for one in others)
            raise UserError(
                f"env.bins: there is no room for {names}. Give fewer or smaller bins, or "
                "their `position`."
            )
        return best

    def _arrangements(self, placed: Sequence[Bin], bins: Sequence[Bin]) -> Iterator[list[Bin]]:
        """Yield the bins in a row in front of the base, and then along arcs to both its sides."""
        (near, far), (x0, y0), gap = (
            self.radii,
            self.arm.dims.pivot,
            2 * (self.play + BIN_WALL) + 0.004,
        )
        widths = np.array([2 * one.half[1] + gap for one in bins])
        ys = y0 + widths.cumsum() - widths / 2 - widths.sum() / 2
        for x in x0 + near + self.play + np.array([0.16, 0.08, 0.005, 0.3]) * (far - near):
            yield [one._replace(place=(x, y)) for one, y in zip(bins, ys, strict=True)]
        for radius, end in product(
            near + (far - near) * np.array([0.4, 0.2, 0.7]), (1.2, 1.5, 1.75)
        ):
            moved: list[Bin] = []
            for number, one in enumerate(bins):
                angles = np.linspace(end, -end, 60) * (-1) ** (number + 1)
                tries = (
                    one._replace(place=(x0 + radius * np.cos(a), y0 + radius * np.sin(a)))
                    for a in angles
                )
                for tried in tries:
                    if not self.fault_of(
                        [
                            *placed,
                            *moved,
                            tried._replace(half=tuple(np.add(one.half, 2 * BIN_WALL))),
                        ]
                    ):
                        moved.append(tried)
                        break
            if len(moved) == len(bins):
                yield moved

    def _largest_area(self) -> Array:
        return np.multiply([0.21, 0.48], float(max(self.spacing / SPACING, self.arm.dims.fine)))

    def _longest_belt(self) -> float:
        return float(BELT_REACH * max(self.spacing / SPACING, self.arm.dims.fine))

    def _covers(self, one: Bin, area: Area, margin: float) -> bool:
        return bool(
            _distance(one, *np.clip(one.place, *np.transpose(area[:2]))) < margin + self.play
        )

    def free_area(self, bins: Sequence[Bin]) -> Area | None:
        """Return the largest rectangle for the objects' centres, up to a size that holds six."""
        step, (x0, y0) = self.radii[1] / 60, self.arm.dims.pivot
        xs, ys = x0 + step * np.arange(61), y0 + step * np.arange(-60, 61)
        x, y = np.meshgrid(xs, ys, indexing="ij")
        free = self.reaches(x, y, self.offset + 0.01 * self.arm.dims.fine)
        free &= np.hypot(x - x0, y - y0) > self.arm.base_radius + self.span
        for one in bins:
            free &= _distance(one, x, y) > self.span + self.play
        best, most, (deepest, widest) = None, 0.0, (self._largest_area() / step).astype(int)
        columns = np.arange(len(ys))
        for first in range(len(xs)):
            rows = np.logical_and.accumulate(free[first : first + deepest + 1])
            # For each last row and last column, how many free columns come before.
            widths = (columns - np.maximum.accumulate(np.where(rows, -1, columns), 1) - 1).clip(
                0, widest
            )
            depths, aside = np.arange(len(rows))[:, None], abs(columns - widths / 2 - 60)
            scores = (
                widths * (depths + 2) * (1 - 0.01 * aside) * (1 - 0.002 * abs(first - 36))
            ) * (depths > 0)
            depth, last = np.unravel_index(scores.argmax(), scores.shape)
            if scores[depth, last] > most:
                most, across = scores[depth, last], (ys[last - widths[depth, last]], ys[last])
                best = Area(
                    (float(xs[first]), float(xs[first + depth])),
                    (float(across[0]), float(across[1])),
                )
        return best

    def require_sound(self, area: Area, bins: Sequence[Bin]) -> None:
        """Refuse the user's `area` if it is out of reach, or if its objects would lie on a bin."""
        x, y = np.meshgrid(np.linspace(*area.x, 21), np.linspace(*area.y, 21))
        if not (reached := self.reaches(x, y)).all():
            point = np.round([x[~reached][0], y[~reached][0]], 3).tolist()
            raise UserError(f"env.area: its point {point} is out of reach. {self.describe_reach()}")
        for one in (one for one in bins if self._covers(one, area, self.radius)):
            raise UserError(
                f"env.area: objects in it would touch the bin {one.name!r}. Their centres need "
                f"{self.radius + self.play:.3f} m from its wall, and the gripper "
                f"{self.span + self.play:.3f} m."
            )

    @property
    def belt_spread(self) -> float:
        """How far from the belt's middle line objects lie."""
        return float(min(0.03 * self.arm.dims.fine, 0.06 * np.ptp(self.radii)))

    @property
    def belt_half_width(self) -> float:
        return float(self.belt_spread + self.radius + 0.015 * self.arm.dims.fine)

    def belt_reach(self, x: float) -> float:
        """Return how far to each side of y = 0 the tool follows a belt whose middle is at `x`."""
        ys, margin = np.linspace(0, self._longest_belt(), 34), self.belt_spread + self.offset
        reached = self.reaches(x, ys, margin) & self.reaches(x, -ys, margin)
        return float(ys[max(np.logical_and.accumulate(reached).sum() - 1, 0)])

    def belt_hits(self, x: float, bins: Sequence[Bin]) -> str | None:
        """Return what a belt at `x` would run into, if anything."""
        half = self.belt_half_width + 0.01
        if abs(x - self.arm.dims.pivot[0]) < half + self.arm.base_radius:
            return "the arm's base"
        half = max(half, self.belt_spread + self.span) + BIN_WALL + self.play
        return next(
            (f"the bin {b.name!r}" for b in bins if abs(x - b.place[0]) < half + b.half[0]), None
        )

    def belt_places(self, bins: Sequence[Bin]) -> list[float]:
        """List where a belt can run, of which the tool reaches enough."""
        xs = (self.arm.dims.pivot[0] + np.linspace(*self.radii, 60)).tolist()
        return [
            x
            for x in xs
            if not self.belt_hits(x, bins)
            and self.belt_reach(x) > 0.4 * min(self._longest_belt(), BELT_REACH)
        ]


def _radii(arm: Arm, grasp: float, top: float) -> Range:
    """Return the radii between which the arm grips up to the height `grasp`, and gets to `top`."""
    dims, length = arm.dims, arm.length
    near, far = ring(dims, length, dims.finger_tip, grasp + BELT_TOP * dims.fine, top)
    near = max(near + 0.01 * length, 0.2 * length, arm.base_radius + dims.palm_half[1])
    if (far := far - 0.03 * length) < near + 0.05 * length:
        raise UserError(
            f"The arm cannot hold its tool {top:.2f} m over the table, as it must to carry these "
            "objects into these bins. Make the tallest of them lower."
        )
    return near, far


def _distance(one: Bin, x: Array | float, y: Array | float) -> Array:
    """Return how far points are from a bin's outer walls."""
    x = np.maximum(np.abs(x - one.place[0]) - one.half[0] - BIN_WALL, 0)
    y = np.maximum(np.abs(y - one.place[1]) - one.half[1] - BIN_WALL, 0)
    return np.asarray(np.hypot(x, y))
