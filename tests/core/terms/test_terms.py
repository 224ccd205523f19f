"""Users' rewards, observations and terminations, on a task that has none built in."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

from simgym import MujocoTask, NonFiniteError, UserError, make_sb3_env
from simgym.adapters.making import evaluation_settings, policy_settings
from simgym.config import merge
from tests.helpers import assert_same
from tests.toys import REACH, Reach, ReachSettings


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


class Slider(MujocoTask):
    mjcf = """<mujoco><worldbody><body><joint name="x" type="slide" axis="1 0 0"/><geom size=".1"/>
    </body></worldbody><actuator><motor joint="x" gear="50"/></actuator></mujoco>"""
    episode_seconds = 0.2

    def begin(self, ids, options):
        self.qpos[ids] = self.np_random.uniform(size=(len(ids), 1))

    def sense(self):
        return {"proprio": self.qpos}

    def judge(self):
        return self.qpos[:, 0], False, False


def speed(env):
    return env.qvel


def is_moving_left(env):
    return env.qvel[:, 0] < -0.5


def action_change(env):
    return np.abs(env.given_action - env.last_action).sum(1)


TERMS = {
    "rewards": {"late": steps},
    "observations": {"clock": steps_twice},
    "terminations": {"slow": third_step},
}


def test_terms_read_a_mujoco_tasks_state_and_its_actions():
    env = Slider(
        2,
        autoreset_mode="Disabled",
        rewards={"change": action_change},
        observations={"speed": speed},
        terminations={"left": is_moving_left},
    )
    env.reset(seed=0)
    results = [env.step(np.array([[-1.0], [0.5]])) for _ in range(4)]
    changes = [result[4]["reward_terms"]["change"].tolist() for result in results]
    assert changes[:2] == [[1, 0.5], [0, 0]]
    obs, _, terminated, truncated, info = results[-1]
    np.testing.assert_allclose(obs["speed"], env.qvel, rtol=1e-6)
    assert env.episode_steps.tolist() == [1, 4]
    assert (terminated.tolist(), truncated.tolist()) == ([True, False], [False, True])
    # The first env has stood still since its first step, and still says why it ended.
    assert info["failure"].tolist() == ["left", "timeout"]
    env.reset()
    assert rest(env)[4]["failure"].tolist() == ["", ""]


@pytest.mark.parametrize("task", [Reach, Slider])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_keeps_its_terms(task, clone):
    env = task(2, **TERMS)
    env.reset(seed=0)
    rest(env)
    twin = clone(env)
    for _ in range(2):
        assert_same(result := rest(twin), rest(env))
    assert (result[0]["clock"][0, 0], result[4]["failure"][0]) == (3, "slow")


@pytest.mark.slow
def test_terms_reach_stable_baselines3():
    env = make_sb3_env(REACH, 2, **TERMS)
    env.reset()
    obs, _, ended, (info, _) = [env.step(np.zeros((2, 2))) for _ in range(3)][-1]
    assert (ended.all(), info["failure"], info["reward_terms"]["late"]) == (True, "slow", 3)
    assert (info["terminal_observation"]["clock"][0], obs["clock"][0, 0]) == (3, 0)


class OwnWords(Reach):
    """It has settings and an attribute with the names that terms use."""

    class Settings(ReachSettings):
        rewards: str = "dense"
        observations: int = 1
        terminations: tuple[str, ...] = ()

    def _build(self):
        self.terms = "its own"
        return super()._build()


def test_a_task_may_give_the_same_keys_meanings_of_its_own():
    given = {"rewards": "sparse", "observations": 2, "terminations": ["fall"]}
    env = OwnWords(2, **given)
    env.reset(seed=0)
    assert_same(rest(env), rest(started()[0]))
    assert env.settings.rewards == "sparse"
    assert evaluation_settings(f"{__name__}:OwnWords", given) == given
    assert policy_settings(f"{__name__}:OwnWords", given) == {}
