"""A map's lanes as a graph of nodes about a metre apart, which kernels can walk."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from simgym.utils.arrays import Array

from ..model.scene import NONE, positions_of, record_type
from ..recorded import lines
from ..recorded.recording import Lane, Recording, UnusableError
from ..recorded.scenery import lay_scenery
from .priorities import mark_junctions
from .signals import place_signals

NODE = record_type(
    "width limit x y cos sin", "lane signal rank in_junction:1 minor:1 flanked:2", np.float32
)
"""A `limit` of 0 is unknown. The line of its `signal` lies on it. It is `flanked` if another lane
lies beside it, on the side on which one overtakes. priorities.py sets the rest."""
BAY = record_type("y x cos sin", real=np.float32)
_JOINED = 2.5
"""A successor that begins more metres than this from a lane's end is none."""
_PARALLEL, _NARROWEST = 0.95, 1.9


class Links(NamedTuple):
    """The nodes that are linked to node `n` are `nodes[first[n] : first[n + 1]]`."""

    first: Array
    nodes: Array


class Network(NamedTuple):
    """All that an episode is drawn from."""

    nodes: Array
    ahead: Links
    behind: Links
    posts: Array
    edges: Array
    blocks: Array
    bays: Array
    side: int
    """1 where one overtakes on the left, and -1 where traffic keeps to the left."""


def build_network(recording: Recording) -> Network:
    """Work out a map's graph, its driving side, its junctions and who goes first in them."""
    named = {name: lane for name, lane in recording.lanes.items() if lane.width > _NARROWEST}
    if not named:
        raise UnusableError("its map has no lanes")
    lanes, numbers = list(named.values()), {name: number for number, name in enumerate(named)}
    successors = [
        [
            numbers[name]
            for name in dict.fromkeys(lane.successors)
            if name in named and np.hypot(*(named[name].centre[0] - lane.centre[-1])) < _JOINED
        ]
        for lane in lanes
    ]
    nodes = np.concatenate([_nodes_of(number, lane) for number, lane in enumerate(lanes)])
    firsts = np.searchsorted(nodes["lane"], np.arange(len(lanes) + 1))
    inner = np.flatnonzero(np.diff(nodes["lane"]) == 0)
    joints = [(firsts[a + 1] - 1, firsts[b]) for a, later in enumerate(successors) for b in later]
    pairs = np.vstack([np.c_[inner, inner + 1], np.array(joints, int).reshape(-1, 2)])
    graph = csr_array((np.ones(len(pairs), bool), pairs.T), (len(nodes),) * 2)
    ahead, behind = (
        Links(one.indptr.astype(np.int64), one.indices.astype(np.int64))
        for one in (graph, graph.T.tocsr())
    )
    tree = KDTree(positions_of(nodes))
    side = _driving_side(nodes, tree)
    nodes["flanked"] = np.abs(_beside(nodes, nodes, tree, side * nodes["width"], 0.9)) > _PARALLEL
    posts = place_signals(recording.signals, nodes, tree)
    mark_junctions(lanes, successors, nodes, posts, side)
    bays = np.array([(y, x, np.cos(way), np.sin(way)) for x, y, way in recording.bays], BAY)
    return Network(nodes, ahead, behind, posts, *lay_scenery(recording), bays, side)


def _nodes_of(number: int, lane: Lane) -> Array:
    """Its end is left out, since that is where its successors begin."""
    line = lines.evenly(lane.centre, 1 + max(1, round(lines.distances(lane.centre)[-1])))
    nodes = np.zeros(len(line) - 1, NODE)
    nodes["x"], nodes["y"] = line[:-1].T
    nodes["cos"], nodes["sin"] = lines.directions(line)[:-1].T
    nodes["width"], nodes["limit"] = np.clip(lane.width, 2.5, 4.5), lane.limit or 0.0
    nodes["lane"], nodes["signal"] = number, NONE
    return nodes


def _beside(some: Array, nodes: Array, tree: KDTree, left: Array | float, within: float) -> Array:
    """The cosine between each of `some` and the node that lies `left` metres beside it, or 0."""
    across = lines.left_of(np.c_[some["cos"], some["sin"]]) * np.reshape(left, (-1, 1))
    distances, found = tree.query(positions_of(some) + across)
    cosines = some["cos"] * nodes["cos"][found] + some["sin"] * nodes["sin"][found]
    return np.asarray(cosines * (distances < within))


def _driving_side(nodes: Array, tree: KDTree) -> int:
    """Few maps state it, but oncoming lanes lie on the side on which one overtakes."""
    some = nodes[:: 1 + len(nodes) // 2000]
    votes = sum(
        np.count_nonzero(_beside(some, nodes, tree, left, 1.8) < -_PARALLEL) / left
        for left in (3.5, 7.0, 10.5, -3.5, -7.0, -10.5)
    )
    return -1 if votes < 0 else 1
