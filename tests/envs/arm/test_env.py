import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import simgym
from simgym.envs.arm.benchmarks.env import step_rates
from simgym.envs.arm.env import ArmConveyor
from tests.envs.arm.helpers import (
    CONVEYOR,
    PICK,
    SORT,
    drop,
    every_task,
    finish,
    follow,
    make,
    until_lifted,
)
from tests.helpers import assert_same


def test_both_env_checkers_pass_without_a_warning():
    env = gym.make(PICK, render_mode="rgb_array", render_size=(64, 48)).unwrapped
    with warnings.catch_warnings(action="error"):
        check_env(env)
        sb3_check_env(env)


@pytest.mark.slow
@every_task
@pytest.mark.parametrize(
    "settings",
    [
        {"obs": "state", "action": "joint", "difficulty": "hard"},
        {"obs": "pixels", "image_size": 13, "depth": True, "segmentation": True},
    ],
)
def test_the_space_holds_every_observation(task, settings):
    env = make(
        task, mode="NextStep", disturbances={"distractors": 1, "observation_noise": 1}, **settings
    )
    env.action_space.seed(0)
    for step in range(50):
        action = env.expert_action() if step < 25 else env.action_space.sample()
        assert env.step(action)[0] in env.observation_space
    assert env.divergences == 0


@every_task
def test_scenes_vary(task):
    env = make(task, 100)
    items = [item for scene in env.objects for item in scene]
    assert (len({i.colour for i in items}), len({i.shape for i in items})) == (6, 3)
    assert {len(scene) for scene in env.objects} == ({4, 5, 6} if task == SORT else {3, 4})
    assert len({tuple(bins[:, 1].argsort()) for bins in env.scene.bins}) == 6
    assert np.ptp([item.radius for item in items]) > 0.006
    assert len(set(env.instruction)) > 90
    before = env.cell.poses[..., :3].copy()
    env.step(env.hold_action())
    speeds = (env.cell.poses[..., :3] - before)[env.scene.shape >= 0] / env.control_dt
    low, high = (0.045, 0.105) if task == CONVEYOR else (-0.002, 0.002)
    assert low < speeds[:, 1].min() <= speeds[:, 1].max() < high


@every_task
def test_hard_scenes_have_twins_and_objects_that_touch(task):
    for items in make(task, 20, difficulty="hard").objects:
        assert len(set(map(str, items))) < len(items)
        a, b = items[:2]
        assert np.hypot(a.x - b.x, a.y - b.y) == pytest.approx(a.radius + b.radius, abs=3e-4)


def test_a_repeated_layout_has_a_few_poses():
    items = [item for scene in make(count=50, layout="repeated").objects for item in scene]
    assert len({(round(item.x / 0.13 - 0.04), round(item.y / 0.17 + 0.12)) for item in items}) == 6
    assert np.std([item.x for item in items if item.x < 0.6]) < 0.002


@pytest.mark.parametrize("failure", ["wrong_bin", "wrong_object", "lost", ""])
def test_where_an_object_comes_to_rest_decides(failure):
    env = make(count=1)
    slot = env.assess().target[0]
    goal, bins = env.scene.goal[0, slot], env.scene.bins[0]
    place = {"wrong_bin": bins[goal - 1], "lost": (0.9, 0)}.get(failure, bins[goal])
    drop(env, (slot + 1) % 3 if failure == "wrong_object" else slot, *place)
    _, reward, terminated, _, info = env.step(env.hold_action())
    assert (info["failure"][0], info["is_success"][0], terminated[0]) == (
        failure,
        not failure,
        True,
    )
    assert (reward[0] > 0) == (not failure)


def test_sorting_needs_every_object():
    env = make(SORT, 1)
    count = len(env.objects[0])
    for slot in range(count):
        corner = 0.045 * np.array([slot % 3 - 1, 2 * (slot // 3) - 1])
        drop(env, slot, *(env.scene.bins[0, env.scene.goal[0, slot]] + corner))
        info = env.step(env.hold_action())[4]
        assert info["is_success"][0] == (slot == count - 1)
        assert info["metrics"]["placed"][0] == pytest.approx((slot + 1) / count)


def test_the_conveyor_fails_on_a_touch_of_the_obstacle_and_on_a_miss():
    env = make(CONVEYOR, 1, episode_seconds=20)
    until_lifted(env)
    assert (
        finish(env, lambda: [[-0.5, -np.sign(env.assess().tool[0, 1]) / 2, -0.1, 0, 1]])["failure"][
            0
        ]
        == "collision"
    )
    env.reset(seed=0)
    assert finish(env, env.hold_action)["failure"][0] == "missed"


def test_a_time_out_is_no_fall():
    env = make(count=1, episode_seconds=0.3)
    *_, (_, reward, terminated, truncated, info) = (env.step(env.hold_action()) for _ in range(3))
    assert (terminated[0], truncated[0], info["failure"][0]) == (False, True, "timeout")
    assert reward[0] == pytest.approx(0, abs=1e-3)


def test_the_dense_reward_rises_along_the_experts_way():
    rewards = np.array([step[1] for step in follow(make(count=16), 30)])
    np.testing.assert_allclose(rewards.sum(0), 1.95, atol=0.06)
    assert (rewards[:8] > 0).mean() > 0.9


@pytest.mark.parametrize("column", [1, 6, 10])
def test_nan_in_the_physics_ends_that_episode_alone(column):
    env, twin = (make(obs="pixels", image_size=8, mode="NextStep") for _ in range(2))
    env.qpos[1, column] = np.nan
    with pytest.warns(simgym.SimgymWarning, match="diverged"):
        obs, reward, terminated, _, info = env.step(env.hold_action())
    assert terminated.tolist() == info["diverged"].tolist() == [False, True, False, False]
    assert obs in env.observation_space
    assert np.isfinite([reward, *info["metrics"].values()]).all()
    assert_same(obs["proprio"][[0, 2, 3]], twin.step(env.hold_action())[0]["proprio"][[0, 2, 3]])
    assert follow(env, 2)[-1][0] in env.observation_space


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"physics_dt": 0.003}, "whole multiple"),
        ({"physics_dt": 0}, "physics_dt"),
        ({"physics_dt": 0.05}, "physics_dt"),
        ({"obs": "state", "depth": True}, "need obs=pixels"),
        ({"goal": "fetch a banana"}, "Unknown word 'fetch'"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(simgym.UserError, match=message):
        gym.make(PICK, **settings)


@pytest.mark.slow
def test_the_benchmarks_three_sides_take_the_same_steps():
    assert step_rates(ArmConveyor, 1, envs=2, steps=10).keys() == {"bare", "state", "pixels"}


@pytest.mark.slow
def test_a_run_trains_and_serves_a_sibling_task(cli):
    small = ["trainer.num_envs=4", "trainer.max_steps=96", "trainer.eval_episodes=2"]
    assert cli("train", "arm-state", "--out", "run", *small, "env.render_size=[64,36]")[0] == 0
    code, output = cli("eval", "run", "--env", CONVEYOR, "--episodes", 2)
    assert code == 0
    assert "lifted" in output
