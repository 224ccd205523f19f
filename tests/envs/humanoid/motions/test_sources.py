import re
from pathlib import Path

import numpy as np
import pytest

from simgym import UserError
from simgym.envs.humanoid.motions.clip import save_clip
from simgym.envs.humanoid.motions.library.sources import load_clips
from tests.helpers import files_in


@pytest.fixture
def load(robot):
    def load_one(text, name="clip.bvh"):
        Path(name).write_text(text, "utf-8")
        return load_clips([name], robot)[0].qpos

    return load_one


def rewrite_npz(path, **changes):
    with np.load(path) as archive:
        arrays = dict(archive)
    np.savez(path, **arrays | changes)


@pytest.mark.parametrize("prefix", ["mixamorig:", "Bip01 ", "Character1_", "актёр|"])
def test_prefixes_and_non_ascii_paths_read_the_same(load, walk_bvh, prefix):
    text = re.sub(r"(ROOT|JOINT) ", rf"\1 {prefix}", walk_bvh)
    np.testing.assert_array_equal(load(text, "歩く é.BVH"), load(walk_bvh))


def test_retarget_writes_the_documented_format(cli, robot, walk_bvh):
    Path("takes/day 2").mkdir(parents=True)
    Path("takes/day 2/first.v2.bvh").write_text(walk_bvh)
    Path("takes/._first.bvh").write_bytes(b"\0\5\26\7")
    Path("takes/notes.txt").write_text("not a motion")
    assert cli("retarget", "takes", "squat", "--out", "out")[0] == 0
    with np.load("out/first.v2.npz") as saved:
        assert (saved["qpos"].shape, saved["fps"], saved["format_version"]) == ((301, 36), 50, 1)
        assert saved["joint_names"].tolist() == robot.joint_names
    for clip, source in zip(
        load_clips(["out"], robot), load_clips(["takes", "squat"], robot), strict=True
    ):
        np.testing.assert_array_equal(clip.qpos, source.qpos)


def test_retarget_overwrites_nothing_and_goes_on_past_a_bad_file(cli, walk_bvh):
    Path("bad.bvh").write_text(walk_bvh[:300])
    Path("walk.bvh").write_text(walk_bvh)
    code, output = cli("retarget", "bad.bvh", "walk.bvh", "--out", "out")
    before = files_in("out")
    assert (code, set(before)) == (2, {Path("out/walk.npz"), Path("out/quality.csv")})
    assert "bad.bvh" in output
    assert "out/walk.npz exists" in cli("retarget", "walk", "--out", "out")[1]
    assert files_in("out") == before
    assert cli("retarget", "walk", "--out", "out", "--overwrite")[0] == 0
    assert files_in("out") != before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "the file is empty"),
        (lambda text: text[:700], "ends inside its header"),
        (lambda text: text[: len(text) // 2], "frames, but the file holds"),
        (lambda text: text[:-30], "may be cut short"),
        (lambda text: text.replace("Frames: 361", "Frames: 400"), "says 400 frames"),
        (lambda text: text.rsplit(" ", 1)[0] + " NaN\n", "'NaN' is NaN"),
        (lambda text: re.sub("OFFSET.*", "OFFSET 0 0 0", text), "unknown skeleton"),
        (lambda text: "<mujoco/>", "an XML or HTML file, not a BVH file"),
        (lambda text: "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda text: "PK\3\4 and no more", "file is damaged"),
    ],
)
@pytest.mark.usefixtures("empty_cache")
def test_a_bad_file_stops_training_and_retargeting_cleanly(cli, walk_bvh, damage, message):
    Path("take.bvh").write_text(damage(walk_bvh))
    for command in ("train humanoid-quick env.motions=take.bvh", "retarget take.bvh --out out"):
        code, output = cli(*command.split())
        assert code == 2
        assert re.search(f"take.bvh.*{message}", output)
    assert list(Path().iterdir()) == [Path("take.bvh")]


def test_joints_in_another_order_load_equal(robot, walk):
    path, order = Path("walk.npz"), np.random.default_rng(0).permutation(29)
    save_clip(walk, robot, path)
    qpos = walk.qpos[:, [*range(7), *7 + order]]
    rewrite_npz(path, qpos=qpos, joint_names=np.array(robot.joint_names)[order])
    np.testing.assert_array_equal(load_clips([path], robot)[0].qpos, walk.qpos)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2}, "format version 2"),
        ({"fps": 30}, "fps is 30"),
        ({"joint_names": ["neck"] * 29}, "joints differ"),
        ({"qpos": np.zeros((9, 30))}, r"shape \[9, 30\]"),
        ({"qpos": np.zeros((9, 36))}, "unit wxyz quaternion"),
        ({"qpos": np.full((9, 36), np.nan)}, "frame 0 of qpos holds NaN"),
        ({"qpos": np.array([{}], object)}, "must be numbers"),
    ],
)
def test_a_bad_npz_is_refused_by_name(robot, walk, changes, message):
    save_clip(walk, robot, Path("walk.npz"))
    rewrite_npz("walk.npz", **changes)
    with pytest.raises(UserError, match=f"^walk.npz: .*{message}"):
        load_clips(["walk.npz"], robot)
