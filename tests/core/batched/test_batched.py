"""The contract of the batched base and its views, on built-in tasks and on a user's own task."""

import copy
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_checker import check_env as sb3_check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv

import simgym
from simgym.utils.arrays import take
from tests.conftest import HUMANOID
from tests.envs.arm.helpers import CONVEYOR
from tests.helpers import assert_same
from tests.toys import REACH

every_kind = pytest.mark.parametrize("env_id", [HUMANOID, CONVEYOR, REACH])


def noise(env, steps, seed=0):
    return np.random.default_rng(seed).uniform(-0.3, 0.3, (steps, *env.action_space.shape))


def play(env, actions):
    return [env.step(action) for action in actions]


@pytest.mark.slow
def test_both_env_checkers_pass_without_a_warning():
    env = gym.make(HUMANOID, render_mode="rgb_array", render_size=(64, 48)).unwrapped
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env)
        sb3_check_env(env)


@pytest.mark.slow
@every_kind
def test_no_state_survives_a_seeded_reset(env_id):
    used, fresh = gym.make_vec(env_id, 4), gym.make_vec(env_id, 4)
    used.reset(seed=1)
    play(used, 3 * noise(used, 150, seed=9))
    np.random.seed(123)  # noqa: NPY002 (the global stream must not matter)
    assert_same(used.reset(seed=2), fresh.reset(seed=2))
    assert_same(play(used, noise(used, 150)), play(fresh, noise(used, 150)))


@pytest.mark.slow
@every_kind
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_returned_arrays_never_change(env_id, mode):
    env = gym.make_vec(env_id, 3, autoreset_mode=mode)
    kept = [env.reset(seed=0)]
    copies = copy.deepcopy(kept)
    for action in noise(env, 80):
        *rest, info = env.step(action)
        finals = list(info.pop("final_obs", []))
        kept.append((rest, info, finals))
        copies.append(copy.deepcopy(kept[-1]))
    env.reset(seed=1)
    assert_same(kept, copies)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "settings", "timed_out"),
    [
        (HUMANOID, {"start": "first"}, False),
        (HUMANOID, {"max_episode_steps": 7}, True),
        (CONVEYOR, {"episode_seconds": 30}, False),
        (CONVEYOR, {"episode_seconds": 0.5}, True),
        (REACH, {}, True),
    ],
)
def test_episode_ends_agree_between_the_views(env_id, settings, timed_out):
    single = gym.make(env_id, **settings)
    actions = noise(single, 300)

    def episode(step):
        total = 0.0
        for length, action in enumerate(actions, 1):
            last, reward, fell, cut = step(action)
            total += reward
            if fell or cut:
                return length, pytest.approx(total, rel=1e-5), bool(fell), bool(cut), last
        raise AssertionError("the episode never ended")

    single.reset(seed=3)
    *expected, final = episode(lambda action: single.step(action)[:4])
    assert expected[2:] == [not timed_out, timed_out]

    def vector_step(action):
        obs, reward, fell, cut, info = vector.step(action[None])
        return info["final_obs"][0] if "final_obs" in info else take(obs, 0), *reward, *fell, *cut

    def sb3_step(action):
        _, reward, done, (info,) = sb3.step(action[None])
        cut = info.get("TimeLimit.truncated", False)
        reported.append(info.get("episode"))
        return info.get("terminal_observation"), float(*reward), done[0] and not cut, cut

    results, reported = [], []
    for mode in ("NextStep", "SameStep"):
        vector = gym.make_vec(env_id, 1, autoreset_mode=mode, **settings)
        vector.reset(seed=3)
        results.append(episode(vector_step))
    sb3 = simgym.make_sb3_env(env_id, 1, **settings)
    sb3.seed(3)
    sb3.reset()
    results.append(episode(sb3_step))
    for length, total, fell, cut, last in results:
        assert [length, total.expected, fell, cut] == expected
        assert_same(last, final)
    assert [reported[-1]["l"], reported[-1]["r"]] == expected[:2]


def test_the_step_after_an_ending_only_resets():
    env = gym.make_vec(REACH, 2, length=2)
    env.reset(seed=0)
    *_, last, restart = play(env, noise(env, 3))
    assert last[3].all()
    assert not restart[1].any()
    assert not (restart[2] | restart[3] | restart[4]["_is_success"]).any()
    assert env.episode_steps.tolist() == [0, 0]


def test_a_single_env_never_resets_itself():
    env = gym.make(HUMANOID, max_episode_steps=None, episode_seconds=0.1).unwrapped
    env.reset(seed=0)
    *_, last, after = play(env, noise(env, 7))
    assert last[3]
    assert after[1:4] == (0.0, False, True)
    assert_same(after[0], last[0])


