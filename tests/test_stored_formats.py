"""Files that version 0.1.0 wrote. Checkpoints and datasets are tested beside their readers."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np

from simgym import load_policy
from simgym.config import leaves
from simgym.envs.humanoid.motions.sources import load_clips
from simgym.experiment import load_experiment
from simgym.files import read_yaml
from simgym.sweeps.ledger import Ledger
from tests.conftest import ROOT
from tests.toys import REACH

DATA = ROOT / "tests/data"


def test_a_motion_opens_whole(robot):
    (clip,) = load_clips([DATA / "motion-format-1.npz"], robot)
    np.testing.assert_allclose(clip.qpos, np.load(DATA / "motion-format-1.npz")["qpos"], atol=1e-6)


def test_a_config_of_each_built_in_experiment_keeps_its_values():
    for path in (configs := sorted(DATA.glob("configs-0.1.0/*.yaml"))):
        stored = dict(leaves(read_yaml(path)))
        assert (
            dict(leaves(load_experiment(str(path)).model_dump(mode="json"))).items()
            >= stored.items()
        )
    assert len(configs) == 4


def test_an_exported_policy_acts_as_its_checkpoint():
    obs, _ = gym.make(REACH).reset(seed=0)
    old, exported = (load_policy(DATA / name) for name in ("run-format-1", "export-format-1.onnx"))
    np.testing.assert_allclose(exported.act(obs), old.act(obs), atol=1e-6)


def test_a_ledger_opens_whole():
    shutil.copy(DATA / "sweep-format-1.json", "sweep.json")
    assert Ledger.read(Path()).model_dump() == json.loads(Path("sweep.json").read_text())
