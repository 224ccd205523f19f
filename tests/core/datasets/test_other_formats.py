"""LeRobot's v2, robomimic's files, and the cache of decoded frames."""

import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from simgym import UserError
from simgym.datasets import Dataset, frame_cache
from simgym.datasets.frame_cache import mapped_pictures
from simgym.datasets.hub import locate
from tests.conftest import DATA
from tests.demonstrations import LENGTHS, SHAPE, episode, write_robomimic, write_v2
from tests.helpers import assert_same

FRONT, WRIST = "observation.images.front", "observation.images.wrist"
WHOLE = {k: np.concatenate([episode(n)[k] for n in range(len(LENGTHS))]) for k in episode(0)}
CASES = DATA.parent / "cases/files/datasets"


@pytest.mark.parametrize("version", ["v2.0", "v2.1"])
def test_a_folder_of_v2_reads_whole_across_its_chunks(version):
    tasks = "wave", "gr\u00fc\u00df\u2028dich"
    frames = Dataset(write_v2("data", version, tasks=tasks)).load()
    assert_same(frames.action, WHOLE["action"])
    assert_same(frames.observation["wrist"], WHOLE["image"])
    np.testing.assert_allclose(frames.observation["front"].astype(int), WHOLE["video"], atol=3)
    assert list(frames.instruction) == list(np.repeat([*tasks, "wave"], LENGTHS))


@pytest.mark.skipif(not CASES.is_dir(), reason="needs others' datasets")
@pytest.mark.parametrize(
    "pair", [("so101_v21", "so101_v30"), ("other_names_v20", "other_names_v30")]
)
def test_one_recording_reads_alike_in_both_versions(pair):
    rename = {"actions": "action"} if "names" in pair[0] else {}
    old, new = (Dataset(CASES / name, rename).load().columns for name in pair)
    assert old.keys() == new.keys()
    for name in old:
        assert np.abs(old[name].astype(float) - new[name]).mean() < 2 * (old[name].ndim == 4) + 1e-6


@pytest.mark.parametrize("name", ["tasks", "episodes"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_lines_that_an_editor_saved_read_the_same(name, encoding):
    before, path = Dataset(write_v2("data")), Path(f"data/meta/{name}.jsonl")
    path.write_bytes((path.read_text() + "\n").replace("\n", "\r\n").encode(encoding))
    assert (Dataset("data").tasks, Dataset("data").episodes) == (before.tasks, before.episodes)


@pytest.mark.parametrize("text", ['{"episode_index": 0', "[1]", '{"episode_index": 0}', " \n"])
def test_damaged_lines_are_named(text):
    (write_v2("data") / "meta/episodes.jsonl").write_text(text)
    with pytest.raises(UserError, match=r"episodes\.jsonl"):
        Dataset("data")


def test_a_robomimic_file_reads_in_the_order_of_its_numbers():
    dataset = Dataset(write_robomimic("lift.hdf5"))
    frames = dataset.load()
    assert (dataset.fps, set(frames.instruction)) == (10, {"Lift"})
    assert frames.observation.keys() == {"robot0_eef_pos", "agentview_image", "agentview_depth"}
    assert_same(frames.action, WHOLE["action"])
    assert_same(frames.observation["agentview_image"], WHOLE["image"])
    assert frames.window([28], 4)[1].tolist() == [[True, True, False, False]]
    small = Dataset("lift.hdf5", image_size=8)[-1].observation["agentview_image"]
    assert_same(small, episode(2)["image"][:, :8, :8])


@pytest.mark.parametrize("place", ["data", "data/demo_2/actions", "data/demo_2/obs/robot0_eef_pos"])
def test_what_a_robomimic_file_lacks_is_named(place):
    with h5py.File(write_robomimic("lift.hdf5"), "a") as file:
        del file[place]
    with pytest.raises(UserError, match=f"lift.hdf5.*{place.rpartition('/')[2]}"):
        Dataset("lift.hdf5").load()


def test_a_robomimic_file_that_is_cut_short_is_named():
    path = write_robomimic("lift.hdf5")
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(UserError, match=r"lift\.hdf5.*truncated"):
        Dataset(path)


def test_frames_are_decoded_once_for_each_size_until_the_dataset_changes(empty_cache, monkeypatch):
    root, decoded, track = write_v2("data"), [], frame_cache.track
    monkeypatch.setattr(frame_cache, "track", lambda *a: decoded.append(a[1]) or track(*a))
    for _ in range(2):
        assert_same(mapped_pictures(Dataset(root), [WRIST])[WRIST], WHOLE["image"])
    assert len(decoded) == 1
    assert mapped_pictures(Dataset(root, image_size=8), [WRIST])[WRIST].shape[1:] == (8, 8, 3)
    for file in empty_cache.glob("frames/*/[!.]*"):
        file.write_bytes(b"cut")
    assert mapped_pictures(Dataset(root), [WRIST])[WRIST].shape == (sum(LENGTHS), *SHAPE)
    (root / "meta/tasks.jsonl").write_text('{"task_index": 0, "task": "greet"}')
    mapped_pictures(Dataset(root), [WRIST])
    assert len(decoded) == 4


def test_a_cache_that_would_not_fit_is_refused_before_it_is_begun(empty_cache, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=2**28)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(UserError, match=r"57 frames take 0\.3 MB.*268 MB free.*SIMGYM_CACHE"):
        mapped_pictures(Dataset(write_v2("data")), [FRONT, WRIST])
    assert not list(empty_cache.glob("frames/*/[!.]*"))


@pytest.mark.parametrize("name", ["data/typo", "./lab/waving", "lab/lift.hdf5", Path("lab/waving")])
def test_only_a_name_that_can_be_no_path_here_is_a_hub_id(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    Path("data").mkdir()
    assert locate(name) == Path(name)
    with pytest.raises(UserError, match=r"no folder lab/waving.*\[hub\]"):
        locate("lab/waving")
