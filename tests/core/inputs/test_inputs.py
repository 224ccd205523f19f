"""Inputs are known by content: a changed one is refused by name, and a moved one works."""

import json
import runpy
import shutil
from pathlib import Path

import gymnasium as gym
import onnx
import pytest

from simgym import SimgymWarning, UserError, load_policy
from simgym.adapters.making import hash_env
from simgym.config import AbsolutePath, OneOrMore
from simgym.envs.humanoid.model.inference import inferring, motors
from simgym.envs.humanoid.model.robot import load_robot
from simgym.envs.humanoid.motions.clip import Clip, save_clip
from simgym.envs.humanoid.motions.generated import generate
from simgym.evaluation.setup import EvaluationSetup
from simgym.files import asset_path
from simgym.inputs.hashes import record, require_unchanged
from simgym.runs.experiment_files import load_experiment
from simgym.runs.folder import RunFolder
from simgym.runs.inputs import experiment_inputs
from simgym.runs.kept import with_copies
from tests.conftest import HUMANOID, ROOT
from tests.envs.driving.recordings import argoverse, commonroad
from tests.envs.humanoid.figures import figure
from tests.helpers import files_in, toy_experiment
from tests.toys import Reach, ReachSettings

DRIVE = "simgym/Drive-v0"
TINY = ["trainer.num_envs=2", "trainer.max_steps=1", "trainer.video=false", "policy.hidden=[4]"]
TINY += ["trainer.eval_episodes=1", "trainer.critic_hidden=[4]", "trainer.minibatches=1"]


class Reading(Reach):
    class Settings(ReachSettings):
        maps: OneOrMore[AbsolutePath] = ()


def refused(cli, *command):
    """What a command says as it fails, having changed nothing."""
    before = files_in("run")
    code, output = cli(*command)
    assert (code, files_in("run") == before) == (2, True), output
    return " ".join(output.split())


@pytest.fixture
def run(cli):
    """A run that has read the folder `maps`."""
    Path("maps").mkdir()
    for name in "ab":
        Path(f"maps/{name}.txt").write_text(name)
    reading = [f"env.id={__name__}:Reading", "env.maps=maps"]
    assert cli("train", toy_experiment(), *reading, "--out", "run")[0] == 0
    return ["train", "run/config.yaml", "--resume", "trainer.max_steps=384"]


@pytest.mark.slow
def test_a_changed_file_is_refused_by_name(cli, run):
    Path("maps/b.txt").write_text("other")
    for command in (run, ["eval", "run"], ["eval", "run/checkpoints/best"]):
        assert "b.txt has changed" in refused(cli, *command)
    assert EvaluationSetup.of("run", None, ["env.maps=maps"]).env_settings["maps"]
    Path("maps/b.txt").rename("maps/c.txt")
    assert "c.txt is new, b.txt is missing" in refused(cli, *run)


@pytest.mark.slow
def test_a_moved_file_works(cli, run):
    Path("maps").rename("moved")
    assert "env.maps=PATH" in refused(cli, *run)
    Path("moved/.DS_Store").touch()
    assert cli(*run, "env.maps=moved")[0] == 0
    assert EvaluationSetup.of("run", None, []).env_settings["maps"] == [
        str(Path("moved").absolute())
    ]


@pytest.mark.slow
def test_a_run_with_no_hashes_compares_with_the_old_place_and_then_gains_them(cli, run):
    Path("run/inputs.json").unlink()
    shutil.copytree("maps", "copy")
    Path("copy/a.txt").write_text("other")
    assert "a.txt has changed" in refused(cli, *run, "env.maps=copy")
    Path("maps").rename("moved")
    with pytest.warns(SimgymWarning, match="holds no hash"):
        assert not RunFolder(Path("run")).changes(load_experiment(run[1], ["env.maps=moved"]))
    Path("moved").rename("maps")
    assert cli(*run)[0] == 0
    assert list(RunFolder(Path("run")).inputs()["env.maps"]) == ["a.txt", "b.txt"]


@pytest.mark.slow
def test_first_weights_are_an_input_until_there_is_a_checkpoint(cli):
    shutil.copytree(ROOT / "tests/data/run-format-1", "first")
    command = ["train", "first/config.yaml", "trainer.init_from=first", "--out", "run"]
    assert cli(*command)[0] == 0
    assert cli("train", "first/config.yaml", "--resume", "trainer.max_steps=128")[0] == 0
    experiment = load_experiment("run/config.yaml")
    with pytest.raises(UserError, match=r"policy\.safetensors has changed"):
        RunFolder(Path("run")).changes(experiment)
    assert RunFolder(Path("run")).resume_point(experiment)


