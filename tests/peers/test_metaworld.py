"""Meta-World and PushT, as they are installed."""

import json
import runpy
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from simgym.adapters.making import make_envs
from simgym.datasets import Dataset
from tests.conftest import ROOT

pytest.importorskip("metaworld")
pytest.importorskip("gym_pusht")
pytestmark = pytest.mark.filterwarnings("ignore:.*observation space")

SUITE, AS_INSTALLED = "simgym/MetaWorld-v0", "metaworld:Meta-World/MT1"
BRIEF = "trainer.max_steps=1", "trainer.rollout_steps=32", "trainer.eval_episodes=2"


def test_a_seed_repeats_its_start_and_there_are_more_than_fifty():
    env = make_envs(AS_INSTALLED, 1, {"env_name": "reach-v3"})
    starts = np.array([env.reset(seed=seed % 60)[0][0] for seed in range(61)])
    np.testing.assert_array_equal(starts[0], starts[60])
    assert len(np.unique(starts[:, -3:], axis=0)) == 60


def test_the_scripts_solve_every_task_of_the_suite(cli):
    assert cli("eval", "expert", "--env", SUITE, "--episodes", 10, "--json", "out.json")[0] == 0
    assert list(json.loads(Path("out.json").read_text())["metrics"].values()) == [1] * 10


@pytest.mark.parametrize(
    "env", [[AS_INSTALLED, "env.env_name=reach-v3"], [SUITE, "env.tasks=[reach-v3, push-v3]"]]
)
def test_each_command_takes_it(cli, env):
    (name, task), short = env, "env.max_episode_steps=80"
    assert cli("collect", name, task, short, "--episodes", 2, "--out", "data")[0] == 0
    assert [episode["success"] for episode in Dataset("data").episodes] == [True, True]
    train = "train", "act", f"env.id={name}", task, short, "trainer.dataset=data", *BRIEF
    code, printed = cli(*train, "trainer.video=false", "--out", "run")
    assert code == 0, printed
    code, printed = cli("robustness", "run", "--episodes", 2, "--levels", 1, "--out", "report")
    assert code == 0, printed


def test_the_experiment_with_cameras_takes_its_own_demonstrations(cli):
    cameras = "env.add_cameras={image: corner2, wrist_image: behindGripper}"
    settings = "env.obs=robot", "env.max_episode_steps=10"
    assert cli("collect", SUITE, *settings, cameras, "--episodes", 2, "--out", "data")[0] == 0
    code, printed = cli(
        "train", "metaworld", "trainer.dataset=data", *settings, *BRIEF, "--out", "run"
    )
    assert (code, Path("run/video.mp4").exists()) == (0, True), printed
    thinking = "train", "metaworld", "trainer.dataset=data", "policy.name=thinkact"
    for command in (
        (*thinking, *settings, *BRIEF, "trainer.video=false", "--out", "thinkact"),
        ("export", "thinkact", "--out", "thinkact.onnx"),
        ("eval", "thinkact.onnx", *settings, cameras, "--episodes", 2),
    ):
        code, printed = cli(*command)
        assert code == 0, printed


def test_pushts_images_are_drawn_from_states_as_the_env_shows_them(cli, monkeypatch):
    env = gym.make("gym_pusht:gym_pusht/PushT-v0", obs_type="pixels_agent_pos").unwrapped
    shown, states = [], []
    for seed in range(4):
        shown.append(env.reset(seed=seed)[0]["pixels"])
        states.append([*env.agent.position, *env.block.position, env.block.angle])
    np.savez("in.npz", state=states, action=np.array(states)[:, :2], episode_ends=[3, 4])
    monkeypatch.setattr(sys, "argv", ["", "in.npz", "pusht.hdf5"])
    runpy.run_path(str(ROOT / "examples/pusht_dataset.py"), run_name="__main__")
    np.testing.assert_array_equal(Dataset("pusht.hdf5").load().observation["pixels"], shown)
    code, printed = cli("train", "pusht", "trainer.dataset=pusht.hdf5", *BRIEF)
    assert (code, "best_coverage" in printed) == (0, True), printed
