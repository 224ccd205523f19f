import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgym import UserError
from simgym.datasets import Dataset, collect, episodes, writer
from simgym.datasets.columns import write_table
from simgym.datasets.statistics import Statistics
from simgym.files import locked
from tests.conftest import HUMANOID, ROOT
from tests.envs.arm.helpers import CONVEYOR
from tests.helpers import assert_same, files_in
from tests.toys import REACH


def test_replaying_the_actions_from_the_seeds_gives_all_that_was_recorded():
    settings = ["env.image_size=24", "env.depth=true", "env.disturbances.instruction_switch=0.5"]
    dataset = collect(CONVEYOR, 6, "data", noise=0.3, overrides=settings)
    env = gym.make(dataset.source.env, **dataset.source.settings)
    for episode, row in zip(dataset, dataset.episodes, strict=True):
        obs, info = env.reset(seed=row["seed"])
        for step, action in enumerate(episode.action):
            assert_same({name: part[step] for name, part in episode.observation.items()}, obs)
            assert_same(
                {name: part[step] for name, part in episode.labels.items()}, env.unwrapped.labels()
            )
            assert episode.instruction[step] == info["instruction"]
            obs, _, terminated, truncated, info = env.step(action)
            assert (terminated or truncated) == (step == len(episode) - 1)
        assert info["is_success"] == row["success"]
    assert {row["success"] for row in dataset.episodes} == {False, True}
    assert {len(row["tasks"]) for row in dataset.episodes} == {1, 2}
    frames = dataset.load()
    free = np.abs(frames.labels["action"]) < 0.3
    assert (frames.action - frames.labels["action"])[free].std() == pytest.approx(0.3, rel=0.15)


def test_the_files_hold_what_lerobot_needs():
    frames = collect(CONVEYOR, 3, "data", overrides=["env.image_size=8"]).load()
    info, stats = (
        json.loads(Path(f"data/meta/{name}.json").read_text()) for name in ("info", "stats")
    )
    assert (info["codebase_version"], info["fps"], info["total_frames"]) == (
        "v3.0",
        10,
        len(frames),
    )
    assert isinstance(info["fps"], int)
    schema = pq.read_schema("data/data/chunk-000/file-002.parquet")
    assert schema.names == list(info["features"]) == list(stats)
    assert schema.field("action").type.list_size == len(info["features"]["action"]["names"]) == 5
    assert pq.read_schema("data/meta/tasks.parquet").pandas_metadata["index_columns"] == ["task"]
    assert frames.columns["index"].tolist() == list(range(len(frames)))
    np.testing.assert_allclose(stats["action"]["std"], frames.action.std(0), atol=1e-6)
    assert np.shape(stats["observation.images.wrist_image"]["q99"]) == (3, 1, 1)


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=12))
def test_running_statistics_equal_those_of_the_whole(lengths):
    values = np.random.default_rng(0).normal([1e6, 0], [1, 5], (sum(lengths), 2))
    statistics = Statistics()
    for part in np.split(values, np.cumsum(lengths)[:-1]):
        statistics.add(part)
    found = statistics.to_json()
    for name in ("min", "max", "mean", "std"):
        np.testing.assert_allclose(found[name], getattr(values, name)(0), atol=1e-6)
    np.testing.assert_allclose(found["q90"], np.percentile(values, 90, axis=0), atol=0.7)


def test_a_killed_collection_keeps_its_episodes_and_resumes_to_the_same_files(cli):
    command = ["collect", REACH, "--noise", "0.1", "--out", "killed", "--episodes"]
    with subprocess.Popen([sys.executable, "-m", "simgym", *command, "100000"]) as process:
        while (
            process.poll() is None and not Path("killed/data/chunk-000/file-005.parquet").exists()
        ):
            time.sleep(0.005)
        process.kill()
    Path("killed/meta/.partial-0.json").write_text("{")  # as if the kill had come just then
    kept = len(Dataset("killed"))
    assert len(Dataset("killed").load()) == 12 * kept >= 60
    assert cli(*command, kept + 3, "--resume")[0] == 0
    collect(REACH, kept + 3, "whole", noise=0.1)
    assert sorted(files_in("killed").values()) == sorted(files_in("whole").values())


