import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import simgym
from simgym.runs.checkpoint import Checkpoint
from simgym.runs.experiment_files import load_experiment
from simgym.runs.folder import RunFolder
from simgym.training.launch import prepare
from tests.conftest import ROOT
from tests.helpers import assert_same
from tests.toys import REACH

OFF_POLICY = {"batch_size": 16, "learning_starts": 250, "buffer_size": 300}
OPTIONS = {"ppo": {"n_steps": 50, "batch_size": 100}, "sac": OFF_POLICY, "td3": OFF_POLICY}


def experiment(env_id, algorithm="ppo", **trainer):
    trainer = {"num_envs": 4, "max_steps": 400, "eval_episodes": 2, **trainer}
    content = {
        "env": {"id": env_id},
        "policy": {"hidden": [16]},
        "trainer": {
            "name": "sb3",
            "algorithm": algorithm,
            "options": OPTIONS[algorithm],
            **trainer,
        },
    }
    Path("sb3.yaml").write_text(yaml.safe_dump(content))
    return "sb3.yaml"


def train(cli, *arguments):
    code, output = cli("train", *arguments)
    assert code == 0, output


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", OPTIONS)
def test_resuming_keeps_weights_optimiser_normaliser_and_replay_buffer(cli, algorithm):
    path = experiment(REACH, algorithm, max_steps=600)
    noise = "env.disturbances.action_noise=0.2"
    train(cli, path, noise, "--out", "whole")
    train(cli, path, noise, "--out", "parts", "trainer.max_steps=200")
    for steps in (400, 600):
        train(cli, path, noise, "--out", "parts", "--resume", f"trainer.max_steps={steps}")
    whole, parts = (Checkpoint.find(Path(name)) for name in ("whole", "parts"))
    state = whole.trainer_state()["trainer"]
    assert_same(parts.trainer_state()["trainer"], state)
    assert state["observations"]["offset"]["count"] > 600
    assert algorithm == "ppo" or state["learner"]["replay"]["full"]
    assert len({(c.folder / "policy.safetensors").read_bytes() for c in (whole, parts)}) == 1
    tags = EventAccumulator("parts").Reload().Tags()["scalars"]
    assert {"episode/return", "eval/success_rate", "time/steps", "sb3/n_updates"} <= set(tags)


class Pictures(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (36, 36, 3), np.uint8)
    action_space = gym.spaces.MultiDiscrete([2, 3])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.integers(256, size=(36, 36, 3), dtype=np.uint8), {}

    def step(self, action):
        return self.reset()[0], float(action.sum()), False, False, {}


gym.register("toys/Pictures-v0", Pictures, max_episode_steps=5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "algorithm"),
    [
        (REACH, "td3"),
        ("Pendulum-v1", "sac"),
        ("CartPole-v1", "ppo"),
        ("FrozenLake-v1", "ppo"),
        ("toys/Pictures-v0", "ppo"),
    ],
)
def test_a_checkpoint_alone_acts_as_sb3_does(cli, env_id, algorithm):
    path = experiment(env_id, algorithm)
    train(cli, path, "--out", "run", "trainer.max_steps=200")
    train(cli, path, "--out", "run", "--resume")
    checkpoint, policy = Checkpoint.find(Path("run")), simgym.load_policy("run")
    assert checkpoint.description.steps == 400
    obs, _ = gym.make_vec(env_id, 8).reset(seed=0)
    with prepare(load_experiment(path), RunFolder(Path("run")), "cpu", 0, checkpoint) as training:
        trainer = training.trainer
        shown = trainer.normaliser.normalize_obs(trainer.view._shown(obs))
        expected, _ = trainer.learner.predict(shown, deterministic=True)
    np.testing.assert_allclose(policy.act(obs), expected, atol=1e-3)
    assert gym.make(env_id).action_space.contains(policy.act(obs)[0])


@pytest.mark.slow
def test_init_from_brings_the_statistics_too(cli):
    train(cli, experiment("Pendulum-v1"), "--out", "first")
    still = ["trainer.options.learning_rate=0", "trainer.max_steps=1", "trainer.init_from=first"]
    train(cli, "sb3.yaml", "--out", "second", "--seed", 5, *still)
    obs, _ = gym.make_vec("Pendulum-v1", 8).reset(seed=0)
    first, second = (simgym.load_policy(name).act(obs) for name in ("first", "second"))
    np.testing.assert_allclose(second, first, atol=0.02 * np.abs(first).max())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pendulum-ppo", "pendulum-sb3"])
def test_the_examples_solve_the_pendulum(cli, name):
    train(cli, ROOT / "examples" / f"{name}.yaml", "--out", "run", "trainer.eval_steps=0")
    assert json.loads(Path("run/eval.json").read_text())["mean_return"] > -200


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["trainer.algorithm=dqn"], "'ppo', 'sac' or 'td3'"),
        (["trainer.options.gama=0.9"], "Did you mean 'gamma'"),
        (["trainer.options.gamma=high"], "trainer.options.gamma: expected a number"),
        (["trainer.options.batch_size=1"], "SB3 refuses"),
        (["env.id=CartPole-v1", "trainer.algorithm=sac"], "needs continuous actions"),
        (["env.id=Blackjack-v1"], "Only spaces of arrays"),
        (["env.poison=reward"], "NaN or infinity in the reward"),
        (["trainer.options.learning_rate=1e30"], "NaN or infinity"),
    ],
)
def test_mistakes(cli, changes, message):
    code, output = cli("train", experiment(REACH), "--out", "run", *changes)
    assert (code, message in output) == (2, True), output


def test_the_two_walking_experiments_share_their_hyper_parameters():
    ours, theirs = load_experiment("humanoid-quick"), load_experiment("humanoid-sb3")
    ppo, sb3 = ours.trainer.settings, theirs.trainer.settings
    assert ours.env == theirs.env
    assert sb3["options"] == {
        "n_steps": ppo["rollout_steps"],
        "batch_size": sb3["num_envs"] * ppo["rollout_steps"] // ppo["minibatches"],
        "n_epochs": ppo["epochs"],
        "gamma": ppo["discount"],
        "gae_lambda": ppo["gae_lambda"],
        "clip_range": ppo["clip"],
        "learning_rate": ppo["learning_rate"],
        "max_grad_norm": ppo["max_gradient_norm"],
    }
    for key in ("hidden", "inputs", "initial_noise"):
        assert ours.policy.settings[key] == theirs.policy.settings[key]


@pytest.mark.slow
def test_an_override_can_change_the_trainer(cli):
    small = ["trainer.num_envs=2", "trainer.options={n_steps: 32}", "trainer.max_steps=64"]
    train(
        cli, "humanoid-quick", "trainer.name=sb3", *small, "trainer.eval_episodes=1", "--out", "run"
    )
    assert load_experiment("run/config.yaml").policy.name == "sb3"
    assert Path("run/video.mp4").exists()
