"""The ways and relations of an OSM file, in metres."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from simgym.utils.arrays import Array

from ..recording import UnusableError, numbers
from .xml_file import number, read_xml

_EQUATOR_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.694_379_99e-3
"""Of WGS 84."""


@dataclass
class Way:
    line: Array
    tags: dict[str, str]


@dataclass
class Relation:
    tags: dict[str, str]
    members: dict[str, list[str]]
    """The ids of the relations in each role."""
    ways: dict[str, list[Way]]
    """The ways in each role."""

    def lines(self, role: str) -> list[Array]:
        """Return the ways in a role as lines, joined where they follow each other."""
        parts = [way.line for way in self.ways.get(role, ()) if len(way.line) > 1]
        if len(parts) < 2:
            return parts
        joined = shapely.line_merge(shapely.MultiLineString(parts))
        return [shapely.get_coordinates(part) for part in shapely.get_parts(joined)]


def read_osm(path: Path) -> tuple[list[Way], dict[str, Relation]]:
    """Return a Lanelet2 file's ways, and its relations by id. Missing members are left out."""
    root = read_xml(path, "osm", "a Lanelet2 map")
    if root.find("relation/tag[@v='lanelet']") is None:
        raise UnusableError("it has no lanelets. A plain OpenStreetMap file is not a Lanelet2 map")
    nodes = _kept(root, "node")
    rows, places = {name: row for row, name in enumerate(nodes)}, _places(list(nodes.values()))
    ways = {}
    for name, way in _kept(root, "way").items():
        own = [rows[ref] for node in way.findall("nd") if (ref := node.get("ref", "")) in rows]
        ways[name] = Way(places[own], _tags(way))
    relations = {}
    for name, element in _kept(root, "relation").items():
        relation = relations[name] = Relation(_tags(element), {}, {})
        for member in element.findall("member"):
            role, ref = member.get("role", ""), member.get("ref", "")
            if member.get("type") == "relation":
                relation.members.setdefault(role, []).append(ref)
            elif member.get("type") == "way" and ref in ways:
                relation.ways.setdefault(role, []).append(ways[ref])
    return list(ways.values()), relations


def _kept(root: Element, tag: str) -> dict[str, Element]:
    """JOSM keeps what was deleted in the file, and marks it."""
    return {
        element.attrib["id"]: element
        for element in root.findall(tag)
        if element.get("action") != "delete" and element.get("visible") != "false"
    }


def _tags(element: Element) -> dict[str, str]:
    return {tag.get("k", ""): tag.get("v", "").strip() for tag in element.findall("tag")}


def _places(nodes: list[Element]) -> Array:
    """Autoware's own coordinates if every node has them, or else metres east and north."""
    local = [(tags.get("local_x"), tags.get("local_y")) for tags in map(_tags, nodes)]
    if all(x and y for x, y in local):
        return numbers(local, "a <node>").reshape(-1, 2)
    degrees = np.array([(number(node, "lat"), number(node, "lon")) for node in nodes])
    if (np.abs(degrees) > (90, 360)).any():
        raise UnusableError("a <node> has a latitude or a longitude that is not on the Earth")
    latitude, longitude = np.radians(degrees - (0, degrees[0, 1])).T
    radius = _EQUATOR_RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    from_axis, height = radius * np.cos(latitude), radius * np.sin(latitude)
    north = (1 - _ECCENTRICITY_SQUARED) * height * np.cos(latitude[0])
    north -= from_axis * np.cos(longitude) * np.sin(latitude[0])
    return np.stack([from_axis * np.sin(longitude), north - north[0]], -1)
