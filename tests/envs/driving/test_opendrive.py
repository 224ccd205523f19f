import numpy as np
import pytest
import shapely
from scipy.special import fresnel

from simgym.envs.driving.model import kinds as k
from simgym.envs.driving.recorded import lines
from simgym.envs.driving.recorded.formats import read_file
from tests.envs.driving.maps import junction, lane, opendrive, road, section

_CENTRED = '<laneOffset s="0" a="1.75"/>' + section(lane(-1))
_PARABOLA = 25 * np.sqrt(2) + 25 * np.arcsinh(1)
"""The length of y = x² / 100 up to x = 50."""


def read(*roads):
    return read_file(opendrive(*roads))


def signal(kind, s=95, more='orientation="+"', inner=""):
    dynamic = "yes" if kind.startswith("1000") else "no"
    return (
        f'<signal id="5" s="{s}" t="-5" type="{kind}" dynamic="{dynamic}" {more}>{inner}</signal>'
    )


@pytest.mark.parametrize(
    ("shape", "length", "end"),
    [
        ("<line/>", 50, (50, 0)),
        ('<arc curvature="-0.05"/>', 10 * np.pi, (20, -20)),
        ('<spiral curvStart="0.05" curvEnd="0.05"/>', 10 * np.pi, (20, 20)),
        (f'<spiral curvStart="0" curvEnd="{np.pi / 50}"/>', 50, 50 * np.array(fresnel(1))[::-1]),
        ('<poly3 a="0" b="0" c="0.01" d="0"/>', _PARABOLA, (50, 25)),
        ('<paramPoly3 bU="50" cV="25"/>', _PARABOLA, (50, 25)),
        ('<paramPoly3 bU="0.8" bV="0.6" pRange="arcLength"/>', 50, (40, 30)),
    ],
)
def test_each_geometry_ends_where_its_formula_does(shape, length, end):
    (only,) = read(road(1, 5, 7, np.pi / 2, length, shape, _CENTRED)).lanes.values()
    np.testing.assert_allclose(only.centre[[0, -1]], [(5, 7), (5 - end[1], 7 + end[0])], atol=0.01)
    assert lines.distances(only.centre)[-1] == pytest.approx(length, abs=0.1)


@pytest.mark.parametrize(("rule", "side"), [("", -1), ('rule="LHT"', 1)])
def test_traffic_keeps_to_the_side_of_the_roads_rule(rule, side):
    found = read(road(more=rule))
    starts = sorted(tuple(each.centre[0].round(2)) for each in found.lanes.values())
    assert starts == [(0, 1.75 * side), (100, -1.75 * side)]
    assert [(m.paint, m.dashed) for m in found.markings] == [(k.YELLOW_LINE, True)]


def test_only_cars_lanes_are_lanes_and_the_edge_runs_round_all_that_is_paved():
    kinds = ("onRamp", "biking", "parking", "sidewalk")
    for_buses = lane(1, inner='<access sOffset="0" rule="allow" restriction="bus"/>')
    right = [lane(-1 - index, kind, 'a="3"') for index, kind in enumerate(kinds)]
    found = read(road(lanes=section(*right, left=for_buses)))
    assert [each.centre[0, 1] for each in found.lanes.values()] == [-1.5]
    (edge,) = found.edges
    assert (edge[:, 1].min(), edge[:, 1].max()) == pytest.approx((-9.4, 3.9))
    assert shapely.LinearRing(edge).is_ccw
    assert len(found.bays) == 15
    np.testing.assert_allclose(np.array(found.bays)[:, 1:], [(-7.5, 0)] * 15)


def test_borders_stand_in_for_widths():
    right = [lane(-n, width="", inner=f'<border sOffset="0" a="{-3 * n}"/>') for n in (1, 2)]
    found = read(road(lanes=section(*right))).lanes.values()
    assert sorted((each.centre[0, 1], each.width) for each in found) == [(-4.5, 3), (-1.5, 3)]


def test_a_lane_that_tapers_out_merges_into_its_neighbour():
    taper = section(lane(-1), lane(-2, width='a="3.5" b="-0.07"'))
    found = read(road(lanes=taper + section(lane(-1), s=50) + section(lane(-1), s=99.99)))
    outer, inner, after = found.lanes.values()
    assert outer.successors == inner.successors == list(found.lanes)[2:]
    np.testing.assert_allclose(outer.centre[[0, -1]], [(0, -5.25), after.centre[0]], atol=0.01)
    room = shapely.distance(shapely.points(outer.centre[1:]), shapely.LineString(found.edges[0]))
    assert room.min() > 1.5


