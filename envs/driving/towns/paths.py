"""Random walks through a map's graph, as the lanes of a scene with a gate at each junction."""

import math
from typing import NamedTuple, Self

import numpy as np

from simgym.jit import called, kernel
from simgym.utils.arrays import Array

from ..generated.laying import begin_lane, finish_lane
from ..model.geometry import point_at, pose_at, seen_from, ways_meet
from ..model.scene import NONE, SPACING, Record, Scene
from ..model.spawning import uniform
from . import room
from .network import Links, Network

_ROOM_TO_WAIT, _AFTER_LINE = 9.0, 30.0
"""A junction within these metres of the last, or of a signal's line, shares its gate."""
_TOO_CLOSE = 2.5


def _smoothing(deviation: float, reach: int) -> Array:
    """Smoothing twice and adding back what it took removes kinks, but cuts no bends."""
    once = np.exp(-0.5 * (np.arange(-reach, reach + 1) / deviation) ** 2)
    once /= once.sum()
    weights = 2 * once - np.convolve(once, once, "same")
    return np.asarray(weights / weights.sum())


_REACH = 8
_WEIGHTS = _smoothing(2.0, _REACH)


class Walk(NamedTuple):
    """Working memory for one path."""

    chain: Array
    """Its nodes, in order."""
    places: Array
    """[nodes, 3]: their smoothed x and y, and their s."""
    signals: Array
    """The scene's number for each of the map's signals, or -1."""
    nearby: Array
    """Room for the indices of any of the map's nodes."""

    @classmethod
    def empty(cls, network: Network) -> Self:
        signals, nearby = (np.empty(len(rows), np.int64) for rows in (network.posts, network.nodes))
        return cls(np.empty(room.NODES, np.int64), np.empty((room.NODES, 3)), signals, nearby)


@kernel
def pick(status: Record, count: int) -> int:
    """Draw a whole number under `count`."""
    return int(uniform(status, 0.0, 1.0) * count)


@kernel
def _extend(status: Record, links: Links, other: Links, chain: Array, count: int, most: int) -> int:
    """Go on from the chain's last node until it has `most`, or would meet itself."""
    while count < most:
        first, last = links.first[chain[count - 1]], links.first[chain[count - 1] + 1]
        if first == last:
            break
        node = links.nodes[first + (pick(status, last - first) if last > first + 1 else 0)]
        if other.first[node + 1] - other.first[node] > 1 or node == chain[0]:
            for earlier in chain[:count]:
                if earlier == node:
                    return count
        chain[count], count = node, count + 1
    return count


@kernel
def _smooth(nodes: Array, walk: Walk, count: int) -> None:
    """Beyond its ends, the chain is taken to go straight on."""
    for index in range(count):
        x = y = 0.0
        for tap in range(-_REACH, _REACH + 1):
            inside = min(max(index + tap, 0), count - 1)
            node, beyond = nodes[walk.chain[inside]], index + tap - inside
            x += _WEIGHTS[tap + _REACH] * (node.x + beyond * node.cos)
            y += _WEIGHTS[tap + _REACH] * (node.y + beyond * node.sin)
        place, before = walk.places[index], walk.places[max(index - 1, 0)]
        place[0], place[1] = x, y
        place[2] = before[2] + math.hypot(x - before[0], y - before[1]) if index else 0.0


