import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from simgym import UserError
from simgym.envs.driving.model import kinds as k
from simgym.errors import SimgymWarning
from tests.conftest import DATA, needs_data
from tests.envs.driving import recordings as r
from tests.envs.driving.helpers import DRIVE, assert_valid_start, every_ego, finish, make
from tests.helpers import assert_same

WRITERS = {
    "2018b": lambda: r.commonroad(version="2018b"),
    "2020a": r.commonroad,
    "25 Hz": lambda: r.commonroad(dt=0.04),
    "5 Hz": lambda: r.commonroad(dt=0.2),
    "gpudrive": r.gpudrive,
    "gpudrive in degrees": lambda: r.gpudrive(degrees=True),
    "argoverse": r.argoverse,
}


@pytest.mark.slow
@pytest.mark.parametrize("action", ["control", "trajectory"])
@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_every_format_and_rate_replays_the_same_drive(write, action):
    env = every_ego(write(), expert="log", action=action)
    assert len(env.ego_id) == 3
    for _ in range(round(6 / env.control_dt)):
        obs = env.step(env.expert_action())[0]
        assert max(np.abs(part).max() for part in obs.values()) <= 125
    for row, (_, places, headings) in enumerate(r.tracks().values()):
        np.testing.assert_allclose(env.pose[row, :2], places[60], atol=0.3)
        assert env.pose[row, 2] == pytest.approx(headings[60], abs=0.25)
    info = finish(env)
    assert info["is_success"].all()
    assert info["metrics"]["log_ade"].max() < 0.15


def test_others_follow_their_logs_and_appear_on_time():
    env, (_, places, _) = make(r.gpudrive(), ego="own"), r.tracks()["3"]
    late, shift = env.scenes.users[0, 3], env.sources.shifts[0]
    assert env.ego_id == ["2"]
    for tick in range(1, 40):
        env.step(env.expert_action())
        assert (late["mode"] == k.ABSENT) == (tick < 20)
    np.testing.assert_allclose(shift + np.array([late["x"], late["y"]]), places[19], atol=0.01)


@pytest.mark.parametrize(("traffic", "hits"), [("replay", 1), ("reactive", 0)])
def test_only_reactive_traffic_brakes_for_the_ego(traffic, hits):
    env = make(r.commonroad(), ego=1, traffic=traffic)
    info = finish(env, lambda: np.array([[-1.0, 0.0]]))
    assert (info["metrics"]["blameless_collisions"][0], info["failure"][0]) == (hits, "timeout")


def test_the_command_comes_from_the_log_and_the_expert_drives_it():
    env, commands = every_ego(r.argoverse()), []
    info = finish(env, watch=lambda _: commands.append(env._observe()["command"].argmax(1)))
    assert info["is_success"].all()
    assert [set(own) for own in np.transpose(commands)] == [{0}, {0, 1}, {0}]
    assert make("road", ego="own").ego_id == ["AV"]


def test_noise_is_smoothed_away():
    env = make(r.commonroad(noise=0.1), ego=1)
    log, (_, truth, _) = env.scenes.logs[0, :91], r.tracks()["1"]
    errors = env.sources.shifts[0] + np.c_[log["x"], log["y"]] - truth
    assert errors.std() < 0.05
    assert np.abs(log["speed"] - (8 + 0.06 * np.arange(91))).mean() < 0.15


def test_the_log_is_the_label_where_there_is_one():
    env = make(r.commonroad(), ego=1, expert="log", action="trajectory")
    t = np.arange(1, 6)
    np.testing.assert_allclose(env.labels()["trajectory"][0, :, 0], 8 * t + 0.3 * t * t, atol=0.01)
    for _ in range(13):
        env.step(env.expert_action())
    assert env.labels()["logged"][0] == 2


def test_a_light_cycles_from_its_offset_and_holds_the_expert():
    env = make(r.commonroad(**r.light([("red", 60), ("green", 200)], offset=5)), ego=1)
    assert env.scenes.colours[0, 0, [4, 5, 64, 65]].tolist() == [k.GREEN, k.RED, k.RED, k.GREEN]
    assert finish(env)["is_success"][0]
    assert finish(make("road.xml", ego=1, expert="blind"))["failure"][0] == "red_light"


@pytest.mark.parametrize(
    "light", [r.light([("red", 10)]), r.light([("red", 60), ("green", 200)], direction="left")]
)
def test_a_light_that_the_log_ran_or_that_is_for_a_turn_does_not_count(light):
    assert finish(make(r.commonroad(**light), ego=1, expert="blind"))["is_success"][0]


def test_waymo_lights_are_read():
    states = {"11": {"state": ["stop"] * 65 + ["go"] * 26, "time_index": list(range(91))}}
    env = make(r.gpudrive(tl_states=states), ego=1, expert="blind")
    assert finish(env)["failure"][0] == "red_light"


