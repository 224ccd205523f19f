from itertools import combinations

import numpy as np
import pytest
import shapely

from simgym.envs.driving.layouts.maps import LAYOUTS, draw_map
from simgym.envs.driving.model import kinds as k
from simgym.envs.driving.recorded import lines


def boxes(places, directions, length, width):
    along, across = directions * length / 2, lines.left_of(directions) * width / 2
    corners = [along + across, across - along, -along - across, along - across]
    return shapely.polygons(places[:, None] + np.stack(corners, 1))


def check_lanes(recording):
    for lane in recording.lanes.values():
        steps = np.diff(lane.centre @ [1, 1j])
        turns = np.abs(np.angle(steps[1:] / steps[:-1]))
        assert (5.5 * turns <= (np.abs(steps[1:]) + np.abs(steps[:-1])) / 2).all(), "too tight"
        for name in lane.successors:
            after = recording.lanes[name].centre @ [1, 1j]
            assert abs(after[0] - lane.centre[-1] @ [1, 1j]) < 0.01, "a gap"
            assert abs(np.angle((after[1] - after[0]) / steps[-1])) < 0.06, "a kink"
    for signal in recording.signals:
        (lane,) = [x for x in recording.lanes.values() if np.allclose(x.centre[-1], signal.centre)]
        assert lane.successors
        assert signal.direction @ lines.last_direction(lane.centre) > 0.999
        assert signal.colours.tolist() in ([k.DARK], [k.STOP_SIGN])


def check_room(recording):
    rings = [shapely.LinearRing(edge) for edge in recording.edges]
    (outside,) = [ring for ring in rings if ring.is_ccw]
    road = shapely.Polygon(outside, [ring for ring in rings if not ring.is_ccw])
    assert road.is_valid
    room = road.buffer(-0.3)
    shapely.prepare([road, room])
    centres = [lane.centre for lane in recording.lanes.values()]
    cars = boxes(np.vstack(centres), np.vstack([lines.directions(c) for c in centres]), 4.5, 1.85)
    assert shapely.contains(room, cars).all(), "near an edge"
    x, y, heading = np.reshape(recording.bays, (-1, 3)).T
    parked = boxes(np.c_[x, y], np.c_[np.cos(heading), np.sin(heading)], 4.8, 2.0)
    assert shapely.contains(road, parked).all(), "a bay off the road"
    tree = shapely.STRtree(parked)
    assert not tree.query(cars, "dwithin", 0.3).size, "near a bay"
    assert tree.query(parked, "intersects").shape[1] == len(parked), "bays overlap"

    # Only where the map ends may a lane have no way in or out, and there an edge lies across it.
    fed = {name for lane in recording.lanes.values() for name in lane.successors}
    loose = [lane.centre for lane in recording.lanes.values() if not lane.successors]
    loose += [lane.centre[::-1] for name, lane in recording.lanes.items() if name not in fed]
    for line in loose:
        beyond = shapely.Point(line[-1] + 9 * lines.last_direction(line))
        assert not road.contains(beyond), "a dead end"


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_car_can_follow_every_lane(name):
    for seed in range(8):
        recording = draw_map(name, seed)
        check_lanes(recording)
        check_room(recording)


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_seed_decides_the_map(name):
    first, again, *others = (np.vstack(draw_map(name, seed).edges) for seed in (0, 0, 1, 2))
    assert np.array_equal(first, again)
    assert not any(np.array_equal(a, b) for a, b in combinations([first, *others], 2))


def test_a_roundabout_is_entered_by_giving_way_and_some_turn_clockwise():
    clockwise = []
    for seed in range(20):
        lanes = draw_map("roundabout", seed).lanes
        ring = {name for name, lane in lanes.items() if lane.priority == 1}
        entries = [x for name, x in lanes.items() if name not in ring and ring & {*x.successors}]
        assert 3 <= len(entries) <= 5
        assert all(lane.priority == -1 for lane in entries)
        first, second = lanes[min(ring)].centre[:2]
        clockwise.append(second @ lines.left_of(first) < 0)
    assert 0 < sum(clockwise) < 10
