"""A recorded vehicle's path: where its log went, and on from there along the lane graph."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from simgym.envs.driving.model.routes import announce_turns, profile
from simgym.envs.driving.model.scene import POINT, SPACING
from simgym.envs.driving.recorded import lines
from simgym.utils.arrays import Array

from .recording import Lane

_BEFORE, _ONWARD = 10.0, 160.0
_MERGING = 25.0
"""Over this distance after its log, a path joins the middle of its lane."""
_ON_LANE, _HEADING_WEIGHT = 3.0, 4.0


class LaneGraph:
    def __init__(self, lanes: dict[str, Lane]) -> None:
        lengths = {name: lines.distances(lane.centre)[-1] for name, lane in lanes.items()}
        self.lanes = {name: lane for name, lane in lanes.items() if lengths[name] > 0.01}
        self._lines = {
            name: lines.evenly(lane.centre, 2 + int(lengths[name]))
            for name, lane in self.lanes.items()
        }
        self._owners = [(name, n) for name, line in self._lines.items() for n in range(len(line))]
        self._places = np.vstack(list(self._lines.values()))
        self._directions = np.vstack([lines.directions(line) for line in self._lines.values()])
        self._tree = KDTree(np.hstack([self._places, _HEADING_WEIGHT * self._directions]))

    def match(self, places: Array, directions: Array) -> tuple[Array, Array, Array]:
        """The nearest point of a lane that runs the same way, the offset to its left, and whether
        that lane is near."""
        distance, found = self._tree.query(np.hstack([places, _HEADING_WEIGHT * directions]))
        offsets = ((places - self._places[found]) * lines.left_of(self._directions[found])).sum(1)
        return found, offsets, distance < _ON_LANE

    def lane_at(self, point: int) -> Lane:
        return self.lanes[self._owners[point][0]]

    def onward(self, place: Array, direction: Array) -> Array:
        """Points beyond `place`: along the straightest successors, and then straight on."""
        (point,), (offset,), (near,) = self.match(place[None], direction[None])
        line = np.array([place - direction, place])
        if near:
            name, index = self._owners[point]
            pieces, passed = [self._lines[name][index:]], {name}
            while sum(map(len, pieces)) < _ONWARD:
                ahead = [
                    n for n in self.lanes[name].successors if n in self.lanes and n not in passed
                ]
                if not ahead:
                    break
                heading = lines.last_direction(self._lines[name])
                name = max(ahead, key=lambda n: lines.last_direction(self._lines[n]) @ heading)
                pieces.append(self._lines[name][1:])
                passed.add(name)
            if len(lane := np.vstack(pieces)) > 3:
                fading = np.clip(1 - lines.distances(lane) / _MERGING, 0, 1)
                lane = lane + lines.left_of(lines.directions(lane)) * (offset * fading)[:, None]
                line = np.vstack([line, lane[2:]])
        rest = max(_ONWARD - lines.distances(line)[-1], 1.0)
        return np.vstack([line[2:], line[-1] + rest * lines.last_direction(line)])


def lay_path(log: Array, graph: LaneGraph) -> tuple[Array, float]:
    """The path's `POINT` rows, and where it leaves the map. It also fills in the log's `s`."""
    places, headings = np.c_[log["x"], log["y"]].astype(float), np.c_[log["cos"], log["sin"]]
    # Only steps forward are kept, since a standing car's position jitters.
    kept = [0]
    for row in range(1, len(log)):
        if (places[row] - places[kept[-1]]) @ headings[row] > 1.0:
            kept.append(row)
    start, end = (
        places[0] - _BEFORE * headings[0],
        graph.onward(places[kept[-1]], headings[kept[-1]]),
    )
    line = np.vstack([start, places[kept], end])
    fine = lines.sample(line, np.arange(0, lines.distances(line)[-1], SPACING / 4))
    # Smoothing twice and adding back what it took keeps bends from being cut.
    once = gaussian_filter1d(fine, 4.0, axis=0, mode="nearest")
    fine = (2 * once - gaussian_filter1d(once, 4.0, axis=0, mode="nearest"))[10:-10]
    along = lines.distances(fine)
    log["s"] = along[
        KDTree(fine[: int((lines.distances(line)[len(kept)] + 2) * 4 / SPACING)]).query(places)[1]
    ]

    line = lines.sample(fine, np.arange(0, along[-1], SPACING))
    directions, points = lines.directions(line), np.zeros(len(line), POINT)
    (points["x"], points["y"]), (points["cos"], points["sin"]) = line.T, directions.T
    _, points["offset"], mapped = graph.match(line, directions)
    profile(points)
    announce_turns(points)
    return points, max(float(log["s"].max()), SPACING * np.flatnonzero(mapped).max(initial=0))
