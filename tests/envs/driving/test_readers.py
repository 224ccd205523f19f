import json
import re
from pathlib import Path

import numpy as np
import pytest
import shapely

from simgym import UserError
from simgym.envs.driving.model import kinds as k
from simgym.envs.driving.recorded.formats import is_a_part, parts_of, read_file
from simgym.envs.driving.recorded.limits import check_limits, check_map
from simgym.envs.driving.recorded.recording import UnusableError
from tests.conftest import DATA, needs_data
from tests.envs.driving import maps
from tests.envs.driving import recordings as r


def edited(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return path


def assert_alike(one, other):
    assert (one.dt, list(one.lanes)) == (other.dt, list(other.lanes))
    for a, b in zip(one.lanes.values(), other.lanes.values(), strict=True):
        assert (a.successors, a.limit, a.priority) == (b.successors, b.limit, b.priority)
        np.testing.assert_allclose(a.centre, b.centre, atol=1e-3)
    for a, b in zip(one.tracks, other.tracks, strict=True):
        assert (a.id, a.kind, a.size, list(a.steps)) == (b.id, b.kind, b.size, list(b.steps))
        np.testing.assert_allclose(
            np.c_[a.positions, a.headings], np.c_[b.positions, b.headings], atol=1e-3
        )
    assert [list(s.colours) for s in one.signals] == [list(s.colours) for s in other.signals]


def twin():
    light, sign = r.light([("red", 20), ("green", 50)], 5), r.sign("205")
    return read_file(r.commonroad(**{key: light[key] + sign[key] for key in light}))


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("dynamicObstacle", "note", "no tracks"),
        ("trajectory", "occupancySet", "set-based"),
        ("trajectory", "note", "only initial states"),
    ],
)
def test_commonroad_without_tracks_is_a_map_that_cannot_be_replayed(old, new, why):
    found = read_file(edited(r.commonroad(version="3.0"), old, new))
    assert (found.tracks, len(found.lanes)) == ([], 4)
    check_map(found)
    with pytest.raises(UnusableError, match=f"{why}.*env.traffic=generated"):
        check_limits(found)


@pytest.mark.parametrize(("code", "priority"), [("205", -1), ("R1-1", -1), ("306", 1), ("101", 0)])
def test_a_commonroad_sign_ranks_its_lanelet(code, priority):
    assert read_file(r.commonroad(**r.sign(code))).lanes["10"].priority == priority


@pytest.mark.parametrize(("kind", "bays"), [("bicycleLane", 0), ("parking", 15)])
def test_a_lanelet_that_is_not_for_driving_is_only_paved(kind, bays):
    types = f"<laneletType>urban</laneletType><laneletType>{kind}</laneletType>"
    found = read_file(r.commonroad(on_lane=types))
    assert ("10" in found.lanes, len(found.bays)) == (False, bays)
    assert shapely.contains_xy(shapely.Polygon(found.edges[0]), *np.add(r.ORIGIN, (50, 0)))


def test_a_shape_may_have_its_origin_at_the_rear_axle():
    shifted = edited(r.commonroad(), "</width>", "</width><originXShift>-1.5</originXShift>")
    np.testing.assert_allclose(
        read_file(shifted).tracks[0].positions[0], np.add(r.ORIGIN, (31.5, 0))
    )


def test_protobuf_reads_as_its_xml_twin_by_any_of_its_files():
    files, expected = [maps.one_protobuf(), *maps.three_protobufs()], twin()
    for path in files:
        assert_alike(read_file(path), expected)
    assert [is_a_part(path) for path in files] == [False, True, False, True]
    assert parts_of(files[2]) == [files[2], files[1]]


def test_a_protobuf_map_is_found_under_any_name_and_is_bare_when_alone():
    map_file, dynamic, _ = maps.three_protobufs()
    map_file = map_file.rename("streets.PB")
    assert_alike(read_file(dynamic), twin())
    Path("apart").mkdir()
    map_file = map_file.rename("apart/streets.PB")
    found = read_file(map_file)
    assert (found.tracks, len(found.lanes), is_a_part(map_file)) == ([], 4, False)
    assert list(found.signals[0].colours) == [k.DARK]
    with pytest.raises(UserError, match=r"its map, ZAM_Road-1\.pb, is not beside it"):
        read_file(dynamic)


