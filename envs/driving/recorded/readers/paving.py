"""The edges of a map's paved area, and the places to park on it."""

import numpy as np
import shapely

from simgym.utils.arrays import Array

from .. import lines
from ..limits import check_extent
from .links import TOLERANCE

VERGE = 0.4
"""Lanes end at their paint, and the road a little beyond it."""
_LARGEST_GORE = 60.0
"""The square metres up to which a gap between lanes is asphalt, if it has no kerb."""
_BAY_LENGTH, _BAY_WIDTH, _CAR_LENGTH, _CAR_WIDTH = 6.5, 2.8, 4.4, 1.7

Bay = tuple[float, float, float]


def edges_round(areas: list[Array], kerbs: list[Array]) -> list[Array]:
    """Return the edges of the paved `areas`. Lanes leave gaps in a junction, which are no islands
    unless one of the `kerbs` runs along them."""
    check_extent([area[: len(area) // 2 + 1] for area in areas])
    raised = shapely.STRtree([shapely.LineString(kerb) for kerb in kerbs])
    edges = []
    for edge in lines.outline(areas, VERGE):
        inside = shapely.Polygon(edge)
        is_gore = not inside.exterior.is_ccw and inside.area < _LARGEST_GORE
        if not is_gore or len(raised.query(inside.buffer(VERGE + 0.2), "intersects")):
            edges.append(lines.simplified(edge, TOLERANCE))
    return edges


def bays_along(centre: Array, width: Array | float) -> list[Bay]:
    """Return the bays of a parking lane, which has a `width` at each point or throughout."""
    along = lines.distances(centre)
    at = _spread(along[-1], _BAY_LENGTH) + along[-1] / 2
    ends = at + np.array([[-0.5], [0.5]]) * _CAR_LENGTH
    fits = np.interp(ends, along, np.broadcast_to(width, along.shape)).min(0) > _CAR_WIDTH
    rear, front = lines.sample(centre, ends[:, fits])
    headings = np.arctan2(*(front - rear).T[::-1])
    return [(x, y, heading) for x, y, heading in np.c_[(rear + front) / 2, headings].tolist()]


def bays_in(area: Array) -> list[Bay]:
    """Return a row of bays down the middle of an area: side by side if it is deep enough."""
    polygon = shapely.make_valid(shapely.Polygon(area))
    if polygon.area < _CAR_LENGTH * _CAR_WIDTH:
        return []
    corners = shapely.get_coordinates(shapely.oriented_envelope(polygon))[:4]
    short, long = sorted(np.diff(corners[:3], axis=0), key=lambda side: side @ side)
    length = np.hypot(*long)
    across = polygon.area / length > _CAR_LENGTH
    offsets = _spread(length, _BAY_WIDTH if across else _BAY_LENGTH)
    places = corners.mean(0) + offsets[:, None] * long / length
    axis = short / np.hypot(*short) if across else long / length
    half = axis * (_CAR_LENGTH - _CAR_WIDTH) / 2
    room = polygon.buffer(VERGE / 2 - _CAR_WIDTH / 2)
    fits = shapely.contains_xy(room, places + half) & shapely.contains_xy(room, places - half)
    return [(x, y, float(np.arctan2(axis[1], axis[0]))) for x, y in places[fits].tolist()]


def _spread(length: float, pitch: float) -> Array:
    """The middles of as many bays as fit into `length`, measured from its own middle."""
    count = int(length / pitch + 0.2)
    return (np.arange(count) - (count - 1) / 2) * pitch


def bay_area(bay: Bay, length: float) -> Array:
    """Return the corners of a bay."""
    ahead = np.array([np.cos(bay[2]), np.sin(bay[2])])
    half = np.array([ahead * length, lines.left_of(ahead) * _BAY_WIDTH]) / 2
    corners: Array = bay[:2] + np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) @ half
    return corners
