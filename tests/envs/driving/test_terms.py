"""The built-in terms, the state for users' terms, and those terms in every kind of env."""

import gymnasium as gym
import numpy as np
import pytest

import simgym
from simgym.adapters.making import evaluation_settings
from simgym.envs.driving.model import kinds as k
from simgym.envs.driving.observations.vectors import NOISE
from simgym.envs.driving.rendering import video
from tests.envs.driving import recordings
from tests.envs.driving.helpers import DRIVE, empty_road, finish, make, put
from tests.helpers import assert_same

COAST = np.zeros((1, 2))
OTHERS = ("others_pos", "others_vel", "others_present")
STATE = ("pose", "speed", "speed_limit", "steering", "lane_offset", "gap", *OTHERS)


def whole_state(env):
    return np.hstack([getattr(env, name).reshape(env.num_envs, -1) for name in STATE])


def headway(env, scale=1.0):
    return scale * env.gap / (env.speed + 1)


def after(env, seconds):
    return env.episode_steps * env.control_dt >= seconds


def test_each_built_in_reward_by_hand():
    env = empty_road()
    env.scenes.status["limit"] = limit = env.speed[0] - 2
    put(env, k.CAR, 10.0, speed=env.speed[0])
    progress = env.scenes.status["progress"][0]
    _, reward, _, _, info = env.step(np.array([[0.5, 0.0]]))
    gained = env.scenes.status["progress"][0] - progress
    expected = {
        "progress": (gained - 2 * 2.2 * 0.1) / limit,
        "keeping": -0.4 * env.lane_offset[0] ** 2 * 0.1,
        "smoothness": -0.01 * 2.0**2 * 0.1,
        "closeness": -0.1,
        "outcome": 0.0,
    }
    assert {name: info["reward_terms"][name][0] for name in expected} == pytest.approx(expected)
    assert reward[0] == pytest.approx(sum(expected.values()))


def test_a_term_is_reweighted_or_removed_and_the_others_stay():
    changes = {"keeping": 0.8, "smoothness": None, "progress": {"weight": -1}}
    usual, changed = (make(count=4, rewards=r).step(np.full((4, 2), 0.1)) for r in ({}, changes))
    old, new = usual[4]["reward_terms"], changed[4]["reward_terms"]
    assert "smoothness" not in new
    assert all(old[name].all() for name in changes)
    np.testing.assert_allclose(new["keeping"], 2 * old["keeping"])
    np.testing.assert_allclose(new["progress"], -old["progress"])
    np.testing.assert_allclose(changed[1], 2 * old["keeping"] - old["progress"] + old["closeness"])
    nothing = dict.fromkeys(name for name in old if name[0] != "_")
    assert make(count=4, rewards=nothing).step(np.zeros((4, 2)))[1].tolist() == [0] * 4


@pytest.mark.parametrize(
    ("outcome", "crash"), [({}, -5), ({"crash": 7}, -7), ({"weight": 2, "crash": 7}, -14)]
)
def test_the_outcome_has_amounts_of_its_own(outcome, crash):
    env = empty_road(rewards={"outcome": outcome})
    put(env, k.CONE, 3.5)
    assert env.step(COAST)[4]["reward_terms"]["outcome"][0] == crash


def outcomes(env):
    total = 0.0
    while True:
        _, _, terminated, truncated, info = env.step(env.expert_action())
        total += info["reward_terms"]["outcome"][0]
        if terminated[0] or truncated[0]:
            return total, info["failure"][0], info["is_success"][0]


def test_the_outcome_pays_for_success_and_charges_for_a_violation():
    path = recordings.commonroad(**recordings.light([("red", 60), ("green", 200)], offset=5))
    assert outcomes(make(path, ego=1)) == (2, "", True)
    assert outcomes(make(path, ego=1, expert="blind")) == (-3, "red_light", False)


def test_an_episode_goes_on_after_a_removed_rule_but_is_no_success():
    env = empty_road(terminations={"collision": None}, expert="blind")
    put(env, k.CONE, 3.5)
    _, _, terminated, _, info = env.step(COAST)
    assert (terminated[0], info["failure"][0], info["metrics"]["collisions"][0]) == (False, "", 1)
    env.set_state(env.get_state())
    assert outcomes(env) == (0, "collision", False)
    assert env.scenes.episode["finished"][0]
    env.reset(seed=0)
    assert outcomes(env) == (2, "", True)


