"""Roads joined into a network, with a junction wherever their axes share an end."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from simgym.utils.arrays import Array

from ..model import kinds as k
from ..recorded import lines
from ..recorded.recording import Signal
from .roads import Section, Site, beside, cut

LIGHTS, ALL_WAY, TWO_WAY, UNSIGNED = range(4)
_STRAIGHT = np.radians(35)
_CROSSWALK = 4.0


@dataclass
class _Arm:
    """A road as a junction sees it. Its axis points away, and its lanes count from the left."""

    axis: Array
    section: Section
    setback: float = 0.0
    entering: list[str] = field(default_factory=list)
    leaving: list[str] = field(default_factory=list)

    @property
    def heading(self) -> float:
        return float(np.angle(complex(*(self.axis[1] - self.axis[0]))))


def join(before: Array, after: Array) -> Array:
    """Return the way from one line's end to another's start: the widest arc that fits between
    them, or an S where they are nearly in line."""
    start, end = complex(*before[-1]), complex(*after[0])
    first, last = start - complex(*before[-2]), complex(*after[1]) - end
    first, last = first / abs(first), last / abs(last)
    angle, chord = np.angle(last / first), (end - start) / first
    t = np.linspace(0, 1, 25)
    if abs(angle) > _STRAIGHT:
        out = chord.imag / np.sin(angle)
        into = chord.real - out * np.cos(angle)
        leg = min(into, out) - 0.05
        arc = into - leg + 1j * leg / np.tan(angle / 2) * (1 - np.exp(1j * angle * t))
        way = np.array([start, *(start + first * arc), end])
    else:
        way = start + (end - start) * t**2 * (3 - 2 * t)
        way += abs(chord) * t * (1 - t) * (first * (1 - t) - last * t)
    return np.stack([way.real, way.imag], -1)


def connect(
    site: Site,
    roads: list[tuple[Array, Section]],
    controls: list[tuple[Array, int]],
    radius: float,
    crosswalks: bool = False,
) -> None:
    """Lay roads and their junctions, whose kerbs have at least `radius`. A junction is `UNSIGNED`
    unless `controls` names its place."""
    pairs = [(_Arm(axis, section), _Arm(axis[::-1], section)) for axis, section in roads]
    nodes = defaultdict(list)
    for pair in pairs:
        for arm in pair:
            nodes[tuple(arm.axis[0].round(3))].append(arm)
    for arms in nodes.values():
        for arm in arms:
            needs = [_setback(arm, other, radius) for other in arms if other is not arm]
            arm.setback = max(needs) + _CROSSWALK * crosswalks if needs else 0.0
    for start, end in pairs:
        axis = cut(start.axis, start.setback, lines.distances(start.axis)[-1] - end.setback)
        start.axis, end.axis = axis, axis[::-1]
        start.leaving, end.leaving, start.entering = site.road(axis, start.section)
        end.entering = start.leaving
    signs = {tuple(place.round(3)): control for place, control in controls}
    for place, arms in nodes.items():
        if len(arms) == 1:
            site.pave(arms[0].axis[1::-1], -arms[0].section.kerb, arms[0].section.kerb)
            continue
        arms.sort(key=lambda arm: arm.heading)
        inward = [beside(arm.axis[1::-1], arm.section.kerb) for arm in arms]
        outward = [beside(arm.axis[:2], arm.section.kerb) for arm in arms]
        site.paved.append(np.vstack([join(inward[i - 1], outward[i]) for i in range(len(arms))]))
        _ways(site, arms)
        for arm in arms:
            if len(arms) > 2:
                _control(site, arm, signs.get(place, UNSIGNED))
            if crosswalks:
                across = beside(arm.axis[:2], -arm.section.kerb)[0] - arm.axis[0]
                for back in (1.0, _CROSSWALK):
                    middle = arm.axis[0] + back * lines.left_of(across) / arm.section.kerb
                    site.paint(np.array([middle - across, middle + across]))


def _setback(arm: _Arm, other: _Arm, radius: float) -> float:
    """Return how far from the junction's centre the kerb begins its turn to the other arm."""
    angle = np.arccos(np.cos(arm.heading - other.heading))
    if angle > np.pi - _STRAIGHT:
        return radius
    corner = (other.section.kerb + arm.section.kerb * np.cos(angle)) / np.sin(angle)
    return float(max(corner, 0) + radius / np.tan(angle / 2))


def _ways(site: Site, arms: list[_Arm]) -> None:
    """Turns are made from the nearest lane. Each lane has a way out, and each has a way in."""
    ways: list[tuple[str, _Arm, int]] = []
    for arm in arms:
        exits = [other for other in arms if other is not arm and other.leaving]
        turns = [(other.heading - arm.heading) % (2 * np.pi) - np.pi for other in exits]
        through = arm.entering[len(arm.entering) - arm.section.count :]
        ahead, count = any(abs(turn) < _STRAIGHT for turn in turns), len(arm.entering)
        for turn, other in zip(turns, exits, strict=True):
            last = len(other.leaving) - 1
            share = 1 if ahead else count if len(exits) == 1 else (count + (turn > 0)) // 2 or 1
            if abs(turn) < _STRAIGHT:
                links = [(name, min(i, last)) for i, name in enumerate(through)]
            elif turn > 0:
                links = [(name, min(i, last)) for i, name in enumerate(arm.entering[:share])]
            else:
                outermost = arm.entering[::-1][:share]
                links = [(name, max(last - i, 0)) for i, name in enumerate(outermost)]
            ways += [(name, other, index) for name, index in links]
    for arm in arms:
        feeds = [way for way in ways if way[1] is arm]
        for index in range(len(arm.leaving)):
            name, _, nearest = min(feeds, key=lambda way: abs(way[2] - index))
            ways += [(name, arm, index)] * (nearest != index)
    for name, arm, index in ways:
        before, after = site.map.lanes[name], site.map.lanes[arm.leaving[index]]
        way = site.lane(join(before.centre, after.centre), after, arm.leaving[index])
        before.successors.append(way)


def _control(site: Site, arm: _Arm, control: int) -> None:
    stops = control == ALL_WAY or (control == TWO_WAY and arm.section.minor)
    for name in arm.entering:
        lane = site.map.lanes[name]
        if control in (TWO_WAY, UNSIGNED):
            lane.priority = -1 if arm.section.minor else 1
        if stops or control == LIGHTS:
            colours = np.array([k.STOP_SIGN if stops else k.DARK])
            direction = lines.last_direction(lane.centre)
            site.map.signals.append(Signal(lane.centre[-1], direction, lane.width, colours))
