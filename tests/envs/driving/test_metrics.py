"""Each figure here is worked out by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgym import UserError, load_policy
from simgym.envs.driving.metrics import (
    ade,
    at_4_hz,
    flag_scores,
    l2,
    open_loop_metrics,
    rater_feedback_score,
)
from simgym.envs.driving.model import kinds as k
from simgym.envs.driving.model.scene import EPISODE, STATUS, TRAIL, TRAIL_TICKS
from simgym.envs.driving.open_loop import evaluate_open_loop
from simgym.envs.driving.sim.infractions import rides_comfortably
from simgym.envs.driving.sim.pdm import FOR_OBJECT, FOR_ROAD_USER
from simgym.envs.driving.sim.scores import METRICS, is_comfortable, score
from simgym.envs.driving.sim.tracking import WAYPOINT_SCALE
from simgym.policies.base import Policy
from tests.envs.driving import recordings
from tests.envs.driving.helpers import empty_road, finish, make, put

T = np.arange(1.0, 6.0)[:, None]
AHEAD = T * (10, 0)


@given(st.tuples(*[st.floats(-10, 10)] * 4))
def test_a_steady_acceleration_has_no_jerk_and_so_is_joined_exactly(motion):
    velocity, acceleration = np.reshape(motion, (2, 2))
    fine = np.arange(1, 21)[:, None] / 4
    joined = at_4_hz(velocity * T + acceleration * T**2)
    np.testing.assert_allclose(joined, velocity * fine + acceleration * fine**2, atol=1e-9)


def test_ade_and_l2_of_a_plan_that_strays_by_a_metre_a_second():
    plan = AHEAD + T * (0.6, 0.8)
    assert ade(plan, AHEAD, 3) == pytest.approx((0.25 + 3) / 2)
    assert ade(plan, at_4_hz(AHEAD)) == pytest.approx((0.25 + 5) / 2)
    assert [l2(plan, AHEAD, s, "uniad") for s in (1, 2, 3)] == pytest.approx([1, 2, 3])
    assert [l2(plan, AHEAD, s, "stp3") for s in (1, 2, 3)] == pytest.approx([0.75, 1.25, 1.75])
    with pytest.raises(UserError, match=r"not \(4, 2\)"):
        ade(plan[:4], AHEAD)


def _off_by(at_3, at_5, path=AHEAD):
    plan = at_4_hz(path).copy()
    plan[11], plan[19] = plan[11] + at_3, plan[19] + at_5
    return plan


@pytest.mark.parametrize(
    ("at_3", "at_5", "speed", "expected"),
    [
        ((3.9, 0.9), (7.1, -1.7), 11.0, 9.0),
        ((0, 2), (0, 0), 11.0, (0.9 + 9) / 2),
        ((0, 0), (-10.8, 0), 20.0, (9 + 9 * 0.1**0.5) / 2),
        ((0, 1), (0, 0), 1.4, (0.9 + 9) / 2),
        ((6, 0), (0, 0), 6.2, (0.9 + 9) / 2),
        ((0, 2), (0, 3.6), 11.0, 4.0),
    ],
)
def test_the_rater_score_decays_beyond_its_tolerances(at_3, at_5, speed, expected):
    assert rater_feedback_score(_off_by(at_3, at_5), [AHEAD], [9], speed) == pytest.approx(expected)


def test_the_rater_score_takes_the_best_at_each_time_and_floors_only_strays():
    left = T * (0, 10)
    assert rater_feedback_score(left, [AHEAD, left], [10, 2], 11) == pytest.approx(2)
    mixed = np.vstack([at_4_hz(AHEAD)[:12], at_4_hz(left)[12:]])
    assert rater_feedback_score(mixed, [AHEAD, left], [10, 6], 11) == pytest.approx(8)
    # The long tolerance lies along the rated trajectory, also once that has stopped.
    halted = np.minimum(at_4_hz(left), 20)
    assert rater_feedback_score(_off_by((0, 3), (0, 7), halted), [halted], [7], 11) == 7


def test_ratings_of_any_length_are_cut_or_padded_with_their_last_point():
    fine = np.arange(1, 25)[:, None] * (2.5, 0)
    halted, aside = np.minimum(fine[:20], 30), fine[:20] + np.array((0, 50))
    assert rater_feedback_score(AHEAD, [fine], [9], 11) == 9
    assert rater_feedback_score(halted, [fine[:12]], [7], 11) == 7
    rated = [[aside, fine[:12]], [fine[:21]], [aside, fine[:5], aside, fine]]
    ratings = [[10, 7], [9], [10, 3, 10, 10]]
    plans = [halted, fine[:20], fine[:20]]
    # Only a frame's first three count, and in a ragged list five points are at 4 Hz too.
    assert rater_feedback_score(plans, rated, ratings, [11] * 3) == pytest.approx([7, 9, 4])
    assert rater_feedback_score(np.minimum(fine[:20], 12.5), rated[2], ratings[2], 11) == 3
    for wrong in ([[10], [9], [10]], [[10, 7], [9]]):
        with pytest.raises(UserError, match="one rating"):
            rater_feedback_score(plans, rated, wrong, [11] * 3)


def test_the_score_is_named_a_proxy_without_ratings():
    plans = np.stack([AHEAD, AHEAD + T * (0, 1)])
    alone = open_loop_metrics(plans, AHEAD, [11, 11])
    assert (alone["rfs_proxy"], alone["l2_uniad_2s"]) == pytest.approx(((10 + 4) / 2, 1))
    rated = open_loop_metrics(plans, AHEAD, [11, 11], plans[:, None], [[6], [8]])
    assert (rated["rfs"], "rfs_proxy" in rated, "rfs" in alone) == (7, False, False)


class Steady(Policy):
    def __init__(self, observation_space, action_space):
        pass

    def decide(self, obs, time):
        return (obs["ego"][:, None, 38:40] * T / WAYPOINT_SCALE).reshape(-1, 1, 10)


def test_constant_velocity_against_a_log_that_speeds_up():
    settings = {"scenes": recordings.commonroad(), "ego": 1, "obs": "state", "action": "trajectory"}
    policy = load_policy(f"{__name__}:Steady", env=make(**settings))
    scores = evaluate_open_loop(policy, 3, **settings)
    assert evaluate_open_loop(policy, None, **settings) == pytest.approx(scores)
    # It falls behind by 0.3 t², and 9 s of log hold a whole plan at 0, 0.5, ... and 4 s.
    assert scores["plans"] == 9
    assert (scores["l2_uniad_3s"], scores["l2_stp3_1s"]) == pytest.approx((2.7, 0.1875), abs=0.02)


def _scored(progress=110.0, **counts):
    status, episode, row = np.zeros(1, STATUS)[0], np.zeros(1, EPISODE)[0], np.zeros(len(METRICS))
    status["start"], status["goal"], status["progress"], episode["distance"] = 10, 110, progress, 80
    for name, count in counts.items():
        episode[name] = count
    score(status, episode, 7.0, row)
    return dict(zip(METRICS, row, strict=True))


@pytest.mark.parametrize(
    ("episode", "driving_score", "pdms"),
    [
        ({}, 100, 1),
        ({"progress": 60.0, "people": 1, "blame": FOR_ROAD_USER}, 25, 0),
        ({"progress": 60.0, "vehicles": 1}, 30, (5 + 2.5 + 2) / 12),
        (
            {"progress": 70.0, "objects": 1, "blame": FOR_OBJECT, "close_calls": 2},
            39,
            0.5 * (3 + 2) / 12,
        ),
        ({"red_lights": 2, "stop_signs": 1}, 39.2, 1),
        ({"failed_yields": 1, "uncomfortable": 3}, 70, 10 / 12),
        ({"progress": 90.0, "late": 1, "off_lane": 20.0}, 42, (5 + 4 + 2) / 12),
        ({"progress": 30.0, "off_road": 1}, 20, 0),
        ({"progress": 5.0, "blameless": 1}, 0, 7 / 12),
    ],
)
def test_the_driving_score_and_pdms(episode, driving_score, pdms):
    scores = _scored(**episode)
    assert (scores["driving_score"], scores["pdms"]) == pytest.approx((driving_score, pdms))


def test_totals_follow_from_the_printed_parts():
    m = finish(make(count=60, expert="blind"))["metrics"]
    parts = 5 * m["pdms_ttc"] + 5 * m["route_completion"] + 2 * m["comfort"]
    np.testing.assert_allclose(m["pdms"], m["pdms_nc"] * m["pdms_dac"] * parts / 12)
    hits = 0.5 ** m["hit_people"] * 0.6 ** m["hit_vehicles"] * 0.65 ** m["hit_objects"]
    rules = 0.7 ** (m["red_lights"] + m["failed_yields"] + m["late"]) * 0.8 ** m["stop_signs"]
    expected = 100 * m["route_completion"] * hits * rules * (1 - m["off_lane"])
    np.testing.assert_allclose(m["driving_score"], expected)
    assert all(m[name].any() for name in ("hit_people", "hit_objects", "red_lights", "stop_signs"))


@pytest.mark.parametrize(
    ("index", "limit"),
    [(0, 2.4), (0, -4.05), (1, -4.13), (2, 4.89), (3, 8.37), (4, -0.95), (5, 1.93)],
)
def test_each_limit_of_comfort(index, limit):
    for share in (0.99, 1.01):
        values = np.eye(6)[index] * limit * share
        assert is_comfortable(*map(tuple, values.reshape(3, 2))) == (share < 1)


@pytest.mark.parametrize(("speed", "comfortable"), [(9.8, True), (10.0, False)])
def test_a_circle_of_20_m_is_comfortable_up_to_9_9_m_s(speed, comfortable):
    trail = np.zeros(TRAIL_TICKS, TRAIL)
    trail["speed"], trail["heading"] = speed, speed / 20 * 0.1 * np.arange(TRAIL_TICKS)
    assert rides_comfortably(trail, 20) == comfortable


@pytest.mark.parametrize(
    ("kind", "ahead", "left", "faster", "turn", "counted"),
    [
        (k.CAR, 5.0, 0.0, -10.0, 0.0, "hit_vehicles"),
        (k.CAR, -5.0, 0.0, 10.0, 0.0, "blameless_collisions"),
        (k.CAR, -1.0, 1.95, 0.0, -0.05, "blameless_collisions"),
        (k.CAR, 1.5, -4.0, 0.0, np.pi / 2, "hit_vehicles"),
        (k.CYCLIST, 0.0, -1.3, 0.0, 0.05, "hit_people"),
        (k.CONE, 3.5, 0.0, None, 0.0, "hit_objects"),
        (k.CAR, 0.0, 2.0, 0.0, 0.0, None),
    ],
)
def test_who_is_at_fault(kind, ahead, left, faster, turn, counted):
    env = empty_road()
    put(env, kind, ahead, left, 0.0 if faster is None else env.pose[0, 3] + faster, turn)
    _, _, terminated, _, info = env.step(np.zeros((1, 2)))
    names = ("hit_vehicles", "hit_people", "hit_objects", "blameless_collisions")
    assert [name for name in names if info["metrics"][name][0]] == [counted] * bool(counted)
    assert terminated[0] == bool(info["metrics"]["collisions"][0]) == (counted in names[:3])


def test_completion_and_leaving_the_road_on_a_straight():
    env = make(recordings.commonroad(), ego=1)
    for _ in range(20):
        info = env.step(np.zeros((1, 2)))[4]
    # It coasts at 8 m/s. The goal is 1 m short of the log's 96.3 m.
    assert info["metrics"]["route_completion"][0] == pytest.approx(16 / 95.3, abs=0.003)
    assert info["metrics"]["log_ade"][0] == pytest.approx(
        0.3 * np.mean((np.arange(1, 21) / 10) ** 2), abs=0.01
    )
    corners = []
    info = finish(env, lambda: np.array([[0, -0.02]]), lambda _: corners.append(env.pose[0]))
    # The edge is 1.8 + 0.4 m to the right, and the box may be 0.1 m over it.
    lowest = [
        y - recordings.ORIGIN[1] + 2.15 * np.sin(h) - 0.825 * np.cos(h) for _, y, h, _ in corners
    ]
    assert (info["failure"][0], info["metrics"]["pdms_dac"][0]) == ("off_road", 0)
    assert lowest[-1] < -2.2 < lowest[-2]


def test_driving_in_the_oncoming_lane_is_off_lane():
    env = make("following")
    env.scenes.status["users"], env.scenes.users["x"][0, 1:] = 1, 0
    ego = env.scenes.users[0, 0]
    ego["x"], ego["y"] = ego["x"] - 3.4 * ego["sin"], ego["y"] + 3.4 * ego["cos"]
    assert env.step(np.zeros((1, 2)))[4]["metrics"]["off_lane"][0] == 1


def test_f1_by_hand():
    raised, truth = [(1, 1, 0), (1, 0, 0), (0, 0, 0)], [(1, 0, 0), (0, 1, 0), (0, 1, 0)]
    assert flag_scores(raised, truth, "abc") == pytest.approx(
        {"f1_a": 2 / 3, "f1_b": 0, "macro_f1": 1 / 3}
    )
    assert flag_scores([[0]], [[0]], "a") == {}
