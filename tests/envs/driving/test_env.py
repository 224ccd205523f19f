import json
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import simgym
from simgym.benchmarks.measuring import Stopwatch
from simgym.datasets import Dataset
from simgym.envs.driving.benchmarks import env as benchmarks
from simgym.envs.driving.model import kinds as k
from simgym.envs.driving.observations.vectors import NOISE
from tests.envs.driving import recordings
from tests.envs.driving.helpers import DRIVE, empty_road, finish, make, put
from tests.helpers import assert_same

ROUGH = dict.fromkeys(["wet_road", "cut_in", "hard_brake", "jaywalker", "steering_bias"], 0.4)
SMALL = {"obs": "camera", "image_size": (24, 12)}


@pytest.mark.parametrize("settings", [{}, {"obs": "state", "action": "trajectory"}])
def test_both_env_checkers_pass_without_a_warning(settings):
    env = gym.make(DRIVE, render_mode="rgb_array", render_size=(64, 48), **settings).unwrapped
    with warnings.catch_warnings(action="error"):
        check_env(env)
        sb3_check_env(env)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"action": "trajectory"},
        {**SMALL, "cameras": "rear", "past_frames": 0},
        {**SMALL, "image_size": (9, 11), "past_frames": 3, "action": "trajectory"},
    ],
)
def test_the_space_holds_every_observation(settings):
    disturbances = ROUGH | {"observation_noise": 1}
    env = make(count=13, mode="NextStep", disturbances=disturbances, **settings)
    env.action_space.seed(0)
    for step in range(120):
        action = env.expert_action() if step % 60 < 20 else env.action_space.sample()
        assert env.step(action)[0] in env.observation_space


def play(env, steps):
    return [env.step(env.expert_action()) for _ in range(steps)]


@pytest.mark.slow
@pytest.mark.parametrize("action", ["control", "trajectory"])
def test_a_used_env_and_a_snapshot_replay_a_fresh_one(action):
    scenes = ["all", recordings.commonroad(**recordings.light([("red", 60), ("green", 200)]))]
    disturbances = ROUGH | {"fog": 0.3, "camera_shift": 0.5, "lighting": 0.5}
    settings = {**SMALL, "action": action, "disturbances": disturbances, "mode": "NextStep"}
    fresh, used = make(scenes, 6, **settings), make(scenes, 6, seed=5, **settings)
    for _ in range(60):
        used.step(used.action_space.sample())
    used.reset(seed=0)
    assert_same(play(used, 33), play(fresh, 33))
    other = make(scenes, 6, seed=9, **settings)
    assert_same(other.set_state(fresh.get_state()), fresh._sense([], []))
    assert_same(play(other, 300), play(fresh, 300))


def test_a_snapshot_of_other_scenes_is_refused():
    with pytest.raises(simgym.UserError, match="other scenes"):
        make("door").set_state(make("debris").get_state())


def test_returned_arrays_never_change():
    env = make(count=3, mode="NextStep", **SMALL)
    kept = play(env, 2)
    copies = play(make(count=3, mode="NextStep", **SMALL), 2)
    play(env, 8)
    env.reset()
    assert_same(kept, copies)


def test_threads_and_neighbours_change_nothing():
    one, two = (make(count=120, action="trajectory", num_threads=n, **SMALL) for n in (1, 2))
    for _ in range(3):
        assert_same(play(one, 1), play(two, 1))


@pytest.mark.slow
def test_episodes_end_alike_in_all_three_views():
    settings, brake = {"scenes": "following", "obs": "state"}, np.array([-1.0, 0.0])
    single, sb3 = gym.make(DRIVE, **settings), simgym.make_sb3_env(DRIVE, 1, **settings)
    batch = make("following", seed=3)
    single.reset(seed=3), sb3.seed(3), sb3.reset()
    while True:
        obs, reward, terminated, truncated, info = single.step(brake)
        _, rewards, dones, infos = sb3.step(brake[None])
        assert (reward, truncated) == pytest.approx((rewards[0], dones[0]))
        assert batch.step(brake[None])[3][0] == truncated
        if truncated:
            break
    assert (terminated, info["failure"], infos[0]["TimeLimit.truncated"]) == (
        False,
        "timeout",
        True,
    )
    assert_same(obs, infos[0]["terminal_observation"])
    assert finish(make(max_episode_steps=3))["failure"][0] == "timeout"


def test_the_ego_part_holds_three_seconds_of_motion():
    env = empty_road()
    speed = env.pose[0, 3]
    for _ in range(10):
        ego = env.step(np.array([[0.25, 0.0]]))[0]["ego"][0]
    x, y, vx, _, ax, _ = ego[:42].reshape(7, 6).T
    gained = np.array([0, 0, 0, 0, 0, 0.5, 1.0])
    np.testing.assert_allclose(x, speed * (np.arange(7) / 2 - 3) + (gained**2 - 1) / 2, atol=1e-3)
    np.testing.assert_allclose([vx, ax, y], [speed + gained, gained > 0, 0 * x], atol=1e-3)


