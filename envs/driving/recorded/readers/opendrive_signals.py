"""OpenDRIVE's lights, signs and junction priorities."""

import re
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from ...model import kinds as k
from ..limits import MAX_SIGNALS, require_at_most
from ..recording import Lane, Signal
from . import links, signs
from .opendrive_lanes import name_of
from .opendrive_road import Road
from .xml_file import number

_STOP_LINE = "294"
_NOT_FOR_CARS = ("1000002", "1000007", "1000013", "1000003", "1000004")
"""Lights for pedestrians and cyclists, and their crossings."""
_LINE_REACH, _SIGN_REACH = 25.0, 60.0
"""How far a signal may be from its stop line, and a sign from the end of its road."""


def apply_signals(
    lanes: dict[str, Lane], roads: dict[str, Road], junctions: list[Element]
) -> list[Signal]:
    """Set the lanes' priorities and posted limits, and return their lights and stop signs."""
    placed = [(road, e) for road in roads.values() for e in road.element.findall("signals/*")]
    require_at_most(len(placed), 20 * MAX_SIGNALS, "signals of any kind")
    defined = {e.get("id"): e for _, e in placed if e.tag == "signal"}
    referred = {e.get("id") for _, e in placed if e.tag == "signalReference"}
    before, stops = links.predecessors(lanes), []
    posted: dict[str, tuple[float, float]] = {}
    for road, place in placed:
        signal = defined.get(place.get("id")) if place.tag == "signalReference" else place
        if signal is None or not road.sections:
            continue
        sign, is_light = signs.meaning(signal.get("type", "")), _is_a_light(signal)
        if not (sign or is_light):
            continue
        s = float(np.clip(number(place, "s"), 0, road.length))
        is_only_a_post = place is signal and signal.get("id") in referred
        for lane, forwards in _governed(lanes, road, place, s, is_only_a_post):
            if sign is signs.Sign.LIMIT:
                _post_limit(posted, road, signal, s, forwards)
                continue
            line = _stop_line(road, s, forwards)
            name = name_of(road, road.section_at(line), lane, forwards)
            name = name if name in lanes else name_of(road, road.section_at(s), lane, forwards)
            at = shapely.LineString(lanes[name].centre).project(shapely.Point(road.points(line, 0)))
            to_end = road.length - line if forwards else line
            ends = _along_road(lanes, name) if to_end < _SIGN_REACH else [name]
            # What stands inside a junction is for those who are about to enter it.
            if road.in_junction:
                name, at = _along_road(lanes, name, before)[0], 0.0
                ends = before[name]
            if sign:
                for end in ends:
                    lanes[end].priority = signs.PRIORITIES[sign]
            if is_light or sign is signs.Sign.STOP:
                stops.append((name, at, k.STOP_SIGN if sign else k.DARK))
    for name in posted.keys() & lanes.keys():
        lanes[name].limit = lanes[name].limit or posted[name][1]
    records = [record for junction in junctions for record in junction.findall("priority")]
    ranked = ({record.get(rank) for record in records} for rank in ("high", "low"))
    high, low = ({name for name in lanes if _road_of(name) in ids} for ids in ranked)
    through = high | low
    links.give_priorities({n: lane for n, lane in lanes.items() if n not in through}, high, low)
    return links.lay_stop_lines(lanes, stops)


def _road_of(name: str) -> str:
    return name.rsplit("/", 2)[0]


def _is_a_light(signal: Element) -> bool:
    kind, name = signal.get("type", ""), signal.get("name", "")
    return (
        signal.get("dynamic", "").lower() in ("yes", "true")
        and kind not in _NOT_FOR_CARS
        and not signs.meaning(kind)
        and bool(kind.startswith("10000") or re.search("light|signal", kind + name, re.IGNORECASE))
    )


def _governed(
    lanes: dict[str, Lane], road: Road, place: Element, s: float, is_only_a_post: bool
) -> list[tuple[int, bool]]:
    """The ids and directions of the lanes that a signal or a reference is for.

    A validity that names no lane for cars is a writer's default, unless references to the signal
    say whom it is for.
    """
    index = road.section_at(s)
    there = [
        (lane, forwards)
        for lane in road.sections[index].strips
        for forwards in (True, False)
        if name_of(road, index, lane, forwards) in lanes
    ]
    facing = [way for way in there if place.get("orientation") != ("-" if way[1] else "+")]
    spans = [
        sorted((number(e, "fromLane"), number(e, "toLane"))) for e in place.findall("validity")
    ]
    valid = [way for way in there if any(low <= way[0] <= high for low, high in spans)]
    if valid:
        return [way for way in valid if way in facing] or valid
    return [] if spans and (is_only_a_post or any(map(any, spans))) else facing


def _stop_line(road: Road, s: float, forwards: bool) -> float:
    """The `s` of the painted line nearest to a signal, or else its own."""
    painted = [
        number(element, "s")
        for element in road.element.findall(f"signals/signal[@type='{_STOP_LINE}']")
        if element.get("orientation") != ("-" if forwards else "+")
    ]
    return min(
        (at for at in painted if abs(at - s) < _LINE_REACH), key=lambda at: abs(at - s), default=s
    )


def _along_road(
    lanes: dict[str, Lane], name: str, before: dict[str, list[str]] | None = None
) -> list[str]:
    """The lanes in which one leaves its road, or with `before`, in which it entered the road."""
    ends, waiting, seen = [], [name], {name}
    while waiting:
        own = waiting.pop()
        linked = before[own] if before else lanes[own].successors
        onward = [other for other in linked if _road_of(other) == _road_of(own)]
        ends += [] if onward else [own]
        waiting += [other for other in onward if other not in seen]
        seen.update(onward)
    return ends or [name]


def _post_limit(
    posted: dict[str, tuple[float, float]], road: Road, signal: Element, s: float, forwards: bool
) -> None:
    """Note a sign's distance and limit for the lanes whose middle it is the last before."""
    unit = signal.get("unit") or ("mph" if signal.get("type", "").startswith("R") else "km/h")
    if limit := signs.speed(signal.get("value", ""), unit):
        for index, section in enumerate(road.sections):
            past = (section.s.mean() - s) * (1 if forwards else -1)
            for name in (name_of(road, index, lane, forwards) for lane in section.strips):
                if 0 <= past < posted.get(name, (np.inf,))[0]:
                    posted[name] = past, limit
