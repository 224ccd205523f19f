"""Small maps in OpenDRIVE, Lanelet2 and CommonRoad's protobuf formats."""

import struct
from pathlib import Path

import numpy as np

from tests.envs.driving import recordings


def lane(name, kind="driving", width='a="3.5"', inner=""):
    record = f'<width sOffset="0" {width}/>' if width else ""
    return f'<lane id="{name}" type="{kind}">{record}{inner}</lane>'


def section(*right, left="", s=0):
    centre = (
        '<center><lane id="0"><roadMark sOffset="0" type="broken" color="yellow"/></lane></center>'
    )
    sides = f"<left>{left}</left>{centre}<right>{''.join(right)}</right>"
    return f'<laneSection s="{s}">{sides}</laneSection>'


def road(name=1, x=0, y=0, hdg=0, length=100, shape="<line/>", lanes=None, inner="", more=""):
    place = f's="0" x="{x}" y="{y}" hdg="{hdg}" length="{length}"'
    return (
        f'<road id="{name}" length="{length}" {more}>{inner}<planView><geometry {place}>{shape}'
        f"</geometry></planView><lanes>{lanes or section(lane(-1), left=lane(1))}</lanes></road>"
    )


def opendrive(*parts, path="map.xodr"):
    header = '<header revMajor="1" revMinor="8"/>'
    Path(path).write_text(f'<OpenDRIVE xmlns="urn:example">{header}{"".join(parts)}</OpenDRIVE>')
    return Path(path)


def junction(on_road="", on_way="", in_junction=""):
    """Road 1 runs along x to 100 m, and road 2 from the south. Roads 11 and 12 lead to road 3."""
    into = '<link><successor elementType="junction" elementId="9"/></link>'
    onto = '<link><successor elementType="road" elementId="3" contactPoint="start"/></link>'
    way = {
        "lanes": section(lane(-1, inner='<link><successor id="-1"/></link>')),
        "more": 'junction="9"',
    }
    ways = "".join(
        f'<connection incomingRoad="{name}" connectingRoad="1{name}" contactPoint="start">'
        '<laneLink from="-1" to="-1"/></connection>'
        for name in (1, 2)
    )
    turn = '<arc curvature="-0.1"/>'
    return opendrive(
        road(1, inner=into + on_road),
        road(2, 110, -110, np.pi / 2, inner=into),
        road(3, 120),
        road(11, 100, length=20, inner=onto + on_way, **way),
        road(12, 110, -10, np.pi / 2, 5 * np.pi, turn, inner=onto, **way),
        f'<junction id="9">{ways}{in_junction}</junction>',
    )


def _tags(tags):
    return "".join(f'<tag k="{key}" v="{value}"/>' for key, value in tags.items())


class Osm:
    """A Lanelet2 file, drawn in metres at 49° north."""

    def __init__(self, local=False):
        self.local, self.nodes, self.parts = local, {}, []

    def way(self, *points, **tags):
        refs = [self.nodes.setdefault(point, -1 - len(self.nodes)) for point in points]
        nodes = "".join(f'<nd ref="{ref}"/>' for ref in refs)
        self.parts.append(f'<way id="{len(self.parts)}">{nodes}{_tags(tags)}</way>')
        return "way", len(self.parts) - 1

    def relation(self, name, members, more="", **tags):
        listed = "".join(
            f'<member type="{t}" ref="{r}" role="{role}"/>' for role, (t, r) in members
        )
        self.parts.append(f'<relation id="{name}" {more}>{listed}{_tags(tags)}</relation>')
        return "relation", name

    def lanelet(self, name, start, end, y=0, width=3, rules=(), more="", **tags):
        """It runs along x, and its right bound is drawn backwards."""
        left = self.way((start, y + width), (end, y + width), type="line_thin", subtype="dashed")
        members = [("left", left), ("right", self.way((end, y), (start, y)))]
        members += [("regulatory_element", rule) for rule in rules]
        return self.relation(name, members, more, **{"type": "lanelet", "subtype": "road"} | tags)

    def rule(self, name, subtype, *members, **tags):
        return self.relation(name, members, type="regulatory_element", subtype=subtype, **tags)

    def write(self, path="map.osm"):
        nodes = [
            f'<node id="{name}" lat="" lon="">{_tags({"local_x": x, "local_y": y})}</node>'
            if self.local
            else f'<node id="{name}" lat="{49 + y / 111_209.7}" lon="{8 + x / 73_171.8}"/>'
            for (x, y), name in self.nodes.items()
        ]
        Path(path).write_text("<osm>\n" + "\n".join(nodes + self.parts) + "\n</osm>\n")
        return Path(path)


