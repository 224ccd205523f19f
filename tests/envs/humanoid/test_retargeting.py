"""The command `simgym retarget`."""

import csv
import warnings
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image

from simgym.envs.humanoid import retargeting
from simgym.envs.humanoid.motions.library.sources import load_clips
from tests.envs.humanoid.motions.libraries import BOX, write_bvh, write_phc, write_table
from tests.envs.humanoid.poses import shifted
from tests.helpers import files_in


@pytest.fixture
def stride(walk):
    return walk.qpos[100:126]


@pytest.fixture
def retarget(cli):
    def run(*arguments, out="out", code=0):
        ending, printed = cli("retarget", *arguments, "--out", out)
        assert ending == code, printed
        return printed

    return run


def names(pattern="*.npz"):
    return sorted(path.stem for path in Path("out").glob(pattern))


def rows(path="out/quality.csv"):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return {row["file"]: row for row in csv.DictReader(file)}


def test_every_clip_gets_a_file_of_its_own_inside_out(retarget, stride):
    for name in ("kick/take.csv", "jump/day 2/take.csv", ".hidden/take.csv", "set-a.csv", "x.csv"):
        write_table(f"takes/{name}", stride)
    write_phc("takes/X.pkl", {"only": stride})
    write_phc("takes/set.pkl", {"a": stride[:9], "../../b": stride})
    retarget("takes", "takes/x.csv")
    found = names()
    assert {"jump_day 2_take", "kick_take", "set-a", "set-a-2", "X", "x-2"} < set(found)
    assert len(found) == len(rows()) == len(list(Path().rglob("*.npz"))) == 7
    assert (rows()["set-a-2.npz"]["seconds"], rows()["X.npz"]["seconds"]) == ("0.16", "0.50")

    Path("out/set-a.npz").rename("out/mine.npz")
    write_phc("takes/set.pkl", {"a": stride, "../../b": stride[:9]})
    before = files_in("out")
    assert "exists" in retarget("takes/set.pkl", code=2)
    assert all(path.read_bytes() == before[path] for path in before if path.suffix == ".npz")


def test_an_out_inside_the_sources_does_not_feed_on_itself(retarget, stride):
    write_table("takes/take.csv", stride)
    for _ in range(2):
        retarget(".", "--overwrite")
    for _ in range(2):
        retarget("takes", "--overwrite", out="takes")
    assert sorted(Path().rglob("*.npz")) == [Path("out/take.npz"), Path("takes/take.npz")]
    assert "take.npz: 43 frames" in retarget("out", "--overwrite")


def test_the_options_reach_the_clip_and_its_notes_are_printed(retarget, robot, stride):
    write_table("take.csv", stride)
    assert "Note: take: " in retarget("take.csv", out="assumed")
    assert "--csv-fps" in "".join(np.load("assumed/take.npz")["notes"])
    printed = retarget("take.csv", "--fps=50", "--start=0.1", "--end=0.4")
    assert "Note" not in printed
    np.testing.assert_allclose(np.load("out/take.npz")["qpos"][:, 7:], stride[5:21, 7:], atol=1e-5)

    write_bvh("human.bvh", robot, stride)
    for out, up in enumerate(["+Y", "0,1,0", "[0 2 0]"]):
        retarget("human.bvh", "--up", up, out=out)
        np.testing.assert_allclose(
            *(np.load(f"{n}/human.npz")["qpos"] for n in (0, out)), atol=1e-6
        )

    Path("box.xml").write_text(BOX.format(0.2))
    write_table("high.csv", shifted(stride, 2, 0.2))
    retarget("high.csv", "--fps=50", "--scene=box.xml")
    np.testing.assert_allclose(np.load("out/high.npz")["qpos"][:, 2], stride[:, 2] + 0.2, atol=0.01)
    assert rows()["high.npz"]["airborne_seconds"] == "0.00"


