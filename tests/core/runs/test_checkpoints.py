import json
import os
import shutil
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from simgym import UserError, load_policy
from simgym.runs.checkpoint import Checkpoint, list_checkpoints
from simgym.runs.experiment_files import load_experiment
from simgym.runs.folder import RunFolder
from simgym.training.launch import prepare
from simgym.utils.serialise import load_tensors
from tests.conftest import HUMANOID, ROOT
from tests.helpers import assert_same, files_in, run_python, simgym_process, toy_experiment
from tests.toys import REACH


@pytest.fixture
def checkpoint(cli):
    assert cli("train", toy_experiment(), "--out", "run")[0] == 0
    return Checkpoint.find(Path("run")).folder


def everything_in(run):
    found = Checkpoint.find(Path(run))
    weights, _ = load_tensors(found.folder / "policy.safetensors")
    return found.description.steps, weights, found.trainer_state()


@pytest.mark.slow
def test_a_checkpoint_alone_acts_as_the_model_did_and_stays_unchanged():
    experiment = load_experiment(str(toy_experiment()))
    obs, _ = gym.make_vec(REACH, 5).reset(seed=0)
    with prepare(experiment, RunFolder(Path("run")), "cpu", 0) as training, training.open():
        training.run()
        expected = training.model.decide(obs, np.zeros(5))[:, 0]
    shutil.move(list_checkpoints(Path("run/checkpoints"))[-1], "alone")
    Path("alone/trainer.safetensors").unlink()
    random_state = torch.get_rng_state()
    runner = load_policy("alone")
    assert runner.policy.normaliser.count == 16 + 256
    for _ in range(3):
        np.testing.assert_array_equal(runner.act(obs), expected)
    assert runner.policy.normaliser.count == 16 + 256
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.slow
def test_resuming_in_a_new_process_loses_nothing(cli):
    common = [
        "humanoid-quick",
        "trainer.num_envs=8",
        "trainer.video=false",
        "trainer.eval_episodes=1",
    ]
    assert cli("train", *common, "trainer.max_steps=1024", "--out", "whole")[0] == 0
    assert cli("train", *common, "trainer.max_steps=512", "--out", "parts")[0] == 0
    run_python(ROOT / "train.py", *common, "trainer.max_steps=1024", "--out", "parts", "--resume")
    assert_same(everything_in("parts"), everything_in("whole"))
    kept = {path.name for path in Path("parts/checkpoints").iterdir()}
    assert kept == {"step-000000001024", "best"}


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_to_the_same_weights(cli, number):
    path = toy_experiment(max_steps=10**9, checkpoint_seconds=1e-6)
    with simgym_process("train", path, "--out", "stopped") as process:
        while not list_checkpoints(Path("stopped/checkpoints")) and process.is_alive():
            time.sleep(0.01)
        os.kill(process.pid, number)
    limit = f"trainer.max_steps={everything_in('stopped')[0] + 256}"
    assert cli("train", "stopped/config.yaml", limit, "--resume")[0] == 0
    assert cli("train", path, limit, "--out", "whole")[0] == 0
    assert_same(everything_in("stopped"), everything_in("whole"))


@pytest.mark.slow
def test_resuming_with_other_settings_is_refused(cli, checkpoint):
    before = files_in("run")
    code, output = cli("train", "toy.yaml", "trainer.clip=0.5", "--out", "run", "--resume")
    assert code == 2
    assert "trainer.clip" in output
    assert files_in("run") == before


@pytest.mark.slow
def test_mismatches_are_named(checkpoint):
    with pytest.raises(UserError, match=r"network.0.bias has shape \[16\].*\[32\]"):
        load_policy(checkpoint, hidden=[32])
    with pytest.raises(UserError, match=f"is for .*Reach-v0, not {HUMANOID}"):
        load_policy(checkpoint, env=gym.make(HUMANOID))
    description = checkpoint / "policy.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"format_version": 99}))
    with pytest.raises(UserError, match="format version 99"):
        load_policy(checkpoint)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["policy.json", "policy.safetensors"])
def test_a_cut_file_is_named(checkpoint, name):
    path = checkpoint / name
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match=f"{name}: .*cut short"):
        load_policy("run")


@pytest.mark.slow
def test_a_run_that_version_0_1_0_wrote_acts_the_same_and_resumes(cli):
    shutil.copytree(ROOT / "tests/data/run-format-1", "old")
    obs, _ = gym.make(REACH).reset(seed=0)
    np.testing.assert_allclose(load_policy("old").act(obs), [1.6886e-05, -0.0129495], atol=1e-6)
    assert cli("train", "old/config.yaml", "--resume", "trainer.max_steps=128")[0] == 0
    assert load_policy("old").policy.normaliser.count == 4 + 128
