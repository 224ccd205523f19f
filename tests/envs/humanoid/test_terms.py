"""The built-in terms' settings, the state that terms read, and users' terms on the humanoid."""

import gymnasium as gym
import mujoco
import numpy as np
import pytest

from simgym import UserError
from simgym.envs.humanoid.benchmarks import env as benchmarks
from simgym.envs.humanoid.rendering import renderer
from simgym.envs.humanoid.rewards import REWARD_TERMS, HumanoidRewards
from simgym.envs.humanoid.sim.reference import velocities
from tests.conftest import HUMANOID
from tests.envs.humanoid.poses import carry, shifted, turned

STATE = ["qpos", "qvel", "reference_qpos", "reference_qvel"]
STATE += ["link_pos", "reference_link_pos", "sole_pos", "torque"]
SOLES = [
    f"{side}_{point}"
    for side in ("left", "right")
    for point in ("heel_outer", "heel_inner", "toe_outer", "toe_inner")
]


def started(count=3, **settings):
    env = gym.make_vec(HUMANOID, count, num_threads=1, **settings)
    env.reset(seed=0)
    return env


def play(env, steps):
    """Return the result of the last of some steps under random actions."""
    actions = np.random.default_rng(0).uniform(-1, 1, (steps, env.num_envs, 29))
    return [env.step(action) for action in actions][-1]


def posed(model, qpos):
    data = mujoco.MjData(model)
    data.qpos[:] = qpos
    mujoco.mj_kinematics(model, data)
    return data


def local_links(model, poses):
    frames = [posed(model, qpos) for qpos in poses]
    return np.array([(one.xpos[1:] - one.xpos[1]) @ one.xmat[1].reshape(3, 3) for one in frames])


def test_each_built_in_reward_is_its_documented_function_of_the_state():
    env = started(rewards={"travel": 0.1})
    play(env, 3)
    before = env.last_action.copy()
    _, reward, *_, info = play(env, 1)
    own, goal = (local_links(env.model, qpos) for qpos in (env.qpos, env.reference_qpos))
    offset, slip = env.qpos - env.reference_qpos, env.qvel - env.reference_qvel
    cosine = np.sum(env.qpos[:, 3:7] * env.reference_qpos[:, 3:7], axis=1)
    squared = {
        "links": np.square(own - goal).sum(axis=2).mean(axis=1),
        "joints": np.square(offset[:, 7:]).mean(axis=1),
        "orientation": 4 * (1 - cosine**2),
        "spin": np.square(slip[:, 3:6]).sum(axis=1),
        "position": np.square(offset[:, :3]).sum(axis=1),
    }
    terms = info["reward_terms"]
    for name, error in squared.items():
        term = getattr(env.settings.rewards, name)
        np.testing.assert_allclose(terms[name], term.weight * np.exp(-error / term.scale**2), 1e-5)
    change = np.square(env.last_action - before).mean(axis=1)
    np.testing.assert_allclose(terms["action_rate"], -0.5 * change)
    np.testing.assert_allclose(reward, sum(terms[name] for name in REWARD_TERMS))
    assert set(REWARD_TERMS) == set(HumanoidRewards.model_fields)


def test_built_in_rewards_are_reweighted_and_removed():
    changes = {"feet": {"weight": 0.4}, "links": 0.5, "spin": None, "action_rate": None}
    _, reward, *_, info = play(started(rewards=changes), 2)
    terms, usual = info["reward_terms"], play(started(), 2)[4]["reward_terms"]
    shown = {name for name in terms if name[0] != "_"}
    assert shown == set(REWARD_TERMS) - {"spin", "action_rate"}
    for name in shown:
        np.testing.assert_allclose(terms[name], usual[name] * (2 if name in changes else 1))
    np.testing.assert_allclose(reward, sum(terms[name] for name in shown))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rewards": {"feat": 1}}, "Did you mean 'feet'"),
        ({"rewards": {"feet": {"scale": 0}}}, r"rewards\.feet\.scale.*greater than 0"),
        ({"rewards": {"action_rate": -1}}, r"rewards\.action_rate.*already subtracted"),
        ({"terminations": {"height": {"meters": 1}}}, r"terminations\.height\.metres"),
        ({"terminations": {"diverged": None}}, "'diverged'"),
    ],
)
def test_a_bad_built_in_term_is_named(settings, message):
    with pytest.raises(UserError, match=message):
        gym.make(HUMANOID, **settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "change", "tight", "loose"),
    [
        ("height", lambda q, x: shifted(q, 2, 0.2 * x), {"metres": 0.1}, {"metres": 0.5}),
        ("pose", lambda q, x: shifted(q, 7 + 12, 1.4 * x), {"metres": 0.05}, {"metres": 0.5}),
        ("heading", lambda q, x: turned(q, 30 * x), {"degrees": 20}, {"degrees": 70}),
        (
            "travel",
            lambda q, x: shifted(q, 1, np.linspace(0, 0.6 * x, 301)),
            {"metres": 0.1},
            {"metres": 0.5},
        ),
    ],
)
def test_a_changed_termination_ends_episodes_but_success_keeps_its_rule(rule, change, tight, loose):
    def outcome(setting, size):
        env = started(1, motions="stand", start_noise=0, terminations={rule: setting})
        info, _ = carry(env, change(env.clips[0].qpos, size))
        return info["failure"], info["is_success"]

    assert outcome(None, 1) == ("", True)
    assert outcome(tight, 1) == outcome({}, 2) == (rule, False)
    assert outcome(loose, 2) == outcome(None, 2) == ("", False)


