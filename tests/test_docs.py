import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import yaml

from simgym import load_policy
from simgym.disturbances.choice import disturbance_class
from simgym.envs.arm.settings import ArmSettings
from simgym.envs.driving.settings import DriveSettings
from simgym.envs.humanoid.model.robot_map import Motor, RobotMap
from simgym.envs.humanoid.motions.skeleton import read_skeleton_map
from simgym.envs.humanoid.motions.synthetic import synthetic_amass
from simgym.envs.humanoid.onboard.joints import JointMap
from simgym.envs.humanoid.rewards import HumanoidRewards
from simgym.envs.humanoid.settings import HumanoidSettings
from simgym.mujoco_task import MujocoSettings
from simgym.policies.mlp import MlpSettings
from simgym.policies.moe import MoeSettings
from simgym.policies.planner.settings import PlannerSettings
from simgym.policies.router import RouterSettings
from simgym.policies.sb3.model import Sb3Settings
from simgym.policies.thinkact.settings import (
    CacheSettings,
    Speculation,
    Summarizer,
    ThinkActSettings,
    Triggers,
)
from simgym.policies.visuomotor import VisuomotorSettings
from simgym.registry import DISTURBANCES
from simgym.remote.client import RemoteSettings
from simgym.runs.experiment import load_experiment
from simgym.trainers.imitation.settings import ChunkedSettings, DiffusionSettings
from simgym.trainers.ppo.trainer import PPOSettings
from simgym.trainers.router.distil import DistilSettings, LossWeights
from simgym.trainers.router.teacher import Recipe
from simgym.trainers.router.trainer import FineTuningSettings, RouterTrainerSettings
from simgym.trainers.sb3.trainer import SB3Settings
from tests.conftest import HUMANOID, ROOT


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.slow
def test_the_python_examples_run(cli):
    small = ["trainer.num_envs=4", "trainer.max_steps=64", "trainer.video=false"]
    assert cli("train", "humanoid-quick", *small)[0] == 0
    names = {}
    exec("\n".join(blocks("python.md", "python")), names)
    assert names["done"]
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
    assert gym.make(HUMANOID, **load_experiment("experiment.yaml").env.settings)


@pytest.mark.parametrize("name", DISTURBANCES)
def test_each_disturbance_is_in_the_manual_with_its_values(name):
    (row,) = re.findall(rf"(?m)^\| `{name}` \| `.*", (ROOT / "docs/disturbances.md").read_text())
    assert all(f"`{key}` {value:g}" in row for key, value in disturbance_class(name).harsh.items())


@pytest.mark.slow
def test_the_example_of_an_exported_policy_runs(cli):
    assert cli("export", "humanoid", "--out", "humanoid.onnx", "--int8")[0] == 0
    names = {}
    exec(*blocks("export.md", "python"), names)
    assert names["info"]["is_success"]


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


def test_the_examples_of_driving_run():
    names = {}
    exec("\n".join(blocks("driving.md", "python") + blocks("driving-metrics.md", "python")), names)
    assert names["info"]["is_success"]
    assert names["scores"]["rfs_proxy"] == 10


def test_the_example_of_the_planner_runs():
    names = {}
    exec(*blocks("planner.md", "python"), names)
    assert names["info"]["is_success"]


def test_the_example_of_a_live_reference_runs(robot, walk):
    amass = synthetic_amass(walk, robot, 50)
    suit = [{key: amass[key][n] for key in ("trans", "poses")} for n in range(100)]
    names = {"suit": suit}
    exec(blocks("deploying.md", "python")[0], names)
    assert names["info"]["stream"] == "following"
    Path("joints.json").write_text(*blocks("deploying.md", "json"))
    assert JointMap(robot.joint_names[:3], "joints.json").count == 4


@pytest.mark.slow
def test_the_example_of_the_controller_runs(cli, monkeypatch, tmp_path):
    assert cli("export", "humanoid", "--out", "humanoid.onnx")[0] == 0
    assert cli("retarget", "stand", "walk", "--out", "clips")[0] == 0
    monkeypatch.syspath_prepend(tmp_path)
    controller = __import__("humanoid_controller").Controller("humanoid.onnx")
    Path("joints.json").write_text(json.dumps(list(controller.joint_names)))
    stance, sent = controller.targets(0.0), []
    robot = SimpleNamespace(quaternion=[1, 0, 0, 0], gyro=[0, 0, 0], positions=stance)
    robot.velocities, robot.send, robot.move_slowly_to = 0 * stance, sent.append, lambda *_: None
    robot.wait_for_tick = lambda: len(sent) / 1000
    exec(blocks("deploying.md", "python")[1], {"robot": robot})
    del sys.modules["humanoid_controller"]
    assert np.ptp(sent, axis=0).max() > 0.3


def test_the_example_of_the_readme_runs():
    names = {}
    exec(*blocks("../README.md", "python"), names)
    assert names["cars"].num_envs == 256


def test_the_yaml_examples_are_valid():
    Path("experiment.yaml").write_text(*blocks("experiments.md", "yaml"))
    assert load_experiment("experiment.yaml").trainer.settings["max_minutes"] == 10
    Path("map.yaml").write_text(*blocks("motions.md", "yaml"))
    assert read_skeleton_map(Path("map.yaml")).up == "z"


def test_every_setting_is_in_the_manual():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    models = (HumanoidSettings, HumanoidRewards, MlpSettings, PPOSettings, Sb3Settings, SB3Settings)
    models += (MoeSettings, RouterSettings, RouterTrainerSettings, Recipe)
    models += (ArmSettings, DriveSettings, DistilSettings, LossWeights, FineTuningSettings)
    models += (ThinkActSettings, Triggers, Summarizer, Speculation, CacheSettings, ChunkedSettings)
    models += (PlannerSettings, DiffusionSettings, RobotMap, Motor)
    models += (RemoteSettings, VisuomotorSettings, MujocoSettings)
    assert [key for model in models for key in model.model_fields if f"`{key}`" not in manual] == []