@pytest.mark.slow
def test_a_robot_is_known_by_content_in_every_command(cli, robot, walk):
    shutil.copytree(asset_path("robots"), "bot")
    save_clip(Clip("m", walk.qpos[:20]), robot, Path("m.npz"))
    train = ["train", "humanoid-quick", "env.robot=bot/g1.yaml", "env.motions=m.npz", *TINY]
    assert cli(*train, "--out", "run")[0] == 0
    shutil.copytree("bot", "moved")
    Path("bot/g1.yaml").write_text(Path("bot/g1.yaml").read_text().replace("kp: 99.10", "kp: 20"))
    for command in (
        ["eval", "run"],
        ["export", "run", "--out", "out/a.onnx"],
        [*train, "--out", "run", "--resume"],
        [*train, "trainer.init_from=run"],
    ):
        assert "g1.yaml has changed" in refused(cli, *command)
    with pytest.raises(UserError, match=r"g1\.yaml has changed"):
        load_policy("run")

    shutil.rmtree("bot")
    moved = "env.robot=moved/g1.yaml"
    assert cli("eval", "run", moved, "--episodes", 1)[0] == 0
    assert EvaluationSetup.of("run", None, ["env.robot=g1"]).env_settings["robot"] == "g1"
    assert cli("export", "run", moved, "--out", "out/a.onnx")[0] == 0
    assert cli("export", "run", "--out", "out/kept.onnx")[0] == 0
    assert str(Path.cwd()).encode() not in Path("out/a.onnx").read_bytes()
    about = {one.key: json.loads(one.value) for one in onnx.load("out/a.onnx").metadata_props}
    assert about["kp"] == robot.kp.tolist()
    assert load_policy("out/a.onnx", env=HUMANOID).env_kwargs["robot"] == "./moved/g1.yaml"
    assert cli(*train, moved, "--out", "run", "--resume")[0] == 0

    save_clip(Clip("m", walk.qpos[:20][::-1]), robot, Path("m.npz"))
    assert "m.npz has changed" in refused(cli, "eval", "run", moved)
    Path("moved/g1.xml").write_text(Path("moved/g1.xml").read_text() + "\n")
    assert "g1.xml has changed" in refused(cli, "eval", "out/a.onnx")


@pytest.mark.slow
@pytest.mark.parametrize("mapped", [False, True])
def test_a_run_keeps_its_robot_when_the_files_and_the_run_move(cli, mapped):
    own = runpy.run_path(ROOT / "examples/g1_23.py")["write_robot"](Path("bot"))
    if not mapped:
        own.unlink()
        Path("bot/g1_23.xml").write_text(figure())
    before = load_robot("bot/g1_23.xml")
    save_clip(Clip("m", generate("stand", before).qpos[:10]), before, Path("m.npz"))
    train = ["train", "humanoid-quick", "env.robot=bot/g1_23.xml", "env.motions=m.npz", *TINY]
    assert cli(*train, "--out", "first")[0] == 0
    shutil.move("bot", "elsewhere")
    Path("first").rename("second")
    assert cli(*train, "trainer.max_steps=200", "--out", "second", "--resume")[0] == 0
    Path("second").rename("run")

    assert cli("eval", "run/checkpoints/best", "--episodes", 1)[0] == 0
    assert not RunFolder(Path("run")).changes(load_experiment("run/config.yaml"))
    assert cli(*train, "trainer.init_from=run", "--out", "tuned")[0] == 0
    shutil.rmtree("run")
    after = load_robot(load_policy("tuned", env=HUMANOID).env_kwargs["robot"])
    for field in ("body_inertia", "mesh_vert", "actuator_gainprm", "exclude_signature"):
        assert getattr(after.model, field).tolist() == getattr(before.model, field).tolist()
    assert EvaluationSetup.of("tuned", None, ["env.robot=elsewhere/g1_23.xml"])


@pytest.mark.slow
def test_a_runs_robot_stays_as_it_was_inferred(cli, monkeypatch):
    Path("bot.xml").write_text(figure())
    train = ["train", "humanoid-quick", "env.robot=bot.xml", "env.motions=stand", *TINY]
    assert cli(*train, "--out", "run")[0] == 0
    kd = load_robot("bot.xml").kd
    monkeypatch.setattr(inferring, "_known", {})
    monkeypatch.setattr(motors, "LAG_SECONDS", 0.03)
    with pytest.warns(SimgymWarning, match="that run's copy is used"):
        name = load_policy("run").env_kwargs["robot"]
    assert load_robot(name).kd.tolist() == kd.tolist() != load_robot("bot.xml").kd.tolist()
    assert "in its folder `robot`" in refused(cli, *train, "trainer.init_from=run")


