import numpy as np
import pytest

from simgym.envs.driving.model import kinds as k
from simgym.envs.driving.recorded.formats import read_file
from simgym.errors import SimgymWarning
from tests.envs.driving.maps import Osm


def stops(found):
    return sorted((*signal.centre.round(2), *signal.colours) for signal in found.signals)


@pytest.mark.parametrize("local", [False, True])
def test_lanelets_are_in_metres_and_have_their_left_bound_on_the_left(local):
    osm = Osm(local)
    osm.lanelet(1, 0, 50, speed_limit="36")
    osm.lanelet(2, 50, 100, speed_limit="25 mph")
    osm.lanelet(3, 0, 100, y=6, width=-3)
    found = read_file(osm.write())
    first, second, facing = found.lanes.values()
    assert (first.successors, second.successors, found.tracks) == (["2"], [], [])
    assert [first.limit, second.limit, first.width] == pytest.approx([10, 11.176, 3], abs=0.001)
    np.testing.assert_allclose(facing.centre - first.centre[0], [(100, 3), (0, 3)], atol=0.01)
    assert [marking.dashed for marking in found.markings] == [True] * 3
    np.testing.assert_allclose(np.ptp(found.edges[0], axis=0), (100.8, 6.8), atol=0.01)


def test_cars_get_only_their_own_lanelets():
    osm = Osm(True)
    osm.lanelet(1, 0, 50)
    osm.lanelet(2, 0, 50, 3, subtype="bicycle_lane")
    osm.lanelet(3, 0, 50, 6, subtype="walkway")
    osm.lanelet(4, 0, 50, -3, **{"participant:bicycle": "yes"})
    osm.lanelet(5, 0, 50, -6, subtype="bus_lane", **{"participant:vehicle:car": "yes"})
    osm.lanelet(6, 0, 50, -9, more='action="delete"')
    osm.relation(7, [("left", ("way", 999))], type="lanelet")
    with pytest.warns(SimgymWarning, match="lack a bound.* 7"):
        found = read_file(osm.write())
    assert list(found.lanes) == ["1", "5"]
    assert (found.edges[0][:, 1].min(), found.edges[0][:, 1].max()) == pytest.approx((-6.4, 6.4))


@pytest.mark.parametrize(("left_hand", "y"), [(False, 1.5), (True, 4.5)])
def test_a_two_way_lanelet_is_two_lanes_on_the_side_that_the_map_keeps(left_hand, y):
    osm = Osm(True)
    osm.lanelet(1, 0, 50, width=6, one_way="no")
    osm.lanelet(2, 50, 99, width=6, one_way="no")
    if left_hand:
        osm.lanelet(3, 0, 50, 20)
        osm.lanelet(4, 0, 50, 20, width=-3)
    lanes = read_file(osm.write()).lanes
    np.testing.assert_allclose(lanes["1"].centre, [(0, y), (50, y)])
    np.testing.assert_allclose(lanes["1 back"].centre, [(50, 6 - y), (0, 6 - y)])
    assert [lanes[n].successors for n in ("1", "2", "2 back")] == [["2"], [], ["1 back"]]


def test_a_light_stops_each_lane_once_at_its_line():
    osm = Osm(True)
    light = osm.rule(9, "traffic_light", ("ref_line", osm.way((48, 0), (48, 6))))
    osm.lanelet(1, 0, 50)
    osm.lanelet(2, 50, 70, rules=[light])
    osm.lanelet(3, 50, 80, rules=[light])
    osm.lanelet(4, 0, 50, 3, rules=[light])
    assert stops(read_file(osm.write())) == [(48, 1.5, k.DARK), (48, 4.5, k.DARK)]


@pytest.mark.parametrize("autoware", [False, True])
def test_the_right_of_way_ranks_the_lanes_before_the_junction(autoware):
    osm = Osm(True)
    named = [osm.lanelet(1, 0, 50), osm.lanelet(2, 0, 50, 9)]
    inside = [osm.lanelet(n, 50, 70, y, turn_direction="straight") for n, y in ((3, 0), (4, 9))]
    high, low = inside if autoware else named
    osm.rule(9, "right_of_way", ("right_of_way", high), ("yield", low))
    found = read_file(osm.write())
    assert ([lane.priority for lane in found.lanes.values()], stops(found)) == ([1, -1, 0, 0], [])


def test_signs_stop_rank_and_limit_their_lanelets():
    osm = Osm(True)
    for name, code in enumerate(("usR1-1", "de205", "de306", "de274-72")):
        post = ("refers", osm.way((50, -2), (50, -1), type="traffic_sign", subtype=code))
        osm.lanelet(name, 0, 50, 3 * name, rules=[osm.rule(10 + name, "traffic_sign", post)])
    line = ("ref_line", osm.way((40, 12), (40, 15)))
    osm.rule(20, "all_way_stop", ("yield", osm.lanelet(4, 0, 50, 12)), line)
    found = read_file(osm.write())
    assert [lane.priority for lane in found.lanes.values()] == [-1, -1, 1, 0, -1]
    assert found.lanes["3"].limit == pytest.approx(20)
    assert stops(found) == [(40, 13.5, k.STOP_SIGN), (50, 1.5, k.STOP_SIGN)]


@pytest.mark.parametrize(("depth", "count", "sine"), [(2.2, 4, 0), (5, 9, 1)])
def test_a_parking_area_has_bays_along_it_or_across_it(depth, count, sine):
    osm = Osm(True)
    osm.lanelet(1, 0, 50)
    sides = osm.way((0, 0), (26, 0)), osm.way((0, 0), (0, -depth), (26, -depth), (26, 0))
    osm.relation(2, [("outer", way) for way in sides], type="multipolygon", subtype="parking")
    _, y, headings = np.array(read_file(osm.write()).bays).T
    np.testing.assert_allclose(y, [-depth / 2] * count)
    np.testing.assert_allclose(np.abs(np.sin(headings)), sine, atol=1e-6)
