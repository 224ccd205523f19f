import re
from pathlib import Path

from simgym.envs.humanoid.motions.skeleton import read_skeleton_map
from simgym.envs.humanoid.settings import HumanoidSettings, Rewards
from simgym.experiment import load_experiment
from simgym.policies.mlp import MlpSettings
from simgym.trainers.ppo import PPOSettings
from tests.conftest import ROOT


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_python_examples_run(cli):
    small = ["trainer.num_envs=4", "trainer.max_steps=64", "trainer.video=false"]
    assert cli("train", "humanoid-quick", *small)[0] == 0
    names = {}
    exec("\n".join(blocks("python.md", "python")), names)
    assert names["done"]
    assert names["rgb"].shape == (2, 96, 96, 3)


def test_the_yaml_examples_are_valid():
    Path("experiment.yaml").write_text(*blocks("experiments.md", "yaml"))
    assert load_experiment("experiment.yaml").trainer.settings["max_minutes"] == 10
    Path("map.yaml").write_text(*blocks("motions.md", "yaml"))
    assert read_skeleton_map(Path("map.yaml")).up == "z"


def test_every_setting_is_in_the_manual():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    models = (HumanoidSettings, Rewards, MlpSettings, PPOSettings)
    assert [key for model in models for key in model.model_fields if f"`{key}`" not in manual] == []
