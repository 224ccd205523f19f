import gymnasium as gym
import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.spatial.transform import Rotation

from simgym.disturbances.choice import fitting
from tests.conftest import HUMANOID
from tests.helpers import assert_same

DISTURBANCES = fitting(gym.make_vec(HUMANOID, 1).disturbance_suite.world)
EVERYTHING = dict.fromkeys(DISTURBANCES, 0.3) | {"push": {"speed": 0.5, "interval": 0.2}}


def make(disturbances, count=4, **settings):
    return gym.make_vec(HUMANOID, count, disturbances=disturbances, num_threads=1, **settings)


def play(env, steps):
    actions = np.random.default_rng(0).uniform(-0.3, 0.3, (steps, env.num_envs, 29))
    return [env.step(action) for action in actions]


def trajectory(disturbances, steps=60, **settings):
    env = make(disturbances, **settings)
    return [env.reset(seed=0), *play(env, steps)]


@pytest.mark.slow
@pytest.mark.parametrize("physics", ["fast", "accurate"])
def test_level_0_changes_no_bit_and_level_1_changes_the_motion_or_its_view(physics):
    plain = trajectory({}, physics=physics)
    assert any(step[2].any() for step in plain[1:])  # resets are part of it
    assert len(DISTURBANCES) == 16
    for name in DISTURBANCES:
        assert_same(trajectory({name: 0}, physics=physics), plain)
        harsh = trajectory({name: 1}, physics=physics)
        assert name in harsh[-1][4]["disturbances"]
        if name != "motor_limits":  # Mild actions stay within them. See test_motors.py.
            assert np.abs(harsh[-1][0]["proprio"] - plain[-1][0]["proprio"]).max() > 0.1, name


def test_the_scene_is_the_same_with_disturbances_on():
    envs = make({}), make(EVERYTHING)
    for env in envs:
        env.reset(seed=0)
        play(env, 5)
        env.reset()
    assert_same(*(env.episodes.frame for env in envs))
    np.testing.assert_allclose(*(env.physics.true_qpos() for env in envs), atol=1e-12)


@pytest.mark.slow
def test_a_used_env_reseeds_to_a_fresh_one_and_leaves_its_results_alone():
    used = make(EVERYTHING)
    used.reset(seed=5)
    play(used, 70)
    assert_same([used.reset(seed=0), *play(used, 60)], trajectory(EVERYTHING))


@pytest.mark.slow
@pytest.mark.parametrize("physics", ["fast", "accurate"])
def test_a_snapshot_replays_in_a_new_env(physics):
    settings = {"physics": physics, "curriculum": {"steps": 300}}
    first, second = make(EVERYTHING, **settings), make(EVERYTHING, **settings)
    first.reset(seed=0)
    observation = play(first, 70)[-1][0]
    assert_same(second.set_state(first.get_state()), observation)
    assert_same(play(second, 100), play(first, 100))


def test_gymnasiums_checker_passes():
    check_env(gym.make(HUMANOID, disturbances=EVERYTHING).unwrapped, skip_render_check=True)


def test_reference_noise_reaches_the_observation_and_the_motors_as_one_signal():
    settings = {"count": 64, "future_frames": [0, 4], "start": "first"}
    clean, noisy = make({}, **settings), make({"reference_noise": {"radians": 0.1}}, **settings)
    expected, seen = clean.reset(seed=0)[0], noisy.reset(seed=0)[0]
    now, ahead = np.split(seen["reference"] - expected["reference"], 2, axis=1)
    assert now[:, :29].std() == pytest.approx(0.1, rel=0.1)
    np.testing.assert_allclose((seen["error"] - expected["error"])[:, :29], now[:, :29], atol=1e-6)
    assert_same(seen["privileged"], expected["privileged"])
    for step in range(4):
        expected, seen = (env.step(np.zeros((64, 29)))[0] for env in (clean, noisy))
        if step == 0:
            aimed = noisy.physics.ctrl - clean.physics.ctrl
            np.testing.assert_allclose(aimed, ahead[:, :29], atol=1e-6)
    np.testing.assert_allclose(
        (seen["reference"] - expected["reference"])[:, :47], ahead, atol=1e-6
    )


