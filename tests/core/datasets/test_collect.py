import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgym import SimgymWarning, UserError
from simgym.datasets import Dataset, collect, episodes, writer
from simgym.datasets.columns import read_table, write_table
from simgym.datasets.episodes import Statistics
from simgym.files import locked
from simgym.utils.text import text_of
from tests.conftest import HUMANOID, ROOT
from tests.envs.arm.helpers import CONVEYOR
from tests.envs.driving.helpers import DRIVE
from tests.envs.driving.recordings import commonroad
from tests.helpers import assert_same, files_in
from tests.toys import REACH


@pytest.mark.slow
def test_replaying_the_actions_from_the_seeds_gives_all_that_was_recorded():
    settings = ["env.image_size=24", "env.depth=true", "env.disturbances.instruction_switch=0.5"]
    dataset = collect(CONVEYOR, 6, "data", noise=0.3, overrides=settings)
    env = gym.make(dataset.source.env, **dataset.source.settings)
    for episode, row in zip(dataset, dataset.episodes, strict=True):
        obs, info = env.reset(seed=row["seed"], options=row["options"])
        for step, action in enumerate(episode.action):
            assert text_of(obs.pop("text")) == episode.instruction[step]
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


@pytest.mark.slow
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
    numbers = {k: one for k, one in info["features"].items() if one["dtype"] != "image"}
    assert all(len(one["shape"]) == 1 and "image" not in k for k, one in numbers.items())
    assert frames.labels["image_waypoints"].shape[1:] == (5, 2)
    rows = pq.read_table("data/meta/episodes").to_pylist()
    for index, row in enumerate(rows):
        assert all(f"stats/{name}/q99" in row for name in stats)
        actions = frames.action[frames.columns["episode_index"] == index]
        np.testing.assert_allclose(row["stats/action/mean"], actions.mean(0), atol=1e-6)
    assert len(rows) == 3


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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_any_env_with_an_expert_and_any_policy_can_be_recorded():
    gym.register("toys/Corridor-v0", Corridor)
    with pytest.warns(SimgymWarning, match="of 4 episodes repeat an earlier one exactly"):
        frames = collect("toys/Corridor-v0", 4, "expert").load()
    assert len(frames) == 12
    assert_same(frames.action, frames.observation["proprio"][:, 0] < 0)
    frames = collect(
        REACH, 2, "policy", policy="tests.toys:Homing", overrides=["policy.gain=0.1"]
    ).load()
    np.testing.assert_allclose(frames.action, 0.1 * frames.observation["offset"], rtol=1e-6)


@pytest.mark.slow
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
    rows = pq.read_table("old/meta/episodes").to_pylist()
    assert [row["stats/action/count"] for row in rows] == [[row["length"]] for row in rows]
    assert [row["case"] for row in rows] == ["", "all"]


@pytest.mark.slow
def test_a_table_of_episodes_with_no_statistics_gains_them_however_often_it_is_stopped(monkeypatch):
    collect(REACH, 5, "data")
    path = Path("data/meta/episodes/chunk-000/file-000.parquet")
    pq.write_table(read_table(path), path)
    monkeypatch.setattr(episodes, "_EPISODES_A_FILE", 2)
    for last in ("file-002.parquet", "file-001.parquet"):

        def write_then_stop(table, path, root, last=last):
            write_table(table, path, root)
            if path.name == last:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(episodes, "write_table", write_then_stop)
            with pytest.raises(KeyboardInterrupt):
                collect(REACH, 7, "data", resume=True)
        assert len(Dataset("data").load()) == 60
    collect(REACH, 7, "data", resume=True)
    collect(REACH, 7, "whole")
    assert pq.read_table("data/meta/episodes").equals(pq.read_table("whole/meta/episodes"))