@pytest.mark.parametrize("last", ["file-002.parquet", "tasks.parquet", "file-001.parquet"])
def test_a_stop_after_any_file_of_an_episode_loses_no_earlier_one(monkeypatch, last):
    monkeypatch.setattr(episodes, "_EPISODES_A_FILE", 2)
    whole = collect(REACH, 4, "whole").load()
    collect(REACH, 2, "data")

    def write_then_stop(table, path, root):
        write_table(table, path, root)
        if path.name == last and Path("data/data/chunk-000/file-002.parquet").exists():
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        for module in (writer, episodes):
            patch.setattr(module, "write_table", write_then_stop)
        with pytest.raises(KeyboardInterrupt):
            collect(REACH, 4, "data", resume=True)
    assert len(Dataset("data").load()) == 24
    collect(REACH, 2, "data", resume=True)
    assert len(list(Path("data").rglob("file-*"))) == 3
    assert_same(collect(REACH, 4, "data", resume=True).load().columns, whole.columns)


def test_a_dataset_is_never_overwritten_or_mixed(cli):
    collect(REACH, 2, "data")
    before = files_in("data")
    for more, message in [
        ((), "already exists"),
        (("--resume", "--seed", 1, "env.length=5"), "seed=0, env.length=12"),
    ]:
        code, output = cli("collect", REACH, "--episodes", 5, "--out", "data", *more)
        assert code == 2
        assert message in output
    with locked(Path("data"), "testing"), pytest.raises(UserError, match="in use"):
        collect(REACH, 5, "data", resume=True)
    assert files_in("data") == before


def test_a_setting_that_is_new_on_resume_is_refused():
    collect("Pendulum-v1", 1, "data", policy="random")
    with pytest.raises(UserError, match=r"no env\.g\b"):
        collect("Pendulum-v1", 2, "data", policy="random", resume=True, overrides=["env.g=3"])


@pytest.mark.parametrize(
    ("env_id", "options", "message"),
    [
        (HUMANOID, {}, "no expert"),
        ("Pendulum-v1", {}, "no expert"),
        (REACH, {"noise": np.nan}, "noise"),
    ],
)
def test_mistakes_write_nothing(env_id, options, message):
    with pytest.raises(UserError, match=message):
        collect(env_id, 1, "data", **options)
    assert not Path("data").exists()


class Corridor(gym.Env):
    """Anyone's env with an expert."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.choice([-3, 3])
        return np.float32([self.place]), {}

    def step(self, action):
        self.place += 2 * action - 1
        return np.float32([self.place]), -1.0, bool(self.place == 0), False, {}

    def expert_action(self):
        return int(self.place < 0)


def test_any_env_with_an_expert_and_any_policy_can_be_recorded():
    gym.register("toys/Corridor-v0", Corridor)
    frames = collect("toys/Corridor-v0", 4, "expert").load()
    assert len(frames) == 12
    assert_same(frames.action, frames.observation["proprio"][:, 0] < 0)
    frames = collect(
        REACH, 2, "policy", policy="tests.toys:Homing", overrides=["policy.gain=0.1"]
    ).load()
    np.testing.assert_allclose(frames.action, 0.1 * frames.observation["offset"], rtol=1e-6)


def test_a_dataset_from_before_a_label_was_added_resumes_without_it():
    shutil.copytree(ROOT / "tests/data/dataset-format-1", "old")
    old = Dataset("old")
    source, columns = old.source, old[0].columns.keys()
    size = [f"env.image_size={source.settings['image_size']}"]
    resumed = collect(
        source.env, 2, "old", noise=source.noise, seed=source.seed, resume=True, overrides=size
    )
    assert resumed.load().columns.keys() == resumed[1].columns.keys() == columns
    assert resumed.source.label_spec == source.label_spec