def swap(old, new):
    return lambda data: data.replace(old.encode(), new.encode())


@pytest.mark.parametrize(
    ("write", "change", "cause"),
    [
        (maps.one_protobuf, lambda data: data[:999], "cut short"),
        (maps.one_protobuf, lambda _: maps.message(f1=8, f2=b"graph"), "not CommonRoad's"),
        (maps.lanelet2, swap("lanelet", "route"), "plain OpenStreetMap"),
        (maps.lanelet2, swap('lat="49.0"', 'lat="490"'), "not on the Earth"),
        (maps.lanelet2, swap('lat="49.0"', 'lat="9"'), "side to side"),
        (maps.lanelet2, swap('lat="49.0"', 'lat="nan"'), "not finite"),
        (maps.junction, swap("OpenDRIVE", "OpenSCENARIO"), "not an OpenDRIVE map"),
        (maps.junction, swap('length="100"', 'length="1e8"'), "over the limit"),
        (maps.junction, swap("<line/>", "<spline/>"), "not a line, an arc"),
        (maps.junction, swap(' hdg="0"', ""), "has no 'hdg'"),
    ],
)
def test_a_bad_map_is_refused_by_name_with_its_cause(write, change, cause):
    path = write()
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(UserError, match=f"{path.name}: .*{re.escape(cause)}"):
        read_file(path)


@pytest.mark.parametrize("write", [maps.lanelet2, maps.junction])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_map_reads_the_same_however_it_was_saved(write, encoding):
    path = write()
    saved = Path(path.name.upper().replace("MAP", "SAVED"))
    saved.write_text(f"<!-- Straße -->\n{path.read_text()}", encoding, newline="\r\n")
    assert_alike(read_file(saved), read_file(path))


def waymo_road(kind, name, points, z=20.0):
    geometry = [{"x": x, "y": y, "z": z} for x, y in (r.ORIGIN + points).tolist()]
    return {"type": kind, "id": name, "geometry": geometry}


def test_a_waymo_stop_sign_is_for_all_the_lanes_that_end_abreast():
    found = read_file(r.gpudrive(roads=[waymo_road("stop_sign", 40, [(99, -3)])]))
    np.testing.assert_allclose([s.centre - r.ORIGIN for s in found.signals], [(100, 0), (100, 3.6)])
    assert [lane.priority for lane in found.lanes.values()] == [-1, 0, -1, 0]


@pytest.mark.parametrize(("z", "pieces"), [(20.2, 1), (26.0, 2)])
def test_a_waymo_bridges_edge_does_not_stand_on_the_road_under_it(z, pieces):
    across = waymo_road("road_edge", 40, np.linspace((40, -20), (40, 20), 81), z)
    assert len(read_file(r.gpudrive(roads=[across])).edges) == 1 + pieces


def test_small_waymo_headings_are_known_as_degrees_by_the_motion():
    content = json.loads(r.gpudrive().read_text())
    content["objects"] = [content["objects"][0] | {"heading": [2.0] * 91}]
    Path("road.json").write_text(json.dumps(content))
    np.testing.assert_allclose(read_file(Path("road.json")).tracks[0].headings, np.radians(2))


@needs_data
@pytest.mark.slow
def test_real_maps_have_lanes_that_meet_and_lie_on_the_paved_area():
    files = [
        file
        for name in ("*.osm", "*.xodr", "*.xml", "*.pb")
        for file in DATA.glob(f"maps/*/{name}")
    ]
    assert len(files) == 12
    for file in files:
        found = read_file(file)
        check_map(found)
        paved = shapely.build_area(shapely.MultiLineString(found.edges))
        assert paved.contains(shapely.MultiLineString([x.centre for x in found.lanes.values()]))
        for lane in found.lanes.values():
            for name in lane.successors:
                assert np.hypot(*(found.lanes[name].centre[0] - lane.centre[-1])) < 0.11, file


@needs_data
def test_a_real_protobuf_file_reads_as_its_xml_twin():
    name = "DEU_Starnberg-1_1_T-1"
    files = DATA / f"maps/commonroad/{name}.pb", DATA / f"traffic/edge_cases/2020a/{name}.xml"
    assert_alike(*map(read_file, files))