@pytest.mark.parametrize("format_", ["commonroad", "gpudrive"])
def test_stop_signs_are_read(format_):
    x, y = r.ORIGIN + np.array([100, -3.5])
    post = {"type": "stop_sign", "geometry": [{"x": x, "y": y}]}
    path = r.gpudrive(roads=[post]) if format_ == "gpudrive" else r.commonroad(**r.sign("R1-1"))
    assert finish(make(path, ego=1))["is_success"][0]
    env = make(path, ego=1)
    assert finish(env, lambda: np.array([[0.4, 0.0]]))["failure"][0] == "stop_sign"


def test_a_speed_limit_is_read():
    assert make(r.commonroad(**r.sign("274", 12.5)), ego=3)._observe()["ego"][0, -1] == 12.5


def test_a_car_in_a_collision_starts_once_it_is_clear_and_one_off_the_road_never():
    x, y = r.ORIGIN + np.array([30, 0])
    shape = "<shape><rectangle><length>2</length><width>2</width></rectangle></shape>"
    state = f"<position><point><x>{x}</x><y>{y}</y></point></position><time><exact>0</exact></time>"
    crate = f'<staticObstacle id="5">{shape}<initialState>{state}</initialState></staticObstacle>'
    env = make(r.commonroad(extra=crate), ego=1)
    assert 3.25 < env.pose[0, 0] - x < 4.3
    content = json.loads(r.gpudrive().read_text())
    for place in content["objects"][0]["position"]:
        place["y"] -= 8
    Path("road.json").write_text(json.dumps(content))
    assert make("road.json").sources.egos == [["2", "3"]]


def test_unknown_markings_and_signs_load():
    path = r.commonroad(**r.sign("ZZ-9", "new"))
    path.write_text(path.read_text().replace(">dashed<", ">glowing<").replace(">car<", ">pod<"))
    novel = {"type": "tram", "map_element_id": 77, "geometry": [{"x": -8300, "y": 8100}] * 2}
    with pytest.warns(SimgymWarning, match="'tram' are left out"):
        env = make([path, r.gpudrive(roads=[novel]), r.argoverse("av", mark="GLOWING")])
    assert [len(egos) for egos in env.sources.egos] == [3, 3, 3]
    assert env.sources.names.tolist() == ["road", "road-2", "scenario_0a1e"]


@pytest.mark.parametrize("write", [r.commonroad, r.gpudrive])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it_reads_the_same(write, encoding):
    path = write()
    saved = Path("Öl & Co", path.name.upper())
    saved.parent.mkdir()
    saved.write_bytes(("\n " + path.read_text()).replace("\n", "\r\n").encode(encoding))
    Path(saved.parent, "._" + path.name).write_bytes(b"\0\5\26\7")
    assert_same(make(saved.parent)._observe(), make(path)._observe())


