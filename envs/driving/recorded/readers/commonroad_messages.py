"""Decoding CommonRoad's protobuf messages into the elements that its XML has for the same things.

The numbers are those of commonroad-io: 2024.3 for the format of one file, and 2026.1 for that of a
map, a dynamic and a scenario file. That package pins a protobuf too old for ONNX and TensorBoard.
"""

from functools import cache
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from ..limits import require_at_most
from ..recording import UnusableError

_MAX_VALUES = 4_000_000
"""About as many as the largest XML file has."""
_SIGNS = {16: "205", 17: "206", 57: "274", 58: "274.1", 70: "301", 71: "306", 241: "R1-3"}
_WORDS = {
    "marking": "dashed solid solid_solid dashed_dashed solid_dashed dashed_solid curb lowered_curb "
    "broad_dashed broad_solid unknown no_marking",
    "way": "same opposite",
    "use": "urban country highway driveWay mainCarriageWay accessRamp exitRamp shoulder busLane "
    "busStop bicycleLane sidewalk crosswalk interstate intersection border parking restricted "
    "restricted_area",
    "user": "vehicle car truck bus priorityVehicle motorcycle bicycle pedestrian train taxi",
    "obstacle": "unknown car truck bus bicycle pedestrian priorityVehicle parkedVehicle "
    "constructionZone train roadBoundary motorcycle taxi building pillar median_strip",
    "colour": "red redYellow green yellow inactive",
    "turns": "right straight left leftStraight straightRight leftRight all",
    "bool": "false true",
}
_ENUMS = {name: dict(enumerate(words.split())) for name, words in _WORDS.items()} | {
    "sign": _SIGNS,
    "spanish": {0: "r1", 1: "r2", 7: "r301"},
    "foreign": {0: "274"},  # The other countries' lists begin with their speed limit.
}
_OBSTACLE = "1 @id int, 2 type obstacle, 4 initialState State"
_MOVING = f"{_OBSTACLE}, 5 . Prediction, 6 occupancySet Nothing"
_MESSAGES = {
    "OneFile": "1 . OldHead, 4 lanelet OldLanelet, 5 trafficSign OldSign, 6 trafficLight OldLight, "
    "8 staticObstacle OldStatic, 9 dynamicObstacle OldMoving",
    "OldHead": "7 @timeStepSize double",
    "OldLanelet": "1 @id int, 2 leftBound OldBound, 3 rightBound OldBound, 4 predecessor ref, "
    "5 successor ref, 6 adjacentLeft/@ref int, 7 adjacentRight/@ref int, "
    "8 adjacentLeft/@drivingDir way, 9 adjacentRight/@drivingDir way, 10 stopLine OldStopLine, "
    "11 laneletType use, 12 userOneWay user, 13 userBidirectional user, 14 trafficSignRef ref, "
    "15 trafficLightRef ref",
    "OldBound": "1 point Point, 2 lineMarking marking",
    "OldStopLine": "1 point Point, 3 trafficSignRef ref, 4 trafficLightRef ref",
    "OldSign": "1 @id int, 2 trafficSignElement OldSignElement",
    "OldSignElement": "1 trafficSignID sign, 2 trafficSignID sign, 5 trafficSignID spanish, "
    + "".join(f"{number} trafficSignID foreign, " for number in (3, 4, *range(7, 15)))
    + "15 additionalValue string",
    "OldLight": "1 @id int, 2 cycle/cycleElement Phase, 4 cycle/timeOffset int, 5 direction turns, "
    "6 active bool",
    "Map": "3 lanelet Lanelet, 4 stopLine StopLine, 5 bound Bound, 7 trafficSign Sign, "
    "8 trafficLight Light",
    "Lanelet": "1 @id int, 2 leftBound ref, 3 rightBound ref, 4 leftBound/@reverse bool, "
    "5 rightBound/@reverse bool, 6 predecessor ref, 7 successor ref, 8 adjacentLeft/@ref int, "
    "9 adjacentRight/@ref int, 10 adjacentLeft/@drivingDir way, 11 adjacentRight/@drivingDir way, "
    "12 stopLine ref, 13 laneletType use, 14 userOneWay user, 15 userBidirectional user, "
    "16 trafficSignRef ref, 17 trafficLightRef ref",
    "Bound": "1 @id int, 2 point Point, 3 lineMarking marking",
    "StopLine": "1 @id int, 2 point Point, 3 point Point",
    "Sign": "1 @id int, 2 trafficSignElement SignElement",
    "SignElement": "1 trafficSignID sign, 2 additionalValue string",
    "Light": "1 @id int, 4 direction turns",
    "Dynamic": "1 . Head, 3 trafficLight Cycle, 4 trafficSign Sign, 5 staticObstacle Static, "
    "6 dynamicObstacle Moving",
    "Head": "3 @timeStepSize double",
    "Cycle": "1 @id int, 2 cycle/cycleElement Phase, 4 cycle/timeOffset int, 6 active bool",
    "Phase": "1 duration int, 2 color colour",
    "OldStatic": f"{_OBSTACLE}, 3 shape Area",
    "OldMoving": f"{_MOVING}, 3 shape Area",
    "Static": f"{_OBSTACLE}, 3 shape Shape",
    "Moving": f"{_MOVING}, 3 shape Shape",
    "Prediction": "1 trajectory Trajectory",
    "Trajectory": "2 state State",
    "State": "1 position/point Point, 2 position Area, 3 orientation Real, 39 time Whole",
    "Real": "1 exact double, 2 . RealInterval",
    "RealInterval": "1 intervalStart double, 2 intervalEnd double",
    "Whole": "1 exact int, 2 . WholeInterval",
    "WholeInterval": "1 intervalStart int, 2 intervalEnd int",
    "Area": "1 rectangle Rectangle, 2 circle Circle, 3 polygon Polygon, 4 . Areas",
    "Areas": "1 . Area",
    "Shape": "1 rectangle Rectangle, 2 circle Circle, 3 polygon Polygon, 4 truckShape Truck, "
    "5 . Tractor",
    "Tractor": "1 truckShape Truck",
    "Truck": "1 truckDims Size, 2 originXShift double",
    "Size": "1 length double, 2 width double",
    "Rectangle": "1 length double, 2 width double, 3 center Point, 4 orientation double",
    "Circle": "1 radius double, 2 center Point",
    "Polygon": "1 point Point",
    "Point": "1 x double, 2 y double",
    "Nothing": "",
    # These tell the kinds of file apart. A field of another wire type than is expected is skipped.
    "AnyFile": "1 . AnyHead, 3 . bytes, 4 . bytes",
    "AnyHead": "1 . bytes, 3 . double, 7 . double",
    "ScenarioId": "2 . MapId",
    "MapId": "1 . string, 2 . string, 3 . int",
}
"""Each field's number, its path in the XML, and its type. At the path `.`, a message's fields go
into its parent."""
_FIELDS = {
    name: {int(n): (path, kind) for n, path, kind in map(str.split, filter(None, text.split(",")))}
    for name, text in _MESSAGES.items()
}


