"""The rule for success and the metrics, with the robot carried along chosen poses.

A carried robot never falls, so what fails here fails by the rule itself.
"""

import warnings

import gymnasium as gym
import mujoco
import numpy as np
import pytest

from tests.conftest import DATA, HUMANOID, needs_data
from tests.envs.humanoid.poses import carry, shifted, turned


def make(motions):
    return gym.make_vec(HUMANOID, 1, motions=motions, start_noise=0)


def test_perfect_tracking_succeeds_with_the_full_reward(walk):
    env = make("walk")
    info, rewards = carry(env, walk.qpos)
    assert info["is_success"] is True
    assert (info["frame"], len(rewards)) == (300, 300)
    np.testing.assert_allclose(rewards, 1.0)
    assert sum(info["reward_terms"].values()) == pytest.approx(1.0)
    assert info["metrics"]["global_error_mm"] < 1e-6


def test_the_travel_reward_measures_the_share_of_the_limit():
    env = gym.make_vec(
        HUMANOID, 1, motions="stand", start_noise=0, rewards={"travel": {"weight": 2, "scale": 1}}
    )
    # Drifting 0.15 m in two seconds uses half of the 0.3 m that a standing clip allows.
    info, _ = carry(env, shifted(env.clips[0].qpos, 1, np.linspace(0, 3 * 0.15, 301)))
    assert info["reward_terms"]["travel"] == pytest.approx(2 * np.exp(-(0.5**2)), rel=0.01)


def test_a_later_start_is_no_success(walk):
    info, _ = carry(make("walk"), walk.qpos, frame=1)
    assert (info["is_success"], info["is_partial"], info["failure"]) == (False, True, "")


@pytest.mark.parametrize(
    ("change", "failure"),
    [
        (lambda q: shifted(q, 2, 0.24), ""),
        (lambda q: shifted(q, 2, 0.26), "height"),
        (lambda q: shifted(q, 7 + 12, 1.5), ""),
        (lambda q: shifted(q, 7 + 12, 2.6), "pose"),
        (lambda q: turned(q, 44), ""),
        (lambda q: turned(q, -46), "heading"),
        (lambda q: shifted(q, 1, np.linspace(0, 3 * 0.28, 301)), ""),
        (lambda q: shifted(q, 1, np.linspace(0, 3 * 0.32, 301)), "travel"),
    ],
)
def test_each_limit_on_a_standing_clip(change, failure):
    env = make("stand")
    info, _ = carry(env, change(env.clips[0].qpos))
    assert (info["failure"], info["is_success"]) == (failure, not failure)


@pytest.mark.parametrize(("share", "success"), [(0.6, True), (0.53, False)])
def test_travel_may_fall_short_by_a_quarter_and_30_cm(walk, share, success):
    # The walk covers 1.6 m in two seconds, so the robot must cover 0.9 m: a share of 0.56.
    info, _ = carry(make("walk"), shifted(walk.qpos, 0, (share - 1) * walk.qpos[:, 0]))
    assert info["is_success"] == success


def test_travel_is_measured_in_each_ones_own_heading():
    env = make("walk-fast")
    info, _ = carry(env, turned(env.clips[0].qpos, 40))
    assert info["is_success"]
    assert info["metrics"]["global_error_mm"] > 1000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("motions", "at_least"), [("builtin", 6), pytest.param(DATA / "mocap", 25, marks=needs_data)]
)
def test_freezing_or_walking_on_the_spot_fails_every_clip_that_travels(motions, at_least):
    with warnings.catch_warnings(action="ignore"):
        env = make(motions)
    travelling = 0
    for index, clip in enumerate(env.clips):
        path, window = clip.qpos[:, :2], min(100, len(clip.qpos) - 1)
        if np.linalg.norm(path[window:] - path[:-window], axis=1).max() > 0.41:
            travelling += 1
            frozen = np.tile(clip.qpos[0], (len(path), 1))
            on_the_spot = np.hstack([frozen[:, :2], clip.qpos[:, 2:]])
            assert carry(env, frozen, index)[0]["failure"], clip.name
            assert carry(env, on_the_spot, index)[0]["failure"] == "travel", clip.name
        assert carry(env, clip.qpos, index)[0]["is_success"], clip.name
    assert travelling >= at_least


def test_metrics_match_a_calculation_with_mujoco(robot, walk):
    qpos = turned(walk.qpos, 5)
    qpos[:, 7:] += np.random.default_rng(0).normal(0, 0.05, (len(qpos), 29))
    data = mujoco.MjData(robot.model)

    def links(pose):
        data.qpos[:] = pose
        mujoco.mj_kinematics(robot.model, data)
        return data.xpos[1:].copy(), (data.xpos[1:] - data.xpos[1]) @ data.xmat[1].reshape(3, 3)

    gaps = [np.subtract(links(a), links(b)) for a, b in zip(qpos[1:], walk.qpos[1:], strict=True)]
    world, local = 1000 * np.linalg.norm(gaps, axis=-1).mean(axis=(0, 2))
    metrics = carry(make("walk"), qpos)[0]["metrics"]
    assert metrics["global_error_mm"] == pytest.approx(world)
    assert metrics["local_error_mm"] == pytest.approx(local)
    assert metrics["joint_error_rad"] == pytest.approx(np.abs(qpos - walk.qpos)[1:, 7:].mean())


def test_foot_slide_is_the_speed_of_soles_on_the_floor():
    env = make("stand")
    skating = shifted(env.clips[0].qpos, 0, np.linspace(0, 0.6, 301))
    assert carry(env, skating)[0]["metrics"]["foot_slide_mm_s"] == pytest.approx(100, rel=1e-3)
    assert carry(env, shifted(skating, 2, 0.05))[0]["metrics"]["foot_slide_mm_s"] == 0