def test_a_robot_that_was_kept_in_format_1_opens():
    kept = with_copies(HUMANOID, {"robot": "/gone/bot.xml"}, ROOT / "tests/data/kept-format-1")
    robot = load_robot(kept["robot"])
    assert (len(robot.joint_names), robot.max_torque.max()) == (23, 120)
    assert robot.leg_length == pytest.approx(0.6)


def test_a_robots_includes_and_meshes_count():
    shutil.copy(asset_path("robots", "g1.yaml"), ".")
    shutil.copy(asset_path("robots", "g1.xml"), "body.xml")
    Path("tip.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\n")
    parts = '<include file="body.xml"/><asset><mesh file="tip.obj"/></asset>'
    Path("g1.xml").write_text(f"<mujoco>{parts}</mujoco>")
    files = hash_env(HUMANOID, {"robot": "g1.xml"})["env.robot"]
    assert list(files) == ["g1.yaml", "g1.xml", "body.xml", "tip.obj"]
    assert hash_env(HUMANOID, {}) == {}


def test_scenes_datasets_and_further_envs_are_hashed():
    Path("roads").mkdir()
    commonroad("roads/a.xml")
    argoverse("roads/b")
    recorded = hash_env(DRIVE, {"scenes": ["door", "roads"]})
    assert [Path(name).suffix for name in recorded["env.scenes"]] == [
        "",
        ".xml",
        ".parquet",
        ".json",
    ]
    Path("roads/result.json").write_text("{}")
    assert hash_env(DRIVE, {"scenes": ["door", "roads"]}) == recorded
    commonroad("roads/a.xml", noise=0.01)
    with pytest.raises(UserError, match=r"a\.xml has changed"):
        require_unchanged(recorded, hash_env(DRIVE, {"scenes": ["door", "roads"]}), "it", "")
    overrides = [f"trainer.dataset={ROOT}/tests/data/dataset-format-1", "policy.think=false"]
    inputs = record(experiment_inputs(load_experiment("arm-quick", overrides)))
    assert "data/chunk-000/file-000.parquet" in inputs["trainer.dataset"]
    more = load_experiment("drive-quick", ["trainer.more_envs=[{scenes: roads/a.xml}]"])
    assert list(record(experiment_inputs(more))["trainer.more_envs.0.scenes"]) == ["a.xml"]


@pytest.mark.parametrize("change", ["action_scale=2", "future_frames=[1,2,3]"])
def test_first_weights_must_fit_the_env_as_in_scoring(cli, change):
    command = ["train", "humanoid-teacher", "trainer.init_from=humanoid-teacher", "--out", "run"]
    command += ["env.motions=stand", "env.variations=0", "trainer.num_envs=1", f"env.{change}"]
    assert "trainer.init_from" in refused(cli, *command, "trainer.max_steps=1")


def test_a_policys_name_with_two_meanings_is_refused(cli):
    for name in ("humanoid", "random"):
        shutil.copytree(ROOT / "tests/data/run-format-1", name)
        assert f"./{name} for yours" in refused(cli, "eval", name, "--env", "Pendulum-v1")
    assert "./humanoid" in refused(cli, "train", "humanoid", "trainer.init_from=humanoid")
    assert EvaluationSetup.of("./humanoid", None, []).env_id != HUMANOID
    assert EvaluationSetup.of("builtin:humanoid", None, []).env_id == HUMANOID
    assert cli("eval", "builtin:random", "--env", "Pendulum-v1", "--episodes", 1)[0] == 0
    tuning = load_experiment("humanoid", ["trainer.init_from=builtin:humanoid"])
    assert tuning.trainer.settings["init_from"] == "humanoid"


def test_a_motion_or_a_scene_with_two_meanings_is_refused():
    for file in ("walk/a.bvh", "door/a.xml", "turn/notes.txt"):
        Path(file).parent.mkdir()
        Path(file).touch()
    for attempt in (
        lambda: load_experiment("humanoid-quick", ["env.motions=[turn, walk]"]),
        lambda: EvaluationSetup.of("expert", DRIVE, ["env.scenes=door"]),
        lambda: gym.make(HUMANOID, motions="walk"),
    ):
        with pytest.raises(UserError, match="is both a built-in"):
            attempt()
    meanings = {"./walk": str(Path("walk").absolute()), "builtin:walk": "walk", "turn": "turn"}
    for typed, meant in meanings.items():
        experiment = load_experiment("humanoid-quick", [f"env.motions={typed}"])
        assert experiment.resolved().env.settings["motions"] == [meant]
    assert load_experiment("humanoid-quick").env.settings["motions"] == ["walk"]
