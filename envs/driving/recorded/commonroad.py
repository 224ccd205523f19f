"""CommonRoad XML, in the versions 2018b and 2020a."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from simgym.files import decode, read_bytes
from simgym.utils.arrays import Array

from ..model import kinds as k
from . import lines
from .recording import (
    MAX_BYTES,
    MAX_LIGHT_STEPS,
    Lane,
    Marking,
    Recording,
    Signal,
    Track,
    UnusableError,
    numbers,
)

VERSIONS = ("2018b", "2020a")
_KINDS = {
    **{"truck": k.TRUCK, "bus": k.BUS, "train": k.BUS, "priorityVehicle": k.AMBULANCE},
    **{"motorcycle": k.MOTORCYCLE, "bicycle": k.CYCLIST, "pedestrian": k.PEDESTRIAN},
    **{"constructionZone": k.BARRIER, "car": k.CAR, "taxi": k.CAR, "parkedVehicle": k.CAR},
}
_SURROUNDINGS = ("roadBoundary", "building", "median_strip")
_COLOURS = {"green": k.GREEN, "yellow": k.YELLOW, "red": k.RED, "redYellow": k.RED}
_TURNS = {"straight": k.STRAIGHT, "left": k.LEFT, "right": k.RIGHT}
_LIMIT_SIGNS, _STOP_SIGNS = ("R2-1", "274", "r301"), ("R1-1", "206", "r2")
_VERGE = 0.4
"""Lanelets end at their paint, and the road a little beyond it."""


def read_commonroad(path: Path) -> Recording:
    root = _parse(decode(read_bytes(path, MAX_BYTES)))
    if root.tag != "commonRoad":
        raise UnusableError(f"this is XML of <{root.tag:.40}>, and not a CommonRoad scenario")
    if (version := root.get("commonRoadVersion", "")) not in VERSIONS:
        raise UnusableError(
            f"CommonRoad version {version!r:.40} is not known. "
            f"Convert it to {' or '.join(VERSIONS)}"
        )
    obstacles = [e for e in root if e.tag in ("obstacle", "dynamicObstacle", "staticObstacle")]
    tracks = [_track(e) for e in obstacles if _text(e, "type") not in _SURROUNDINGS]
    recording = Recording(float(root.attrib["timeStepSize"]), {}, [], tracks)
    if all(len(track.steps) <= 2 for track in tracks):
        if root.find("*/occupancySet") is not None:
            recording.why_no_tracks = "it holds a set-based prediction, and no recorded tracks"
        elif tracks:
            recording.why_no_tracks = "its road users have only initial states, and no tracks"
        recording.tracks = []
    signs = {sign.get("id"): sign for sign in root.findall("trafficSign")}
    lights = {light.get("id"): light for light in root.findall("trafficLight")}
    areas = [_add_lanelet(recording, lanelet, signs, lights) for lanelet in root.findall("lanelet")]
    recording.edges = lines.outline(areas, _VERGE)
    return recording


def _parse(text: str) -> Element:
    if "<!ENTITY" in text:
        raise UnusableError("it declares XML entities, which could expand without bound")
    try:
        return fromstring(text.strip())
    except ParseError as error:
        raise UnusableError(f"the XML is cut short or damaged ({error}). Copy it again") from None


def _text(parent: Element, path: str) -> str:
    return (parent.findtext(path) or "").strip()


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
    if (rectangle := obstacle.find("shape/rectangle")) is not None:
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
    signs: dict[str | None, Element],
    lights: dict[str | None, Element],
) -> Array:
    """Return its area, or no points if it is not for vehicles."""
    left, right = (_points(lanelet.findall(f"{side}Bound/point")) for side in ("left", "right"))
    if min(len(left), len(right)) < 2:
        raise UnusableError(f"lanelet {lanelet.get('id')!s:.40} has a bound of under two points")
    if _text(lanelet, "laneletType") in ("sidewalk", "crosswalk"):
        return left[:0]
    centre, width = lines.between(left, right)
    lane = Lane(centre, width, [element.attrib["ref"] for element in lanelet.findall("successor")])
    recording.lanes[lanelet.attrib["id"]] = lane
    if _text(lanelet, "speedLimit"):
        lane.limit = _number(lanelet, "speedLimit")

    ends = _points(lanelet.findall("stopLine/point"))
    line = ends.mean(0) if len(ends) else centre[-1], lines.last_direction(centre), width
    for sign in _references(lanelet, "trafficSignRef", signs):
        for element in sign.findall("trafficSignElement"):
            name = _text(element, "trafficSignID")
            if name in _LIMIT_SIGNS and _text(element, "additionalValue"):
                lane.limit = _number(element, "additionalValue")
            elif name in _STOP_SIGNS:
                recording.signals.append(Signal(*line, np.array([k.STOP_SIGN])))
    for light in _references(lanelet, "trafficLightRef", lights):
        direction = _text(light, "direction").lower()
        turns = tuple(turn for name, turn in _TURNS.items() if name in direction)
        recording.signals.append(
            Signal(*line, _cycle(light), turns=turns or tuple(_TURNS.values()))
        )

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
