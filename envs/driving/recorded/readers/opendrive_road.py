"""The shape of an OpenDRIVE road: its reference line, and the borders of its lanes.

`s` is the distance along the reference line, and `t` that to the left of it.
"""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np
from numpy.polynomial import polynomial
from scipy.integrate import cumulative_trapezoid

from simgym.utils.arrays import Array

from .. import lines
from ..recording import UnusableError
from .xml_file import number

_STEP = 0.5
_INSIDE = 1e-4
"""A section is sampled this far inside its ends, where the next one's records do not yet hold."""


@dataclass
class Strip:
    """A lane of any type in one section, with the `t` of its two borders at each `s`."""

    element: Element
    origin: float
    """The `s` from which its records count."""
    inner: Array
    outer: Array

    @property
    def kind(self) -> str:
        return self.element.get("type", "none").strip().lower()

    @property
    def width(self) -> Array:
        width: Array = np.abs(self.outer - self.inner)
        return width

    @property
    def middle(self) -> Array:
        middle: Array = (self.inner + self.outer) / 2
        return middle


@dataclass
class Section:
    s: Array
    strips: dict[int, Strip]
    """By id, from right to left. The centre lane, 0, has no width."""


class Road:
    """A <road>, sampled."""

    def __init__(self, element: Element) -> None:
        self.element, self.id = element, element.attrib["id"]
        self.in_junction = element.get("junction", "-1").strip() not in ("-1", "")
        self.keeps_left = element.get("rule", "").upper() == "LHT"
        pieces = sorted(element.findall("planView/geometry"), key=lambda piece: number(piece, "s"))
        if not pieces:
            raise UnusableError(f"road {self.id:.40} has no geometry")
        s, self._x, self._y, headings = np.hstack([_piece(piece) for piece in pieces])
        self._s, self._headings = np.maximum.accumulate(s), np.unwrap(headings)
        self.length = float(self._s[-1])
        self.sections = self._sections()

    def heading(self, s: Array | float) -> Array:
        return np.asarray(np.interp(s, self._s, self._headings))

    def points(self, s: Array | float, t: Array | float) -> Array:
        """Return the positions [..., 2] at road coordinates."""
        heading = self.heading(s)
        x, y = np.interp(s, self._s, self._x), np.interp(s, self._s, self._y)
        return np.stack([x - t * np.sin(heading), y + t * np.cos(heading)], -1)

    def section_at(self, s: float) -> int:
        return max(sum(section.s[0] <= s for section in self.sections) - 1, 0)

    def _sections(self) -> list[Section]:
        elements = sorted(self.element.findall("lanes/laneSection"), key=lambda e: number(e, "s"))
        cuts = np.clip([*(number(element, "s") for element in elements), np.inf], 0, self.length)
        offsets = _cubics(self.element.findall("lanes/laneOffset"), "s")
        sides: dict[str, tuple[float, list[Element]]] = {}
        sections = []
        for element, start, end in zip(elements, cuts[:-1], cuts[1:], strict=True):
            for side in ("left", "center", "right"):
                if element.find(side) is not None or element.get("singleSide") != "true":
                    sides[side] = start, element.findall(f"{side}/lane")
            margin = min(_INSIDE, (end - start) / 2)
            s = np.linspace(start + margin, end - margin, 2 + int((end - start) / _STEP))
            offset, strips = _evaluate(offsets, s), {}
            for origin, lanes in sides.values():
                inner = offset
                for lane in sorted(lanes, key=lambda lane: abs(number(lane, "id"))):
                    name = int(number(lane, "id"))
                    outer = _outer_border(lane, np.sign(name), s - origin, inner, offset)
                    strips[name], inner = Strip(lane, origin, inner, outer), outer
            sections.append(Section(s, dict(sorted(strips.items()))))
        return sections


def _outer_border(lane: Element, side: int, along: Array, inner: Array, offset: Array) -> Array:
    widths, borders = lane.findall("width"), lane.findall("border")
    if widths or not borders:
        outer: Array = inner + side * _evaluate(_cubics(widths, "sOffset"), along).clip(0)
        return outer
    # Writers differ on whether a border on the right is negative.
    border = _evaluate(_cubics(borders, "sOffset"), along)
    return np.asarray(offset + (-border if side < 0 and border.mean() > 0 else border))


def _cubics(records: list[Element], start: str) -> Array:
    """Each record's start and its four coefficients [records, 5], in order."""
    rows = [[number(record, name, 0.0) for name in (start, *"abcd")] for record in records]
    return np.array(sorted(rows, key=lambda row: row[0])).reshape(-1, 5)


def _evaluate(cubics: Array, at: Array) -> Array:
    if not len(cubics):
        return np.zeros_like(at)
    index = np.searchsorted(cubics[:, 0], at, "right") - 1
    start, a, b, c, d = cubics[index.clip(0)].T
    along = at - start
    return np.where(along > -0.01, a + along * (b + along * (c + along * d)), 0.0)


def _piece(geometry: Element) -> Array:
    """The `s`, x, y and heading [4, points] along a <geometry>."""
    length = max(number(geometry, "length"), 1e-9)
    along = np.linspace(0, length, 5 + int(2 * length / _STEP))
    shapes = {child.tag: child for child in geometry}
    if (shape := shapes.get("paramPoly3")) is not None:
        p = along if shape.get("pRange", "").lower() == "arclength" else along / length
        terms = [[number(shape, name + axis, 0.0) for name in "abcd"] for axis in "UV"]
        u, v, turn = _curve(terms, p)
        travelled = lines.distances(np.c_[u, v])
        along = travelled * length / max(travelled[-1], 1e-9)
    elif (shape := shapes.get("poly3")) is not None:
        terms = [[0.0, 1.0, 0.0, 0.0], [number(shape, name, 0.0) for name in "abcd"]]
        travelled = lines.distances(np.column_stack(_curve(terms, along)[:2]))
        u, v, turn = _curve(terms, np.interp(along, travelled, along))
    else:
        first, last = _curvatures(shapes)
        turn = along * (first + (last - first) * along / (2 * length))
        u, v = cumulative_trapezoid([np.cos(turn), np.sin(turn)], along, initial=0)
    heading = number(geometry, "hdg")
    x = number(geometry, "x") + u * np.cos(heading) - v * np.sin(heading)
    y = number(geometry, "y") + u * np.sin(heading) + v * np.cos(heading)
    return np.array([number(geometry, "s") + along, x, y, heading + turn])


def _curve(terms: list[list[float]], p: Array) -> tuple[Array, Array, Array]:
    """Two cubics' values, and the direction of the curve that they make."""
    u, v = (polynomial.polyval(p, row) for row in terms)
    inside = p.clip(p[1] / 100, p[-1] - p[1] / 100)  # A curve may stand still at its ends.
    du, dv = (polynomial.polyval(inside, polynomial.polyder(row)) for row in terms)
    return u, v, np.arctan2(dv, du)


def _curvatures(shapes: dict[str, Element]) -> tuple[float, float]:
    if "spiral" in shapes:
        return number(shapes["spiral"], "curvStart"), number(shapes["spiral"], "curvEnd")
    if "arc" in shapes:
        return (number(shapes["arc"], "curvature"),) * 2
    if "line" not in shapes:
        raise UnusableError("a <geometry> is not a line, an arc, a spiral or a cubic")
    return 0.0, 0.0
