"""A recorded vehicle's smooth log at 10 Hz, its path on along the lanes, and the signals on it."""

import math

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d, label, sum_labels
from scipy.signal import savgol_filter
from scipy.spatial import KDTree

from simgym.utils.arrays import Array

from ..model import kinds as k
from ..model.routes import announce_turns, profile
from ..model.scene import DT, GATE, LOG, NONE, POINT, SPACING, Record, positions_of
from . import lines
from .recording import Lane, Signal, Track

_BEFORE, _ONWARD = 10.0, 160.0
_MERGING = 25.0
"""Over this distance after its log, a path joins the middle of its lane."""
_ON_LANE, _HEADING_WEIGHT = 3.0, 4.0
_SAME_LINE, _DEPTH = 6.0, 3.0
"""Signals within the first distance share a line, and a junction is taken to be the second deep."""
_REVERSING = 1.5
"""A log that goes back by fewer metres than this only jitters."""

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


class LaneGraph:
    """A recording's lanes, with a search for the nearest one that runs a given way."""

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
        """Return for `places` [n, 2] the nearest point of a lane that runs the same way, the offset
        to its left in metres, and whether that lane is near."""
        distance, found = self._tree.query(np.hstack([places, _HEADING_WEIGHT * directions]))
        offsets = ((places - self._places[found]) * lines.left_of(self._directions[found])).sum(1)
        return found, offsets, distance < _ON_LANE

    def lane_at(self, point: int) -> Lane:
        """Return the lane of a point that `match` found."""
        return self.lanes[self._owners[point][0]]

    def onward(self, place: Array, direction: Array) -> Array:
        """Return points [n, 2] beyond `place`: along the straightest successors, and then straight
        on."""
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


def forward_rows(log: Array) -> Array:
    """Return the mask of a log's longest stretch with no reversing, which the ego cannot do."""
    steps = np.diff(positions_of(log), axis=0, prepend=positions_of(log[:1]))
    ahead = steps[:, 0] * log["cos"] + steps[:, 1] * log["sin"]
    runs, count = label(ahead < 0)
    backs = sum_labels(ahead, runs, np.arange(count + 1)) < -_REVERSING
    stretches, count = label(~backs[runs])
    return np.asarray(stretches == 1 + sum_labels(ahead, stretches, 1 + np.arange(count)).argmax())


def lay_path(log: Array, graph: LaneGraph) -> tuple[Array, float]:
    """Return a log's path as `POINT` rows, and the s at which it leaves the map.

    The log's own `s` is filled in too.
    """
    places, headings = positions_of(log), np.c_[log["cos"], log["sin"]]
    # Only steps forward are kept, since a standing car's position jitters.
    rows = np.flatnonzero(forward_rows(log))
    kept = [rows[0]]
    for row in rows:
        if (places[row] - places[kept[-1]]) @ headings[row] > 1.0:
            kept.append(row)
    start = places[kept[0]] - _BEFORE * headings[kept[0]]
    end = graph.onward(places[kept[-1]], headings[kept[-1]])
    line = np.vstack([start, places[kept], end])
    fine = lines.sample(line, np.arange(0, lines.distances(line)[-1], SPACING / 4))
    # Smoothing twice and adding back what it took keeps bends from being cut.
    once = gaussian_filter1d(fine, 4.0, axis=0, mode="nearest")
    fine = (2 * once - gaussian_filter1d(once, 4.0, axis=0, mode="nearest"))[10:-10]
    along = lines.distances(fine)
    driven = fine[: int((lines.distances(line)[len(kept)] + 2) * 4 / SPACING)]
    log["s"] = along[KDTree(driven).query(places)[1]]

    line = lines.sample(fine, np.arange(0, along[-1], SPACING))
    directions, points = lines.directions(line), np.zeros(len(line), POINT)
    (points["x"], points["y"]), (points["cos"], points["sin"]) = line.T, directions.T
    _, points["offset"], mapped = graph.match(line, directions)
    profile(points)
    announce_turns(points)
    return points, max(float(log["s"].max()), SPACING * np.flatnonzero(mapped).max(initial=0))


def _crossings(path: Array, signals: list[Signal]) -> list[tuple[float, int]]:
    """Where a path crosses the lines of signals that are for it, in order."""
    places, found = np.c_[path["x"], path["y"]], []
    for index, signal in enumerate(signals):
        ahead = (places - signal.centre) @ signal.direction
        for point in np.flatnonzero((ahead[:-1] < 0) & (ahead[1:] >= 0)):
            aside = (places[point] - signal.centre) @ lines.left_of(signal.direction)
            square = ahead[point + 1] - ahead[point] > 0.7 * SPACING
            if square and abs(aside) < signal.width / 2 and path["command"][point] in signal.turns:
                found.append((point * SPACING - ahead[point], index))
    # Of two signals on one line, such as a light and the sign for when it is off, the light rules.
    found.sort(key=lambda pair: bool(signals[pair[1]].colours[0] == k.STOP_SIGN))
    kept: list[tuple[float, int]] = []
    for at, index in found:
        if all(abs(at - other) > _SAME_LINE for other, _ in kept):
            kept.append((at, index))
    return sorted(kept)


def _applies(user: Record, log: Array, at: float, colours: Array) -> bool:
    """Files' light cycles often do not match their tracks. So a light that a recorded car ran is
    taken not to be for it."""
    beyond = np.flatnonzero(log["s"] + user["half_length"] > at)
    if len(beyond) == len(log):
        return False
    return not len(beyond) or bool(colours[user["log_start"] + beyond[0]] != k.RED)


def lay_gates(
    user: Record, log: Array, path: Array, signals: list[Signal], colours: Array, first: int
) -> Array:
    """Return the path's `GATE` rows, which will be numbered from `first`."""
    crossed = [
        (at, n) for at, n in _crossings(path, signals) if _applies(user, log, at, colours[n])
    ]
    gates = np.zeros(len(crossed), GATE)
    if crossed:
        gates["at"], gates["signal"] = zip(*crossed, strict=True)
        gates["exit"] = gates["at"] + _DEPTH
        gates["next"] = [*range(first + 1, first + len(gates)), NONE]
    return gates
