"""A recorded map as the edges, blocks and signals of a scene."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from simgym.utils.arrays import Array

from ..model import kinds as k
from ..model.scene import BLOCK, DT, EDGE, SIGNAL
from . import lines
from .ground import cleared_edges
from .recording import Recording, Signal

_TOLERANCE, _LONGEST = 0.08, 24.0
_INSIDE_EDGE = 1.2
"""Half the width of the asphalt along an edge, where lanes may leave a strip uncovered."""
_ACROSS_JUNCTION = 20.0


def _strips(starts: Array, ends: Array, paint: int, half_width: float, left: float = 0.0) -> Array:
    lengths = np.hypot(*(ends - starts).T)
    real = lengths > 0.01
    directions = (ends - starts)[real] / lengths[real, None]
    centres = (starts + ends)[real] / 2 + left * lines.left_of(directions)
    blocks = np.zeros(len(centres), BLOCK)
    (blocks["x"], blocks["y"]), (blocks["cos"], blocks["sin"]) = centres.T, directions.T
    blocks["half_length"], blocks["half_width"] = lengths[real] / 2, half_width
    blocks["paint"] = paint
    return blocks


def _along(line: Array, paint: int, half_width: float, left: float = 0.0) -> Array:
    """Wide strips may stray further from the line."""
    corners = lines.simplified(line, _TOLERANCE * (1 + half_width))
    along = lines.distances(corners)
    cuts = [np.linspace(a, b, 1 + int((b - a) / _LONGEST), False) for a, b in pairwise(along)]
    points = lines.sample(corners, np.concatenate([*cuts, along[-1:]]))
    return _strips(points[:-1], points[1:], paint, half_width, left)


def lay_edges(outlines: list[Array]) -> tuple[Array, Array]:
    """Return lines as `EDGE` rows, and as the `BLOCK` rows of their kerbs."""
    kerbs = np.concatenate([np.zeros(0, BLOCK), *(_along(line, k.KERB, 0.15) for line in outlines)])
    edges = np.zeros(len(kerbs), EDGE)
    for name in EDGE.names or ():
        edges[name] = kerbs[name]
    return edges, kerbs


def lay_scenery(recording: Recording, driven: Iterable[Array] = ()) -> tuple[Array, Array]:
    """Return a recording's `EDGE` rows and its `BLOCK` rows.

    The edges keep clear of its lanes' middles, and of the boxes that are `driven` on.
    """
    edges, kerbs = lay_edges(outlines := cleared_edges(recording, driven))
    road = [
        _along(lane.centre, k.ASPHALT, lane.width / 2 + 0.4) for lane in recording.lanes.values()
    ]
    for strips in road:
        strips["half_length"] += 0.5
    road += [_along(edge, k.ASPHALT, _INSIDE_EDGE, _INSIDE_EDGE) for edge in outlines]
    paint = []
    for marking in recording.markings:
        if marking.dashed:
            at = np.arange(0, lines.distances(marking.line)[-1], k.DASH_PERIOD)
            starts, ends = lines.sample(marking.line, at), lines.sample(marking.line, at + k.DASH)
            paint.append(_strips(starts, ends, marking.paint, k.LINE_HALF_WIDTH))
        elif len(marking.line) > 1:
            paint.append(_along(marking.line, marking.paint, k.LINE_HALF_WIDTH))
    for signal in recording.signals:
        half = lines.left_of(signal.direction)[None] * signal.width / 2
        paint.append(_strips(signal.centre - half, signal.centre + half, k.WHITE_LINE, 0.25))
    return edges, np.concatenate([*road, kerbs, *paint])


def lay_signals(
    signals: list[Signal], dt: float, first_step: int, ticks: int
) -> tuple[Array, Array]:
    """Return the signals' `SIGNAL` rows, and their colours [signals, ticks].

    As in generated scenes, a light hangs beyond the junction, and a sign stands to the right of its
    line.
    """
    rows, colours = np.zeros(len(signals), SIGNAL), np.zeros((len(signals), ticks), np.int8)
    steps = first_step + (np.arange(ticks) * DT / dt + 1e-6).astype(int)
    for index, signal in enumerate(signals):
        count = len(signal.colours)
        colours[index] = signal.colours[
            steps % count if signal.cycles else steps.clip(0, count - 1)
        ]
        ahead, left = _ACROSS_JUNCTION, 0.9 * ((k.LEFT in signal.turns) - (k.RIGHT in signal.turns))
        if (signal.colours == k.STOP_SIGN).all():
            ahead, left = 1.0, -signal.width / 2 - 1.4
        place = signal.centre + ahead * signal.direction + left * lines.left_of(signal.direction)
        row = rows[index]
        (row["x"], row["y"]), (row["cos"], row["sin"]) = place, signal.direction
    return rows, colours