def test_a_masked_reset_leaves_the_other_envs_alone():
    env = gym.make_vec(HUMANOID, 3)
    env.reset(seed=0)
    before = play(env, noise(env, 3))[-1][0]
    after, _ = env.reset(options={"reset_mask": np.array([False, True, False])})
    assert_same(take(after, [0, 2]), take(before, [0, 2]))
    assert env.episode_steps.tolist() == [3, 0, 3]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "one", "another"),
    [
        (HUMANOID, {"physics": "fast"}, {"motions": "squat"}),
        (CONVEYOR, {"obs": "state"}, {"difficulty": "hard"}),
    ],
)
def test_two_envs_do_not_disturb_each_other(env_id, one, another):
    alone = gym.make_vec(env_id, 2, num_threads=1)
    alone.reset(seed=0)
    actions = noise(alone, 60)
    expected = play(alone, actions)
    first, other = gym.make_vec(env_id, 2), gym.make_vec(env_id, 2, **one)
    first.reset(seed=0)
    other.reset(seed=5)
    for step, action in enumerate(actions):
        if step == 30:
            other.close()
            other = gym.make_vec(env_id, 2, **another)
            other.reset(seed=6)
        other.step(-action)
        assert_same(first.step(action), expected[step])


@pytest.mark.slow
def test_sb3_trains_on_the_arms_images():
    env = simgym.make_sb3_env(CONVEYOR, 2, image_size=36, episode_seconds=0.5)
    callback = EvalCallback(env, eval_freq=8, n_eval_episodes=2, verbose=0, warn=False)
    model = PPO("MultiInputPolicy", env, n_steps=8, batch_size=16, n_epochs=1, seed=0)
    callback.eval_env = model.get_env()
    model.learn(16, callback)
    assert [info["l"] for info in model.ep_info_buffer] == [5, 5]
    assert abs(callback.best_mean_reward) < 1


@pytest.mark.slow
def test_sb3_trains_on_the_view_with_its_eval_callback():
    callback = EvalCallback(
        simgym.make_sb3_env(HUMANOID, 2), eval_freq=32, n_eval_episodes=2, verbose=0
    )
    model = PPO("MultiInputPolicy", simgym.make_sb3_env(HUMANOID, 4), n_steps=64, n_epochs=1)
    model.learn(256, callback)
    assert 0 < callback.best_mean_reward < 300
    assert len(model.ep_info_buffer) > 0


@pytest.mark.slow
def test_spawned_workers_find_an_env_from_an_outside_module():
    env = make_vec_env(
        REACH, 2, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "spawn"}
    )
    model = PPO("MultiInputPolicy", env, n_steps=32, n_epochs=1).learn(64)
    env.close()
    assert {info["l"] for info in model.ep_info_buffer} <= set(range(1, 13))
    assert len(model.ep_info_buffer) >= 4


@pytest.mark.slow
@pytest.mark.parametrize("physics", ["accurate", "fast"])
def test_a_snapshot_replays_exactly_in_a_new_env(physics):
    env, twin = (gym.make_vec(HUMANOID, 4, physics=physics) for _ in range(2))
    env.reset(seed=0)
    observation = play(env, noise(env, 70))[-1][0]
    assert (env.robot.sole_heights(env.qpos) < 0).any()
    snapshot = env.get_state()
    expected = play(env, noise(env, 300, seed=1))
    assert_same(twin.set_state(snapshot), observation)
    assert_same(play(twin, noise(env, 300, seed=1)), expected)
    with pytest.raises(simgym.UserError, match="other settings"):
        gym.make_vec(HUMANOID, 5).set_state(snapshot)


def test_bad_actions_are_refused_before_anything_moves():
    env = gym.make_vec(REACH, 3)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(np.zeros((3, 2)))
    env.reset(seed=0)
    before = env.get_state()
    with pytest.raises(simgym.NonFiniteError, match="action of env 1"):
        env.step(np.array([[0, 0], [0, np.nan], [0, 0]]))
    with pytest.raises(simgym.UserError, match=r"shape \(2,\)"):
        env.step(np.zeros(2))
    assert_same(env.get_state(), before)


def test_actions_are_clipped_and_held():
    env = gym.make(REACH).unwrapped
    env.reset(seed=0)
    env.step(np.array([5.0, -0.5]))
    assert env.hold_action().tolist() == [1.0, -0.5]


def test_gymnasiums_vector_wrappers_work():
    env = gym.make_vec(HUMANOID, 2, max_episode_steps=3, start="first")
    env = gym.wrappers.vector.DictInfoToList(gym.wrappers.vector.RecordEpisodeStatistics(env))
    env.reset(seed=0)
    infos = play(env, noise(env, 3))[-1][4]
    assert [(info["episode"]["l"], bool(info["is_success"])) for info in infos] == [(3, False)] * 2
