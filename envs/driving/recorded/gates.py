"""Which lights and stop signs a recorded vehicle's path is subject to."""

import numpy as np

from simgym.envs.driving.model import kinds as k
from simgym.envs.driving.model.scene import GATE, NONE, SPACING, Record
from simgym.envs.driving.recorded import lines
from simgym.utils.arrays import Array

from .recording import Signal

_SAME_LINE, _DEPTH = 6.0, 3.0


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
    """The path's `GATE` rows, which will be numbered from `first`."""
    crossed = [
        (at, n) for at, n in _crossings(path, signals) if _applies(user, log, at, colours[n])
    ]
    gates = np.zeros(len(crossed), GATE)
    if crossed:
        gates["at"], gates["signal"] = zip(*crossed, strict=True)
        gates["exit"] = gates["at"] + _DEPTH
        gates["next"] = [*range(first + 1, first + len(gates)), NONE]
    return gates
