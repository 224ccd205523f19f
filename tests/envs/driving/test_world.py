import numpy as np
import pytest
import shapely
from hypothesis import assume, given
from hypothesis import strategies as st

from simgym.envs.driving.generated.names import FAMILIES
from simgym.envs.driving.model import kinds as k
from simgym.envs.driving.model.geometry import overlap, pose_at, project
from simgym.envs.driving.model.routes import profile
from simgym.envs.driving.model.scene import EGO, LANE, POINT, Capacity
from simgym.envs.driving.sim.tracking import WAYPOINT_SCALE
from tests.envs.driving.helpers import (
    assert_valid_start,
    empty_road,
    finish,
    make,
    outlines,
    polygon,
)

BOXES = st.tuples(*[st.floats(-4, 4)] * 3, st.floats(0.1, 5), st.floats(0.1, 2))
T = np.arange(1.0, 6.0)


@given(BOXES, BOXES)
def test_boxes_overlap_when_their_polygons_do(a, b):
    a, b = ((x, y, np.cos(turn), np.sin(turn), *size) for x, y, turn, *size in (a, b))
    assume(
        polygon(*a).exterior.distance(polygon(*b).exterior) > 1e-6
        or polygon(*a).overlaps(polygon(*b))
    )
    assert overlap(a, b) == polygon(*a).intersects(polygon(*b))


@given(st.floats(4, 36), st.floats(-2, 2), st.floats(-6, 6))
def test_a_point_is_found_on_a_circle(s, d, error):
    lane, points, angles = np.zeros(1, LANE)[0], np.zeros(21, POINT), np.arange(21) / 10
    lane["count"], points["cos"], points["sin"] = 21, np.cos(angles), np.sin(angles)
    points["x"], points["y"] = 20 * np.sin(angles), -20 * np.cos(angles)
    profile(points)
    x, y = (20 - d) * np.sin(s / 20), -(20 - d) * np.cos(s / 20)
    expected = np.cos(s / 20), np.sin(s / 20)
    assert project(points, lane, x, y, s + error) == pytest.approx((s, d, *expected), abs=0.02)
    assert pose_at(points, lane, s, d) == pytest.approx((x, y, *expected), abs=0.03)


def roam(given, steps, speed, grip=0.9, **settings):
    """Poses on a road with no edges."""
    env = empty_road(**settings)
    env.scenes.status["edges"], env.scenes.status["grip"] = 0, grip
    ego = env.scenes.users[0, EGO]
    ego["speed"], ego["vx"], ego["vy"] = speed, speed * ego["cos"], speed * ego["sin"]
    poses = [env.pose[0]]
    for _ in range(steps):
        env.step(np.reshape(given, (1, -1)))
        poses.append(env.pose[0])
    return np.array(poses)


@pytest.mark.parametrize(("grip", "braking"), [(0.9, 8.0), (0.4, 3.924)])
def test_grip_limits_braking(grip, braking):
    poses = roam([-1, 0], 45, 16.0, grip)
    assert np.hypot(*(poses[-1] - poses[0])[:2]) == pytest.approx(16**2 / 2 / braking, abs=0.05)
    assert poses[-1, 3] == 0


@pytest.mark.parametrize("grip", [0.9, 0.4])
def test_grip_limits_cornering(grip):
    poses = roam([0, 1], 6, 20.0, grip)
    assert 20 * (poses[-1, 2] - poses[-2, 2]) / 0.1 == pytest.approx(grip * 9.81, rel=0.01)


def test_at_a_crawl_the_car_turns_about_its_rear_axle():
    poses = roam([0, 1], 20, 2.0)[8:]
    radius = np.hypot(2.7 / np.tan(0.6), 1.35)
    chord = np.hypot(*(poses[-1] - poses[0])[:2])
    assert chord == pytest.approx(2 * radius * np.sin((poses[-1, 2] - poses[0, 2]) / 2), rel=1e-3)


