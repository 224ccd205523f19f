"""Users' rewards, observations and terminations, on a task that has none built in."""

import gymnasium as gym
import numpy as np
import pytest

from simgym import NonFiniteError, UserError
from simgym.config import merge
from tests.toys import REACH


def steps(env, factor=1.0):
    return factor * env.episode_steps


def steps_twice(env):
    return np.stack([env.episode_steps, -env.episode_steps], 1)


def third_step(env):
    return env.episode_steps == 3


def started(**settings):
    env = gym.make_vec(REACH, 2, **settings)
    return env, env.reset(seed=0)[0]


def rest(env):
    return env.step(np.zeros(env.action_space.shape))


def test_a_reward_is_weighted_added_and_shown():
    term = {"func": f"{__name__}:steps", "weight": -2, "factor": 1.5}
    (env, _), (plain, _) = started(rewards={"late": term}), started()
    _, reward, *_, info = rest(env)
    np.testing.assert_allclose(reward, rest(plain)[1] - 3)
    np.testing.assert_allclose(info["reward_terms"]["late"], -3)


def test_a_termination_is_a_failure_under_its_name():
    env, _ = started(terminations={"slow": {"func": third_step}})
    results = [rest(env) for _ in range(3)]
    assert [result[2].all() for result in results] == [False, False, True]
    assert (list(results[2][4]["failure"]), results[2][4]["is_success"].any()) == (["slow"] * 2, 0)


def test_an_observation_is_a_new_part_and_changes_no_episode():
    env, obs = started(observations={"clock": {"func": steps_twice}})
    for name, part in started()[1].items():
        np.testing.assert_array_equal(obs[name], part)
    obs = rest(env)[0]
    assert obs in env.observation_space
    assert obs["clock"].tolist() == [[1, -1]] * 2


def test_a_late_observation_of_a_term_is_as_old_as_the_delay():
    dt = started()[0].control_dt
    late = {"observation_delay": {"ms": 1250 * dt}}
    env, _ = started(observations={"clock": steps_twice}, disturbances=late)
    np.testing.assert_allclose([rest(env) for _ in range(3)][-1][0]["clock"][:, 0], 1.75)


def test_null_removes_a_part_of_the_task():
    first, *others = started()[1]
    env, obs = started(observations={first: None, "clock": steps_twice})
    assert set(obs) == set(env.single_observation_space) == {*others, "clock"}


@pytest.mark.parametrize(
    ("mirror", "pairs"),
    [
        (-1, [[0, -1], [1, -1]]),
        ([1, -1], [[0, 1], [1, -1]]),
        ([[1, -1], [0, -1]], [[1, -1], [0, -1]]),
        ({"index": [1, 0], "sign": [1, 1]}, [[1, 1], [0, 1]]),
    ],
)
def test_a_mirror_may_be_signs_or_pairs(mirror, pairs):
    env, _ = started(observations={"clock": {"func": steps_twice, "mirror": mirror}})
    assert env.user_terms.mirrors == {"clock": pairs}


@pytest.mark.parametrize(
    ("section", "term", "cause"),
    [
        ("rewards", steps_twice, r"rewards\.mine returned the shape \[2, 2\].*\[2\]"),
        ("rewards", lambda env: None, r"rewards\.mine returned None"),
        ("rewards", lambda env: steps(env) * np.nan, r"rewards\.mine returned NaN"),
        ("rewards", {"func": steps, "facter": 2}, r"rewards\.mine.*'facter'"),
        ("rewards", {"weight": 1}, "'mine'.*`func`"),
        ("rewards", "nowhere:low", r"rewards\.mine: Cannot import"),
        ("observations", steps, r"observations\.mine returned the shape \[2\].*\[2, size\]"),
        ("observations", {"func": steps_twice, "mirror": [[1, 1], [1, 1]]}, r"mine\.mirror"),
        ("observations", None, "Unknown observation part 'mine'"),
        ("terminations", steps, r"terminations\.mine returned float64"),
    ],
)
def test_a_faulty_term_is_named(section, term, cause):
    with pytest.raises((UserError, NonFiniteError), match=cause):
        rest(started(**{section: {"mine": term}})[0])


def test_a_short_override_changes_only_what_it_names():
    base = {"rewards": {"feet": {"weight": 1, "scale": 2}, "low": {"func": "mine:low"}}}
    changed = merge(base, {"rewards": {"feet": 3, "low": None}})
    assert changed == {"rewards": {"feet": {"weight": 3, "scale": 2}}}
