"""An OpenDRIVE map, of the versions 1.4 to 1.8."""

from itertools import groupby
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from simgym.utils.arrays import Array

from ...model import kinds as k
from ...model.scene import DT
from .. import lines
from ..limits import MAX_METRES, check_extent, require_at_most
from ..recording import Marking, Recording
from . import links, paving
from .opendrive_lanes import FOR_CARS, lanes_of, link, runs_forwards
from .opendrive_road import Road, Section, Strip
from .opendrive_signals import apply_signals
from .xml_file import number, read_xml

_PAVED = (
    *FOR_CARS,
    *("shoulder", "border", "stop", "parking", "biking", "restricted", "roadworks", "tram"),
    *("bus", "taxi", "hov", "shared"),
)
_RAISED = ("median", "sidewalk", "walking", "curb")
_BAY_LENGTH, _MOST_BAYS = 5.0, 50_000


def read_opendrive(path: Path) -> Recording:
    root = read_xml(path, "OpenDRIVE", "an OpenDRIVE map")
    elements, junctions = root.findall("road"), root.findall("junction")
    require_at_most(sum(map(_metres, elements)), 4 * MAX_METRES, "metres of lanes of any type")
    roads = {road.id: road for road in map(Road, elements)}
    lanes = {name: lane for road in roads.values() for name, lane in lanes_of(road).items()}
    check_extent([lane.centre for lane in lanes.values()])
    link(lanes, roads, junctions)
    recording = Recording(DT, lanes, [], [], signals=apply_signals(lanes, roads, junctions))
    links.drop_stubs(lanes)
    links.close_gaps(lanes)

    areas, kerbs = [], []
    for road in roads.values():
        for section in road.sections:
            # Towns have roads that are only scenery, with shoulders and no lanes between them.
            if not (
                road.in_junction or any(s.kind in FOR_CARS for n, s in section.strips.items() if n)
            ):
                continue
            areas += _paved(road, section)
            for name, strip in section.strips.items():
                recording.markings += _markings(road, section, strip)
                if name and strip.kind in _RAISED and strip.width.max() > 0.1:
                    kerbs.append(road.points(section.s, strip.middle))
                if name and strip.kind == "parking" and not road.in_junction:
                    order = 1 if runs_forwards(road, name) else -1
                    centre = road.points(section.s, strip.middle)[::order]
                    recording.bays += paving.bays_along(centre, strip.width[::order])
        for space in road.element.findall("objects/object[@type='parkingSpace']"):
            bays = _spaces(road, space, _MOST_BAYS - len(recording.bays))
            areas += [paving.bay_area(bay, _BAY_LENGTH) for bay in bays]
            recording.bays += bays
    recording.edges = paving.edges_round(areas, kerbs)
    return recording


def _metres(road: Element) -> float:
    """As much as sampling a road's lanes could take."""
    pieces = road.findall("planView/geometry")
    lengths = [abs(number(piece, "length")) for piece in pieces]
    length = max([sum(lengths), *(number(piece, "s") for piece in pieces)])
    sections = road.findall("lanes/laneSection")
    return length * max([1, *(len(section.findall("*/lane")) for section in sections)])


def _paved(road: Road, section: Section) -> list[Array]:
    """An area for each run of paved lanes side by side, so that a taper leaves no notch."""
    strips = [(n, strip) for n, strip in section.strips.items() if n and strip.width.max() > 0.01]
    typed = [name for name, strip in strips if strip.kind in _PAVED]

    def is_paved(pair: tuple[int, Strip]) -> bool:
        """Writers leave the type out for a junction's shoulders, and for gaps between lanes."""
        name, strip = pair
        side = [abs(other) for other in typed if other * name > 0]
        between = bool(side) and min(side) < abs(name) < max(side)
        return name in typed or (
            strip.kind == "none" and (between or (road.in_junction and bool(side)))
        )

    areas = []
    for paved, run in groupby(strips, is_paved):
        borders = np.array([t for _, strip in run for t in (strip.inner, strip.outer)])
        if paved:
            right, left = (
                lines.simplified(road.points(section.s, t), links.TOLERANCE / 2)
                for t in (borders.min(0), borders.max(0))
            )
            areas.append(np.vstack([left, right[::-1]]))
    return areas


def _markings(road: Road, section: Section, strip: Strip) -> list[Marking]:
    """A lane's marks lie on its outer border."""
    marks = sorted(strip.element.findall("roadMark"), key=lambda mark: number(mark, "sOffset", 0))
    cuts = [*(strip.origin + number(mark, "sOffset", 0) for mark in marks), np.inf]
    markings = []
    for index, mark in enumerate(marks):
        style = mark.get("type", "").lower()
        start, end = max(cuts[index], section.s[0]), min(cuts[index + 1], section.s[-1])
        if end - start > 0.1 and any(word in style for word in ("solid", "broken", "botts")):
            s = np.unique(section.s.clip(start, end))
            line = road.points(s, np.interp(s, section.s, strip.outer))
            paint = k.YELLOW_LINE if mark.get("color") in ("yellow", "orange") else k.WHITE_LINE
            markings.append(
                Marking(lines.simplified(line, links.TOLERANCE), paint, "solid" not in style)
            )
    return markings


def _spaces(road: Road, space: Element, most: int) -> list[paving.Bay]:
    """The bays of an object, which may repeat along the road."""
    s, t = np.array([number(space, "s")]), np.array([number(space, "t")])
    repeat = space.find("repeat")
    if repeat is not None and (pitch := number(repeat, "distance", 0)) > 0:
        count = 1 + int(abs(number(repeat, "length", 0)) / pitch)
        require_at_most(count + _MOST_BAYS - most, _MOST_BAYS, "parking spaces")
        s = number(repeat, "s", s[0]) + pitch * np.arange(count)
        t = np.linspace(number(repeat, "tStart", t[0]), number(repeat, "tEnd", t[0]), count)
    across = number(space, "width", 0) > number(space, "length", 0)
    headings = road.heading(s) + number(space, "hdg", 0) + across * np.pi / 2
    return [(x, y, heading) for x, y, heading in np.c_[road.points(s, t), headings].tolist()]