def test_waypoints_are_followed_for_half_a_second():
    plan = np.c_[10 * T + T**2, 0 * T] / WAYPOINT_SCALE
    before, after = roam(plan, 1, 10.0, action="trajectory")
    assert (np.hypot(*(after - before)[:2]), after[3]) == pytest.approx((5.25, 11.0))
    assert roam(0 * plan, 3, 10.0, action="trajectory")[-1, 3] == 0


def test_holding_keeps_to_the_last_plan():
    env = empty_road(action="trajectory")
    (x, y, heading, speed), env.scenes.status["edges"] = env.pose[0], 0
    np.testing.assert_allclose(
        env.hold_action().reshape(5, 2) * WAYPOINT_SCALE, np.c_[speed * T, 0 * T], atol=1e-4
    )
    env.step((np.c_[speed * T - T**2, 0.3 * T**2] / WAYPOINT_SCALE).reshape(1, -1))
    for _ in range(3):
        env.step(env.hold_action())
    moved = complex(*(env.pose[0, :2] - (x, y))) * np.exp(-1j * heading)
    assert (moved.real, moved.imag) == pytest.approx((2 * speed - 4, 1.2), abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_scenes_vary_start_valid_and_fit_their_arrays(family):
    env = make(family, 300)
    status, room = env.scenes.status, env.sources.capacity()
    for name in set(Capacity._fields) - {"ticks", "logs"}:
        exact = name in ("lanes", "gates", "signals")
        assert status[name].max() <= getattr(room, name) - 2 * (not exact)
    assert len(np.unique(status["limit"])) == len(np.unique(env.scenes.users["y"][:, 0])) == 300
    assert len(np.unique(env.scenes.points["curvature"][:, 10])) > 200
    assert all(0 < np.mean(status[name] == 0) < 1 for name in ("daylight", "rain", "fog"))
    assert_valid_start(env)


@pytest.mark.parametrize("vehicles", [0, 7, 200])
def test_multilane_has_as_many_vehicles_as_asked(vehicles):
    env = make("multilane", 40, vehicles=vehicles)
    assert set(env.scenes.status["users"]) == {1 + vehicles}
    assert env.scenes.status["points"].max() < env.sources.capacity().points


@pytest.mark.slow
@pytest.mark.parametrize("family", ["multilane", "lights", "stop_sign", "oncoming"])
def test_traffic_keeps_apart_and_obeys_signals(family):
    env = make(family, 10, action="trajectory")
    scenes, lanes = env.scenes, env.scenes.users["lane"].copy()
    before, lines = scenes.users.copy(), []

    def watch(live):
        for row in np.flatnonzero(live):
            users = scenes.users[row, : scenes.status["users"][row]]
            shapes = outlines(users)
            assert len(shapely.STRtree(shapes).query(shapes, "intersects")[0]) == len(shapes)
            for old, user in zip(before[row, 1:], users[1:], strict=False):
                gate = scenes.gates[row, user["gate"]]
                crossed = old["s"] <= gate["at"] - user["half_length"] < user["s"]
                if user["gate"] >= 0 and gate["signal"] >= 0 and crossed:
                    tick = min(scenes.status["tick"][row], scenes.colours.shape[2] - 1)
                    lines.append((scenes.colours[row, gate["signal"], tick], user["waited"]))
        before[:] = scenes.users

    finish(env, watch=watch)
    assert all(colour != k.RED and (colour != k.STOP_SIGN or waited) for colour, waited in lines)
    changes = (scenes.users["lane"] != lanes)[:, 1:] & (scenes.users["cue"][:, 1:] == 0)
    assert changes.any() if family == "multilane" else lines


def test_traffic_stops_behind_an_ego_that_stops():
    env = make("multilane", 30, vehicles=20)
    info = finish(env, lambda: env.expert_action() * (0, 1) - (0.4, 0))
    assert not info["metrics"]["blameless_collisions"].any()
    assert ((env.scenes.users["leader"] == EGO) & (env.scenes.users["speed"] < 1)).any()