def lanelet2():
    osm = Osm()
    line = ("ref_line", osm.way((45, 0), (45, 3)))
    osm.lanelet(1, 0, 50, rules=[osm.rule(7, "traffic_light", line)], speed_limit=30)
    osm.lanelet(2, 50, 100)
    return osm.write()


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def message(**fields):
    """Encode protobuf fields, given as `f1=...`. A list is a repeated field."""
    data = b""
    for name, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, float):
                wire, body = 1, struct.pack("<d", value)
            elif isinstance(value, bytes):
                wire, body = 2, _varint(len(value)) + value
            else:
                wire, body = 0, _varint(int(value))
            data += _varint(int(name[1:]) << 3 | wire) + body
    return data


def _points(line):
    return [message(f1=x, f2=y) for x, y in line]


def _obstacles():
    obstacles = []
    for name, (steps, places, headings) in recordings.tracks().items():
        first, *rest = (
            message(f1=point, f3=message(f1=heading), f39=message(f1=step))
            for step, point, heading in zip(steps, _points(places), headings, strict=True)
        )
        shape, track = message(f1=message(f1=4.5, f2=1.85)), message(f1=message(f2=rest))
        obstacles.append(message(f1=int(name), f2=1, f3=shape, f4=first, f5=track))
    return obstacles


_CYCLE = message(f1=7, f2=[message(f1=20, f2=0), message(f1=50, f2=2)], f4=5)
"""Light 7 is red for 20 steps and green for 50, with an offset of 5."""


def one_protobuf(path="road.pb"):
    """The recording of `recordings`, with a light and a yield sign on lanelet 10."""
    lanelets = []
    for name, (centre, after) in recordings.LANES.items():
        left, right = (message(f1=_points(line)) for line in recordings.bounds(centre))
        rules = {"f14": 8, "f15": 7} if name == "10" else {}
        lanelets.append(message(f1=int(name), f2=left, f3=right, f5=[*map(int, after)], **rules))
    head, sign = message(f1=b"2020a", f3=message(f1=2024), f7=0.1), message(f1=8, f2=message(f1=16))
    Path(path).write_bytes(message(f1=head, f4=lanelets, f5=sign, f6=_CYCLE, f9=_obstacles()))
    return Path(path)


def three_protobufs(folder="."):
    """The same as a map, a dynamic and a scenario file. Right bounds are stored backwards."""
    lanelets, bounds = [], []
    for name, (centre, after) in recordings.LANES.items():
        (left, right), own = recordings.bounds(centre), int(name)
        bounds += [message(f1=own, f2=_points(left)), message(f1=own + 90, f2=_points(right[::-1]))]
        rules = {"f16": 8, "f17": 7} if name == "10" else {}
        lanelets.append(message(f1=own, f2=own, f3=own + 90, f5=1, f7=[*map(int, after)], **rules))
    map_id, sign = message(f1=b"ZAM", f2=b"Road", f3=1), message(f1=8, f2=message(f1=16))
    head = message(f1=message(f1=0, f2=map_id, f3=1), f3=0.1)
    files = {
        "ZAM_Road-1": message(
            f1=message(f1=map_id), f3=lanelets, f5=bounds, f7=sign, f8=message(f1=7)
        ),
        "ZAM_Road-1_1_T-1": message(f1=head, f3=_CYCLE, f6=_obstacles()),
        "ZAM_Road-1_1_T-1-SC": message(f1=head, f3=b"ZAM_Road-1", f4=b"ZAM_Road-1_1_T-1"),
    }
    for name, data in files.items():
        Path(folder, f"{name}.pb").write_bytes(data)
    return [Path(folder, f"{name}.pb") for name in files]
