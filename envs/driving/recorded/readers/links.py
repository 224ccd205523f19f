"""Making a map's lanes meet end to end, and putting signals and priorities on them."""

from collections.abc import Iterable

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from simgym.utils.arrays import Array

from .. import lines
from ..limits import MAX_SIGNALS, require_at_most
from ..recording import Lane, Signal

TOLERANCE = 0.05
"""How far a line may move when its points are thinned out."""
_WIDEST_GAP, _SHORTEST, _MEETING, _MOST_MEETING = 2.5, 0.3, 0.6, 16
_KERB_ROOM = 1.25
"""What the centre of a two-way lane's half keeps from the lane's side."""


def predecessors(lanes: dict[str, Lane]) -> dict[str, list[str]]:
    """Return the lanes that lead to each lane."""
    before: dict[str, list[str]] = {name: [] for name in lanes}
    for name, lane in lanes.items():
        for other in lane.successors:
            before[other].append(name)
    return before


def drop_false_links(lanes: dict[str, Lane]) -> None:
    """Keep only the successors that are lanes, and begin near their predecessor's end."""
    for lane in lanes.values():
        lane.successors = [
            name
            for name in dict.fromkeys(lane.successors)
            if name in lanes and np.hypot(*(lanes[name].centre[0] - lane.centre[-1])) < _WIDEST_GAP
        ]


def link_loose_ends(lanes: dict[str, Lane]) -> None:
    """Link two lanes that meet in line, if nothing follows the one or leads to the other."""
    if not lanes:
        return
    names, before = list(lanes), predecessors(lanes)
    starts = KDTree([lane.centre[0] for lane in lanes.values()])
    for lane in lanes.values():
        end, ends_here = lane.centre[-1], not lane.successors
        gaps, found = starts.query(end, _MOST_MEETING, distance_upper_bound=_MEETING)
        for name in (names[index] for index in found[np.isfinite(gaps)]):
            if ends_here or not before[name]:
                ahead, other = lines.last_direction(lane.centre), lanes[name].centre
                onward = lines.sample(other, np.array(2.0)) - end
                if onward @ ahead > 0.7 * np.hypot(*onward):
                    lane.successors.append(name)


def drop_stubs(lanes: dict[str, Lane]) -> None:
    """Take out the lanes that are too short to have a direction, and link across them."""
    before = {name: set(others) for name, others in predecessors(lanes).items()}
    for name in [n for n, lane in lanes.items() if lines.distances(lane.centre)[-1] < _SHORTEST]:
        stub, earlier = lanes.pop(name), before.pop(name) - {name}
        later = [other for other in stub.successors if other != name]
        for lane in (lanes[other] for other in earlier):
            lane.successors = [n for n in dict.fromkeys(lane.successors + later) if n != name]
            lane.priority = lane.priority or stub.priority
        for other in later:
            before[other] = before[other] - {name} | earlier


def close_gaps(lanes: dict[str, Lane]) -> None:
    """Bend the lanes at each joint to the end that lies nearest to the middle of them all."""
    joints = DisjointSet([(name, end) for name in lanes for end in (0, -1)])
    for name, lane in lanes.items():
        for other in lane.successors:
            joints.merge((name, -1), (other, 0))
    for ends in sorted(map(sorted, joints.subsets())):
        points = np.array([lanes[name].centre[end] for name, end in ends])
        target = points[np.hypot(*(points - points.mean(0)).T).argmin()]
        for (name, end), point in zip(ends, points, strict=True):
            if np.hypot(*(target - point)) > TOLERANCE:
                order = -1 if end else 1
                lanes[name].centre = _begun_at(lanes[name].centre[::order], target)[::order]


def _begun_at(line: Array, start: Array) -> Array:
    shift, along = start - line[0], lines.distances(line)
    reach = max(min(along[-1], 2 + 10 * np.hypot(*shift)), 1e-6)
    at = np.union1d(along, np.linspace(0, reach, 9))
    share = (1 + np.cos(np.pi * (at / reach).clip(0, 1))) / 2
    return lines.simplified(lines.sample(line, at) + share[:, None] * shift, TOLERANCE / 5)


def keeping_aside(width: Array) -> Array:
    """Return how far from the middle of a two-way lane each direction drives."""
    offset: Array = np.clip(width / 2 - _KERB_ROOM, 0, width / 4)
    return offset


def give_priorities(lanes: dict[str, Lane], high: set[str], low: set[str]) -> None:
    """Rank the lanes that lead into junctions, by the lanes through them that have the right of way
    over some other, `high`, and that give way to some other, `low`."""
    first, last = high - low, low - high
    for lane in lanes.values():
        if not lane.priority:
            ways = set(lane.successors)
            lane.priority = 1 if ways & first else -1 if ways & last else 0


def lay_stop_lines(lanes: dict[str, Lane], stops: Iterable[tuple[str, float, int]]) -> list[Signal]:
    """Return a signal for each lane and colour in `stops`, which also say how far along it is.

    One at a lane's very start goes to the lanes before, so that a fork has one and not several.
    """
    before, waiting = predecessors(lanes), list(stops)
    places: dict[tuple[str, int], float] = {}
    passed = set()
    while waiting:
        name, at, colour = waiting.pop()
        at = min(at, lines.distances(lanes[name].centre)[-1])
        if at > _MEETING or not before[name]:
            places[name, colour] = min(at, places.get((name, colour), np.inf))
        elif (name, colour) not in passed:
            passed.add((name, colour))
            waiting += [(other, np.inf, colour) for other in before[name]]
    require_at_most(len(places), MAX_SIGNALS, "lights and stop signs")
    signals = []
    for (name, colour), at in sorted(places.items()):
        behind, on, ahead = lines.sample(lanes[name].centre, at + np.array([-1.0, 0.0, 1.0]))
        direction = lines.last_direction(np.array([behind, ahead]))
        signals.append(Signal(on, direction, lanes[name].width, np.array([colour])))
    return signals
