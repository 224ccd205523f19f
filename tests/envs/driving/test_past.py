"""While a log drives, `ego` tells its past and nothing of its future."""

import numpy as np
import pytest

from tests.envs.driving import recordings
from tests.envs.driving.helpers import make

PARTING = 4.0


def _watched(env, seconds):
    return np.array(
        [env.step(env.expert_action())[0]["ego"][0] for _ in range(round(seconds / env.control_dt))]
    )


@pytest.mark.parametrize("action", ["trajectory", "control"])
def test_logs_that_part_later_look_the_same_until_then(action, monkeypatch):
    steady, tracks = recordings.commonroad("steady.xml"), recordings.tracks()
    steps, places, _ = tracks["1"]
    places -= np.maximum(steps[:, None] / 10 - PARTING, 0) ** 2 * (0.9, -0.05)
    monkeypatch.setattr(recordings, "tracks", lambda *_: tracks)
    one, other = (
        _watched(make(path, ego=1, expert="log", action=action), PARTING + 1)[:, :-1]
        for path in (steady, recordings.commonroad("braking.xml"))
    )
    until = round(len(one) * PARTING / (PARTING + 1))
    np.testing.assert_allclose(one[:until], other[:until], atol=1e-3)
    # The log is at 8 t + 0.3 t², and the other brakes from the parting on.
    t = np.arange(1, 4.1, 0.5)
    past = np.c_[8 * t + 0.3 * t * t - 36.8, 0 * t, 8 + 0.6 * t, 0 * t, 0.6 + 0 * t, 0 * t]
    np.testing.assert_allclose(one[until - 1], [*past.ravel(), 0], atol=0.01)
    assert other[-1, 40] < -0.3


def test_the_wheels_follow_from_the_bend_that_the_log_has_driven():
    env = make(recordings.commonroad(), ego=2, expert="log")
    seen = _watched(env, 6.5)[-1]
    assert seen[-2] == pytest.approx(np.arctan(2.7 / 12), abs=0.03)
    assert seen[39] == pytest.approx(5.5 * 1.35 / 12, abs=0.1)


def test_a_car_that_a_policy_has_steered_senses_itself():
    path, seen = recordings.commonroad(), []
    for expert in ("log", "rules"):
        env = make(path, ego=1, expert=expert)
        seen.append([env.step(np.array([[-0.2, 0.01]]))[0]["ego"] for _ in range(5)])
    np.testing.assert_array_equal(*seen)