def test_an_episode_that_recovers_from_a_removed_rule_is_no_success():
    env = started(1, motions="stand", start_noise=0, terminations={"height": None})
    info, _ = carry(env, shifted(env.clips[0].qpos, 2, 0.3 * (np.arange(301) == 50)))
    assert (info["frame"], info["is_success"]) == (300, False)


@pytest.mark.parametrize("disturbances", [{}, {"joint_offset": 1, "motor_strength": 0.5}])
@pytest.mark.parametrize("steps", [0, 3])
def test_the_state_for_terms_is_mujocos(walk, disturbances, steps):
    env = started(disturbances=disturbances)
    frames = env.episodes.frame + steps
    if steps:
        play(env, steps)
    np.testing.assert_allclose(env.reference_qpos, walk.qpos[frames], atol=1e-12)
    np.testing.assert_allclose(env.reference_qvel, velocities(walk.qpos)[frames], atol=1e-9)
    for row in range(env.num_envs):
        model, data = env.physics.batch.get_model(row), env.physics.batch.get_data(row)
        mujoco.mj_forward(model, data)
        soles = np.reshape([data.geom(name).xpos for name in SOLES], (2, 4, 3))
        goal = posed(env.model, walk.qpos[frames[row]])
        np.testing.assert_allclose(env.link_pos[row], data.xpos[1:], atol=1e-7)
        np.testing.assert_allclose(env.reference_link_pos[row], goal.xpos[1:], atol=1e-7)
        np.testing.assert_allclose(env.sole_pos[row], soles, atol=1e-7)
        np.testing.assert_allclose(env.torque[row], bool(steps) * data.actuator_force, atol=1e-9)


def test_the_torque_stays_within_the_motors_limits():
    env = started(action_scale=5)
    play(env, 1)
    assert np.abs(env.torque / env.robot.max_torque).max() == 1


def test_the_single_env_shows_its_own_row_and_a_term_cannot_spoil_the_state():
    single, batch = gym.make(HUMANOID).unwrapped, started(1)
    single.reset(seed=0)
    for name in STATE[2:]:
        getattr(batch, name)[...] = 7
    for name in STATE:
        np.testing.assert_array_equal(getattr(single, name), getattr(batch, name)[0])


def test_terms_read_a_live_reference(walk):
    parts = {"goal": lambda env: env.reference_link_pos.reshape(env.num_envs, -1)}
    env = gym.make_vec(HUMANOID, 1, live=True, physics="fast", observations=parts)
    obs, _ = env.reset(seed=0, options={"frames": walk.qpos})
    for frame in range(3):
        goal = posed(env.model, walk.qpos[frame]).xpos[1:]
        np.testing.assert_allclose(obs["goal"][0], goal.ravel(), atol=1e-6)
        np.testing.assert_allclose(env.reference_qvel[0], velocities(walk.qpos)[frame], atol=0.05)
        obs = play(env, 1)[0]


def test_the_sampler_and_the_caption_know_of_a_users_termination(monkeypatch):
    second_step = {"early": lambda env: env.episode_steps == 2}
    env = started(8, terminations=second_step, autoreset_mode="Disabled")
    *_, info = play(env, 4)
    assert list(info["failure"]) == ["early"] * 8
    visits, failures = env.starts.sampler.counts.sum(axis=1)
    assert failures == pytest.approx(8, rel=0.05)
    assert failures <= visits < 2 * failures
    monkeypatch.setattr(renderer, "add_caption", lambda image, caption: caption)
    assert env.draw(0, (16, 16)).endswith("failed: early")


@pytest.mark.parametrize("removed", ["privileged", "reference", "error", "proprio"])
def test_removing_a_part_leaves_the_others_as_they_were(removed):
    faults = {"reference_noise": 0.5, "imu_noise": 0.5, "observation_noise": 0.5}
    whole = play(started(disturbances=faults), 2)[0]
    env = started(disturbances=faults, observations={removed: None})
    obs = play(env, 2)[0]
    assert set(obs) == set(env.single_observation_space) == set(whole) - {removed}
    for name, part in obs.items():
        np.testing.assert_array_equal(part, whole[name])


def test_the_benchmark_of_terms_times_each_against_a_plain_env(monkeypatch):
    monkeypatch.setattr(benchmarks, "NUM_ENVS", 2)
    metrics = benchmarks.terms(1, steps=5)
    rate = metrics["fast_links_term_steps_per_second"] / metrics["fast_plain_steps_per_second"]
    assert metrics["fast_links_term_cost"] == pytest.approx(1 - rate)
