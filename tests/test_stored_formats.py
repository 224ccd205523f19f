"""Whatever version 0.1.0 stored opens whole, and resumes."""

import csv
import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import pyarrow.parquet as pq
import pytest

from simgym import load_policy
from simgym.config import leaves
from simgym.datasets import Dataset, collect
from simgym.envs.humanoid.motions.clip import Clip
from simgym.envs.humanoid.motions.library.sources import load_clips
from simgym.envs.humanoid.motions.synthetic import synthetic_bvh
from simgym.envs.humanoid.rehearsal.plots import read_log
from simgym.files import read_yaml
from simgym.robustness.html import render
from simgym.runs.checkpoint import WEIGHTS, Checkpoint
from simgym.runs.experiment_files import load_experiment
from simgym.sweeps.ledger import Ledger
from simgym.utils.serialise import load_tensors
from tests.conftest import HUMANOID
from tests.helpers import assert_same, files_in
from tests.released import DATA, actions_of, recorded_actions, unpack
from tests.toys import REACH

RUNS = ["ppo-humanoid", "ppo-driving", "router", "chunked", "diffusion", "sb3-ppo", "sb3-sac"]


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


@pytest.mark.parametrize("name", [*RUNS, "run-format-1", "export-format-2.onnx"])
def test_a_policy_acts_as_it_did(name):
    policy = load_policy(unpack(name) if name in RUNS else DATA / name)
    np.testing.assert_allclose(actions_of(policy), recorded_actions(name), atol=2e-5)


def test_an_exported_policy_acts_as_its_checkpoint():
    obs, _ = gym.make(REACH).reset(seed=0)
    old, exported = (load_policy(DATA / name) for name in ("run-format-1", "export-format-1.onnx"))
    np.testing.assert_allclose(exported.act(obs), old.act(obs), atol=1e-6)


@pytest.mark.slow
def test_a_tracker_keeps_the_untwisted_wrists_that_it_learned(cli, robot, walk):
    twisted = walk.qpos[:40].copy()
    twisted[:, roll := 7 + robot.joint_names.index("left_wrist_roll_joint")] = 1
    Path("twist.bvh").write_text(synthetic_bvh(Clip("", twisted), robot))
    run = unpack("ppo-humanoid")
    assert cli("export", run, "--out", "new.onnx")[0] == 0
    exported = onnx.load("new.onnx")
    for entry in exported.metadata_props:
        entry.value = entry.value.replace('"wrists": false, ', "")
    assert "wrists" not in str(exported.metadata_props)
    onnx.save(exported, "old.onnx")
    for source, angle in ((run, 0), ("old.onnx", 0), (None, 1)):
        settings = load_policy(source).env_kwargs if source else {}
        env = gym.make_vec(HUMANOID, 1, motions="twist.bvh", **settings)
        np.testing.assert_allclose(env.clips[0].qpos[:, roll], angle, atol=0.3)
    more = f"trainer.max_steps={Checkpoint.find(run).description.steps + 8}"
    assert cli("train", run / "config.yaml", "--resume", more)[0] == 0
    assert read_yaml(run / "config.yaml")["env"]["wrists"] is False


def optimiser_steps(state):
    """The step count of every weight, in each optimiser that `state` holds."""
    if isinstance(state, list | tuple):
        state = dict(enumerate(state))
    if not isinstance(state, dict):
        return []
    if "param_groups" in state:
        return [int(one["step"]) for one in state["state"].values()]
    return [count for part in state.values() for count in optimiser_steps(part)]


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_run_of_each_trainer_resumes(cli, name):
    """The first two have disturbances whose state is in their snapshots, delays among them."""

    def last():
        found = Checkpoint.find(Path(name))
        weights = load_tensors(found.folder / WEIGHTS)[0]
        return found.description.steps, weights, optimiser_steps(found.trainer_state())

    run = unpack(name)
    steps, weights, counts = last()
    code, printed = cli("train", run / "config.yaml", "--resume", f"trainer.max_steps={steps + 8}")
    assert code == 0, printed
    assert f"from step {steps}" in printed
    later_steps, later_weights, later_counts = last()
    assert json.loads((run / "eval.json").read_text())["steps"] == later_steps > steps
    assert any(not weights[key].equal(value) for key, value in later_weights.items())
    assert sum(later_counts) > sum(counts) > 0


@pytest.mark.slow
def test_a_dataset_with_tables_as_labels_opens_whole_and_grows():
    root = unpack("arm-dataset")
    stored = pq.read_table(root / "data/chunk-000/file-000.parquet").to_pydict()
    before = Dataset(root)[0].columns
    assert before["label.waypoints"].shape == (4, 5, 3)
    for name in ("label.waypoints", "observation.state", "action"):
        np.testing.assert_array_equal(before[name], stored[name])
    settings = ["env.image_size=16", "env.max_episode_steps=4"]
    grown = collect("simgym/ArmPick-v0", 3, root, resume=True, overrides=settings)
    assert_same(grown[0].columns, before)
    added = grown[2].columns
    assert [added[name].shape for name in before] == [one.shape for one in before.values()]


def test_a_deployments_log_opens_whole():
    head, rows = read_log(DATA / "deploy-format-1.log")
    assert [head.modes[mode] for mode in rows["mode"]] == ["moving"] * 5 + ["damping"]
    assert (head.causes[rows["cause"][-1]], len(head.joint_names)) == ("stop", 29)
    np.testing.assert_allclose(np.diff(rows["time"]), 0.002)
    np.testing.assert_allclose(rows["target"][:5], rows["position"][:5], atol=0.05)
    np.testing.assert_allclose(np.linalg.norm(rows["quaternion"], axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(rows["reference"][:, 2:4], [[0.78, 1]] * 6, atol=0.02)


def test_a_ledger_opens_whole():
    shutil.copy(DATA / "sweep-format-1.json", "sweep.json")
    stored = dict(leaves(json.loads(Path("sweep.json").read_text())))
    assert dict(leaves(Ledger.read(Path()).model_dump())).items() >= stored.items()


@pytest.mark.slow
def test_a_sweep_keeps_its_runs_and_their_scores(cli):
    sweep = unpack("sweep")
    before = files_in(sweep / "clip=0.3/seed-0")
    shutil.copy(sweep / "clip=0.1/seed-0/config.yaml", "toy.yaml")
    code, printed = cli("sweep", "toy.yaml", "trainer.clip=0.1,0.3", "--out", sweep)
    assert (code, "2 of 2 runs are finished" in printed) == (0, True), printed
    assert files_in(sweep / "clip=0.3/seed-0") == before
    with (sweep / "report/comparison.csv").open() as file:
        returns = [float(row["mean_return"]) for row in csv.DictReader(file)]
    scores = (json.loads(path.read_text()) for path in sorted(sweep.glob("*/*/eval.json")))
    assert returns == pytest.approx([one["mean_return"] for one in scores], rel=1e-3)


def test_a_robustness_report_is_shown():
    page = render(json.loads((DATA / "robustness-format-1.json").read_text()), {})
    assert "action_delay" in page
    assert "run-format-1" in page


def test_a_result_of_eval_has_no_key_that_is_gone(cli):
    code, printed = cli("eval", DATA / "run-format-1", "--episodes", 2, "--json", "now.json")
    assert code == 0, printed
    old, new = (json.loads(p.read_text()) for p in (DATA / "eval-0.1.0.json", Path("now.json")))
    assert old.keys() <= new.keys()
    assert old["cases"][0].keys() <= new["cases"][0].keys()