def test_a_lone_lane_for_both_directions_is_driven_both_ways():
    found = read(road(lanes=section(lane(-1, "bidirectional", 'a="6"')))).lanes.values()
    assert [tuple(each.centre[0].round(2)) for each in found] == [(0, -4.5), (100, -1.5)]


def test_a_lanes_own_limit_outranks_its_roads_and_that_a_signs():
    def limits(inner, own=""):
        lanes = section(lane(-1, inner=own), left=lane(1))
        return [each.limit for each in read(road(inner=inner, lanes=lanes)).lanes.values()]

    kind = '<type s="0" type="town"><speed max="{}" unit="mph"/></type>'
    posted = signal("274", 5, 'orientation="+" value="36"')
    assert limits(kind.format(25), '<speed sOffset="0" max="9"/>') == pytest.approx([9, 11.176])
    assert limits(kind.format("no limit") + f"<signals>{posted}</signals>") == [10, None]


def test_a_junction_links_its_roads_and_ranks_their_lanes():
    lanes = read_file(junction(in_junction='<priority high="11" low="12"/>')).lanes
    linked = {name: each.successors for name, each in lanes.items() if each.successors}
    assert linked == {
        **{"1/0/-1+": ["11/0/-1+"], "2/0/-1+": ["12/0/-1+"]},
        **{"11/0/-1+": ["3/0/-1+"], "12/0/-1+": ["3/0/-1+"]},
    }
    ranked = {name: each.priority for name, each in lanes.items() if each.priority}
    assert ranked == {"1/0/-1+": 1, "2/0/-1+": -1}


def test_a_direct_junction_links_roads_that_meet_end_to_end_across_a_gap():
    into = '<link><successor elementType="junction" elementId="9"/></link>'
    way = '<laneLink from="-1" to="1"/><laneLink from="1" to="-1"/>'
    way = f'<connection incomingRoad="1" linkedRoad="2" contactPoint="end">{way}</connection>'
    roads = road(inner=into), road(2, 200, 1, np.pi, inner=into)
    lanes = read(*roads, f'<junction id="9" type="direct">{way}</junction>').lanes
    for name, after in (("1/0/-1+", "2/0/1-"), ("2/0/-1+", "1/0/1-")):
        assert lanes[name].successors == [after]
        np.testing.assert_allclose(lanes[name].centre[-1], lanes[after].centre[0])


@pytest.mark.parametrize(
    ("signals", "expected", "priority"),
    [
        (signal("1000001") * 2, [(95, -1.75, k.DARK)], 0),
        (signal("1000001", 100) + signal("294", 96), [(96, -1.75, k.DARK)], 0),
        (signal("1000001", 5, 'orientation="-"'), [(5, 1.75, k.DARK)], 0),
        (signal("1000002"), [], 0),
        (signal("R1-1"), [(95, -1.75, k.STOP_SIGN)], -1),
        (signal("205"), [], -1),
        (signal("306"), [], 1),
        (
            signal("206", 9, 'orientation="none"', '<validity fromLane="1" toLane="1"/>'),
            [(9, 1.75, k.STOP_SIGN)],
            0,
        ),
    ],
)
def test_a_signal_governs_the_lanes_that_face_it(signals, expected, priority):
    found = read_file(junction(f"<signals>{signals}</signals>"))
    assert [(*each.centre.round(2), *each.colours) for each in found.signals] == expected
    assert found.lanes["1/0/-1+"].priority == priority


def test_a_reference_inside_a_junction_stops_the_lane_before_it():
    post = signal("1000001", 40, inner='<validity fromLane="0" toLane="0"/>')
    reference = '<signals><signalReference id="5" s="2" t="0" orientation="+"/></signals>'
    (light,) = read_file(junction(f"<signals>{post}</signals>", reference)).signals
    np.testing.assert_allclose([light.centre, light.direction], [(100, -1.75), (1, 0)], atol=0.01)


def test_a_parking_space_repeats_along_its_road():
    repeat = '<repeat s="10" length="9" distance="3" tStart="-6" tEnd="-6"/>'
    space = f'<object type="parkingSpace" s="10" t="-6" length="2.5" width="5">{repeat}</object>'
    found = read(road(inner=f"<objects>{space}</objects>"))
    np.testing.assert_allclose(found.bays, [(x, -6, np.pi / 2) for x in (10, 13, 16, 19)])
    assert found.edges[0][:, 1].min() == pytest.approx(-8.9)