@pytest.mark.slow
def test_reference_dropout_freezes_the_reference_but_not_the_scoring():
    env = make({"reference_dropout": {"share": 0.3, "seconds": 0.1}}, 128, start="first")
    clean = make({}, 128, start="first")
    env.reset(seed=0), clean.reset(seed=0)
    seen, true, lost, targets = [], [], [], []
    for step in range(15):
        obs, *_, info = env.step(np.zeros((128, 29)))
        assert (info["frame"] == step + 1).all()
        seen.append(obs["reference"])
        true.append(clean.step(np.zeros((128, 29)))[0]["reference"])
        lost.append(info["disturbances"]["reference_dropout"]["lost"])
        targets.append(env.physics.ctrl.copy())
    seen, true, lost, targets = map(np.array, (seen, true, lost, targets))
    assert lost.mean() == pytest.approx(0.3, abs=0.06)
    assert (~lost[1:])[lost[:-1]].mean() == pytest.approx(0.02 / 0.1, abs=0.05)
    assert_same(seen[~lost], true[~lost])
    assert_same(seen[1:][lost[1:]], seen[:-1][lost[1:]])
    assert_same(targets[1:][lost[1:] & lost[:-1]], targets[:-1][lost[1:] & lost[:-1]])


@pytest.mark.parametrize(("ms", "weights"), [(20, [0, 1, 0]), (25, [0.25, 0.75, 0])])
def test_late_sensors_are_compared_with_the_present_reference(ms, weights):
    plain, late = (
        trajectory(given, 5, start="first") for given in ({}, {"sensor_delay": {"ms": ms}})
    )
    now, seen = plain[-1][0], late[-1][0]
    sensed = np.average([step[0]["proprio"][:, 3:-29] for step in plain[-3:]], 0, weights)
    np.testing.assert_allclose(seen["proprio"][:, 3:-29], sensed, atol=1e-5)
    goals = (one["error"][:, :29] + one["proprio"][:, 6:35] for one in (now, seen))
    np.testing.assert_allclose(*goals, atol=1e-5)
    assert_same(seen["proprio"][:, -29:], now["proprio"][:, -29:])
    assert_same(seen["reference"], now["reference"])


def test_imu_noise_tilts_gravity_and_the_orientation_error_alike():
    plain, noisy = (
        make(one, 256).reset(seed=0)[0] for one in ({}, {"imu_noise": {"radians": 0.05}})
    )
    turn = (plain["error"] - noisy["error"])[:, 29:32]
    assert turn.std() == pytest.approx(0.05, rel=0.1)
    tilted = Rotation.from_rotvec(-turn).apply(plain["proprio"][:, :3])
    np.testing.assert_allclose(noisy["proprio"][:, :3], tilted, atol=2e-3)
    np.testing.assert_allclose(noisy["proprio"][:, 3:], plain["proprio"][:, 3:], atol=1e-6)


def test_a_policy_sees_and_pays_for_its_own_action_and_not_the_disturbed_one():
    plain, noisy = trajectory({}, 2)[-1], trajectory({"action_noise": 1}, 2)[-1]
    assert_same(noisy[0]["proprio"][:, -29:], plain[0]["proprio"][:, -29:])
    assert_same(noisy[4]["reward_terms"]["action_rate"], plain[4]["reward_terms"]["action_rate"])


def test_the_metrics_are_of_the_true_joints_under_an_offset():
    env = make({"joint_offset": 1}, start="first")
    env.reset(seed=0)
    info = play(env, 1)[0][4]
    offsets = info["disturbances"]["joint_offset"]["radians"]
    error = np.abs(env.qpos[:, 7:] - offsets - env.reference.qpos[1, 7:]).mean(axis=1)
    np.testing.assert_allclose(info["metrics"]["joint_error_rad"], error)


def test_mass_keeps_up_what_mujoco_derives_from_it():
    env = make({"mass": 1})
    env.reset(seed=0)
    ours, derived = (env.physics.batch.get_model(2) for _ in range(2))
    mujoco.mj_setConst(derived, mujoco.MjData(derived))
    assert np.abs(derived.bvh_aabb - env.model.bvh_aabb).max() > 0.05
    for name in ("bvh_aabb", "body_subtreemass", "body_sameframe", "geom_sameframe", "body_simple"):
        np.testing.assert_allclose(getattr(ours, name), getattr(derived, name), atol=1e-9)
