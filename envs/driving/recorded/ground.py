"""Moving a map's edges back from the ground that cars drive on.

Maps' corners are often tighter than a car can take, and the edge of a bridge or of a pavement may
lie across a road or a driveway.
"""

from collections.abc import Iterable

import numpy as np
import shapely
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from simgym.utils.arrays import Array

from ..model import kinds as k
from ..model.scene import Record, positions_of
from . import lines
from .recording import Recording

_MARGIN, _IN_A_BEND = 0.3, 1.0
"""Metres beside a car. A bend adds the second for each radian within 10 m, up to one radian, since
a car's nose swings out there and its tail cuts in."""
_BEND_METRES = 10
_VERGE = 2.0
"""An edge moves back by at most this. Where that is not enough, it gets a gap."""
_CORNERS = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])


def _boxes(places: Array, directions: Array, half_length: float, half_width: float) -> Array:
    """The corners [n - 1, 8, 2] of a car with its margin, at each two `places` in turn. Those are
    about a metre apart."""
    angles = np.unwrap(np.arctan2(directions[:, 1], directions[:, 0]))
    turn = maximum_filter1d(angles, _BEND_METRES) - minimum_filter1d(angles, _BEND_METRES)
    wide = half_width + _MARGIN + _IN_A_BEND * np.minimum(turn, 1.0)
    ahead, left = directions * (half_length + _MARGIN), lines.left_of(directions) * wide[:, None]
    corners = places[:, None] + _CORNERS @ np.stack([ahead, left], 1)
    return np.hstack([corners[:-1], corners[1:]])


def driven_by(user: Record, log: Array) -> Array:
    """Return the boxes [n, 8, 2] that a recorded vehicle covers."""
    places = positions_of(log)
    rows = np.append(np.unique(lines.distances(places).astype(int), return_index=True)[1], -1)
    directions = np.c_[log["cos"], log["sin"]][rows]
    return _boxes(places[rows], directions, user["half_length"], user["half_width"])


def _along_lanes(recording: Recording) -> Iterable[Array]:
    """The boxes of a car that keeps to the middle of each lane, and stays on the map."""
    length, width, _ = k.SIZES[k.CAR]
    entered = {name for lane in recording.lanes.values() for name in lane.successors}
    for name, lane in recording.lanes.items():
        if lane.width > width + 2 * _MARGIN and (metres := lines.distances(lane.centre)[-1]) > 0.1:
            places = lines.evenly(lane.centre, 2 + int(metres))
            boxes = _boxes(places, lines.directions(places), length / 2, width / 2)
            short = round(length)
            yield boxes[short * (name not in entered) : None if lane.successors else -short]


def _segments(outlines: Iterable[Array]) -> Array:
    ends = [np.stack([line[:-1], line[1:]], 1) for line in outlines]
    return np.concatenate([np.zeros((0, 2, 2)), *ends])


def _touched(boxes: shapely.STRtree, segments: Array) -> shapely.Geometry:
    found = boxes.query(shapely.linestrings(segments), "intersects")[1]
    return shapely.union_all(boxes.geometries[np.unique(found)])


def _lines_of(shapes: Array | shapely.Geometry) -> list[Array]:
    parts = shapely.get_parts(shapely.line_merge(shapes, directed=True))
    return [shapely.get_coordinates(part) for part in parts if part.length > 0.05]


def cleared_edges(recording: Recording, driven: Iterable[Array] = ()) -> list[Array]:
    """Return the recording's edges, led round its lanes' middles and the boxes of `driven_by`."""
    edges = [lines.simplified(edge, 0.02) for edge in recording.edges if len(edge) > 1]
    corners = np.concatenate([np.zeros((0, 8, 2)), *_along_lanes(recording), *driven])
    boxes = shapely.STRtree(shapely.convex_hull(shapely.linestrings(corners)))
    ground = _touched(boxes, segments := _segments(edges))
    if ground.is_empty:
        return recording.edges
    patches = [shapely.geometry.polygon.orient(patch) for patch in shapely.get_parts(ground)]
    outward = -lines.left_of(segments[:, 1] - segments[:, 0])
    outward *= _VERGE / np.maximum(np.hypot(*outward.T), 1e-9)[:, None]
    verges = shapely.polygons(np.hstack([segments, segments[:, ::-1] + outward[:, None]]))
    verges = shapely.STRtree(verges[shapely.area(verges) > 1e-6])
    detours = []
    for patch in patches:
        beyond = shapely.union_all(verges.geometries[verges.query(patch, "intersects")])
        # Round a corner, the verges of two segments leave a wedge open.
        beyond = beyond.buffer(_VERGE / 2).buffer(-_VERGE / 2)
        rim = patch.boundary & beyond
        detours += _lines_of(rim - _touched(boxes, _segments(_lines_of(rim))).buffer(-0.01))
    kept = shapely.difference([shapely.LineString(edge) for edge in edges], ground)
    return _lines_of(kept) + detours
