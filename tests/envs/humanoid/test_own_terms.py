"""The examples of users' terms, and such terms' way through training, export and datasets."""

import json
import runpy
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml

from simgym import load_policy
from simgym.datasets import Dataset
from simgym.policies.symmetry import Mirror, pairings
from tests.conftest import HUMANOID, ROOT

EXAMPLES = ["own_reward", "own_observation", "own_termination"]
CLEARANCE = {"func": "own_observation:clearance", "mirror": [[1, 1], [0, 1]]}
TINY = {"num_envs": 4, "max_steps": 64, "eval_steps": 0, "eval_episodes": 1, "video": False}


def example(name, main=False):
    return runpy.run_path(ROOT / f"examples/{name}.py", run_name="__main__" if main else name)


@pytest.fixture
def project(monkeypatch):
    """The examples as modules of the user's own, in the working folder."""
    for name in EXAMPLES:
        shutil.copy(ROOT / f"examples/{name}.py", ".")
    monkeypatch.syspath_prepend(Path.cwd())


def experiment(name, env, policy, trainer):
    env = {"id": HUMANOID, "physics": "fast", "future_frames": [5], **env}
    content = {"env": env, "policy": policy, "trainer": TINY | trainer}
    Path(f"{name}.yaml").write_text(yaml.safe_dump(content))
    return f"{name}.yaml"


def ppo(name, env, **policy):
    trainer = {"rollout_steps": 8, "critic_hidden": [8]}
    return experiment(name, env, {"hidden": [8], **policy}, trainer)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_is_short_and_needs_no_numba(name):
    text = (ROOT / f"examples/{name}.py").read_text()
    assert len(text.splitlines()) <= 40
    assert "numba" not in text


def test_the_example_of_a_reward_charges_for_torque(capsys):
    names = example("own_reward", main=True)
    envs, terms = names["envs"], names["info"]["reward_terms"]
    load = np.square(envs.torque / envs.robot.max_torque).mean(axis=1)
    assert (load > 0).all()
    np.testing.assert_allclose(terms["effort"], -0.5 * load)
    np.testing.assert_allclose(names["reward"], sum(v for k, v in terms.items() if k[0] != "_"))
    assert ("spin" in terms, terms["feet"].min() > 0.3) == (False, True)
    assert "effort: -0.0" in capsys.readouterr().out


def test_the_example_of_a_termination_ends_an_episode_at_its_angle(capsys):
    names = example("own_termination", main=True)
    gravity = names["env"].unwrapped.batch._observe()["proprio"][0, :3]
    assert 10 < np.degrees(np.arccos(-gravity[2])) < 13
    assert (names["terminated"], names["info"]["is_success"]) == (True, False)
    assert "failure: tilted" in capsys.readouterr().out


def test_the_example_of_an_observation_shows_the_soles_heights(capsys):
    names = example("own_observation", main=True)
    env = names["env"].unwrapped
    heights = env.robot.sole_heights(env.qpos[None])[0]
    assert heights.max() > 0.01
    np.testing.assert_allclose(names["obs"]["clearance"], heights, atol=1e-6)
    assert "parts: clearance error proprio reference\n" in capsys.readouterr().out


def test_a_users_mirror_describes_the_mirrored_robot():
    parts = example("own_observation")["OBSERVATIONS"]
    env = gym.make_vec(HUMANOID, 2, mirror=True, start_noise=0, observations=parts)
    obs, _ = env.reset(seed=0, options={"clip": np.arange(2), "frame": 100})
    first, second = torch.from_numpy(obs["clearance"])
    assert (first - second).abs().max() > 0.01
    torch.testing.assert_close(Mirror(pairings(env.label_spec, ["clearance"])[0])(first), second)


@pytest.mark.slow
def test_a_symmetric_policy_refuses_a_part_with_no_mirror(cli, project):
    env = {"observations": {"clearance": CLEARANCE["func"]}}
    code, printed = cli("train", ppo("mine", env, symmetric=True))
    assert (code, "clearance" in printed, "mirror" in printed) == (2, True, True), printed


@pytest.mark.slow
def test_a_run_with_users_terms_is_resumed_scored_exported_and_collected(cli, project):
    def succeed(*arguments):
        code, printed = cli(*arguments)
        assert code == 0, printed
        return printed

    env = {
        "rewards": {"effort": {"func": "own_reward:effort", "weight": -0.5}, "spin": None},
        "observations": {"clearance": CLEARANCE, "privileged": None},
        # It ends every training episode at its first step.
        "terminations": {"tilted": {"func": "own_termination:tilted", "degrees": 0}, "pose": None},
    }
    succeed("train", ppo("mine", env, symmetric=True), "--out", "run")
    assert "from step 64" in succeed("train", "run/config.yaml", "--resume", "trainer.max_steps=96")

    policy = load_policy("run")
    obs, _ = gym.make(HUMANOID, **policy.env_kwargs).reset(seed=0)
    assert set(obs) == {"proprio", "reference", "error", "clearance"}
    assert (policy.act(obs) != policy.act(obs | {"clearance": obs["clearance"] + 0.1})).any()

    succeed("eval", "run", "--episodes", 2, "--json", "score.json")
    for score in (json.loads(Path(file).read_text()) for file in ("score.json", "run/eval.json")):
        assert "tilted" not in json.dumps(score)
        assert score["settings"]["terminations"]["pose"] == {"metres": 0.15}
        assert score["mean_length"] > 10

    assert "`clearance`" in succeed("export", "run", "--out", "mine.onnx")
    assert not Path("mine_controller.py").exists()
    exported = load_policy("mine.onnx")
    assert exported.env_kwargs == policy.env_kwargs
    np.testing.assert_allclose(exported.act(obs), policy.act(obs), atol=1e-5)

    succeed("collect", HUMANOID, "--policy", "mine.onnx", "--episodes", 1, "--out", "data")
    columns = Dataset("data")[0].columns
    assert columns["observation.clearance"].shape == (len(columns["action"]), 2)
    assert not any("privileged" in name for name in columns)


@pytest.mark.slow
def test_a_student_learns_from_a_teacher_that_reads_a_users_part(cli, project):
    env = {"observations": {"clearance": CLEARANCE}}
    inputs = ["proprio", "reference", "privileged", "clearance"]
    assert cli("train", ppo("teacher", env, inputs=inputs), "--out", "teacher")[0] == 0
    student = [
        "train",
        "humanoid",
        "trainer.teacher=teacher",
        "env.motions=walk",
        "env.variations=0",
    ]
    student += [f"trainer.{key}={json.dumps(value)}" for key, value in TINY.items()]
    student += ["policy.width=16", "policy.expert_hidden=8", "env.observations.privileged=null"]
    code, printed = cli(*student, "--out", "lacking")
    assert (code, "observations.clearance" in printed) == (2, True), printed
    code, printed = cli(*student, f"env.observations.clearance={json.dumps(CLEARANCE)}")
    assert code == 0, printed