def test_tasks_that_were_numbered_anew_keep_their_text_on_resume():
    collect(REACH, 1, "data")
    tasks = pa.table({"task_index": [0, 1], "task": ["another", "reworded"]})
    pq.write_table(tasks, "data/meta/tasks.parquet")
    table = pq.read_table(path := "data/data/chunk-000/file-000.parquet")
    pq.write_table(table.drop("task_index").append_column("task_index", [[1] * 12]), path)
    resumed = collect(REACH, 2, "data", resume=True)
    assert [frames.instruction[0] for frames in resumed] == ["reworded", REACH]


def test_what_a_kill_in_the_first_write_leaves_is_ignored():
    for resume in (False, True):
        (root := Path(str(resume)) / "meta").mkdir(parents=True)
        (root / ".partial-0.json").write_text("{")
        assert len(collect(REACH, 1, root.parent, resume=resume)) == 1
        assert not list(root.glob(".partial-*"))


def test_episodes_are_not_written_over_for_want_of_their_info():
    collect(REACH, 2, "data")
    Path("data/meta/info.json").unlink()
    before = files_in("data")
    with pytest.raises(UserError, match="has episodes, but no"):
        collect(REACH, 3, "data", resume=True)
    assert files_in("data") == before


@pytest.mark.slow
def test_cases_take_turns_under_their_names_and_replay(cli):
    settings = ["env.obs=state", "env.max_episode_steps=2", "env.scenes=[door, lights, following]"]
    command = ["collect", DRIVE, *settings, "--out", "data", "--episodes"]
    assert "2 of the env's 3 cases" in cli(*command, 2)[1]
    assert "Warning" not in cli(*command, 4, "--resume")[1]
    dataset = Dataset("data")
    assert [row["case"] for row in dataset.episodes] == ["door", "lights", "following", "door"]
    env = gym.make(dataset.source.env, **dataset.source.settings)
    for frames, row in zip(dataset, dataset.episodes, strict=True):
        obs, info = env.reset(seed=row["seed"], options=row["options"])
        assert info["scene"] == row["case"]
        assert_same(obs, {name: part[0] for name, part in frames.observation.items()})


def test_starts_that_the_user_wants_drawn_are_no_cases():
    settings = ["env.motions=walk", "env.start=uniform", "env.max_episode_steps=1"]
    dataset = collect(HUMANOID, 2, "data", policy="random", overrides=settings)
    assert [(row["case"], row["options"]) for row in dataset.episodes] == [("all", {})] * 2


@pytest.mark.slow
def test_a_recording_may_move_but_not_change_and_its_repeats_are_announced(cli):
    def run(scenes, episodes):
        settings = ["env.obs=state", "env.max_episode_steps=2", f"env.scenes={scenes}"]
        code, printed = cli(
            "collect", DRIVE, *settings, "--out", "data", "--episodes", episodes, "--resume"
        )
        return code, " ".join(printed.split())

    Path("here").mkdir()
    commonroad("here/road.xml")
    assert run("here", 1)[0] == 0
    Path("here").rename("there")
    code, printed = run("there", 8)
    egos = {str(row["options"]["ego"]) for row in Dataset("data").episodes}
    assert (code, f"{8 - len(egos)} of 8 episodes repeat" in printed) == (0, True), printed
    commonroad("there/road.xml", noise=0.01)
    code, printed = run("there", 9)
    assert (code, "road.xml has changed" in printed, len(Dataset("data"))) == (2, True, 8), printed


def test_a_policy_may_move_but_not_change():
    shutil.copytree(ROOT / "tests/data/run-format-1", "run")
    collect(REACH, 1, "data", policy="run")
    Path("run").rename("moved")
    assert len(collect(REACH, 2, "data", policy="moved", resume=True)) == 2
    (path,) = Path("moved").rglob("policy.safetensors")
    content = bytearray(path.read_bytes())
    content[-4] ^= 1
    path.write_bytes(content)
    with pytest.raises(UserError, match=r"policy\.safetensors has changed"):
        collect(REACH, 3, "data", policy="moved", resume=True)
