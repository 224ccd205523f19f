"""Loading many files: workers, the cache, bad files, and what is said of them."""

import json
import os
import shutil
import time
import warnings
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

from simgym import SimgymWarning, UserError
from simgym.adapters.making import hash_env
from simgym.envs.humanoid.model.robot import load_robot
from simgym.envs.humanoid.motions.clip import Clip, save_clip
from simgym.envs.humanoid.motions.hints import Hints
from simgym.envs.humanoid.motions.library import loader, workers
from simgym.envs.humanoid.motions.library.listing import find_sources
from simgym.envs.humanoid.motions.library.notices import announce_clips
from simgym.envs.humanoid.motions.library.sources import load_clips
from simgym.files import asset_path
from tests.conftest import HUMANOID
from tests.envs.humanoid.motions.libraries import BOX, write_bvh, write_phc, write_table
from tests.envs.humanoid.poses import shifted

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.fixture
def reads(monkeypatch):
    """The files that this process has read, and so not taken from the cache."""
    paths, read = [], loader.read_motions
    monkeypatch.setattr(loader, "read_motions", lambda *a: paths.append(a[1]) or read(*a))
    return paths


@pytest.fixture
def takes(robot, walk, monkeypatch):
    """Five files, for which workers start after the first."""
    for number in range(5):
        write_bvh(f"takes/{number}.bvh", robot, walk.qpos[100 + 10 * number :][:20])
    monkeypatch.setattr(workers, "_PROBE_SECONDS", 0)
    monkeypatch.setattr(workers, "_WORTHWHILE_SECONDS", 0)
    return find_sources(["takes"])[0]


def children():
    return [one for one in psutil.Process().children() if workers.__name__ in one.cmdline()]


def load(*arguments):
    """Return copies of the clips, so that memory holds none, and all that was said."""
    with warnings.catch_warnings(record=True, action="always") as said:
        clips = load_clips(*arguments)
    plain = [(clip.name, clip.content, clip.notes, clip.warnings) for clip in clips]
    return plain, [str(one.message) for one in said]


@pytest.mark.slow
def test_workers_give_the_same_clips(robot, takes, reads, monkeypatch):
    with closing(workers.load_each(takes, loader.Loader(robot, Hints(up="y")), 2, "")) as results:
        first = [next(results), next(results)]
        (worker,) = children()
        while worker.status() != psutil.STATUS_ZOMBIE if psutil.POSIX else worker.is_running():
            time.sleep(0.02)
        together = [(clip.name, clip.content) for _, (clip,) in [*first, *results]]
    assert reads == [take.place for take in takes[:2]]
    del first
    shutil.rmtree("cache")
    monkeypatch.setenv("SIMGYM_THREADS", "1")
    monkeypatch.delattr(workers, "_start_workers")
    assert [clip[:2] for clip in load(["takes"], robot, Hints(up="y"))[0]] == together
    assert len(reads) == 7


def test_workers_are_few_and_end_with_the_load(robot, takes):
    def begun(**hints):
        results = workers.load_each(takes, loader.Loader(robot, Hints(**hints)), 64, "")
        next(results), next(results)
        return results

    results = begun()
    with closing(begun(up="y")):
        started = children()
    assert len(started) == 2
    with pytest.raises(KeyboardInterrupt):
        results.throw(KeyboardInterrupt)
    assert not any(one.is_running() for one in started)
    with closing(begun()):  # these two are in the cache now
        assert not children()


def test_the_cache_holds_several_clips_with_all_that_is_said_of_them(robot, walk, reads):
    racing = shifted(walk.qpos[:20], 0, np.arange(20) * 0.3)
    write_phc("set.pkl", {"calm": walk.qpos[:20], "brief": walk.qpos[:2], "racing": racing})
    write_table("plain.csv", walk.qpos[:20])
    clips, said = first = load(["set.pkl", "plain.csv"], robot)
    assert [name for name, *_ in clips] == ["set-calm", "set-racing", "plain"]
    assert said[0].startswith("Skipped set.pkl, clip brief: the motion is too short")
    assert any(line.startswith("set-racing: The root moves faster") for line in said)
    assert any(line.startswith("plain: ") and "csv-fps" in line for line in said)
    assert load(["set.pkl", "plain.csv"], robot) == first
    shutil.copy("set.pkl", "copy.pkl")
    assert [clip[:2] for clip in load(["copy.pkl"], robot)[0]] == [
        (name.replace("set", "copy"), content) for name, content, *_ in clips[:2]
    ]
    assert len(reads) == 2


def test_envs_share_a_files_clips_until_it_changes(robot, walk):
    for folder in "ab":
        save_clip(Clip("", walk.qpos[:9]), robot, Path(f"takes/{folder}/out.npz"))
    held = load_clips(["takes"], robot)
    assert [clip.name for clip in held] == ["a_out", "b_out"]
    save_clip(Clip("", walk.qpos[:8]), robot, Path("takes/b/out.npz"))
    same, changed = load_clips(["takes"], robot)
    assert same is held[0]
    assert len(changed.qpos) == 8


