import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Literal

import gymnasium as gym
import numpy as np
import pytest
import yaml
from pydantic import Field

from scripts.settings_page import UNDESCRIBED, rows_of
from scripts.write_manual import generated_pages
from simgym import load_policy
from simgym.config import Config
from simgym.envs.humanoid.motions.skeletons.skeleton import read_skeleton_map
from simgym.envs.humanoid.motions.synthetic import synthetic_amass
from simgym.envs.humanoid.onboard.joints import JointMap
from simgym.registry import DISTURBANCES
from simgym.runs.experiment_files import load_experiment
from tests.conftest import HUMANOID, ROOT


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.slow
def test_the_python_examples_run(copy_quick_run):
    copy_quick_run("runs/humanoid-quick")
    names = {}
    exec("\n".join(blocks("python.md", "python")), names)
    assert names["done"]


def test_the_examples_of_cameras_run():
    names = {}
    exec("\n".join(blocks("cameras.md", "python")), names)
    assert names["obs"]["above_depth"].shape == (96, 96)
    assert names["rgb"].shape == (2, 96, 96, 3)


def test_the_examples_of_disturbances_and_latency_run(monkeypatch):
    monkeypatch.setitem(DISTURBANCES, "deadband", None)
    names = {}
    exec("\n".join(blocks("disturbances.md", "python") + blocks("latency.md", "python")), names)
    env, policy = names["env"], names["policy"]
    env.reset(seed=0)
    env.step(np.repeat([0.05, 0.5], [28, 1]))
    offsets = env.unwrapped.physics.ctrl[0] - env.unwrapped.reference.qpos[:, 7:]
    assert np.count_nonzero(offsets, axis=1).min() == 1
    assert not policy.act(gym.make(policy.env_id, **policy.env_kwargs).reset()[0]).any()
    Path("experiment.yaml").write_text(*blocks("disturbances.md", "yaml"))
    env = gym.make(HUMANOID, **load_experiment("experiment.yaml").env.settings)
    env.reset(seed=0)
    shown = env.step(np.zeros(29))[-1]["disturbances"]
    # The curriculum starts both at nothing.
    assert {name: one["strength"] for name, one in shown.items()} == {"push": 0, "friction": 0}


def test_each_disturbance_is_described():
    text = (ROOT / "docs/disturbances.md").read_text()
    assert set(re.findall(r"(?m)^\| \[`(\w+)`\]\(settings.md#\1\)", text)) == set(DISTURBANCES)


@pytest.mark.slow
def test_the_example_of_an_exported_policy_runs(cli):
    assert cli("export", "humanoid", "--out", "humanoid.onnx", "--int8")[0] == 0
    names = {}
    exec(*blocks("export.md", "python"), names)
    assert names["info"]["is_success"]


@pytest.mark.slow
def test_the_examples_of_the_arm_and_of_datasets_run():
    names = {}
    exec(*blocks("arm.md", "python"), names)
    assert names["info"]["is_success"]
    exec(*blocks("datasets.md", "python"), names)
    assert names["chunks"].shape == (32, 16, 5)


@pytest.mark.slow
def test_the_examples_of_the_think_act_policy_run():
    names = {}
    exec(*blocks("thinking.md", "python"), names)
    assert names["info"]["is_success"]
    (block,) = blocks("thinking.md", "yaml")
    policy = load_policy("arm", **yaml.safe_load(block)["policy"])
    assert policy.act(names["obs"]).shape == (5,)


def test_the_example_of_several_learners_runs():
    names = {}
    exec("\n".join(blocks("agents.md", "python")), names)
    assert all(info["failure"] for info in names["infos"].values())


def test_the_examples_of_driving_run():
    names = {}
    exec("\n".join(blocks("driving.md", "python") + blocks("driving-metrics.md", "python")), names)
    assert names["info"]["is_success"]
    assert names["scores"]["rfs_proxy"] == 10