def _cut(text):
    return text[: len(text) // 2]


_LAUGHS = '<!DOCTYPE a [<!ENTITY a "aaaaaaaaaa"><!ENTITY b "&a;&a;&a;&a;&a;&a;">]><a>&b;</a>'


@pytest.mark.parametrize(
    ("write", "change", "cause"),
    [
        (r.commonroad, _cut, "cut short"),
        (r.commonroad, lambda _: _LAUGHS, "entities"),
        (r.commonroad, lambda _: "<a>" * 100_000 + "</a>" * 100_000, "not a CommonRoad"),
        (r.commonroad, lambda _: "", "empty"),
        (r.commonroad, lambda _: "version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (r.commonroad, lambda t: t.replace("2020a", "2031c"), "version '2031c'"),
        (r.commonroad, lambda t: t.replace('Size="0.1"', 'Size="0"'), "time step of 0 s"),
        (r.commonroad, lambda t: t.replace(' timeStepSize="0.1"', ""), "timeStepSize"),
        (r.commonroad, lambda t: t.replace("<x>-8270.0000", "<x>NaN"), "not finite"),
        (r.commonroad, lambda t: t.replace("<x>-8270.0000", "<x>far"), "'far'"),
        (r.commonroad, lambda t: t.replace("<x>-8270.0000", "<x>9e6"), "side to side"),
        (r.commonroad, lambda t: t.replace("<exact>90<", "<exact>90000000<"), "seconds"),
        (r.commonroad, lambda t: t.replace("dynamicObstacle", "note"), "map with no tracks"),
        (r.commonroad, lambda t: t.replace("lanelet", "note"), "no lanes"),
        (r.commonroad, lambda t: t.replace("trajectory", "occupancySet"), "set-based"),
        (r.commonroad, lambda t: t.replace(">car<", ">bicycle<"), "none of its cars"),
        (r.gpudrive, _cut, "cut short"),
        (r.gpudrive, lambda _: "[" * 100_000, "nested"),
        (r.gpudrive, lambda _: '{"a": 1}', "not a GPUDrive scene"),
        (r.gpudrive, lambda t: t.replace('"valid"', '"seen"'), "'valid' is missing"),
        (r.gpudrive, lambda t: t.replace('"length": 4.5', '"length": null'), "missing"),
    ],
)
def test_a_bad_file_is_refused_by_name_with_its_cause(write, change, cause):
    path = write()
    path.write_text(change(path.read_text()))
    with pytest.raises(UserError, match=f"{path.name}: .*{re.escape(cause)}"):
        make(path)


@pytest.mark.slow
@pytest.mark.parametrize("write", [r.commonroad, r.gpudrive])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.floats(0, 1, exclude_max=True),
    st.sampled_from(["", "0", "-1", "1e8", "1e999", "null", "[]"]),
)
def test_any_one_wrong_number_is_refused_or_gives_a_finite_scene(write, where, value):
    text = write().read_text()
    numbers = list(re.finditer(r"-?\d+(\.\d+)?", text))
    start, end = numbers[int(where * len(numbers))].span()
    path = Path(f"{start}-{value.encode().hex()}{write().suffix}")
    path.write_text(text[:start] + value + text[end:])
    try:
        env = make(path, 3)
    except UserError as error:
        assert path.name in str(error)  # noqa: PT017 (it may also load)
    else:
        assert env.step(env.expert_action())[0] in env.observation_space


@pytest.mark.parametrize("name", ["big.xml", "big.json", "big.parquet"])
def test_an_oversized_file_is_refused_unread(name):
    with Path(name).open("wb") as file:
        file.truncate(2**36)
    with pytest.raises(UserError, match=f"{name}: .*limit of 64 MiB"):
        make(name)


def test_an_argoverse_folder_needs_both_files_whole():
    folder = r.argoverse()
    tracks, map_file = folder / "scenario_0a1e.parquet", folder / "log_map_archive_0a1e.json"
    with pytest.raises(UserError, match="map with no tracks"):
        make(map_file)
    map_file.unlink()
    with pytest.raises(UserError, match=f"{map_file.name}, is not beside it"):
        make(folder)
    tracks.write_bytes(_cut(tracks.read_bytes()))
    with pytest.raises(UserError, match=f"{tracks.name}: .*cut short"):
        make(folder)


@pytest.mark.slow
def test_a_folder_skips_what_is_unusable_and_mixes_with_families():
    r.argoverse("all/deep/one")
    Path("all/notes.json").write_text("{}")
    with pytest.warns(SimgymWarning, match="notes.json"):
        env = make(["./all", "lights"], 12, obs="camera", image_size=(16, 8))
    assert set(env.scene) == {"lights", "scenario_0a1e"}
    assert finish(env)["is_success"].all()


def test_an_evaluation_plays_each_ego_once(cli):
    r.commonroad(), r.gpudrive("other.json")
    arguments = ["env.scenes=[road.xml, other.json]", "env.obs=state", "env.expert=blind"]
    assert cli("eval", "expert", "--env", DRIVE, "--json", "s.json", *arguments)[0] == 0
    scores, each = json.loads(Path("s.json").read_text()), every_ego("road.xml", expert="blind")
    assert [case["episodes"] for case in scores["cases"]] == [3, 3]
    seconds = finish(each)["metrics"]["seconds"].mean()
    assert scores["cases"][0]["metrics"]["seconds"] == pytest.approx(seconds)
    code, printed = cli("eval", "expert", "--env", DRIVE, "env.scenes=road.xml", "env.ego=7")
    assert (code, "Valid: 1, 2, 3" in printed) == (2, True)


@pytest.mark.slow
@needs_data
def test_real_files_load_replay_and_are_driven():
    refused, errors, passed, successes = {}, [], [], []
    for path in sorted((DATA / "traffic").rglob("*.xml")):
        try:
            env = every_ego(path, expert="log", action="trajectory")
        except UserError as error:
            refused[path.name] = str(error)
            continue
        assert_valid_start(env)
        slowed, info = env.scenes.episode["off_log"] > 0, finish(env)
        errors += [info["metrics"]["log_ade"][~slowed].mean()] if not slowed.all() else []
        passed += info["is_success"].tolist()
        successes += finish(every_ego(path))["is_success"].tolist()
    assert len(refused) == 3
    assert "set-based" in refused["USA_US101-3_3_S-1.xml"]
    assert "no tracks" in refused["DEU_Starnberg-1_1_T-1.xml"]
    assert "only initial states" in refused["USA_Peach-3_3_I-1-1.cr.xml"]
    assert max(errors) < 0.3
    assert len(successes) > 400
    assert np.mean(passed) >= 0.99
    assert np.mean(successes) >= 0.85


def test_a_road_of_an_unknown_type_is_named():
    road = {"type": "lnae", "geometry": [{"x": x, "y": r.ORIGIN[1]} for x in r.ORIGIN[0] + [0, 9]]}
    with pytest.warns(SimgymWarning, match="unknown type 'lnae'"):
        make(r.gpudrive(roads=[road]))
