"""A Lanelet2 map, with the additions that Autoware makes to the format."""

from pathlib import Path

import numpy as np
import shapely
from scipy.spatial import KDTree

from simgym.errors import warn
from simgym.utils.arrays import Array

from ...model import kinds as k
from ...model.scene import DT
from .. import lines
from ..limits import check_extent
from ..recording import Lane, Marking, Recording
from . import links, paving, signs
from .lanelet2_rules import BACK, apply_rules
from .osm_file import Relation, Way, read_osm

_FOR_CARS = ("road", "highway", "play_street", "exit")
_PAVED = (*_FOR_CARS, "bus_lane", "bicycle_lane", "emergency_lane", "road_shoulder", "parking")
_PAVED_AREAS = ("parking", "keepout", "exit", "freespace")
_PAVED_WAYS = ("parking_lot", "intersection_area", "hatched_road_markings")
_KERBS = ("curbstone", "road_border", "guard_rail", "wall", "fence", "jersey_barrier")
_PAINT = ("line_thin", "line_thick", "pedestrian_marking", "zebra_marking", "bike_marking")
_YES, _NO = ("yes", "true", "1"), ("no", "false", "0")
_STEP, _JOINED, _NARROWEST = 0.5, 0.3, 2.0

_Bounds = tuple[Array, Array]


def read_lanelet2(path: Path) -> Recording:
    ways, relations = read_osm(path)
    lanelets = {name: r for name, r in relations.items() if r.tags.get("type") == "lanelet"}
    bounds = {name: found for name, r in lanelets.items() if (found := _bounds(r))}
    if broken := [name for name in lanelets if name not in bounds]:
        warn(f"{path}: lanelets that lack a bound are left out, such as {broken[0]:.40}.")
    check_extent([max(pair, key=lambda b: lines.distances(b)[-1]) for pair in bounds.values()])
    check_extent([bound[[0]] for pair in bounds.values() for bound in pair])
    driven = {name: pair for name, pair in bounds.items() if _is_for_cars(lanelets[name].tags)}
    recording = Recording(DT, _lanes(lanelets, driven), [], [])
    recording.signals = apply_rules(recording.lanes, relations)
    links.drop_stubs(recording.lanes)
    links.close_gaps(recording.lanes)

    areas = []
    for name, (left, right) in bounds.items():
        subtype = lanelets[name].tags.get("subtype", "road")
        if name in driven or subtype in _PAVED:
            areas.append(np.vstack([left, right[::-1]]))
        if subtype == "parking" and name not in driven:
            recording.bays += paving.bays_along(*lines.between(left, right))
    for area in relations.values():
        if area.tags.get("type") == "multipolygon" and area.tags.get("subtype") in _PAVED_AREAS:
            rings = [ring for ring in area.lines("outer") if len(ring) > 3]
            check_extent(rings)
            areas += rings
            if area.tags["subtype"] == "parking":
                recording.bays += [bay for ring in rings for bay in paving.bays_in(ring)]
    ways = [way for way in ways if len(way.line) > 1]
    for way in ways:
        areas += _add_way(recording, way)
    kerbs = [way.line for way in ways if way.tags.get("type") in _KERBS]
    recording.edges = paving.edges_round(areas, kerbs)
    # A map may have the paint of roads for which it has no lanelets.
    road = shapely.STRtree([shapely.Polygon(area) for area in areas if len(area) > 2])
    recording.markings = [
        m for m in recording.markings if len(road.query(shapely.LineString(m.line)))
    ]
    return recording


def _bounds(lanelet: Relation) -> _Bounds | None:
    """Ways run either way, since neighbours share them. Travel has the left one on its left."""
    found = lanelet.lines("left"), lanelet.lines("right")
    if not all(len(side) == 1 for side in found):
        return None
    (left,), (right,) = found
    ends, others = left[[0, -1]], right[[0, -1]]
    if np.hypot(*(ends - others[::-1]).T).sum() < np.hypot(*(ends - others).T).sum():
        right = right[::-1]
    backwards = shapely.LinearRing(np.vstack([left, right[::-1]]))
    x, y = (shapely.get_coordinates(backwards) - left[0]).T
    return (left[::-1], right[::-1]) if x[:-1] @ y[1:] > x[1:] @ y[:-1] else (left, right)


def _for_cars(tags: dict[str, str], key: str) -> str | None:
    """The value of the most specific tag that covers cars."""
    keys = (f"{key}:vehicle:car", f"{key}:vehicle", key)
    return next((tags[name].lower() for name in keys if name in tags), None)