@pytest.mark.slow
def test_the_example_of_the_planner_runs():
    names = {}
    exec(*blocks("planner.md", "python"), names)
    assert names["info"]["is_success"]


@pytest.mark.slow
def test_the_example_of_a_live_reference_runs(robot, walk):
    amass = synthetic_amass(walk, robot, 50)
    suit = [{key: amass[key][n] for key in ("trans", "poses")} for n in range(100)]
    names = {"suit": suit}
    exec(blocks("deploying.md", "python")[0], names)
    assert names["info"]["stream"] == "following"
    Path("joints.json").write_text(*blocks("deploying.md", "json"))
    assert JointMap(robot.joint_names[:3], "joints.json").count == 4


@pytest.mark.slow
def test_the_example_of_steering_runs():
    names = {}
    exec(blocks("deploying.md", "python")[1], names)
    assert not names["fell"]
    assert names["info"]["stream"] == "steering"


@pytest.mark.slow
def test_the_example_of_the_controller_runs(cli, monkeypatch, tmp_path):
    assert cli("export", "humanoid", "--out", "humanoid.onnx")[0] == 0
    assert cli("retarget", "stand", "walk", "--out", "clips")[0] == 0
    monkeypatch.syspath_prepend(tmp_path)
    controller = __import__("humanoid_controller").Controller("humanoid.onnx")
    Path("joints.json").write_text(json.dumps(list(controller.joint_names)))
    stance, sent = controller.targets(0.0), []
    robot = SimpleNamespace(quaternion=[1, 0, 0, 0], gyro=[0, 0, 0], positions=stance)
    robot.velocities, robot.move_slowly_to = 0 * stance, lambda *_: None
    robot.send = lambda targets, torques: sent.append(targets)
    robot.wait_for_tick = lambda: len(sent) / 1000
    exec(blocks("deploying.md", "python")[2], {"robot": robot})
    del sys.modules["humanoid_controller"]
    assert np.ptp(sent, axis=0).max() > 0.3


def test_the_example_of_the_readme_runs():
    names = {}
    exec(*blocks("../README.md", "python"), names)
    assert names["cars"].num_envs == 256


def test_the_yaml_examples_are_valid():
    Path("experiment.yaml").write_text(*blocks("experiments.md", "yaml"))
    assert load_experiment("experiment.yaml").trainer.settings["max_minutes"] == 10
    Path("map.yaml").write_text(*blocks("skeletons.md", "yaml"))
    assert read_skeleton_map(Path("map.yaml")).up == "z"


@pytest.fixture(scope="module")
def generated():
    return generated_pages()


def test_the_generated_text_has_not_drifted(generated):
    stale = [path.name for path, text in generated.items() if path.read_text("utf-8") != text]
    assert stale == [], "Run `make docs`."


def test_every_setting_has_a_description(generated):
    lines = generated[ROOT / "docs/settings.md"].splitlines()
    assert [line for line in lines if UNDESCRIBED in line] == []


def test_a_settings_table_gives_defaults_limits_and_nested_keys():
    class Servo(Config):
        gain: float = Field(1.0, gt=0, le=50)
        """Its stiffness,
        in N m/rad."""

    class Base(Config):
        mode: Literal["fast", "exact"] = "fast"
        """How it is solved."""

    class Settings(Base):
        mode: Literal["fast", "exact"] = "exact"
        left: Servo = Servo(gain=2)
        """One servo."""
        right: Servo | None = None

    assert rows_of(Settings) == [
        ["`mode`", "`exact`", "`fast`, `exact`", "How it is solved."],
        ["`left`", "", "mapping", "One servo."],
        ["`left.gain`", "`2.0`", "number > 0 and ≤ 50", "Its stiffness, in N m/rad."],
        ["`right`", "`null`", "mapping or `null`", f"{UNDESCRIBED} It has the keys of `left`."],
    ]
