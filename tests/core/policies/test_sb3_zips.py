import base64
import json
import os
import pickle
import warnings
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.wrappers import NormalizeObservation, RescaleAction, TransformObservation
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from simgym import UserError, load_policy
from simgym.errors import SimgymWarning
from tests.helpers import assert_same
from tests.toys import REACH

PENDULUM = "Pendulum-v1"
EVAL = ["eval", "model.zip", "--env", PENDULUM, "--episodes", 1, "env.max_episode_steps=3"]
SMALL = {"net_arch": [4]}
BRIEF = {PPO: {"n_steps": 8, "batch_size": 8, "n_epochs": 1}, A2C: {}}


def saved(algorithm=PPO, env=PENDULUM, policy="MlpPolicy", steps=0, options=SMALL, **more):
    more |= BRIEF.get(algorithm, {"buffer_size": 50})
    model = algorithm(policy, env, policy_kwargs=dict(options), seed=0, **more)
    (model.learn(steps) if steps else model).save("model.zip")
    return model


def change_data(change):
    with zipfile.ZipFile("model.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    change(data := json.loads(files["data"]))
    with zipfile.ZipFile("model.zip", "w") as archive:
        for name, content in (files | {"data": json.dumps(data)}).items():
            archive.writestr(name, content)


class Marker:
    def __reduce__(self):
        return os.mkdir, ("marker",)


class Spaces(gym.Env):
    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}


IMAGE = Box(0, 255, (36, 36, 3), np.uint8)
RAMP = Box(-np.arange(1, 1202, dtype="f") / 7, np.inf)
MIXED = Dict(
    [
        ("z's", Box(np.array([-1, 0], "f"), np.array([1e-5, 3], "f"))),
        ("ramp", RAMP),
        ("image", IMAGE),
        ("gear", Discrete(3)),
        ("dials", MultiDiscrete([2, 5])),
        ("bits", MultiBinary(4)),
    ]
)
TORQUES = Box(-2, 2, (2,))


@pytest.mark.parametrize(
    ("algorithm", "policy", "spaces", "more"),
    [
        (PPO, "MlpPolicy", (RAMP, TORQUES), {"use_sde": True}),
        (PPO, "CnnPolicy", (IMAGE, MultiDiscrete([2, 3])), {}),
        (A2C, "MlpPolicy", (Discrete(5), MultiBinary(3)), {}),
        (DQN, "MlpPolicy", (TORQUES, Discrete(3)), {}),
        (SAC, "MultiInputPolicy", (MIXED, TORQUES), {}),
        (TD3, "MlpPolicy", (TORQUES, TORQUES), {"options": SMALL | {"activation_fn": nn.ELU}}),
    ],
)
def test_json_and_weights_give_sb3s_actions(algorithm, policy, spaces, more, monkeypatch):
    model = saved(algorithm, env := Spaces(*spaces), policy, **more)
    monkeypatch.delattr("cloudpickle.loads")
    obs, _ = env.reset(seed=0)
    expected = model.predict(obs, deterministic=True)[0]
    np.testing.assert_allclose(load_policy("model.zip", env=env).act(obs), expected, atol=1e-6)


@pytest.mark.parametrize("key", ["extra", "policy_class", "observation_space"])
def test_a_pickle_in_the_file_does_not_run(cli, key):
    saved()
    planted = {":serialized:": base64.b64encode(pickle.dumps(Marker())).decode()}
    change_data(lambda data: data.setdefault(key, {}).update(planted))
    code, printed = cli(*EVAL)
    assert (code, Path("marker").exists()) == (0, False), printed