@called
def lay_path(
    scene: Scene, network: Network, walk: Walk, node: int, back: int, onward: int
) -> tuple[int, int]:
    """Add a lane through `node`, from up to `back` nodes before it to `onward` after it.

    Return where in the walk's chain `node` is, and how long that is.
    """
    chain, places = walk.chain, walk.places
    chain[0] = node
    at = _extend(scene.status, network.behind, network.ahead, chain, 1, 1 + back) - 1
    for index in range((at + 1) // 2):
        chain[index], chain[at - index] = chain[at - index], chain[index]
    most = min(at + 1 + onward, room.NODES)
    count = _extend(scene.status, network.ahead, network.behind, chain, at + 1, most)
    _smooth(network.nodes, walk, count)

    lane, index = begin_lane(scene, network.nodes[node].width + 0.0), 0
    lane.count = min(int(places[count - 1, 2] / SPACING) + 1, room.NODES // 2)
    points = scene.points[lane.first : lane.first + lane.count]
    for number in range(lane.count):
        while index < count - 2 and places[index + 1, 2] < number * SPACING:
            index += 1
        a, b, point = places[index], places[min(index + 1, count - 1)], points[number]
        share = (number * SPACING - a[2]) / max(b[2] - a[2], 1e-9)
        point.x, point.y = a[0] + share * (b[0] - a[0]), a[1] + share * (b[1] - a[1])
    for number in range(lane.count):
        before, after = points[max(number - 1, 0)], points[min(number + 1, lane.count - 1)]
        x, y, point = after.x - before.x, after.y - before.y, points[number]
        length = max(math.hypot(x, y), 1e-9)
        point.cos, point.sin, point.offset = x / length, y / length, 0.0
    lane.end = (lane.count - 1) * SPACING
    finish_lane(scene, lane)
    return at, count


@kernel
def drop_path(scene: Scene) -> None:
    """Take back the last lane, and its gates."""
    status = scene.status
    status.lanes -= 1
    lane = scene.lanes[status.lanes]
    status.points, status.gates = lane.first, status.gates if lane.gate == NONE else lane.gate


@called
def lay_gates(scene: Scene, network: Network, walk: Walk, count: int, most: int) -> bool:
    """Give the last lane its gates. Return whether the scene then has no more than `most`."""
    status, lane, reach = scene.status, scene.lanes[scene.status.lanes - 1], 0.0
    for index in range(count):
        node, s = network.nodes[walk.chain[index]], walk.places[index, 2]
        signal = NONE if node.signal == NONE else walk.signals[node.signal]
        if signal == NONE and not node.in_junction:
            continue
        gate = scene.gates[max(status.gates - 1, 0)]
        if lane.gate == NONE or s > gate.exit + (reach if signal == NONE else _ROOM_TO_WAIT):
            if status.gates == most:
                return False
            if lane.gate == NONE:
                lane.gate = status.gates
            else:
                gate.next = status.gates
            gate, status.gates = scene.gates[status.gates], status.gates + 1
            gate.at, gate.signal, gate.next, reach = s, NONE, NONE, _AFTER_LINE
            gate.rank, gate.minor, gate.conflicts = np.iinfo(np.int32).max, False, 0
        gate.exit = s + 2.0
        if gate.signal == NONE and s < gate.at + 6.0:
            gate.signal = signal
        if node.in_junction:
            gate.rank, reach = min(gate.rank, node.rank), _ROOM_TO_WAIT
            gate.minor |= node.minor
    return True


@kernel
def _comes_along(scene: Scene, a: Record, own: Record, b: Record, other: Record) -> bool:
    """Whether `a` enters its gate on the way that `b` takes through the other. Their vehicles then
    follow each other, and must not wait for each other."""
    entry = pose_at(scene.points, a, own.at, 0.0)
    for number in range(int(other.at / SPACING) - 1, int(other.exit / SPACING)):
        point = point_at(scene.points, b, number * SPACING)
        ahead, left = seen_from(entry, point.x, point.y)
        if (
            abs(ahead) < 1.2
            and abs(left) < 1.0
            and entry[2] * point.cos + entry[3] * point.sin > 0.9
        ):
            return True
    return False


@called
def find_conflicts(scene: Scene) -> None:
    """Mark the last lane's gates and the earlier ones whose ways they meet."""
    lane = scene.lanes[scene.status.lanes - 1]
    for own in range(scene.status.gates if lane.gate == NONE else lane.gate, scene.status.gates):
        gate = scene.gates[own]
        here = point_at(scene.points, lane, gate.at)
        for index in range(scene.status.lanes - 1):
            earlier = scene.lanes[index]
            number = earlier.gate
            while number != NONE:
                other = scene.gates[number]
                there = point_at(scene.points, earlier, other.at)
                span = gate.exit - gate.at + other.exit - other.at + 6.0
                if (
                    math.hypot(here.x - there.x, here.y - there.y) < span
                    and not _comes_along(scene, lane, gate, earlier, other)
                    and not _comes_along(scene, earlier, other, lane, gate)
                    and ways_meet(scene.points, lane, gate, earlier, other, _TOO_CLOSE)
                ):
                    gate.conflicts |= 1 << number
                    other.conflicts |= 1 << own
                number = other.next
