"""Where a map's lanes cross or merge, and who goes first there.

That follows from the lanes' shapes, since most maps name no junctions and give no priorities.
"""

import math

import numpy as np
import shapely
from scipy.spatial import KDTree

from simgym.utils.arrays import Array

from ..model.scene import NONE, positions_of
from ..recorded import lines
from ..recorded.recording import Lane
from .signals import SAME_ROAD

_CLEAR = 3.4
"""A lane is in a junction while it is within this many metres of one that it meets."""
_SINGLE_TRACK = 2.3
_WAY_THROUGH = 45.0
"""A lane that crosses another and is shorter than this is in the junction from its start."""
_STRAIGHT, _LONGEST_RING = math.radians(30), 260.0
_MAJOR_AXIS = np.array([math.cos(0.3), math.sin(0.3)])
"""Of two equal roads, the one that runs nearer to this direction goes first."""


def mark_junctions(
    lanes: list[Lane],
    successors: list[list[int]],
    nodes: Array,
    posts: Array,
    side: int,
) -> None:
    """Set the nodes' `in_junction`, their `rank`, and `minor` where they must give way."""
    predecessors: list[list[int]] = [[] for _ in lanes]
    for lane, later in enumerate(successors):
        for successor in later:
            predecessors[successor].append(lane)
    shapes = np.array([shapely.linestrings(lane.centre) for lane in lanes])
    lengths, own = shapely.length(shapes), nodes["lane"]
    firsts = np.searchsorted(own, np.arange(len(lanes) + 1))
    phases = np.append(posts["phases"], NONE)[nodes["signal"][firsts[:-1]]]
    entries = np.array([-lines.last_direction(lane.centre[::-1]) for lane in lanes])
    exits = np.array([lines.last_direction(lane.centre) for lane in lanes])
    turns = side * np.angle((exits @ [1, 1j]) * (entries @ [1, -1j]))
    on_ring = _rings(successors, lengths, turns)

    def rank_of(lane: int) -> tuple[int, ...]:
        """By the map's word, by being the through road, and by not turning across oncoming cars."""
        before = predecessors[lane]
        signed = [lanes[one].priority for one in (lane, *before[:1])] + [-int(phases[lane] == 0)]
        stated = -1 if -1 in signed else max(signed)
        forks = successors[before[0]] if before else [lane]
        through = any(abs(turns[one]) < _STRAIGHT for one in forks)
        major = abs(entries[lane] @ _MAJOR_AXIS) > math.sqrt(0.5)
        if phases[lane] > 0:
            stated, through, major = 1, True, True
        return on_ring[lane], stated, through, major, turns[lane] < _STRAIGHT, -abs(turns[lane])

    ranks = np.argsort(sorted(range(len(lanes)), key=rank_of))
    nodes["rank"] = np.iinfo(np.int32).max
    places = shapely.points(positions_of(nodes))
    for lane, rival, crosses in _meetings(lanes, predecessors, shapes):
        rows = np.concatenate(
            [np.arange(firsts[one], firsts[one + 1]) for one in (lane, *predecessors[lane])]
        )
        meets = shapely.dwithin(places[rows], shapes[rival], _CLEAR)
        if crosses and lengths[lane] < _WAY_THROUGH:
            meets |= (own[rows] == lane) & (rows < rows[meets & (own[rows] == lane)].max(initial=0))
        rows = rows[meets]
        lights_decide = min(phases[[lane, rival]]) > 0 and (
            abs(entries[lane] @ entries[rival]) < SAME_ROAD
        )
        nodes["in_junction"][rows] = True
        nodes["rank"][rows] = np.minimum(nodes["rank"][rows], ranks[lane])
        nodes["minor"][rows] |= ranks[rival] > ranks[lane] and not lights_decide
    # Where a road is too narrow for oncoming cars to pass each other, they take turns.
    close = KDTree(positions_of(nodes)).query_pairs(_SINGLE_TRACK, output_type="ndarray")
    headings = nodes["cos"] + 1j * nodes["sin"]
    close = close[(headings[close[:, 0]] * headings[close[:, 1]].conj()).real < -0.9]
    for rows, others in (close.T, close.T[::-1]):
        rows, others = rows[new := ~nodes["in_junction"][rows].astype(bool)], others[new]
        nodes["in_junction"][rows], nodes["rank"][rows] = True, ranks[own[rows]]
        nodes["minor"][rows] = ranks[own[others]] > ranks[own[rows]]


def _meetings(
    lanes: list[Lane], predecessors: list[list[int]], shapes: Array
) -> list[tuple[int, int, bool]]:
    """Each lane with each that it meets, and whether they cross and do not merely merge."""
    merging = {(a, b) for before in predecessors for a in before for b in before if a != b}
    found = [(a, b, False) for a, b in sorted(merging)]
    pairs = shapely.STRtree(shapes).query(shapes, "intersects")
    for a, b in pairs[:, pairs[0] < pairs[1]].T.tolist():
        ends = lanes[a].centre[[0, 0, -1]] - lanes[b].centre[[0, -1, 0]]
        forks, follows, leads = np.hypot(*ends.T) < 1.0
        # Two ways of a single-track road follow and lead each other.
        if (a, b) not in merging and not forks and follows == leads:
            found += [(a, b, True), (b, a, True)]
    return found


def _rings(successors: list[list[int]], lengths: Array, turns: Array) -> list[bool]:
    """Whether each lane is on a roundabout: a short loop that bends one way all along."""
    found = []
    for start in range(len(successors)):
        lane, metres, passed = start, 0.0, set()
        while lane not in passed and metres < _LONGEST_RING and successors[lane]:
            if turns[lane] < lengths[lane] / 90 - 0.1:
                break
            passed.add(lane)
            metres += lengths[lane]
            lane = max(successors[lane], key=lambda one: turns[one] / (lengths[one] + 1.0))
        found.append(lane == start and metres > 0)
    return found
