import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import simgym
from simgym.registry import DISTURBANCES
from tests.helpers import assert_same

SIGNALS = [name for name in DISTURBANCES if name.startswith(("observation", "action"))]


class Clock(gym.Env):
    """Shows the step's number, and reports the action that it got."""

    dt = 0.02
    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Box(-1e4, 1e4, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(2), {}

    def step(self, action):
        self.steps += 1
        return np.full(2, float(self.steps)), 0.0, False, False, {"got": action[0]}


def run(disturbances, steps=12, env=None):
    """The steps seen, the actions received when step n sends n, and the reports."""
    env = env or simgym.Disturb(Clock(), disturbances)
    env.reset(seed=0)
    results = [env.step(np.array([n], float)) for n in range(1, steps + 1)]
    seen, got = np.array([(result[0][0], result[4]["got"]) for result in results]).T
    return seen, got, [result[4]["disturbances"] for result in results]


@pytest.mark.parametrize(("entry", "steps"), [(1, 5), (0.4, 2), ({"ms": 69}, 3), ({"ms": 9}, 0)])
@pytest.mark.filterwarnings("ignore:This env takes only whole steps")
def test_an_env_of_whole_steps_reports_the_delay_that_it_got(entry, steps):
    late = np.maximum(np.arange(1, 13) - steps, 0)
    seen, got, reports = run({"observation_delay": entry})
    assert_same((seen, got), (late, np.arange(1, 13)))
    assert reports[0]["observation_delay"]["ms"] == pytest.approx(20 * steps)
    assert_same(run({"action_delay": entry})[:2], (np.arange(1, 13), late))


@pytest.mark.parametrize(("name", "column"), [("observation_dropout", 0), ("action_dropout", 1)])
def test_a_dropout_repeats_the_last_value(name, column):
    result = run({name: {"probability": 0.3}}, 2000)
    values, lost = result[column], np.array([report[name]["lost"] for report in result[2]])
    assert lost.mean() == pytest.approx(0.3, abs=0.03)
    assert_same(values[~lost], np.arange(1, 2001)[~lost])
    assert_same(np.diff(values, prepend=0) == 0, lost)


def test_noise_has_the_stated_deviation():
    seen, got, _ = run({"observation_noise": 0.5, "action_noise": {"std": 1e-3}}, 2000)
    assert np.std(seen - np.arange(1, 2001)) == pytest.approx(0.1, rel=0.05)
    assert np.std(got - np.arange(1, 2001)) == pytest.approx(10, rel=0.05)  # of half the range


def test_nothing_survives_a_reset():
    env = simgym.Disturb(Clock(), dict.fromkeys(SIGNALS, 0.6))
    assert_same(run(None, env=env), run(None, env=env))


def test_one_disturbance_does_not_move_anothers_stream():
    alone = run({"observation_noise": 1})[0]
    assert_same(run({"action_dropout": 1, "observation_noise": 1})[0], alone)


def test_vary_gives_an_env_of_whole_steps_the_nearest_ones():
    envs = gym.vector.SyncVectorEnv([Clock] * 600)
    envs = simgym.Disturb(envs, {"action_delay": {"ms": 40, "vary": True}})
    envs.reset(seed=0)
    delays = envs.step(np.ones((600, 1)))[4]["disturbances"]["action_delay"]["ms"]
    values, counts = np.unique(delays, return_counts=True)
    assert values.tolist() == [0, 20, 40]
    assert counts / 600 == pytest.approx([0.25, 0.5, 0.25], abs=0.05)


def test_a_delay_that_is_rounded_says_so():
    with pytest.warns(simgym.SimgymWarning, match="steps of 50 ms, so a delay of 40 ms acts as 50"):
        simgym.Disturb(gym.make("Pendulum-v1"), {"action_delay": {"ms": 40}})


@pytest.mark.filterwarnings("ignore:This env takes only whole steps")
@pytest.mark.parametrize("env_id", ["Pendulum-v1", "CartPole-v1", "Blackjack-v1", "FrozenLake-v1"])
def test_any_gymnasium_env_stays_valid(env_id):
    names = SIGNALS[env_id in ("Blackjack-v1", "FrozenLake-v1") :]
    env = simgym.Disturb(gym.make(env_id), dict.fromkeys(names, 1))
    with pytest.warns(UserWarning, match="unwrapped|recommend|infinity"):
        check_env(env, skip_render_check=True)
    assert isinstance(gym.make(env.spec), simgym.Disturb)


def test_images_are_noised_and_tokens_and_privileged_values_are_not():
    class Camera(Clock):
        observation_space = spaces.Dict(
            image=spaces.Box(0, 255, (16, 16, 3), np.uint8),
            tokens=spaces.Box(0, 99, (4,), np.int64),
            privileged=spaces.Box(-1, 1, (2,)),
            words=spaces.Text(5),
        )

        def reset(self, *, seed=None, options=None):
            image = np.full((16, 16, 3), 128, np.uint8)
            parts = {"tokens": np.arange(4), "privileged": np.zeros(2, np.float32), "words": "go"}
            return {"image": image, **parts}, {}

    obs, _ = simgym.Disturb(Camera(), {"observation_noise": {"std": 0.1}}).reset(seed=0)
    assert Camera.observation_space.contains(obs)
    assert obs["image"].std() == pytest.approx(25.5, rel=0.1)
    assert (obs["tokens"].tolist(), obs["privileged"].any(), obs["words"]) == (
        [0, 1, 2, 3],
        0,
        "go",
    )
    only = {"observation_noise": {"level": 1, "parts": "privileged"}}
    obs, _ = simgym.Disturb(Camera(), only).reset(seed=0)
    assert obs["privileged"].all()
    assert obs["image"].std() == 0


def test_a_vector_env_starts_each_episode_with_an_empty_queue():
    envs = gym.vector.SyncVectorEnv(
        [lambda n=n: gym.wrappers.TimeLimit(Clock(), n) for n in (3, 9)]
    )
    envs = simgym.Disturb(envs, {"observation_delay": {"ms": 20}})
    envs.reset(seed=0)
    seen = np.array([envs.step(np.ones((2, 1)))[0][:, 0] for _ in range(7)])
    assert seen.T.tolist() == [[0, 1, 2, 0, 0, 1, 2], [0, 1, 2, 3, 4, 5, 6]]
