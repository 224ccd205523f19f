"""CommonRoad XML, and the meaning of its elements, into which protobuf files are decoded too."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from simgym.utils.arrays import Array

from ...model import kinds as k
from .. import lines
from ..recording import (
    MAX_LIGHT_STEPS,
    Lane,
    Marking,
    Recording,
    Signal,
    Track,
    UnusableError,
    numbers,
)
from . import links, signs
from .paving import VERGE, bays_along
from .xml_file import read_xml

VERSIONS = ("2018b", "2020a", "3.0")
_KINDS = {
    **{"truck": k.TRUCK, "bus": k.BUS, "train": k.BUS, "priorityVehicle": k.AMBULANCE},
    **{"motorcycle": k.MOTORCYCLE, "bicycle": k.CYCLIST, "pedestrian": k.PEDESTRIAN},
    **{"constructionZone": k.BARRIER, "car": k.CAR, "taxi": k.CAR, "parkedVehicle": k.CAR},
}
_SURROUNDINGS = ("roadBoundary", "building", "median_strip")
_COLOURS = {"green": k.GREEN, "yellow": k.YELLOW, "red": k.RED, "redYellow": k.RED}
_TURNS = {"straight": k.STRAIGHT, "left": k.LEFT, "right": k.RIGHT}
_UNPAVED = {"sidewalk", "crosswalk"}
_NOT_FOR_CARS = {
    *("bicycleLane", "busLane", "busStop", "shoulder", "border", "parking"),
    *("restricted", "restricted_area"),
}
_MAP_DT = 0.1
"""A map in a file of its own states no time step."""


def read_commonroad(path: Path) -> Recording:
    root = read_xml(path, "commonRoad", "a CommonRoad scenario")
    if (version := root.get("commonRoadVersion", "")) not in VERSIONS:
        raise UnusableError(f"CommonRoad version {version!r:.40} is not known. Convert it to 2020a")
    return scenario_of(root)


def scenario_of(root: Element) -> Recording:
    """Return the map and the tracks in a <commonRoad>."""
    obstacles = [e for e in root if e.tag in ("obstacle", "dynamicObstacle", "staticObstacle")]
    tracks = [_track(e) for e in obstacles if _text(e, "type") not in _SURROUNDINGS]
    dt = root.attrib["timeStepSize"] if tracks else root.get("timeStepSize", _MAP_DT)
    recording = Recording(float(dt), {}, [], tracks)
    if all(len(track.steps) <= 2 for track in tracks):
        if root.find("*/occupancySet") is not None:
            recording.why_no_tracks = "it holds a set-based prediction, and no recorded tracks"
        elif tracks:
            recording.why_no_tracks = "its road users have only initial states, and no tracks"
        recording.tracks = []
    posts = {sign.get("id"): sign for sign in root.findall("trafficSign")}
    lights = {light.get("id"): light for light in root.findall("trafficLight")}
    lanelets, lanes = root.findall("lanelet"), recording.lanes
    areas = [_add_lanelet(recording, lanelet, posts, lights) for lanelet in lanelets]
    recording.edges = lines.outline(areas, VERGE)
    for lanelet in lanelets:
        for before in lanelet.findall("predecessor"):
            if (name := before.get("ref", "")) in lanes:
                lanes[name].successors.append(lanelet.attrib["id"])
    links.drop_false_links(lanes)
    links.close_gaps(lanes)
    return recording


def _text(parent: Element, path: str) -> str:
    return (parent.findtext(path) or "").strip()


def _texts(parent: Element, tag: str) -> set[str]:
    return {(element.text or "").strip() for element in parent.findall(tag)}


def _number(parent: Element, path: str) -> float:
    if not (text := _text(parent, path)):
        raise UnusableError(f"a <{parent.tag}> has no <{path}>")
    return float(numbers(text, f"a <{parent.tag}>"))


def _points(elements: list[Element]) -> Array:
    pairs = [(point.findtext("x", "nan"), point.findtext("y", "nan")) for point in elements]
    return numbers(pairs, "a <point>").reshape(-1, 2)


def _scalar(state: Element, name: str) -> float:
    """An exact value, or the middle of an interval."""
    if state.find(f"{name}/intervalStart") is None:
        return _number(state, f"{name}/exact")
    return (_number(state, f"{name}/intervalStart") + _number(state, f"{name}/intervalEnd")) / 2


def _position(state: Element) -> Array:
    """A point, or the middle of a shape."""
    for path in ("position/point", "position/*/center", "position/polygon/point"):
        if found := state.findall(path):
            middle: Array = _points(found).mean(0)
            return middle
    raise UnusableError(f"a <{state.tag}> has no position")


def _size(obstacle: Element) -> tuple[float, float] | None:
    for path in ("shape/rectangle", "shape//truckDims"):
        if (rectangle := obstacle.find(path)) is not None:
            return _number(rectangle, "length"), _number(rectangle, "width")
    if (circle := obstacle.find("shape/circle")) is not None:
        return (2 * _number(circle, "radius"),) * 2
    corners = _points(obstacle.findall("shape/polygon/point"))
    return tuple(np.ptp(corners, axis=0)) if len(corners) else None


def _heading(state: Element) -> float:
    return math.nan if state.find("orientation") is None else _scalar(state, "orientation")


def _track(obstacle: Element) -> Track:
    states = obstacle.findall("initialState") + obstacle.findall("trajectory/state")
    static = obstacle.tag == "staticObstacle" or _text(obstacle, "role") == "static"
    track = Track(
        obstacle.attrib["id"],
        _KINDS.get(_text(obstacle, "type"), k.DEBRIS if static else k.CAR),
        np.array([round(_scalar(state, "time")) for state in states]),
        np.array([_position(state) for state in states]),
        np.array([_heading(state) for state in states]),
        _size(obstacle),
        static,
    )
    if states and _text(obstacle, "shape//originXShift"):
        ahead = np.nan_to_num(np.c_[np.cos(track.headings), np.sin(track.headings)])
        track.positions -= _number(obstacle, "shape//originXShift") * ahead
    # A static obstacle may keep its place in its shape, with a state of zeros.
    own = _points(obstacle.findall("shape/*/center") or obstacle.findall("shape/polygon/point"))
    if static and states and len(own):
        track.positions += (own.min(0) + own.max(0)) / 2
        track.headings += float(_text(obstacle, "shape/rectangle/orientation") or 0)
    return track


def _references(lanelet: Element, tag: str, known: dict[str | None, Element]) -> list[Element]:
    names = dict.fromkeys(element.get("ref") for element in lanelet.iter(tag))
    return [known[name] for name in names if name in known]


def _cycle(light: Element) -> Array:
    """Its colour in each step from 0."""
    phases = light.findall("cycle/cycleElement")
    durations = [max(round(_number(phase, "duration")), 0) for phase in phases]
    if not sum(durations) or _text(light, "active") == "false":
        return np.array([k.DARK])
    if sum(durations) > MAX_LIGHT_STEPS:
        raise UnusableError(f"a light's cycle is over the limit of {MAX_LIGHT_STEPS:,} steps")
    colours = [_COLOURS.get(_text(phase, "color"), k.DARK) for phase in phases]
    offset = round(_number(light, "cycle/timeOffset")) if _text(light, "cycle/timeOffset") else 0
    return np.roll(np.repeat(np.array(colours, np.int8), durations), offset)


def _add_lanelet(
    recording: Recording,
    lanelet: Element,
    posts: dict[str | None, Element],
    lights: dict[str | None, Element],
) -> Array:
    """Return its area, or no points if it is no part of the road."""
    left, right = (_points(lanelet.findall(f"{side}Bound/point")) for side in ("left", "right"))
    if min(len(left), len(right)) < 2:
        raise UnusableError(f"lanelet {lanelet.get('id')!s:.40} has a bound of under two points")
    types = _texts(lanelet, "laneletType")
    if types & _UNPAVED:
        return left[:0]
    centre, width = lines.between(left, right)
    users = _texts(lanelet, "userOneWay") | _texts(lanelet, "userBidirectional")
    if "parking" in types:
        recording.bays += bays_along(centre, width)
    elif "car" in users or not (types & _NOT_FOR_CARS or (users and "vehicle" not in users)):
        _add_lane(recording, lanelet, Lane(centre, width), posts, lights)

    for side, bound in (("Left", left), ("Right", right)):
        beside = lanelet.find(f"adjacent{side}")
        facing = beside is not None and beside.get("drivingDir") == "opposite"
        # Most files leave the paint out, so a line between two lanes is taken as dashed.
        style = _text(lanelet, f"{side.lower()}Bound/lineMarking") or "unknown"
        shared = side == "Right" and beside is not None and not facing
        if not shared and style != "no_marking" and (beside is not None or "solid" in style):
            paint = k.YELLOW_LINE if facing else k.WHITE_LINE
            recording.markings.append(Marking(bound, paint, "solid" not in style))
    return np.vstack([left, right[::-1]])


def _add_lane(
    recording: Recording,
    lanelet: Element,
    lane: Lane,
    posts: dict[str | None, Element],
    lights: dict[str | None, Element],
) -> None:
    lane.successors = [element.attrib["ref"] for element in lanelet.findall("successor")]
    recording.lanes[lanelet.attrib["id"]] = lane
    if _text(lanelet, "speedLimit"):
        lane.limit = _number(lanelet, "speedLimit")

    ends = _points(lanelet.findall("stopLine/point"))
    place = ends.mean(0) if len(ends) else lane.centre[-1]
    line = place, lines.last_direction(lane.centre), lane.width
    for post in _references(lanelet, "trafficSignRef", posts):
        for element in post.findall("trafficSignElement"):
            sign = signs.meaning(_text(element, "trafficSignID"))
            if sign is signs.Sign.LIMIT:
                lane.limit = signs.speed(_text(element, "additionalValue"), "m/s") or lane.limit
            elif sign:
                lane.priority = signs.PRIORITIES[sign]
            if sign is signs.Sign.STOP:
                recording.signals.append(Signal(*line, np.array([k.STOP_SIGN])))
    for light in _references(lanelet, "trafficLightRef", lights):
        direction = _text(light, "direction").lower()
        turns = tuple(turn for name, turn in _TURNS.items() if name in direction)
        recording.signals.append(
            Signal(*line, _cycle(light), turns=turns or tuple(_TURNS.values()))
        )
