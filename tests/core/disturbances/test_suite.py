from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest

import simgym
from simgym import UserError, registry
from simgym.config import Config
from simgym.runs.checkpoint import Checkpoint
from tests.conftest import HUMANOID
from tests.helpers import assert_same, toy_experiment
from tests.toys import REACH


class Wind(simgym.Disturbance):
    """Blows the point of `Reach` along x."""

    class Values(Config):
        metres: float = 0.0

    harsh: ClassVar = {"metres": 0.1}

    def before_step(self, ids):
        self.world.task.position[ids, 0] += self.values.metres * self.strength[ids]


@pytest.mark.parametrize("name", ["wind", f"{__name__}:Wind"])
def test_a_users_own_disturbance(name, monkeypatch):
    monkeypatch.setitem(registry.DISTURBANCES, "wind", None)
    simgym.register_disturbance("wind", Wind)
    env = gym.make(REACH, disturbances={name: 0.5})
    before = env.reset(seed=0)[0]["privileged"]
    obs, *_, info = env.step(np.zeros(2))
    np.testing.assert_allclose(obs["privileged"] - before, [0.05, 0], atol=1e-6)
    assert info["disturbances"] == {name: {"strength": 1}}
    with pytest.raises(UserError, match="built-in"):
        simgym.register_disturbance("push", Wind)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            {"action_nose": 0.5},
            r"Did you mean 'action_noise'\? Valid: action_delay, action_dropout",
        ),
        (
            {"push": 0.5},
            "'push' does not fit.*MuJoCo.*Valid here: action_delay, .*observation_noise",
        ),
        ({"push": 0}, "does not fit"),
        ({"reference_noise": 1}, "needs the humanoid"),
        ({"action_noise": 1.5}, r"action_noise: 1.5 .* from 0 to 1.*Level 1 is \{std: 0.5\}"),
        ({"action_noise": -0.1}, "from 0 to 1"),
        ({"action_noise": float("nan")}, "from 0 to 1"),
        ({"action_noise": "high"}, "from 0 to 1"),
        ({"action_noise": True}, "from 0 to 1"),
        ({"action_noise": {"vary": True}}, "Give a level"),
        ({"action_noise": {"sd": 1}}, "Valid: level, std, vary"),
        ({"action_delay": {"ms": 1e9}}, "action_delay.ms: .* 10000"),
        ({"observation_noise": {"std": 1, "parts": "eyes"}}, "Unknown part"),
        ({"os:getcwd": 1}, "not a subclass"),
        ({"simgym:Disturbance": 1}, "`harsh` must give"),
        (["push"], "names with levels.*Valid: "),
    ],
)
def test_mistakes_list_what_is_valid(given, message):
    with pytest.raises(UserError, match=message):
        gym.make(REACH, disturbances=given)
    with pytest.raises(UserError, match=message):
        simgym.Disturb(gym.make("Pendulum-v1"), given)


@pytest.mark.slow
def test_mistakes_on_the_command_line_write_nothing(cli):
    code, output = cli("train", "humanoid-quick", "env.disturbances.shove=0.5")
    assert code == 2
    assert all(name in output for name in ("push", "action_delay", "reference_noise"))
    assert "object_moved" not in output
    assert not Path("runs").exists()
    assert all(name in cli("list")[1] for name in registry.DISTURBANCES)


def strengths(env, policy, steps):
    obs, _ = env.reset(seed=0)
    found = []
    for _ in range(steps):
        obs, *_, info = env.step(policy(obs))
        found.append(info["disturbances"]["action_noise"]["strength"].mean())
    return np.array(found)


def test_a_schedule_raises_the_strength_of_new_episodes():
    env = gym.make_vec(REACH, 4, disturbances={"action_noise": 0.1}, curriculum={"steps": 96})
    found = strengths(env, lambda obs: np.zeros((4, 2)), 39)
    np.testing.assert_allclose(found, np.repeat([0, 0.5, 1], [12, 13, 14]))
    assert strengths(env, lambda obs: np.zeros((4, 2)), 1) == 0  # a seed begins it again


@pytest.mark.slow
def test_a_curriculum_settles_where_success_meets_its_target():
    settings = {
        "disturbances": {"action_noise": 1},
        "curriculum": {"success": 0.8, "episodes": 500},
    }
    env = gym.make_vec(REACH, 64, **settings)
    assert strengths(env, lambda obs: np.zeros((64, 2)), 100).max() == 0
    reached = strengths(env, lambda obs: obs["offset"] / 0.3, 1300)[-650:].mean()
    # The last step's noise alone decides: a Rayleigh distance that must stay within 0.15.
    assert reached == pytest.approx(0.15 / np.sqrt(-2 * np.log(0.2)) / (0.3 * 0.5), rel=0.1)
    with pytest.raises(UserError, match="either `steps` or `success`"):
        gym.make_vec(REACH, 1, curriculum={})


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [REACH, "Pendulum-v1"])
def test_disturbances_stay_with_the_training(cli, env_id):
    changes = [f"env.id={env_id}", "env.disturbances.action_noise=1", "env.curriculum.steps=1024"]
    assert cli("train", toy_experiment(eval_episodes=2), "--out", "run", *changes)[0] == 0
    assert cli("train", "run/config.yaml", "--resume", "trainer.max_steps=512")[0] == 0
    strength = Checkpoint.find(Path("run")).trainer_state()["strength"]
    assert strength == pytest.approx(0.5, abs=0.05)
    assert simgym.load_policy("run").env_kwargs == {}
    assert "action_noise" not in Path("run/eval.json").read_text()


def test_the_three_views_and_same_step_autoreset_agree():
    settings = {"disturbances": {"observation_delay": {"ms": 200}, "action_delay": {"ms": 100}}}
    single = gym.make(REACH, **settings)
    same = gym.make_vec(REACH, 1, autoreset_mode="SameStep", **settings)
    sb3 = simgym.make_sb3_env(REACH, 1, **settings)
    single.reset(seed=0), same.reset(seed=0), sb3.seed(0), sb3.reset()
    for action in np.random.default_rng(0).uniform(-0.2, 0.2, (12, 1, 2)):
        last, from_same, from_sb3 = single.step(action[0]), same.step(action), sb3.step(action)
    assert_same(from_same[4]["final_obs"][0], last[0])
    assert_same(from_sb3[3][0]["terminal_observation"], last[0])
    assert_same(from_same[0], from_sb3[0])
    assert_same(from_same[0]["offset"][0], single.reset()[0]["offset"])


def test_the_wrapper_and_the_setting_give_the_same_episode():
    given = {"push": {"speed": 0.5, "interval": 0.1}, "mass": 1, "action_delay": 0.5}
    own, wrapped = gym.make(HUMANOID, disturbances=given), simgym.Disturb(gym.make(HUMANOID), given)
    own.reset(seed=3), wrapped.reset(seed=3)
    for action in np.random.default_rng(0).uniform(-0.2, 0.2, (10, 29)):
        ours, theirs = own.step(action), wrapped.step(action)
    assert_same(ours[0]["privileged"], theirs[0]["privileged"])
