"""Which recorded cars can be the ego, and over which part of their logs."""

from typing import NamedTuple

import numpy as np

from simgym.jit import kernel
from simgym.utils.arrays import Array

from ..model import kinds as k
from ..model.car import TOP_SPEED
from ..model.geometry import Box, overlap, pose_of, touches_edge
from ..model.scene import DT, NONE, Record
from .paths import LaneGraph, forward_rows

LEAST_SECONDS, LEAST_METRES = 2.0, 5.0
_SLACK, _EXTRA_SECONDS = 1.5, 3.0
_LEAST_LIMIT, _MOST_LIMIT = 5.0, 40.0


class Ego(NamedTuple):
    """A car that can be driven. `goal` is in metres along its path, and `limit` is in m/s."""

    user: int
    row: int
    """Of its log, where the episode starts."""
    goal: float
    seconds: float
    limit: float


@kernel
def logged_box(user: Record, state: Record) -> Box:
    """Return a user's box at a row of its log."""
    x, y, cos, sin = pose_of(state)
    return x, y, cos, sin, user.half_length, user.half_width


@kernel
def _inspect(users: Array, logs: Array, edges: Array, index: int, faults: Array) -> None:
    """Mark the rows [rows, 2] of a user's log that touch an edge, and another user."""
    user = users[index]
    for row in range(user.log_count):
        box = logged_box(user, logs[user.log + row])
        faults[row, 0] = touches_edge(edges, box)
        for number in range(1, len(users)):
            other = users[number]
            at = user.log_start + row - other.log_start
            if number != index and 0 <= at < other.log_count:
                faults[row, 1] |= overlap(box, logged_box(other, logs[other.log + at]))


def find_ego(
    users: Array, logs: Array, edges: Array, graph: LaneGraph, index: int, pace: float
) -> Ego | None:
    """Return the episode of the user `index`, or None if it cannot be the ego.

    It starts where its log is first on a lane and has nothing in its way, and its route ends before
    the log next touches an edge, reverses or jumps. `pace` is the speed limit in m/s where the map
    gives none.
    """
    user = users[index]
    if user["kind"] != k.CAR or user["lane"] == NONE:
        return None
    log = logs[user["log"] :][: user["log_count"]]
    faults = np.zeros((len(log), 2), bool)
    _inspect(users, logs, edges, index, faults)
    faults[~forward_rows(log) | (log["speed"] > TOP_SPEED), 0] = True
    points, _, near = graph.match(np.c_[log["x"], log["y"]], np.c_[log["cos"], log["sin"]])
    if not (valid := near & ~faults.any(1)).any():
        return None
    first = int(valid.argmax())
    last = first + int(np.append(faults[first:, 0], True).argmax()) - 1
    # The goal is short of the log's end, so that a car which keeps to the log gets there.
    goal, seconds = float(log["s"][last]) - 1.0, (last - first) * DT
    if seconds < LEAST_SECONDS or goal - log["s"][first] < LEAST_METRES:
        return None
    limits = [graph.lane_at(point).limit or pace for point in points[first : last + 1]]
    limit = float(np.clip(np.median(limits), _LEAST_LIMIT, _MOST_LIMIT))
    return Ego(index, first, goal, _SLACK * seconds + _EXTRA_SECONDS, limit)
