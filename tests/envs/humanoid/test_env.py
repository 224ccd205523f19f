from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest

from simgym import SimgymWarning, UserError
from simgym.envs.humanoid.benchmarks.env import step_rates
from simgym.envs.humanoid.motions.clip import Clip, save_clip
from simgym.envs.humanoid.sim.sampling import StartSampler
from tests.conftest import HUMANOID
from tests.envs.humanoid.poses import carry, turned


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"physics": "fast", "future_frames": [0, 1, 2, 400], "action_scale": 1},
        {"motions": ["squat", "turn"], "mirror": True, "future_frames": 3, "start": "uniform"},
        {"physics_dt": 0.002, "start": "first", "start_noise": 10},
    ],
)
def test_the_space_holds_every_observation(settings):
    env = gym.make_vec(HUMANOID, 4, **settings)
    assert env.reset(seed=0)[0] in env.observation_space
    env.action_space.seed(0)
    for _ in range(100):
        assert env.step(env.action_space.sample())[0] in env.observation_space


def test_a_step_is_plain_mujoco_under_the_documented_action(robot, walk):
    env = gym.make(HUMANOID).unwrapped
    env.reset(seed=0, options={"clip": 0, "frame": 100})
    data = mujoco.MjData(env.model)
    data.qpos[:], data.qvel[:] = env.qpos, env.qvel
    action = np.linspace(-1, 1, 29)
    data.ctrl[:] = walk.qpos[104, 7:] + action * 0.5 * robot.max_torque / robot.kp
    mujoco.mj_step(env.model, data, env.substeps)
    obs = env.step(action)[0]
    assert (env.substeps, env.control_dt, data.time) == (4, 0.02, pytest.approx(0.02))
    np.testing.assert_allclose(env.qpos, data.qpos, atol=1e-12)

    mujoco.mj_kinematics(env.model, data)
    gravity = -data.xmat[1].reshape(3, 3)[2]
    sensed = [gravity, data.qvel[3:6], data.qpos[7:] - robot.default_pose, data.qvel[6:], action]
    np.testing.assert_allclose(obs["proprio"], np.concatenate(sensed), atol=1e-5)
    np.testing.assert_allclose(obs["error"][:29], walk.qpos[101, 7:] - data.qpos[7:], atol=1e-6)
    future = walk.qpos[101 + np.array(env.settings.future_frames), 7:] - robot.default_pose
    np.testing.assert_allclose(obs["reference"].reshape(len(future), 47)[:, :29], future, atol=1e-6)


def test_only_privileged_shows_place_height_and_velocity():
    env = gym.make_vec(HUMANOID, 1)
    before, _ = env.reset(seed=0)
    env.qpos[:, :3] += 0.1
    env.qvel[:, :3] += 0.5
    after = env.set_state(env.get_state())
    changed = [key for key in before if not np.allclose(before[key], after[key], atol=1e-6)]
    assert changed == ["privileged"]


def test_the_observation_does_not_depend_on_the_clips_heading(robot, walk):
    save_clip(Clip("turned", turned(walk.qpos, 130)), robot, Path("turned.npz"))
    views = []
    for motions in ("walk", "turned.npz"):
        env = gym.make(HUMANOID, motions=motions, start_noise=0, physics="fast")
        views.append(env.reset(options={"frame": 120})[0])
    for key in views[0]:
        np.testing.assert_allclose(views[0][key], views[1][key], atol=1e-5)


@pytest.mark.slow
def test_a_requested_clip_plays_to_its_end_however_long(robot, walk):
    long = np.tile(walk.qpos[0], (1500, 1))
    save_clip(Clip("long", long), robot, Path("long.npz"))
    env = gym.make_vec(HUMANOID, 1, motions=["walk", "long.npz"], episode_seconds=1)
    info, rewards = carry(env, long, clip=1)
    assert (len(rewards), info["clip"], info["is_success"]) == (1499, 1, True)