def test_the_state_lists_the_nearest_first():
    env = empty_road()
    put(env, k.CAR, 30.0, 1.0, speed=5.0)
    put(env, k.PEDESTRIAN, -3.0, 6.0)
    users = dict(zip(NOISE["users"], env._observe()["users"][0], strict=True))
    names = ("x_0", "y_0", "vulnerable_0", "x_1", "vx_1", "length_1", "present_2")
    expected = (-3, 6, 1, 30, 5 - env.pose[0, 3], 4.5, 0)
    assert [users[name] for name in names] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("scene", "command"), [("night_left_turn", 1), ("multilane_right_turn", 2), ("green_light", 0)]
)
def test_the_command_announces_the_turn_that_is_then_taken(scene, command):
    env, commands = make(scene, 8), []
    start = env.pose[:, 2]
    finish(env, watch=lambda _: commands.append(env._observe()["command"].argmax(1)))
    assert set(commands[30]) == {command}
    assert set(commands[-1]) == {0}
    assert set(np.round((env.pose[:, 2] - start) / (np.pi / 2))) == {(0, 1, -1)[command]}


def test_the_reward_is_dense_and_ranks_good_driving_first():
    returns = []
    for expert in ("rules", "blind"):
        env, total = make("following", 20, expert=expert), 0.0
        for _, reward, *_, info in play(env, 450):
            np.testing.assert_allclose(
                reward, sum(v for n, v in info["reward_terms"].items() if n[0] != "_")
            )
            total = total + reward
        returns.append(total)
    assert (returns[0] > returns[1]).all()
    assert (play(make("following", 20), 1)[0][1] > 0).all()


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"scenes": "folowing"}, None, "Did you mean 'following'"),
        ({"scenes": []}, None, "scenes"),
        ({"scenes": ""}, None, "Unknown scene ''"),
        ({"scenes": "."}, None, "holds no recordings"),
        ({"cameras": ["top"]}, None, "front_left"),
        ({"scenes": "door"}, {"scene": "lights"}, "Valid: door"),
        ({}, {"ego": "4"}, "Unknown ego of"),
        ({}, {"scene": ["door", "door"]}, "one an env"),
        ({}, {"clip": 1}, "Valid: ego, scene"),
        ({"disturbances": {"fog": 1}}, None, "with cameras"),
        ({"disturbances": {"push": 1}}, None, "jaywalker"),
    ],
)
def test_mistakes_are_named(settings, options, message):
    with pytest.raises(simgym.UserError, match=message):
        make(options=options, **settings)


@pytest.mark.slow
def test_collect_records_the_four_part_label(cli):
    small = ["env.scenes=green_light", "env.action=trajectory", "env.image_size=[16,8]"]
    assert cli("collect", DRIVE, "--episodes", 2, "--out", "data", *small)[0] == 0
    dataset = Dataset("data")
    episode, seed = dataset.load([0]), dataset.episodes[0]["seed"]
    labels = make(
        "green_light", seed=seed, action="trajectory", obs="camera", image_size=(16, 8)
    ).labels()
    for name, values in labels.items():
        np.testing.assert_array_equal(episode.labels[name][0].reshape(values[0].shape), values[0])
    assert episode.observation["image"].shape[1:] == (16, 48, 3)


@pytest.mark.slow
def test_the_state_experiment_trains_resumes_and_is_scored(cli):
    small = ["trainer.num_envs=8", "trainer.video=false", "trainer.eval_episodes=2"]
    assert cli("train", "drive-state", "--out", "run", "trainer.max_steps=256", *small)[0] == 0
    assert (
        cli("train", "run/config.yaml", "--out", "run", "--resume", "trainer.max_steps=512")[0] == 0
    )
    scores = json.loads(Path("run/eval.json").read_text())
    assert (scores["steps"], "driving_score" in scores["metrics"]) == (512, True)
    assert simgym.load_policy("run").env_kwargs["obs"] == "state"


def test_an_evaluation_covers_the_families_with_an_interval_over_episodes(cli):
    arguments = ["--env", DRIVE, "--episodes", 39, "--json", "s.json", "env.obs=state"]
    code, printed = cli("eval", "expert", *arguments)
    scores = json.loads(Path("s.json").read_text())
    assert (code, [case["episodes"] for case in scores["cases"]]) == (0, [3] * 13)
    assert scores["success_ci95"][0] == pytest.approx(39 / (39 + 1.96**2), abs=1e-3)
    assert printed.count("pdms_ttc") == 1


def test_the_benchmark_counts_no_reset_as_a_step():
    benchmarks.own_stepper(2, 10, obs="state", max_episode_steps=4)(watch := Stopwatch(), "own")
    steps, seconds = watch.totals["own"]
    assert (steps, seconds > 0) == (16, True)
