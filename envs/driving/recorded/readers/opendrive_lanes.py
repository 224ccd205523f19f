"""The lanes for cars on OpenDRIVE roads, and how they follow each other."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from simgym.utils.arrays import Array

from .. import lines
from ..recording import Lane
from . import links, signs
from .opendrive_road import Road, Section, Strip
from .xml_file import number

FOR_CARS = (
    *("driving", "entry", "exit", "onramp", "offramp", "connectingramp", "sliplane"),
    *("mwyentry", "mwyexit", "bidirectional"),
)
_NARROWEST, _FULL_WIDTH, _NO_WIDTH = 2.0, 3.0, 0.1

_End = tuple[Road, int, int, bool]
"""A road, a section, a lane's id, and whether this is the lane's end of higher `s`."""


def name_of(road: Road, section: int, lane: int, forwards: bool) -> str:
    """Return the name of a lane that is driven towards higher `s`, or else against it."""
    return f"{road.id}/{section}/{lane}{'+' if forwards else '-'}"


def runs_forwards(road: Road, lane: int) -> bool:
    """Return whether the traffic on a lane's side of the road goes towards higher `s`."""
    return (lane > 0) == road.keeps_left


def lanes_of(road: Road) -> dict[str, Lane]:
    """Return a road's lanes for cars, as yet without successors."""
    lanes = {}
    for index, section in enumerate(road.sections):
        driven = {name: strip for name, strip in section.strips.items() if name and _is_open(strip)}
        # Between other lanes, one for both directions is only for turning off the road.
        one_way = {name: strip for name, strip in driven.items() if not _is_two_way(strip)}
        for name, strip in (one_way or driven).items():
            if one_way:
                against = strip.element.get("direction") == "reversed"
                ways = {runs_forwards(road, name) != against: _course(name, one_way)}
            else:
                aside = links.keeping_aside(strip.width) * (1 if road.keeps_left else -1)
                width = float(np.median(strip.width - 2 * np.abs(aside)))
                ways = {True: (strip.middle + aside, width), False: (strip.middle - aside, width)}
            for forwards, (t, width) in ways.items():
                centre = lines.simplified(road.points(section.s, t), links.TOLERANCE)
                lanes[name_of(road, index, name, forwards)] = Lane(
                    centre if forwards else centre[::-1], width, limit=_limit(road, section, strip)
                )
    return lanes


def _is_two_way(strip: Strip) -> bool:
    return strip.kind == "bidirectional" or strip.element.get("direction") == "both"


def _is_open(strip: Strip) -> bool:
    users: dict[str | None, set[str | None]] = {"allow": set(), "deny": set()}
    for access in strip.element.findall("access"):
        named = {access.get("restriction"), *(each.get("type") for each in access)}
        users.setdefault(access.get("rule"), set()).update(named - {None, "none"})
    cars = {"passengerCar", "simulator", "autonomousTraffic", "throughTraffic"}
    barred = "passengerCar" in users["deny"] or (users["allow"] and not users["allow"] & cars)
    return strip.kind in FOR_CARS and not barred and bool(strip.width.max() > _NO_WIDTH)


def _course(name: int, driven: dict[int, Strip]) -> tuple[Array, float]:
    """A lane's `t` and width. Where it tapers, its traffic moves over to the lane beside it."""
    strip = driven[name]
    narrowest = strip.width.argmin()
    if strip.width[narrowest] < _NARROWEST and np.ptp(strip.width) > _NO_WIDTH:
        beside = [
            (abs(other.middle - strip.middle)[narrowest], abs(key), key)
            for key, other in driven.items()
            if key * name > 0 and other.width[narrowest] >= _NARROWEST
        ]
        if beside and min(beside)[0] < 2 * _NARROWEST:
            full = max(strip.width.max(), _FULL_WIDTH)
            shift = (1 - strip.width / full) * (driven[min(beside)[2]].middle - strip.middle)
            return strip.middle + shift, float(full)
    return strip.middle, float(np.median(strip.width))


def _limit(road: Road, section: Section, strip: Strip) -> float | None:
    """The lane's own limit at its middle, or else the road's."""
    middle = section.s.mean()
    own = [
        e
        for e in strip.element.findall("speed")
        if strip.origin + number(e, "sOffset", 0) <= middle
    ]
    types = [e for e in road.element.findall("type") if number(e, "s", 0) <= middle]
    records = own or (types[-1].findall("speed") if types else [])
    return (
        signs.speed(records[-1].get("max", ""), records[-1].get("unit", "m/s")) if records else None
    )


def link(lanes: dict[str, Lane], roads: dict[str, Road], junctions: list[Element]) -> None:
    """Give the lanes their successors. A file says which ends touch, whichever way cars go."""
    pairs = [pair for road in roads.values() for pair in _along_roads(road, roads)]
    pairs += [pair for junction in junctions for pair in _through(junction, roads)]
    for pair in pairs:
        for leaving, (road, section, entered, at_end) in (pair, pair[::-1]):
            if lane := lanes.get(name_of(*leaving)):
                lane.successors.append(name_of(road, section, entered, not at_end))
    links.drop_false_links(lanes)
    links.link_loose_ends(lanes)


def _end(road: Road, lane: float, at_end: bool) -> _End:
    return road, len(road.sections) - 1 if at_end else 0, int(lane), at_end


def _along_roads(road: Road, roads: dict[str, Road]) -> Iterator[tuple[_End, _End]]:
    for tag, at_end in (("predecessor", False), ("successor", True)):
        joined = road.element.find(f"link/{tag}")
        for index, section in enumerate(road.sections):
            beyond = index + (1 if at_end else -1)
            for name, strip in section.strips.items():
                for to in (number(e, "id", 0) for e in strip.element.findall(f"link/{tag}")):
                    own = road, index, name, at_end
                    if beyond in range(len(road.sections)):
                        yield own, (road, beyond, int(to), not at_end)
                    elif (
                        joined is not None
                        and joined.get("elementType") != "junction"
                        and (other := roads.get(joined.get("elementId", "")))
                    ):
                        contact = joined.get("contactPoint", "start" if at_end else "end")
                        yield own, _end(other, to, contact == "end")


def _through(junction: Element, roads: dict[str, Road]) -> Iterator[tuple[_End, _End]]:
    for connection in junction.findall("connection"):
        road = roads.get(connection.get("incomingRoad", ""))
        other = roads.get(connection.get("connectingRoad") or connection.get("linkedRoad", ""))
        if road and other:
            contact = connection.get("contactPoint") == "end"
            ends = road.points(np.array([0, road.length]), 0.0)
            gaps = np.hypot(*(ends - other.points(other.length * contact, 0.0)).T)
            named = [
                e.tag == "successor"
                for e in road.element.findall("link/*[@elementType='junction']")
                if e.get("elementId") == junction.get("id")
            ]
            at_end = named[0] if len(named) == 1 else bool(gaps[1] < gaps[0])
            for pair in connection.findall("laneLink"):
                yield (
                    _end(road, number(pair, "from"), at_end),
                    _end(other, number(pair, "to"), contact),
                )
