"""The kinds of map, each drawn afresh from a seed."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from simgym.utils.arrays import Array

from ..recorded.recording import Recording
from .junctions import ALL_WAY, LIGHTS, TWO_WAY, UNSIGNED, connect
from .roads import STEP, Section, Site, bay_depth, beside, cut, ease

_ORIGIN = np.zeros(2)


def _points(numbers: Array) -> Array:
    return np.stack([numbers.real, numbers.imag], -1)


def _axis(rng: Generator, start: Array, heading: float, length: float, sway: float) -> Array:
    """Return a line that runs straight for 40 m, and then may bend by about `sway` radians."""
    share = ((np.arange(0, length, STEP) - 40) / (length - 40)).clip(0)
    bend, wave = rng.uniform(-sway, sway, 2) * (rng.random() < 0.7)
    headings = heading + bend * share + wave * np.sin(np.pi * share) ** 2 / 3
    line: Array = start + _points(np.cumsum([0, *(STEP * np.exp(1j * headings))]))
    return line


def _boulevard(site: Site) -> None:
    rng = site.rng
    control = int(rng.choice([LIGHTS, ALL_WAY, TWO_WAY], p=[0.6, 0.2, 0.2]))
    major = int(rng.integers(1, {LIGHTS: 5, ALL_WAY: 3, TWO_WAY: 4}[control]))
    major = max(major, int(rng.integers(1, 4))) if control == LIGHTS else major
    counts = major, int(rng.integers(1, 1 + min(major, 4 if control == LIGHTS else 2)))
    sections = []
    for index, count in enumerate(counts):
        width, limit = rng.uniform(3.1, 3.8), rng.uniform(9, 13) + 2 * count
        pocket = bool(rng.random() < (0.3 if count == 1 else 0.7))
        median = rng.uniform(1.6, 3.5) * (pocket or rng.random() < 0.3) + width * pocket
        shoulder = rng.choice([0.3, 0.6, 1.6])
        section = Section(count, width, limit, median, shoulder, minor=index > 0, pocket=pocket)
        sections.append(section)
    side = rng.uniform(65, 115)
    headings = [0, side, 180 + rng.uniform(-12, 12), side + 180 + rng.uniform(-12, 12)]
    arms = sections * 2
    if rng.random() < 0.3:
        # With no fourth arm, the first has no left turn.
        arms = [replace(arms[0], pocket=False), *arms[1:3]]
    roads = [
        (_axis(rng, _ORIGIN, np.radians(heading), rng.uniform(120, 150), 0.45), section)
        for heading, section in zip(headings, arms, strict=False)
    ]
    crosswalks = rng.random() < (0.9 if control == LIGHTS else 0.5)
    connect(site, roads, [(_ORIGIN, control)], rng.uniform(5, 9), crosswalks)


def _street(rng: Generator, minor: bool) -> Section:
    street = Section(1, rng.uniform(2.9, 3.6), rng.uniform(8, 13.5), minor=minor)
    street = replace(street, painted=rng.random() < (0.25 if minor else 0.6))
    if minor and rng.random() < 0.2:
        return street
    parking = [(1,), (-1,), (1, -1), (1, -1)][rng.integers(4)]
    return replace(street, shoulder=bay_depth(0), parking=parking, driveways=rng.uniform(0, 0.35))


def _suburb(site: Site) -> None:
    rng = site.rng
    stations = np.cumsum([0, *rng.uniform(60, 110, rng.integers(3, 5))])
    axis, street = _axis(rng, _ORIGIN, 0, stations[-1], 0.4), _street(rng, False)
    roads = [(cut(axis, a, b), street) for a, b in pairwise(stations)]
    controls, skew = [], rng.uniform(-0.25, 0.25)
    for block, _ in roads[1:]:
        controls.append((block[0], int(rng.choice([ALL_WAY, TWO_WAY, UNSIGNED]))))
        heading = np.angle(complex(*(block[1] - block[0]))) + skew + rng.uniform(-0.06, 0.06)
        section = _street(rng, True)
        for side in [(1,), (-1,), (1, -1), (1, -1)][rng.integers(4)]:
            branch = _axis(rng, block[0], heading + side * np.pi / 2, rng.uniform(60, 85), 0.2)
            roads.append((branch, section))
    connect(site, roads, controls, rng.uniform(4.5, 6), rng.random() < 0.25)


def _car_park(site: Site) -> None:
    """Aisles run along y between cross aisles. The outer ones are two-way, so no lane ends."""
    rng = site.rng
    limit, angle = rng.uniform(4, 7), np.radians(rng.choice([90, 90, 60, 45]))
    cross = Section(1, rng.uniform(3, 3.75), limit, painted=False)
    two_way = replace(cross, minor=True, parking=(1, -1), bay_angle=angle)
    one_way = replace(two_way, width=rng.uniform(3.7, 5.5), one_way=True)
    inner = one_way if rng.random() < (0.9 if angle < 1.5 else 0.25) else two_way
    aisles = [two_way, *[inner] * int(rng.integers(1, 4)), two_way]
    rows = 2 * bay_depth(angle) + rng.choice([1.0, rng.uniform(1.5, 3)])
    xs = np.cumsum([0, *(a.outer + rows + b.outer for a, b in pairwise(aisles))])
    ys = np.cumsum([0, *rng.uniform(40, 75, rng.integers(1, 3))])
    roads = [(np.array([(a, y), (b, y)]), cross) for y in ys for a, b in pairwise(xs)]
    for index, (x, aisle) in enumerate(zip(xs, aisles, strict=True)):
        roads += [(np.array([(x, a), (x, b)])[:: (-1) ** index], aisle) for a, b in pairwise(ys)]
    gate = np.array([rng.choice(xs), -rng.uniform(28, 45)])
    roads.append((np.array([gate, (gate[0], 0)]), replace(cross, minor=True, painted=True)))
    street = Section(int(rng.integers(1, 3)), rng.uniform(3.2, 3.7), rng.uniform(11, 16))
    roads += [(_axis(rng, gate, way, rng.uniform(70, 100), 0.15), street) for way in (0, np.pi)]
    connect(site, roads, [(gate, int(rng.choice([TWO_WAY, UNSIGNED])))], 4.3)


def _motorway(site: Site) -> None:
    rng = site.rng
    axis = _axis(rng, _ORIGIN, 0, rng.uniform(500, 700), 0.6)
    count, width, limit = int(rng.integers(2, 7)), rng.uniform(3.4, 3.8), rng.uniform(20, 31)
    section = Section(count, width, limit, rng.uniform(2, 12), rng.uniform(0.8, 2.6))
    onward, back, _ = site.road(axis, section)
    for line, name in ((axis, onward[-1]), (axis[::-1], back[-1])):
        site.pave(line[-2:], -section.kerb, section.kerb)
        if rng.random() < 0.5:
            _slip_road(site, line, section, name)
        else:
            site.paint(beside(line, section.outer))


def _slip_road(site: Site, axis: Array, section: Section, name: str) -> None:
    """It is laid as an exit from the lane `name`, and turned round if it merges."""
    rng, width = site.rng, section.width
    way, taper, alongside, away = int(rng.choice([1, -1])), 30, int(rng.integers(10, 45)), 55
    steps = np.arange(taper + alongside + away)
    fork = int(rng.integers(80, len(axis) - len(steps) - 5))
    offsets = section.outer + width * (ease(steps / taper) - 0.5)
    offsets += rng.uniform(12, 28) * ((steps - taper - alongside).clip(0) / away) ** 2
    centre = beside(axis[::way][fork - 1 : fork + len(steps)], way * offsets[[0, *steps]])[1:]
    point = fork if way > 0 else len(axis) - 1 - fork
    centre[0] = site.map.lanes[name].centre[point]
    rest = site.split(name, point)
    near, far = centre[: taper + 1][::way], centre[taper:][::way]
    if way > 0:
        site.map.lanes[name].successors.append(site.lane(near, section, site.lane(far, section)))
    else:
        site.lane(far, section, site.lane(near, section, rest, priority=-1), priority=-1)
        site.map.lanes[name].priority = 1
    site.pave(centre, *sorted([-way * (width / 2 + 0.6), way * (width / 2 + section.shoulder)]))
    edge, gore = beside(axis, section.outer)[::way], fork + taper + alongside
    site.paint(edge[fork + taper : gore + 1], dashed=True)
    site.paint(edge[gore:])
    site.paint(np.vstack([edge[:fork], beside(centre, way * width / 2)]))
    site.paint(beside(centre, -way * width / 2)[taper + alongside :])


def _roundabout(site: Site) -> None:
    """Each way in or out is an arc that touches both its arm's lane and the ring."""
    rng = site.rng
    radius = rng.uniform(9, 25)
    count = int(rng.integers(3, 6 if radius > 15 else 5))
    median = rng.uniform(1.6, 2.6) * (radius > 12 and rng.random() < 0.8)
    arm = Section(1, rng.uniform(3.3, 4), rng.uniform(9, 15), median, 0.5)
    ring = Section(1, rng.uniform(4.5, 5.5), min(np.sqrt(3 * radius), 9), one_way=True)
    bend, offset = 3 + radius * rng.uniform(0.4, 0.5), arm.outer - arm.width / 2
    half = np.arcsin((offset + bend) / (radius + bend))
    mouth, t = (radius + bend) * np.cos(half), np.linspace(0, 1, 25)
    arc = mouth + 1j * (offset + bend - bend * np.exp(-1j * (np.pi / 2 - half) * t))
    play = min(np.pi / count - half - 1 / radius, 0.3)
    headings = 2 * np.pi * np.arange(count) / count + rng.uniform(-play, play, count)
    angles = np.add.outer(headings, [-half, half]).ravel()
    circle = [
        site.lane(_points(radius * np.exp(1j * (a + (b - a) * t))), ring, priority=1)
        for a, b in pairwise([*angles, angles[0] + 2 * np.pi])
    ]
    for index, name in enumerate(circle):
        site.map.lanes[circle[index - 1]].successors.append(name)
    for index, heading in enumerate(headings):
        way = np.exp(1j * heading)
        axis = _axis(rng, _points(mouth * way), heading, rng.uniform(70, 100), 0.4)
        (leaving,), _, (entering,) = site.road(axis, arm)
        site.pave(axis[-2:], -arm.kerb, arm.kerb)
        into, out = _points(arc * way), _points(arc[::-1].conj() * way)
        lane = site.map.lanes[entering]
        lane.priority = -1
        lane.successors.append(site.lane(into, ring, circle[2 * index + 1], priority=-1))
        site.map.lanes[circle[2 * index - 1]].successors.append(site.lane(out, ring, leaving))
        flare = arm.width / 2 + arm.shoulder
        site.paved.append(np.vstack([beside(into, flare), beside(out, flare)]))
        site.paint(np.array([beside(into, side * arm.width / 2)[0] for side in (-1, 1)]))
    rim = _points(np.exp(2j * np.pi * np.arange(48) / 48))
    site.paved.append(rim * (radius + ring.kerb))
    site.islands.append(rim * (radius - ring.kerb))


LAYOUTS = {
    "boulevard": _boulevard,
    "suburb": _suburb,
    "car_park": _car_park,
    "motorway": _motorway,
    "roundabout": _roundabout,
}


def draw_map(name: str, seed: int) -> Recording:
    """Return a map of one of the `LAYOUTS`, with no tracks. One in five keeps left."""
    site = Site(np.random.default_rng([list(LAYOUTS).index(name), seed]))
    LAYOUTS[name](site)
    recording = site.finish()
    if site.rng.random() < 0.2:
        _mirror(recording)
    return recording


def _mirror(recording: Recording) -> None:
    flip = np.array([1, -1])
    for lane in recording.lanes.values():
        lane.centre = lane.centre * flip
    for marking in recording.markings:
        marking.line = marking.line * flip
    for signal in recording.signals:
        signal.centre, signal.direction = signal.centre * flip, signal.direction * flip
    recording.edges = [edge[::-1] * flip for edge in recording.edges]
    recording.bays = [(x, -y, -heading) for x, y, heading in recording.bays]