@pytest.mark.parametrize(
    ("terminations", "failure", "offset"),
    [
        ({}, "off_road", None),
        ({"off_road": None}, "off_route", 8),
        ({"off_road": None, "off_route": {"distance": 20}}, "off_route", 20),
    ],
)
def test_the_next_rule_ends_a_car_that_leaves_the_road(terminations, failure, offset):
    env = empty_road(terminations=terminations)
    info = finish(env, lambda: np.array([[0.0, -0.5]]))
    assert (info["failure"][0], info["metrics"]["off_road"][0]) == (failure, 1)
    assert offset is None or offset < -env.lane_offset[0] < offset + 2


@pytest.mark.slow
@pytest.mark.parametrize("scenes", ["all", "recorded"])
def test_a_car_that_drives_far_off_is_still_observed_labelled_and_drawn(scenes):
    scenes = recordings.commonroad() if scenes == "recorded" else scenes
    rules = dict.fromkeys(["collision", "off_road", "off_route"])
    env, farthest = make(scenes, 16, terminations=rules), 0.0
    env.scenes.status["seconds"], turns = 60.0, np.linspace(-1, 1, 16)
    for step in range(600):
        obs, reward, terminated, truncated, info = env.step(np.c_[np.ones(16), turns * (step < 40)])
        farthest = max(farthest, np.abs(env.lane_offset).max())
        if step % 60 == 59:
            assert obs in env.observation_space
            values = [reward, whole_state(env), *env.labels().values()]
            assert all(np.isfinite(value).all() for value in values)
    assert farthest > 1000
    assert (terminated | truncated).all()
    assert not info["is_success"][info["metrics"]["off_road"] > 0].any()
    assert env.draw(int(np.abs(env.lane_offset).argmax()), (64, 36)).any()


def test_scoring_keeps_a_rule_that_training_removed():
    trained = {"obs": "state", "terminations": {"off_road": None}}
    scoring = evaluation_settings(DRIVE, trained)
    env = empty_road(**scoring)
    assert finish(env, lambda: np.array([[0.0, -0.5]]))["failure"][0] == "off_road"


def test_the_state_by_hand():
    env = empty_road()
    assert (env.gap[0], env.steering[0], env.others_present.any()) == (100, 0, False)
    x, y, heading, speed = env.pose[0]
    put(env, k.CAR, 20.0, speed=speed)
    env.step(np.array([[0.25, 0.01]]))
    facing = np.array([np.cos(heading), np.sin(heading)])
    assert env.others_present[0].tolist() == [True] + [False] * 21
    np.testing.assert_allclose(env.others_pos[0, 0], (x, y) + (20 + speed / 10) * facing)
    np.testing.assert_allclose(env.others_vel[0, 0], speed * facing)
    assert env.speed[0] == env.pose[0, 3] == pytest.approx(speed + 0.1)
    assert env.gap[0] == pytest.approx(20 - 4.5, abs=0.2)
    assert env.steering[0] == pytest.approx(0.01 * 10 * 2.7 / speed**2)


@pytest.mark.parametrize("steps", [0, 30])
def test_the_state_agrees_with_the_observation(steps):
    env = make(["all", recordings.gpudrive()], 40, seed=1)
    env.reset(seed=2)  # Slots that the first episodes used are now left over.
    for _ in range(steps):
        env.step(env.expert_action())
    assert "road" in env.scene
    obs = env._observe()
    road = dict(zip(NOISE["road"], obs["road"].T, strict=True))
    shown = [road["speed"], obs["ego"][:, -1], road["steering"], road["offset"], road["gap"]]
    np.testing.assert_allclose([getattr(env, name) for name in STATE[1:6]], shown, atol=1e-5)
    offsets = (env.others_pos - env.pose[:, None, :2]) @ [1, 1j] / np.exp(1j * env.pose[:, 2:3])
    for row, users in enumerate(obs["users"].reshape(40, 8, 10)):
        near = offsets[row, env.others_present[row] & (abs(offsets[row]) <= 100)]
        seen = users[users[:, 0] > 0, 1:3] @ [1, 1j]
        np.testing.assert_allclose(sorted(near, key=abs)[:8], seen, atol=1e-3)
    assert not env.others_pos[~env.others_present].any()
    assert not env.others_vel[~env.others_present].any()