class Counting(ActorCriticPolicy):
    """Its `predict` is that of sb3-contrib's recurrent policies: no state means a start."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        steps = 1 + (np.zeros(len(observation)) if state is None else state[0] * ~episode_start)
        return steps[:, None] / 10, (steps,)


def local_policy():
    class Local(ActorCriticPolicy):
        pass

    return Local


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"policy": local_policy()}, __name__),
        ({"options": {"activation_fn": nn.Dropout}}, "torch.nn.modules.dropout:Dropout"),
        ({"options": {"activation_fn": lambda: nn.ELU()}}, "activation_fn=<function"),
    ],
)
def test_a_network_that_only_the_pickle_holds_needs_trust(cli, arguments, named):
    saved(**arguments)
    code, printed = cli(*EVAL)
    assert (code, named in printed, "--trust" in printed) == (2, True, True), printed
    assert load_policy("model.zip", env=PENDULUM, trust=True).act(np.ones(3)).shape == (1,)


def test_a_module_that_came_with_the_file_is_not_imported(cli):
    saved()
    change_data(lambda data: data["policy_kwargs"].update(activation_fn="<class 'got.net.Net'>"))
    Path("got").mkdir()
    Path("got/net.py").write_text("import os; os.mkdir('marker')")
    code, printed = cli("eval", Path("model.zip").rename("got/model.zip"), *EVAL[2:])
    assert (code, "got.net:Net" in printed, Path("marker").exists()) == (2, True, False), printed


def test_a_recurrent_network_remembers_until_its_row_is_reset():
    saved(policy=Counting)
    policy, obs = load_policy("model.zip", env=PENDULUM), np.zeros((2, 3))
    actions = [policy.act(obs), policy.act(obs)]
    policy.reset([False, True])
    actions.append(policy.act(obs))
    policy.reset()
    np.testing.assert_allclose(np.squeeze(actions), [[0.1, 0.1], [0.2, 0.2], [0.3, 0.1]])
    np.testing.assert_allclose(policy.act(obs), 0.1)


def in_doubles(env):
    space = Box(-np.inf, np.inf, (3,), np.float64)
    return TransformObservation(env, np.float64, space)


@pytest.mark.parametrize(("algorithm", "wrapper"), [(PPO, None), (SAC, None), (TD3, in_doubles)])
def test_a_model_that_was_trained_on_normalised_inputs_needs_its_statistics(algorithm, wrapper):
    envs = VecNormalize(make_vec_env(PENDULUM, 2, wrapper_class=wrapper))
    model, env = saved(algorithm, envs, steps=16), envs.venv.envs[0]
    envs.save("statistics.pkl")
    with pytest.raises(UserError, match=r"policy\.vec_normalize=FILE.*policy\.vec_normalize=false"):
        load_policy("model.zip", env=env)
    obs, _ = env.reset(seed=0)
    for given, shown in (("statistics.pkl", envs.normalize_obs(obs)), (False, obs)):
        policy = load_policy("model.zip", env=env, vec_normalize=given, trust=True)
        assert_same(policy.act(obs), model.predict(shown, deterministic=True)[0])


def test_a_replay_buffers_model_is_refused_only_on_evidence():
    doubles = in_doubles(gym.make(PENDULUM))
    rewards_only = VecNormalize(make_vec_env(REACH), norm_obs=False)
    for trained, env, policy in (doubles, doubles, "Mlp"), (rewards_only, REACH, "MultiInput"):
        saved(SAC, trained, f"{policy}Policy", steps=5)
        with warnings.catch_warnings(action="error", category=SimgymWarning):
            load_policy("model.zip", env=env)
    saved(SAC, steps=5)
    with pytest.warns(SimgymWarning, match="does not tell"):
        load_policy("model.zip", env=PENDULUM)


def test_statistics_are_a_pickle_and_must_be_of_this_env(cli):
    saved()
    Path("planted.pkl").write_bytes(pickle.dumps(Marker()))
    code, printed = cli(*EVAL, "policy.vec_normalize=planted.pkl")
    assert (code, "--trust" in printed, Path("marker").exists()) == (2, True, False)
    assert cli(*EVAL, "policy.vec_normalize=planted.pkl", "policy.trust=true")[0] == 2
    assert not Path("marker").exists()
    VecNormalize(make_vec_env("CartPole-v1")).save("other.pkl")
    for name, cause in (("other.pkl", "holds statistics of"), ("model.zip", "not a saved")):
        with pytest.raises(UserError, match=cause):
            load_policy("model.zip", env=PENDULUM, vec_normalize=name, trust=True)


@pytest.mark.parametrize(
    ("env", "said"),
    [
        (
            lambda env: RescaleAction(env, np.float32(-1), np.float32(1)),
            ["action Box(-1.0, 1.0, (1,), float32)", "Box(-2.0, 2.0, (1,), float32)"],
        ),
        (NormalizeObservation, ["observation Box(-inf, inf, (3,)", "[1. 1. 8.]"]),
        (lambda _: "CartPole-v1", ["(4,)", "(3,)"]),
    ],
)
def test_other_spaces_are_refused_with_both(cli, env, said):
    saved(env=env(gym.make(PENDULUM)))
    code, printed = cli(*EVAL)
    assert code == 2
    assert all(words in printed for words in said), printed


@pytest.mark.parametrize(
    "damage",
    [
        lambda: Path("model.zip").write_bytes(Path("model.zip").read_bytes()[:500]),
        lambda: change_data(lambda data: data.pop("policy_class")),
        lambda: change_data(lambda data: data.update(action_space=[])),
        lambda: change_data(lambda data: data.update(policy_kwargs={"net_arch": [5]})),
    ],
)
def test_a_damaged_file_is_named(cli, damage):
    saved()
    damage()
    code, printed = cli(*EVAL)
    assert (code, "model.zip: " in printed, "again" in printed) == (2, True, True)
