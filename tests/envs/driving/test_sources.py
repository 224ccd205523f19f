"""Many files, and large ones."""

import json
from pathlib import Path

import numpy as np
import pytest

from simgym import UserError
from simgym.envs.driving import files
from simgym.envs.driving.sim import sources
from simgym.errors import SimgymWarning
from simgym.utils.recent import Recent
from tests.envs.driving import recordings as r
from tests.envs.driving.helpers import finish, make
from tests.helpers import assert_same


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that are read, with every folder taken to be a large one."""
    names, read = [], files.read_file
    monkeypatch.setattr(sources, "_FEW_FILES", 0)
    monkeypatch.setattr(files, "read_file", lambda path: names.append(path.stem) or read(path))
    Path("all").mkdir()
    return names


def crowded(path, count, y):
    """The usual recording, with `count` more parked cars and kerbs `y` metres to its left."""
    content = json.loads(r.gpudrive(path).read_text())
    for number in range(count):
        x, far = (r.ORIGIN + np.array([6 * number, y])).tolist()
        parked = {"id": 100 + number, "position": [{"x": x, "y": far}] * 91}
        content["objects"].append(content["objects"][0] | parked)
        kerb = [{"x": x, "y": far + 3}, {"x": x + 3, "y": far + 3}]
        content["roads"].append({"type": "road_edge", "geometry": kerb})
    Path(path).write_text(json.dumps(content))
    return path


def test_a_file_is_read_when_it_is_first_drawn(reads):
    for number in range(6):
        r.gpudrive(f"all/{number}.json")
    env = make("./all", options={"scene": "4"})
    env.reset(options={"scene": "4"})
    assert reads == ["4"]
    assert len(env.cases()) == len(reads) == 6


def test_what_was_dropped_from_the_cache_is_read_again(reads, monkeypatch):
    for cache in ("_sources", "_episodes"):
        monkeypatch.setattr(files, cache, Recent(1))
    r.gpudrive("all/a.json"), r.commonroad("all/b.xml")
    env = make("./all", options={"scene": "a"}, ego=1)
    first = env._observe()
    env.reset(options={"scene": "b"})
    assert_same(env.reset(options={"scene": "a"})[0], first)
    assert reads == ["a", "b", "a"]


def test_an_unusable_file_is_skipped_whatever_was_read_before(reads):
    r.gpudrive("all/a.json"), r.commonroad("all/b.xml"), Path("all/c.json").write_text("{}")
    with pytest.warns(SimgymWarning, match="c.json") as caught:
        env = make("./all", 16)
    first = env.scene.tolist()
    assert (set(first), len(caught)) == ({"a", "b"}, 1)
    assert env.reset(seed=0)[1]["scene"].tolist() == first
    assert [case.name for case in env.cases()] == ["a", "b"]
    with pytest.raises(UserError, match="not a GPUDrive scene"):
        env.reset(options={"scene": "c"})


def test_a_folder_of_unusable_files_is_refused(reads):
    Path("all/c.json").write_text("{}")
    with pytest.raises(UserError, match=r"c\.json: .*not a GPUDrive scene"):
        make("./all")


def test_what_is_out_of_sight_takes_no_room():
    plain, far, near = (make(crowded(f"{n}-{y}.json", n, y), ego=1) for n, y in SIZES)
    assert [array.shape for array in far.scenes] == [array.shape for array in plain.scenes]
    assert near.others_present.sum() == plain.others_present.sum() + 20
    assert near.scenes.status["edges"] == plain.scenes.status["edges"] + 20


SIZES = (0, 0), (20, 200), (20, 125)


@pytest.mark.slow
def test_a_batch_grows_without_disturbing_its_other_envs(reads):
    r.commonroad("all/a.xml", **r.light([("red", 60), ("green", 200)]))
    crowded("all/b.json", 20, 12)
    settings = {"obs": "camera", "image_size": (16, 8), "options": {"scene": "a", "ego": 1}}
    settings["disturbances"] = {"observation_delay": {"ms": 150}, "jaywalker": {"speed": 2}}
    grown, plain = make("./all", 2, **settings), make("./all", 2, **settings)
    for step in range(50):
        if step == 5:
            for env, scene in ((grown, "b"), (plain, "a")):
                env.reset(options={"scene": scene, "reset_mask": np.array([False, True])})
        seen = [env.step(env.expert_action())[0] for env in (grown, plain)]
        assert_same(*({name: part[0] for name, part in obs.items()} for obs in seen))
    assert grown.others_present[1].sum() > 20 > plain.scenes.users.shape[1]


@pytest.mark.parametrize("scenes", ["ab", "ba"])
def test_a_snapshot_fits_a_batch_with_more_room_or_less(reads, scenes):
    r.gpudrive("all/a.json"), crowded("all/b.json", 20, 12)
    source, target = (make("./all", options={"scene": scene}) for scene in scenes)
    source.step(source.expert_action())
    assert_same(target.set_state(source.get_state()), source._observe())
    assert_same(finish(target)["metrics"], finish(source)["metrics"])


def test_a_snapshot_of_whole_recordings_begins_new_episodes():
    env = make(r.gpudrive())
    env.step(env.expert_action())
    state = env.get_state()
    del state["arrays"]["room"]
    state["arrays"]["users"] = np.tile(state["arrays"]["users"], 2)
    env.set_state(state)
    assert not env.episode_steps.any()
    assert finish(env)["is_success"].all()
