"""Polylines [points, 2], and the road's outline."""

from collections.abc import Iterable

import numpy as np
import shapely

from simgym.utils.arrays import Array

_GAP = 0.6
"""Areas are joined across twice this, since maps leave slivers between lanes."""


def distances(line: Array) -> Array:
    """Return how far along the line each of its points is, in metres."""
    return np.concatenate([[0.0], np.hypot(*np.diff(line, axis=0).T).cumsum()])


def sample(line: Array, at: Array) -> Array:
    """Return the points [..., 2] that are `at` metres along the line."""
    along = distances(line)
    return np.stack([np.interp(at, along, line[:, axis]) for axis in range(2)], -1)


def evenly(line: Array, count: int) -> Array:
    """Return `count` points at equal distances from the line's start to its end."""
    return sample(line, np.linspace(0, distances(line)[-1], count))


def directions(line: Array) -> Array:
    """Return the unit tangents [points, 2]."""
    steps = np.gradient(line, axis=0)
    units: Array = steps / np.maximum(np.hypot(*steps.T), 1e-9)[:, None]
    return units


def last_direction(line: Array) -> Array:
    """Return the unit direction [2] of the line's last two metres."""
    step = line[-1] - sample(line, distances(line)[-1] - np.float64(2.0))
    unit: Array = step / max(np.hypot(*step), 1e-9)
    return unit


def left_of(direction: Array) -> Array:
    """Rotate directions [..., 2] a quarter turn to the left."""
    return np.stack([-direction[..., 1], direction[..., 0]], -1)


def simplified(line: Array, tolerance: float) -> Array:
    """Drop the points without which the line moves by less than `tolerance` metres."""
    return np.asarray(
        shapely.get_coordinates(shapely.simplify(shapely.linestrings(line), tolerance))
    )


def between(left: Array, right: Array) -> tuple[Array, float]:
    """Return the centre line of two bounds, and their median distance."""
    if len(left) != len(right):
        count = max(len(left), len(right))
        left, right = evenly(left, count), evenly(right, count)
    return (left + right) / 2, float(np.median(np.hypot(*(left - right).T)))


def outline(areas: Iterable[Array], verge: float = 0.0) -> list[Array]:
    """Return the edges of the polygons' union and a `verge` around it, with the road on their
    left."""
    grown = [
        shapely.make_valid(shapely.Polygon(area)).buffer(_GAP + verge, join_style="mitre")
        for area in areas
        if len(area) > 2
    ]
    whole = shapely.union_all(grown).buffer(-_GAP, join_style="mitre")
    polygons = [shapely.geometry.polygon.orient(p) for p in shapely.get_parts(whole) if p.area]
    return [np.array(ring.coords) for p in polygons for ring in (p.exterior, *p.interiors)]
