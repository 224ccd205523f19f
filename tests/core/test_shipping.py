import hashlib
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from simgym import UserError, load_policy
from simgym.registry import shipped_policies
from simgym.runs.checkpoint import Checkpoint
from simgym.runs.experiment_files import load_experiment
from simgym.shipping import MAX_BYTES, ship


@pytest.mark.slow
@pytest.mark.parametrize("name", ["humanoid", "humanoid-teacher"])
def test_the_trackers_follow_the_built_in_motions(cli, name):
    assert cli("eval", name, "--episodes", 22, "--json", "out.json")[0] == 0
    result = json.loads(Path("out.json").read_text())
    assert len(result["cases"]) == 11
    assert result["success_rate"] > 0.9
    assert result["metrics"]["local_error_mm"] < 30


def test_the_tracker_reads_only_what_a_robot_senses():
    assert set(load_policy("humanoid").observation_space) == {"proprio", "reference", "error"}


@pytest.mark.slow
def test_the_teacher_fails_under_latency(cli):
    common = ["eval", "humanoid-teacher", "env.motions=walk", "--json", "out.json"]
    assert cli(*common, "--latency-ms", 100)[0] == 0
    assert json.loads(Path("out.json").read_text())["success_rate"] < 0.5


@pytest.mark.parametrize("name", shipped_policies())
def test_a_shipped_policy_is_its_experiments_and_says_where_it_came_from(name):
    folder = shipped_policies()[name]
    assert sum(path.stat().st_size for path in folder.iterdir()) < MAX_BYTES
    card = json.loads((folder / "card.json").read_text())
    experiment = Checkpoint.find(folder).description.experiment
    assert load_experiment(card["experiment"]) == experiment.resolved()
    assert len(card["commit"]) == 40
    realistic = {key for key in card["scores"] if key.endswith("-realistic")}
    assert realistic
    assert {key.removesuffix("-realistic") for key in realistic} <= card["scores"].keys()
    assert all('"/' not in path.read_text() for path in folder.glob("*.json"))
    assert "disturbances" not in Checkpoint.find(folder).env_kwargs


@pytest.mark.slow
def test_shipping_records_the_data_and_refuses_other_changes(cli, walk_bvh, monkeypatch):
    Path("mine.bvh").write_text(walk_bvh)
    Path("tiny.yaml").write_text(
        "env: {id: simgym/HumanoidTrack-v0}\n"
        "trainer: {num_envs: 2, max_steps: 1, eval_episodes: 1, video: false}"
    )
    monkeypatch.setattr(
        "simgym.runs.experiment_files.experiments", lambda: {"tiny": Path("tiny.yaml")}
    )
    assert cli("train", "tiny", "env.motions=mine.bvh", "--out", "run", "--seed", 4)[0] == 0
    arguments = Path("run"), "tiny", "abc", [Path("run/eval.json")]
    with pytest.raises(UserError, match="--credit"):
        ship(*arguments, out=Path("out"))
    ship(*arguments, "A walk", "Us", Path("out"))
    card = json.loads(Path("out/card.json").read_text())
    digest = hashlib.sha256(Path("mine.bvh").read_bytes()).hexdigest()
    assert (card["seed"], card["data"]["sha256"]) == (4, {"mine.bvh": digest})
    assert str(Path.cwd()) not in Path("out/policy.json").read_text()
    assert cli("eval", "out", "--episodes", 1)[0] == 0
    with pytest.raises(UserError, match="--overwrite"):
        ship(*arguments, "A walk", "Us", Path("out"))

    assert cli("train", "tiny", "trainer.init_from=out", "--out", "more")[0] == 0
    ship(Path("more"), "tiny", "def", [], "A walk", "Us", Path("second"))
    staged = json.loads(Path("second/card.json").read_text())
    assert [stage["commit"] for stage in staged["stages"]] == ["abc", "def"]
    assert (staged["commit"], staged["steps"]) == ("def", 2 * card["steps"])
    assert staged["data"]["sha256"] == card["data"]["sha256"]

    assert cli("train", "tiny", "trainer.clip=0.5", "--out", "other")[0] == 0
    with pytest.raises(UserError, match=r"trainer\.clip"):
        ship(Path("other"), "tiny", "abc", [], out=Path("out"))

    first, other = (load_policy(run).policy.state_dict() for run in ("run", "other"))
    name = next(name for name in first if name.endswith(".weight"))
    ship(*arguments, "A walk", "Us", Path("joined"), part=[f"{name}=other@def"])
    joined = load_policy("joined").policy.state_dict()
    assert [k for k in first if not first[k].equal(joined[k])] == [name]
    assert joined[name].equal(other[name])
    (part,) = json.loads(Path("joined/card.json").read_text())["parts"]
    assert (part["commit"], part["changes"]) == ("def", {"trainer.clip": 0.5})


def test_the_trackers_odometry_stays_finite_when_a_spinning_gyro_freezes():
    policy = load_policy("humanoid")
    obs = gym.make(policy.env_id, **policy.env_kwargs).reset(seed=0)[0]
    obs["proprio"][3:6] = 60
    assert np.isfinite([policy.act(obs) for _ in range(150)]).all()
