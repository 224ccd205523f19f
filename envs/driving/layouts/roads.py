"""A road's lanes, paint, kerbs and bays. Traffic keeps right, and offsets are to the right."""

from dataclasses import dataclass, field

import numpy as np

from simgym.utils.arrays import Array

from ..model import kinds as k
from ..recorded import lines
from ..recorded.recording import Lane, Marking, Recording

STEP = 2.0
"""The metres between a road's points."""
_PAST_END = 8.0
"""The road goes on for this far where a lane leaves the map, so that a car fits on its end."""
_POCKET, _TAPER = 30, 12
"""A turn pocket's points, and those of them over which it leaves its neighbour."""


@dataclass(frozen=True)
class Section:
    """A road's cross-section, with `count` lanes of one `width` a direction."""

    count: int
    width: float
    limit: float
    median: float = 0.0
    shoulder: float = 0.3
    one_way: bool = False
    painted: bool = True
    minor: bool = False
    pocket: bool = False
    """The median holds a lane for turning left at the road's start."""
    parking: tuple[int, ...] = ()
    """The sides with bays: 1 is the right and -1 the left."""
    bay_angle: float = 0.0
    driveways: float = 0.0
    """The share of kerbside bays that give way to a driveway."""

    @property
    def outer(self) -> float:
        """The offset of the last lane's right side."""
        return self.median / 2 + self.count * self.width / (1 + self.one_way)

    @property
    def kerb(self) -> float:
        return self.outer + self.shoulder


def beside(line: Array, offset: float | Array) -> Array:
    """Return the line moved to its right by one offset, or by one for each point."""
    moved: Array = line - lines.left_of(lines.directions(line)) * np.reshape(offset, (-1, 1))
    return moved


def strip(line: Array, left: float | Array, right: float | Array) -> Array:
    """Return the polygon between two offsets."""
    return np.vstack([beside(line, right), beside(line, left)[::-1]])


def cut(line: Array, start: float, end: float) -> Array:
    """Return the line between two distances along it."""
    return lines.sample(line, np.linspace(start, end, 2 + int((end - start) / STEP)))


def ease(share: Array) -> Array:
    """Rise from 0 to 1, with no slope at either end."""
    eased: Array = (1 - np.cos(np.pi * share.clip(0, 1))) / 2
    return eased


def bay_depth(angle: float) -> float:
    """Return the metres that a row of bays takes beside a lane."""
    return float(4.8 * np.sin(angle) + 2.0 * np.cos(angle) + 0.6)


@dataclass
class Site:
    """A map being built. `paved` and `islands` are polygons, and islands lie on paved ground."""

    rng: np.random.Generator
    map: Recording = field(default_factory=lambda: Recording(0.1, {}, [], []))
    paved: list[Array] = field(default_factory=list)
    islands: list[Array] = field(default_factory=list)

    def lane(self, centre: Array, like: Lane | Section, *successors: str, priority: int = 0) -> str:
        """Add a lane with the width and limit of `like`, and return its name."""
        name = str(len(self.map.lanes))
        self.map.lanes[name] = Lane(centre, like.width, list(successors), like.limit, priority)
        return name

    def split(self, name: str, point: int) -> str:
        """End a lane at one of its points, and return the name of the rest."""
        lane = self.map.lanes[name]
        rest = self.lane(lane.centre[point:], lane, *lane.successors, priority=lane.priority)
        lane.centre, lane.successors, lane.priority = lane.centre[: point + 1], [rest], 0
        return rest

    def paint(self, line: Array, paint: int = k.WHITE_LINE, dashed: bool = False) -> None:
        self.map.markings.append(Marking(line, paint, dashed))

    def pave(self, axis: Array, left: float, right: float) -> None:
        """Pave between two offsets, and on past the axis's end."""
        end = axis[-1] + _PAST_END * lines.last_direction(axis)
        self.paved.append(strip(np.vstack([axis, end]), left, right))

    def road(self, axis: Array, section: Section) -> tuple[list[str], list[str], list[str]]:
        """Lay a road. Return the lanes that run along its axis, those that leave its end, and those
        that arrive at its start, each from the left. Only a pocket makes the last two differ."""
        self.paved.append(strip(axis, -section.kerb, section.kerb))
        onward = self._carriageway(axis, section)
        back = [] if section.one_way else self._carriageway(axis[::-1], section)
        leaving_end, island_side = list(back), np.full(len(axis), -section.median / 2 + 0.3)
        if section.pocket:
            shift = section.width * ease((_POCKET - np.arange(len(axis))) / _TAPER)
            centre = beside(axis, shift - (section.median + section.width) / 2)[_POCKET::-1]
            fork, pocket = back[0], self.lane(centre, section)
            back = [pocket, self.split(fork, len(axis) - 1 - _POCKET), *back[1:]]
            self.map.lanes[fork].successors.append(pocket)
            self.paint(beside(axis, -section.median / 2)[: _POCKET - _TAPER])
            island_side += shift
        if section.median:
            self.islands.append(strip(axis, island_side, section.median / 2 - 0.3))
        if section.painted and not section.one_way:
            self.paint(beside(axis, max(section.median / 2, 0.15)), k.YELLOW_LINE)
            self.paint(beside(axis, island_side - 0.3 if section.median else -0.15), k.YELLOW_LINE)
        for side in section.parking:
            self._bays(axis, section, side)
        return onward, leaving_end, back

    def _carriageway(self, axis: Array, section: Section) -> list[str]:
        rights = section.outer - section.width * np.arange(section.count)[::-1]
        for right in rights[:-1]:
            self.paint(beside(axis, right), dashed=True)
        return [self.lane(beside(axis, right - section.width / 2), section) for right in rights]

    def _bays(self, axis: Array, section: Section, side: int) -> None:
        angle, depth = section.bay_angle, bay_depth(section.bay_angle)
        if side < 0 and not section.one_way:
            axis, side = axis[::-1], 1
        pitch = 2.7 / np.sin(angle) if angle else 6.5
        at = np.arange(3 + pitch / 2, lines.distances(axis)[-1] - 3 - pitch / 2, pitch)
        ahead = lines.sample(axis, at + 0.5) - lines.sample(axis, at - 0.5)
        outward = -side * lines.left_of(ahead)
        places = lines.sample(axis, at) + outward * (section.outer + depth / 2)
        facing = ahead * np.cos(angle) + outward * np.sin(angle)
        if angle:
            self.paved.append(strip(axis, 0.0, side * (section.outer + depth)))
        for place, way, along, out in zip(places, facing, ahead, outward, strict=True):
            if angle:
                self.paint(place + along * pitch / 2 + np.outer([-2.4, 2.4], way))
            elif self.rng.random() < section.driveways:
                self.paved.append(strip(np.array([place, place + 10 * out]), -1.7, 1.7))
                place, way = place + 7 * out, out
            self.map.bays.append((place[0], place[1], np.arctan2(way[1], way[0])))

    def finish(self) -> Recording:
        self.map.edges = lines.outline(self.paved)
        # Road is kept on an edge's left by going clockwise round an island.
        self.map.edges += [ring[::-1] for ring in lines.outline(self.islands)]
        return self.map