def _is_for_cars(tags: dict[str, str]) -> bool:
    if any(key.startswith("participant:") for key in tags):
        return _for_cars(tags, "participant") in _YES
    return tags.get("subtype", "road") in _FOR_CARS


def _keeps_left(bounds: dict[str, _Bounds]) -> bool:
    """Lanelets that face each other share their right bounds where traffic keeps left."""
    shared = []
    for side in zip(*bounds.values(), strict=True):
        lines_there = {bound.tobytes() for bound in side}
        shared.append(sum(bound[::-1].tobytes() in lines_there for bound in side))
    return bool(shared) and shared[1] > shared[0]


def _lanes(lanelets: dict[str, Relation], driven: dict[str, _Bounds]) -> dict[str, Lane]:
    two_way = [name for name in driven if _for_cars(lanelets[name].tags, "one_way") in _NO]
    aside = dict.fromkeys(
        [*two_way, *(n + BACK for n in two_way)], 1 if _keeps_left(driven) else -1
    )
    bounds = driven | {
        name + BACK: (driven[name][1][::-1], driven[name][0][::-1]) for name in two_way
    }
    if not bounds:
        return {}
    names, starts = list(bounds), KDTree([[*a[0], *b[0]] for a, b in bounds.values()])
    lanes = {}
    for name, (left, right) in bounds.items():
        lanelet = lanelets[name.removesuffix(BACK)]
        lane = lanes[name] = _lane(left, right, aside.get(name, 0))
        if name not in aside and (drawn := lanelet.lines("centerline")):
            gaps = np.hypot(*(drawn[0][[0, -1]] - lane.centre[0]).T)
            lane.centre = lines.simplified(drawn[0][:: 1 if gaps[0] <= gaps[1] else -1], 0.02)
        lane.limit = signs.speed(_for_cars(lanelet.tags, "speed_limit") or "", "km/h")
        gaps, found = starts.query([*left[-1], *right[-1]], 16, distance_upper_bound=_JOINED)
        after = [names[index] for index in sorted(found[np.isfinite(gaps)])]
        lane.successors = [n for n in after if n.removesuffix(BACK) != name.removesuffix(BACK)]
    links.drop_false_links(lanes)
    links.link_loose_ends(lanes)
    return lanes


def _lane(left: Array, right: Array, aside: int) -> Lane:
    """`aside` is 1 for the left half of a two-way lanelet, and -1 for the right."""
    count = 2 + int(max(lines.distances(left)[-1], lines.distances(right)[-1]) / _STEP)
    on_left, on_right = lines.evenly(left, count), lines.evenly(right, count)
    centre = (on_left + on_right) / 2
    points = shapely.points(centre)
    to_left, to_right = (shapely.distance(points, shapely.LineString(b)) for b in (left, right))
    widths = to_left + to_right
    offsets = abs(aside) * links.keeping_aside(widths)
    centre += (aside * offsets / np.maximum(widths, 1e-6))[:, None] * (on_left - on_right)
    # The centre of a lanelet that tapers to a point would end on the road's edge.
    wide = np.flatnonzero(widths > _NARROWEST)
    if len(wide) > 1:
        first = wide[0] if widths[0] < _JOINED else 0
        centre = centre[first : wide[-1] + 1 if widths[-1] < _JOINED else count]
    return Lane(lines.simplified(centre, links.TOLERANCE), float(np.median(widths - 2 * offsets)))


def _add_way(recording: Recording, way: Way) -> list[Array]:
    """Add its paint or its bay, and return any area that it paves."""
    kind = way.tags.get("type")
    if kind in _PAINT:
        paint = k.YELLOW_LINE if way.tags.get("color") == "yellow" else k.WHITE_LINE
        dashed = way.tags.get("subtype") == "dashed" or kind == "bike_marking"
        line = lines.simplified(way.line, links.TOLERANCE)
        recording.markings.append(Marking(line, paint, dashed))
    elif kind == "parking_space":
        ends = way.line[[0, -1]]
        (x, y), ahead = ends.mean(0), lines.last_direction(ends)
        recording.bays.append((x, y, float(np.arctan2(ahead[1], ahead[0]))))
        return [paving.bay_area(recording.bays[-1], np.hypot(*(ends[1] - ends[0])))]
    return [way.line] if kind in _PAVED_WAYS else []