@pytest.mark.slow
def test_the_cache_is_never_stale(robot, walk, reads, monkeypatch):
    def is_read(robot=robot, **hints):
        before = len(reads)
        load(["take.csv"], robot, Hints(**hints))
        return len(reads) > before

    write_table("take.csv", walk.qpos[:20])
    assert is_read()
    assert not is_read()
    stat = Path("take.csv").stat()
    write_table("take.csv", walk.qpos[:20][::-1])
    os.utime("take.csv", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert is_read()
    assert is_read(fps=60)
    assert is_read(start=0.1)
    for height in (0.1, 0.2):
        Path("box.xml").write_text(BOX.format(height))
        assert is_read(scene=Path("box.xml"))
    assert not is_read(scene=Path("box.xml"))

    model = shutil.copytree(asset_path("robots"), Path("bot")) / "g1.xml"
    is_read(load_robot("bot/g1.yaml"))
    assert not is_read(load_robot("bot/g1.yaml"))
    head, size, tail = model.read_text().rpartition('size="0.0')
    model.write_text(f"{head}{size}1{tail}")
    assert is_read(load_robot("bot/g1.yaml"))
    monkeypatch.setattr(loader, "hash_sources", lambda module: "another version")
    assert is_read()


def test_the_cache_is_never_an_error(robot, walk, empty_cache, reads):
    write_table("take.csv", walk.qpos[:20])
    first = load(["take.csv"], robot)
    (entry,) = empty_cache.glob("motions/*")
    whole = entry.read_bytes()
    for damaged in (b"", bytes(4), whole[:500], whole[:500] + b"\1" * 8 + whole[508:]):
        entry.write_bytes(damaged)
        assert load(["take.csv"], robot) == first
        assert entry.read_bytes() == whole
    shutil.rmtree(empty_cache)
    empty_cache.write_text("a file in the folder's place")
    assert load(["take.csv"], robot) == first
    assert len(reads) == 6


def test_a_bad_file_is_skipped_only_in_a_folder_with_others(robot, walk, monkeypatch):
    Path("takes").mkdir()
    Path("takes/bad.bvh").write_text("HIERARCHY\nROOT")
    with pytest.raises(UserError, match=r"bad\.bvh, line 2"):
        load_clips(["walk", "takes"], robot)
    save_clip(walk, robot, Path("takes/good.npz"))
    with pytest.warns(SimgymWarning, match=r"^Skipped takes.bad\.bvh, line 2"):
        assert [clip.name for clip in load_clips(["takes"], robot)] == ["good"]
    with pytest.raises(UserError, match=r"bad\.bvh, line 2"):
        load_clips(["takes", "takes/bad.bvh"], robot)
    assert list(hash_env(HUMANOID, {"motions": "takes"})["env.motions"]) == ["good.npz"]

    monkeypatch.setattr(loader, "read_motions", lambda *_: 1 / 0)
    assert "bad.bvh: simgym failed on this file (ZeroDivisionError" in load(["takes"], robot)[1][0]
    with pytest.raises(ZeroDivisionError):
        load_clips(["takes/bad.bvh"], robot)


@pytest.mark.slow
def test_a_score_counts_the_files_that_could_not_be_read(cli, robot, walk):
    save_clip(replace(walk, qpos=walk.qpos[:6]), robot, Path("takes/good.npz"))
    for name in ("bad", "worse", "worst"):
        Path(f"takes/{name}.bvh").write_text("HIERARCHY\nROOT")
    Path("takes/index.csv").write_text("name,seconds")
    options = "--env", HUMANOID, "--episodes=1", "--json=score.json"
    code, printed = cli("eval", "random", "env.motions=takes", *options)
    score = json.loads(Path("score.json").read_text())
    assert (code, score["success_rate"], score["success_rate_with_unreadable"]) == (0, 1, 0.25)
    assert "3 of 4 cases could not be read. With those as failures, success is 25.0%." in printed
    names = [Path(one["name"]).name for one in score["left_out"]]
    assert names == ["index.csv", "bad.bvh", "worse.bvh", "worst.bvh"]


def test_a_librarys_notes_take_a_line_for_each_kind(walk):
    clips = [
        Clip(f"take{n}", walk.qpos, notes=(f"It was given {n}.5 m of travel.", "Its rate is 30."))
        for n in range(200)
    ]
    with pytest.warns(SimgymWarning) as said:
        announce_clips([*clips, Clip("odd", walk.qpos, ("it floats",))])
    assert [str(one.message).partition(" `simgym")[0] for one in said] == [
        "200 clips, such as take0: It was given 0.5 m of travel.",
        "200 clips, such as take0: Its rate is 30.",
        "odd: it floats.",
    ]
