import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgym.envs.driving.expert import words
from simgym.policies.planner import coordinates
from simgym.policies.planner.answer import EXPLANATION, SECTIONS, Layout
from simgym.policies.planner.bridge import Bridge
from tests.planners import seeing

SEEDS = st.integers(0, 2**32)
SECONDS = np.arange(1.0, 6)[:, None]


@pytest.fixture(scope="module")
def layout():
    return Layout(seeing()[0].label_spec)


def test_about_a_third_is_scaffold_and_no_slot_is_padded_beyond_its_longest_value(layout):
    assert 0.3 < layout.scaffold.mean() < 0.4
    sentences = words.explain(*np.indices((15, 13, 2)))
    assert len(layout.slots[EXPLANATION]) == np.count_nonzero(sentences, axis=-1).max()
    assert all(layout.scaffold[[block[0], block[-1]]].all() for block in layout.blocks)


def test_the_experts_labels_come_back_as_its_answer(layout):
    env, obs = seeing()
    velocity = obs["ego"][:, env.label_spec["trajectory"]["velocity"]]
    tokens = layout.encode(env.labels(), velocity)
    for row, waypoints in enumerate(layout.waypoints(tokens, velocity)):
        answer, truth = layout.parse(tokens[row], waypoints), env.describe(row)
        np.testing.assert_allclose(answer.pop("trajectory"), truth.pop("trajectory"), atol=0.12)
        assert answer == truth


@given(SEEDS)
def test_whatever_the_slots_admit_parses(layout, seed):
    tokens = layout.first + np.random.default_rng(seed).integers(layout.choices)
    answer = json.loads(layout.text(tokens, layout.waypoints(tokens, np.zeros(2))))
    assert tuple(answer) == SECTIONS
    assert list(answer["critical_objects"]) == layout.flags
    assert set(answer["critical_objects"].values()) <= {"yes", "no"}
    assert np.shape(answer["trajectory"]) == (5, 2)


def test_a_steady_acceleration_by_hand():
    waypoints = coordinates.integrate(np.tile([2.0, -1.0], (5, 1)), np.array([10.0, 0.0]))
    np.testing.assert_allclose(waypoints, SECONDS * (10, 0) + SECONDS**2 / 2 * (2, -1))


@given(SEEDS)
def test_rounding_does_not_add_up(seed):
    random = np.random.default_rng(seed)
    velocity = random.uniform(0, 30, (50, 2))
    waypoints = coordinates.integrate(random.uniform(-1, 1, (50, 5, 2)), velocity)
    again = coordinates.to_waypoints(coordinates.to_bins(waypoints, velocity), velocity)
    assert np.abs(again - waypoints).max() < 0.05


@given(st.floats(3, 30), st.floats(-0.25, 0.25))
def test_a_steady_turn_looks_the_same_from_later_on(speed, rate):
    turn = rate * SECONDS
    arc = (
        speed
        * SECONDS
        * np.hstack([np.sinc(turn / np.pi), np.sin(turn / 2) * np.sinc(turn / 2 / np.pi)])
    )
    chunk = Bridge(5, 0.5).chunk(arc[None], np.array([[speed, 0.0]]))[0]
    np.testing.assert_allclose(chunk[0], arc, atol=1e-9)
    assert np.abs(chunk[1:5, :2] - arc[:2]).max() < 0.03 * speed


def test_a_plan_to_stand_stays_one():
    assert not Bridge(5, 0.5).chunk(np.zeros((1, 5, 2)), np.zeros((1, 2))).any()


def test_a_late_plan_goes_on_from_the_speed_that_the_car_has_and_steers_back():
    bridge, cruise = Bridge(5, 0.5), SECONDS * [10.0, 0.0]
    np.testing.assert_allclose(bridge.join(cruise[None], cruise)[0], cruise, atol=1e-6)
    braked_and_swerved = cruise + SECONDS**2 / 2 * [-2, 1]
    joined = bridge.join(braked_and_swerved[None], cruise)[0]
    assert joined[0, 0] == pytest.approx(9, abs=0.1)
    assert -0.6 < joined[0, 1] < -0.1
    assert not bridge.join(cruise[None], 0 * cruise)[0, :, 0].any()


def test_a_plan_that_comes_inside_a_step_allows_for_that_share_of_the_last_action():
    bridge, cruise = Bridge(5, 0.5), SECONDS * [10.0, 0.0]
    braking, none = cruise - [2.0, 0.0] * SECONDS**2 / 2, np.zeros((0, 5, 2))
    np.testing.assert_allclose(bridge.join(none, cruise, cruise, 0.5)[0], cruise, atol=1e-6)
    for share in (0.25, 0.5, 0.75):
        speed = bridge.join(none, cruise, braking, share)[0, 0, 0]
        assert speed == pytest.approx(10 - 2 * 0.5 * share, abs=0.01)
