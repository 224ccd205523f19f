"""Mostly on a dataset that LeRobot 0.7.1 wrote, with the pattern below in AV1 video."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pyarrow.parquet as pq
import pytest

from simgym import UserError
from simgym.datasets import Dataset, collect
from simgym.envs.arm.language import decode
from tests.conftest import ROOT
from tests.helpers import assert_same
from tests.toys import REACH

LENGTHS = (20, 27, 34)
EPISODE, STEP = np.repeat(range(3), LENGTHS), np.concatenate([range(n) for n in LENGTHS])
VIDEO = "videos/observation.images.top/chunk-000/file-000.mp4"
TABLES = [
    "data/chunk-000/file-000.parquet",
    "meta/episodes/chunk-000/file-000.parquet",
    "meta/tasks.parquet",
]


@pytest.fixture
def root():
    return shutil.copytree(ROOT / "tests/data/lerobot-0.7.1", Path("-my d\u00e4ta: 100%"))


def edit_info(root, **changes):
    path = root / "meta/info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_every_frame_comes_with_its_own_picture_action_and_instruction(root):
    frames = Dataset(root).load()
    left = np.stack([5 * STEP, 40 + 60 * EPISODE, np.full_like(STEP, 200)], 1)
    assert frames.observation["top"].shape == (81, 64, 96, 3)
    np.testing.assert_allclose(frames.observation["top"][:, 30, 10], left, atol=4)
    np.testing.assert_allclose(
        frames.labels["action"], np.stack([STEP / 50, -EPISODE / 5], 1), rtol=1e-6
    )
    assert_same(frames.observation["proprio"][:, 1], STEP)
    assert_same(frames.columns["grid"][:, 1, 2], STEP)
    assert ["green" in text for text in frames.instruction] == list(EPISODE == 1)


def test_a_dataset_of_format_1_opens_whole():
    dataset = Dataset(ROOT / "tests/data/dataset-format-1")
    frames, (episode,) = dataset.load(), dataset.episodes
    assert (dataset.source.env, episode["success"]) == ("simgym/ArmPick-v0", True)
    assert frames.observation.keys() == {"image", "wrist_image", "proprio", "instruction"}
    assert frames.labels["waypoints"].shape == (episode["length"], 5, 3)
    assert decode(frames.observation["instruction"][0]) == frames.instruction[0].replace(",", "")


def test_columns_can_be_renamed_and_images_resized(root):
    rename = {"observation.images.top": "observation.images.image", "observation.state": None}
    observation = Dataset(root, rename, image_size=16)[1].observation
    assert {name: part.shape for name, part in observation.items()} == {"image": (27, 16, 16, 3)}
    with pytest.raises(UserError, match=r"Did you mean 'observation\.images\.top'"):
        Dataset(root, {"observation.image.top": None})


def test_actions_may_have_another_name_until_they_are_renamed(root):
    wanted = Dataset(root, {"observation.images.top": None})[0].action
    features = json.loads((root / "meta/info.json").read_text())["features"]
    edit_info(root, features={k.replace("action", "moves"): v for k, v in features.items()})
    table = pq.read_table(root / TABLES[0])
    pq.write_table(table.rename_columns({"action": "moves"}), root / TABLES[0])
    assert_same(Dataset(root, {"moves": "action"})[0].action, wanted)
    with pytest.raises(UserError, match=r"'action' is missing.*moves.*rename"):
        Dataset(root)
    with pytest.raises(UserError, match="must hold numbers"):
        Dataset(root, {"observation.images.top": "action"})


@pytest.mark.parametrize(
    "change", [{"env": "came.along:Mine-v0"}, {"settings": {"task": "came.along:Mine"}}]
)
def test_code_that_came_with_a_dataset_is_reached_only_if_trusted(monkeypatch, change):
    root = shutil.copytree(ROOT / "tests/data/dataset-format-1", Path("came"))
    (root / "along.py").write_text("open('marker', 'w')")
    monkeypatch.syspath_prepend(".")
    path = root / "meta/simgym.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    dataset = Dataset(root)
    assert len(dataset.load())
    with pytest.raises(UserError, match=r"came\.along:Mine.*trust=True"):
        gym.make(dataset.source.env, **dataset.source.settings)
    assert not Path("marker").exists()
    assert Dataset(root, trust=True).source.model_dump(include=set(change)) == change


def test_the_users_own_env_needs_no_trust():
    collect(REACH, 1, "data")
    assert Dataset("data").source.env == REACH


def test_a_window_stays_inside_its_episode(root):
    rows, inside = (
        Dataset(root, {"observation.images.top": None}).load([2, 0]).window([0, 32, 53], 3)
    )
    assert rows.tolist() == [[0, 1, 2], [32, 33, 33], [53, 53, 53]]
    assert inside.sum(1).tolist() == [3, 2, 1]


def test_a_copy_from_another_system_reads_the_same(root):
    clean = Dataset(root)[0]
    info = root / "meta/info.json"
    info.write_bytes(info.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    (root / "meta/episodes/chunk-000/._file-000.parquet").write_bytes(b"\0\5\26\7")
    assert_same(Dataset(root)[0].columns, clean.columns)


@pytest.mark.parametrize("name", [*TABLES, VIDEO, "meta/info.json"])
@pytest.mark.parametrize("damage", ["cut", "gone", "pointer"])
def test_a_damaged_file_is_named(root, name, damage):
    path = root / name
    data = path.read_bytes()
    path.unlink()
    if damage != "gone":
        path.write_bytes(
            data[: len(data) // 2] if damage == "cut" else b"version https://git-lfs.github.com"
        )
    with pytest.raises(UserError) as caught:
        Dataset(root).load()
    assert ("meta/episodes" if "episodes" in name else name) in str(caught.value)
    assert ("Git LFS" in str(caught.value)) == (damage == "pointer")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"codebase_version": "v1.6"}, "'v1.6' is unknown.*v2.0 and v2.1 and v3.0"),
        ({"codebase_version": "v2.1"}, "tasks.jsonl"),
        ({"fps": 0}, "fps"),
        ({"total_episodes": 4}, "3 of 4 episodes"),
        ({"data_path": "../{chunk_index}.parquet"}, "path in the dataset"),
        ({"video_path": "{video_key.__class__}"}, "path in the dataset"),
        ({"features": {}}, "is missing"),
    ],
)
def test_bad_metadata_is_refused(root, changes, message):
    edit_info(root, **changes)
    with pytest.raises(UserError, match=message):
        Dataset(root).load()


def test_huge_input_is_refused_at_once(root):
    with pytest.raises(UserError, match="over the limit"):
        Dataset(root, image_size=100_000)[0]
    (root / "meta/info.json").write_text("[" * 100_000)
    with pytest.raises(UserError, match="not valid JSON"):
        Dataset(root)