def test_mirrored_clips_follow_the_originals():
    env = gym.make_vec(HUMANOID, 1, motions=["side-step", "wave"], mirror=True)
    assert [case.name for case in env.cases()][2:] == ["side-step-mirrored", "wave-mirrored"]
    assert env.clips[2].qpos[-1, 1] == -env.clips[0].qpos[-1, 1] < -1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clip": 1}, "'clip' must be from 0 to 0"),
        ({"frame": 300}, "'frame' must be from 0 to 299"),
        ({"frame": -1}, "'frame' must be from"),
        ({"clip": "walk"}, "must be one index"),
        ({"clips": 0}, "Did you mean 'clip'"),
    ],
)
def test_bad_reset_options_are_refused(options, message):
    with pytest.raises(UserError, match=message):
        gym.make(HUMANOID).reset(options=options)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"physics_dt": 0}, "greater than 0"),
        ({"physics_dt": 0.003}, "whole multiple"),
        ({"physics_dt": 0.04, "physics": "fast"}, "whole multiple"),
        ({"physics_dt": 0.01}, "at most 0.005"),
        ({"control_dt": -1}, "Unknown key 'control_dt'"),
    ],
)
def test_nonsense_timing_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        gym.make(HUMANOID, **settings)


@pytest.mark.parametrize(("field", "value"), [("qpos", np.nan), ("qvel", np.nan), ("qvel", 1e9)])
def test_a_diverged_simulation_ends_its_episode_and_is_counted(field, value):
    env, calm = (gym.make_vec(HUMANOID, 3, start="first") for _ in range(2))
    env.reset(seed=0)
    calm.reset(seed=0)
    actions = np.zeros((3, 29))
    getattr(env, field)[1, 10] = value
    with pytest.warns(SimgymWarning, match="diverged"):
        obs, reward, terminated, _, info = env.step(actions)
    assert terminated.tolist() == info["diverged"].tolist() == [False, True, False]
    assert (reward[1], info["failure"][1], info["is_success"][1]) == (0, "diverged", False)
    assert obs in env.observation_space
    np.testing.assert_array_equal(reward[[0, 2]], calm.step(actions)[1][[0, 2]])
    for _ in range(3):
        assert not env.step(actions)[2].any()
    assert env.divergences == 1
    assert not Path("MUJOCO_LOG.TXT").exists()


def test_starts_cover_every_frame_but_each_clips_last():
    rows = StartSampler([30, 77]).sample(20_000, np.random.default_rng(0))
    assert set(rows) == set(range(107)) - {29, 106}


def test_starts_favour_what_leads_to_failure():
    sampler, rng = StartSampler([301]), np.random.default_rng(0)
    for _ in range(20):
        starts = sampler.sample(100, rng)
        failed = starts < 190
        sampler.record(np.ones(100, bool), starts, np.where(failed, 190, 300), failed)
    counts = np.bincount(sampler.sample(20_000, rng) // 25)
    assert counts.argmax() in (6, 7)
    assert counts[6] > 4 * counts[10] > 0


def test_the_env_feeds_its_failures_to_the_sampler():
    env = gym.make_vec(HUMANOID, 8)
    env.reset(seed=0)
    falls = sum(env.step(np.ones((8, 29)))[2].sum() for _ in range(30))
    assert falls > 8
    assert env.starts.sampler.counts[1].sum() == pytest.approx(falls, rel=0.1)


def test_the_picture_shows_the_robot_and_its_ghost_beside_it():
    env = gym.make(HUMANOID, render_mode="rgb_array", render_size=(160, 90))
    env.reset(seed=0)
    red, green, _ = np.moveaxis(env.render()[20:].astype(int), -1, 0)
    ghost, dark_parts = np.nonzero(green - red > 50)[1], np.nonzero(green < 70)[1]
    assert min(len(ghost), len(dark_parts)) > 30
    assert np.median(ghost) - np.median(dark_parts) > 15


@pytest.mark.slow
def test_the_benchmarks_bare_batch_does_the_envs_physics():
    # `step_rates` raises if the two end in different states.
    assert len(step_rates("fast", threads=2, steps=60)) == 2