def test_writing_to_the_state_changes_nothing():
    env = make(count=3)
    before = env.get_state()
    for name in STATE:
        getattr(env, name)[...] = 1
    assert_same(env.get_state(), before)


TERMS = {
    "rewards": {"headway": {"func": headway, "weight": 0.5, "scale": 3.0}},
    "observations": {"whole": {"func": whole_state}},
    "terminations": {"enough": {"func": after, "seconds": 1.45}},
}


@pytest.mark.parametrize("action", ["control", "trajectory"])
@pytest.mark.parametrize("obs", ["state", "camera"])
def test_users_terms_add_to_an_episode_and_change_no_more(obs, action):
    scenes = ["lights", "multilane", recordings.commonroad()]
    settings = {"obs": obs, "action": action, "image_size": (16, 8)}
    plain, env = make(scenes, 6, **settings), make(scenes, 6, **settings, **TERMS)
    for _ in range(round(1.5 / env.control_dt)):
        actions = plain.expert_action()
        usual, paid, *_ = plain.step(actions)
        seen, reward, terminated, _, info = env.step(actions)
        np.testing.assert_array_equal(seen.pop("whole"), whole_state(plain).astype(np.float32))
        assert_same(seen, usual)
        np.testing.assert_allclose(reward - paid, 1.5 * headway(plain))
    assert terminated.all()
    assert (set(info["failure"]), info["is_success"].any()) == ({"enough"}, False)


@pytest.mark.parametrize(
    "disturbances", ["realistic", {"observation_delay": {"ms": 630}}], ids=["realistic", "delay"]
)
def test_a_snapshot_replays_users_terms_under_disturbances(disturbances):
    settings = {"obs": "camera", "image_size": (16, 8), "action": "trajectory", "mode": "NextStep"}
    env, other = (
        make(count=3, seed=seed, disturbances=disturbances, **settings, **TERMS) for seed in (0, 1)
    )
    obs = env.step(env.expert_action())[0]
    assert_same(other.set_state(env.get_state()), obs)
    for _ in range(5):
        actions = env.expert_action()
        assert_same(other.step(actions), env.step(actions))


def test_a_users_part_is_delayed_like_the_tasks_own():
    own = {"speed": {"func": lambda env: env.speed[:, None]}}
    env = empty_road(observations=own, disturbances={"observation_delay": {"ms": 150}})
    for _ in range(4):
        obs = env.step(np.array([[0.5, 0.0]]))[0]
    late = env.speed[0] - 2.0 * 0.15
    assert obs["speed"][0, 0] == pytest.approx(late)
    assert obs["road"][0, list(NOISE["road"]).index("speed")] == pytest.approx(late)


def test_the_single_env_shows_its_own_row_and_may_observe_the_expert():
    advice = {"advice": {"func": lambda env: env.expert_action()}}
    env = gym.make(DRIVE, obs="state", scenes="following", observations=advice)
    obs, batch = env.reset(seed=0)[0], make("following")
    np.testing.assert_array_equal(obs["advice"], batch.expert_action()[0])
    for name in STATE:
        assert_same(getattr(env.unwrapped, name), getattr(batch, name)[0])
    with pytest.raises(gym.error.ResetNeeded):
        gym.make(DRIVE, obs="state").unwrapped.expert_action()


def test_a_video_names_a_users_termination_and_needs_no_removed_part(monkeypatch):
    badges = []
    monkeypatch.setattr(video.captions, "badge", lambda _, text, *rest: badges.append(text))
    rule = {"at_once": {"func": after, "seconds": 0}}
    removed = dict.fromkeys(("command", "image", "route", "delay"))
    env = empty_road(obs="camera", image_size=(16, 8), terminations=rule, observations=removed)
    assert list(env.step(COAST)[0]) == list(env.deployment()["observation_names"]) == ["ego"]
    env.draw(0, (96, 54))
    assert badges == ["failed: at once"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rewards": {"keping": 1}}, "Did you mean 'keeping'"),
        ({"rewards": {"outcome": {"crush": 1}}}, "rewards.outcome.crash"),
        ({"terminations": {"red_light": None}}, "off_route"),
        ({"terminations": {"off_route": {"distance": 0}}}, "terminations.off_route.distance"),
    ],
)
def test_mistakes_in_terms_are_named(settings, message):
    with pytest.raises(simgym.UserError, match=message):
        make(**settings)
