"""Against LeRobot itself, in an environment that has simgym with its extra `lerobot`."""

import json
import os
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from simgym.datasets import Dataset, collect
from simgym.envs.arm.language import encode
from tests.envs.arm.helpers import PICK
from tests.helpers import assert_same

PYTHON = os.environ.get("SIMGYM_LEROBOT_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="needs SIMGYM_LEROBOT_PYTHON: make test-peers")
SETTINGS = {"image_size": 32, "depth": True}
OVERRIDES = [f"env.{key}={value}" for key, value in SETTINGS.items()]


def in_lerobot(*arguments):
    command = [PYTHON, Path(__file__).with_name("lerobot_side.py"), *arguments]
    offline = os.environ | {"HF_HOME": str(Path("hub").absolute()), "HF_HUB_OFFLINE": "1"}
    result = subprocess.run(command, capture_output=True, text=True, env=offline, timeout=900)
    assert result.returncode == 0, result.stderr[-4000:]
    return json.loads(Path("result.json").read_text())


def test_each_episodes_instruction_is_its_prompt():
    found = in_lerobot("prompts")
    for text, tokens in found["inline"]["seen"]:
        assert encode(text).tolist() == tokens
    texts = [text for text, _ in found["inline"]["seen"]]
    assert len(set(texts[:4])) == 4
    assert texts[4] != texts[2]
    assert found["workers"]["seen"] == found["inline"]["seen"][:4]
    assert "--eval.use_async_envs=false" in found["workers"]["refusal"]


def test_lerobot_eval_gives_a_policy_the_instruction_and_the_datasets_columns():
    collect(PICK, 1, "data", overrides=OVERRIDES)
    heard = in_lerobot(
        "evaluate",
        "--policy.path=policy",
        "--env.discover_packages_path=simgym.lerobot",
        "--env.type=simgym",
        "--env.task=ArmPick-v0",
        f"--env.settings={json.dumps(SETTINGS | {'max_episode_steps': 3})}",
        "--eval.n_episodes=2",
        "--eval.batch_size=2",
        "--seed=5",
        "--output_dir=scores",
    )
    env = gym.make(PICK, **SETTINGS)
    assert heard == [[env.reset(seed=seed)[1]["instruction"] for seed in (5, 6)]] * 3
    assert json.loads(Path("scores/eval_info.json").read_text())["overall"]["n_episodes"] == 2


def test_lerobots_tools_edit_a_dataset_and_leave_it_whole():
    data = collect(PICK, 3, "data", overrides=OVERRIDES)
    kept = {"split/first": [0], "split/rest": [1, 2], "deleted": [0, 2], "removed": [0, 1, 2]}
    wanted = {name: data.load(some) for name, some in (kept | {"merged": [0, 1, 2] * 2}).items()}
    made = in_lerobot("edit")
    for name, frames in wanted.items():
        stats = json.loads(Path(name, "meta/stats.json").read_text())
        assert sorted(stats) == sorted(made[name]["features"])
        for figure in ("min", "max", "mean", "std"):
            right = getattr(frames.action, figure)(0)
            np.testing.assert_allclose(stats["action"][figure], right, atol=1e-5)
        colour = frames.observation["image"].mean((0, 1, 2)) / 255
        mean = np.ravel(stats["observation.images.image"]["mean"])
        np.testing.assert_allclose(mean, colour, atol=0.05)
        assert_same(np.float32(made[name]["action"]), frames.action[-1])
        edited, labels = Dataset(name).load(), frames.labels
        if name == "removed":
            del labels["waypoints"]
        assert_same([edited.observation, edited.labels], [frames.observation, labels])
        assert_same(edited.instruction, frames.instruction)
    resumed = collect(PICK, 4, "data", overrides=OVERRIDES, resume=True)
    texts = [frames.instruction[0] for frames in resumed]
    assert (texts[0], texts[2], len(set(texts))) == ("zoom the red cube", "a red cube", 4)