@pytest.mark.parametrize(
    "option",
    [
        *("--up=w", "--up=0,1", "--up=nan,1,0", "--draw=jpg"),
        *("--start=-1", "--start=nan", "--end=0", "--fps=0", "--csv-fps=inf"),
    ],
)
def test_a_bad_option_is_named_before_any_work(retarget, option):
    assert option.partition("=")[0] in retarget("walk", option, code=2)
    assert not Path("out").exists()


def test_the_table_grows_and_keeps_what_the_user_added(retarget, robot, stride):
    for name in ("=1+1", "02_01", "歩く, é"):
        write_table(f"{name}.csv", stride)
    retarget("=1+1.csv", "歩く, é.csv")
    header, *lines = Path("out/quality.csv").read_text("utf-8").splitlines()
    saved = [f"{header},keep", *(f"{line},yes" for line in lines)]
    Path("out/quality.csv").write_text("\r\n".join(saved), "utf-8-sig", newline="")
    retarget("02_01.csv")
    retarget("=1+1.csv", "--fps=50", "--overwrite")
    assert [(file, row["seconds"], row["keep"]) for file, row in rows().items()] == [
        ("'=1+1.npz", "0.50", "yes"),
        ("歩く, é.npz", "0.84", "yes"),
        ("02_01.npz", "0.84", ""),
    ]
    assert rows()["'=1+1.npz"]["source"] == "'=1+1.csv"


def test_a_table_is_no_motion_and_the_users_own_file_stays(retarget, robot):
    retarget("stand")
    table = Path("out/quality.csv")
    table.write_text(table.read_text().replace(",", ";").replace(".0", ",0"), "utf-16")
    Path("out/quality-2.csv").write_bytes(mine := b"file,verdict\n")
    before = table.read_bytes()
    for name in ("wave", "squat"):
        assert "quality-3.csv" in retarget(name, "--overwrite")
    assert (table.read_bytes(), Path("out/quality-2.csv").read_bytes()) == (before, mine)
    assert list(rows("out/quality-3.csv")) == ["wave.npz", "squat.npz"]
    Path("out/quality-2.csv").unlink()
    with warnings.catch_warnings(action="error"):
        assert len(load_clips(["out"], robot)) == 3


def test_after_ctrl_c_the_written_clips_have_their_rows(retarget, monkeypatch):
    save = retargeting.save_clip

    def interrupted(clip, *arguments):
        if clip.name == "wave":
            raise KeyboardInterrupt
        save(clip, *arguments)

    monkeypatch.setattr(retargeting, "save_clip", interrupted)
    retarget("stand", "wave", "squat", code=130)
    assert (names(), list(rows())) == (["stand"], ["stand.npz"])


@pytest.mark.slow
def test_pictures_have_the_source_beside_the_robot(retarget, robot, stride):
    def figure(image):
        red, green, blue = np.moveaxis(np.asarray(image, int), -1, 0)
        return (red > green + 50) & (green > blue + 25)

    write_bvh("human.bvh", robot, stride[:9])
    write_table("robot.csv", stride[:9])
    retarget("human.bvh", "robot.csv", "--draw=png")
    source, retargeted = np.split(figure(Image.open("out/human.png")), 2)
    assert all(panel.any(axis=1).mean() > 0.35 for panel in np.split(source, 8, axis=1))
    assert not retargeted.any()
    assert np.shape(Image.open("out/robot.png"))[:2] == source.shape

    Path("out/human.npz").unlink()
    assert "human.png exists" in retarget("human.bvh", "--draw=png", code=2)
    retarget("human.bvh", "--draw=mp4")
    about, *frames = imageio_ffmpeg.read_frames("out/human.mp4")
    last = np.frombuffer(frames[-1], np.uint8).reshape(*about["size"][::-1], 3)
    assert [half.any() for half in np.split(figure(last), 2, axis=1)] == [True, False]
    assert about["fps"] * 0.2 == len(frames)