@cache
def _classes() -> dict[str, Any]:
    """Fields are declared as repeated, which reads a single value too."""
    file = descriptor_pb2.FileDescriptorProto(name="commonroad.proto")
    for name, fields in _FIELDS.items():
        message = file.message_type.add(name=name)
        for number, (_, kind) in fields.items():
            # A repeated number would take another kind of file's message for a packed list.
            label = "LABEL_OPTIONAL" if name == "AnyHead" else "LABEL_REPEATED"
            field = message.field.add(name=f"f{number}", number=number, label=label)
            if kind in _FIELDS:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                kinds = {"double": field.TYPE_DOUBLE, "bytes": field.TYPE_BYTES}
                field.type = (kinds | {"string": field.TYPE_BYTES}).get(kind, field.TYPE_INT64)
    return dict(message_factory.GetMessages([file]))


def parse(name: str, data: bytes) -> Any:
    """Return a message, whose field `n` is the list `fn`."""
    try:
        return _classes()[name].FromString(data)
    except DecodeError:
        raise UnusableError(
            "it is cut short, damaged or not a CommonRoad file. Copy it again"
        ) from None


def decode(name: str, data: bytes) -> Element:
    """Return the <commonRoad> that holds what a file's message does."""
    root = Element("commonRoad")
    _fill(root, name, parse(name, data), 0)
    return root


def _fill(parent: Element, name: str, message: Any, count: int) -> int:
    """Return how many values have been decoded, which was `count` before."""
    for field, values in message.ListFields():
        count += len(values)
        require_at_most(count, _MAX_VALUES, "values or more")
        path, kind = _FIELDS[name][field.number]
        within, _, tag = path.rpartition("/")
        holder = parent.find(within) if within else parent
        holder = SubElement(parent, within) if holder is None else holder
        for value in values:
            if kind in _FIELDS:
                count = _fill(holder if tag == "." else SubElement(holder, tag), kind, value, count)
            elif kind == "ref":
                SubElement(holder, tag, ref=str(value))
            elif tag.startswith("@"):
                holder.set(tag[1:], _text(kind, value))
            else:
                SubElement(holder, tag).text = _text(kind, value)
    return count


def _text(kind: str, value: Any) -> str:
    if kind in _ENUMS:
        return _ENUMS[kind].get(value, "unknown")
    return str(value, errors="replace") if kind == "string" else str(value)
