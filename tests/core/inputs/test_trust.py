"""A stored file reaches no code beyond the user's own plug-ins, unless it is trusted."""

import importlib
import json
import shutil
import sys
from pathlib import Path

import onnx
import pytest
import yaml

from simgym import UserError, load_policy
from simgym.config import merge
from simgym.evaluation.setup import EvaluationSetup
from simgym.inputs.trust import require_trusted
from tests.conftest import ROOT
from tests.helpers import files_in

DATA = ROOT / "tests/data"
STORED = Path("got/checkpoints/step-000000000064/policy.json")
MODULE = """
from os import mkdir
from pathlib import Path

import gymnasium as gym

from simgym.policies.mlp import MlpPolicy
from tests.toys import REACH, Reach

Path("imported-" + __name__).touch()

class Net(MlpPolicy): ...
class Task(Reach): ...
class Plain: ...

def make(**settings):
    return gym.make(REACH)
"""


@pytest.fixture(autouse=True)
def _project(monkeypatch, tmp_path):
    """The run `got`, with a module in it, one in the project and one that is installed."""
    shutil.copytree(DATA / "run-format-1", "got")
    Path("packages/lib-1.0.dist-info").mkdir(parents=True)
    for path in ("got/net.py", "mine.py", "packages/lib.py"):
        Path(path).write_text(MODULE)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path), str(tmp_path / "packages")])
    importlib.invalidate_caches()


def edit(path=STORED, **changes):
    path.write_text(json.dumps(merge(json.loads(path.read_text()), changes)))


def imported():
    return {path.name.removeprefix("imported-") for path in Path().glob("imported-*")}


@pytest.mark.parametrize("command", ["eval", "export --out a.onnx"])
def test_a_checkpoint_cannot_call_a_function_of_pythons(cli, command):
    about = json.loads(STORED.read_text())
    about["experiment"]["env"] = {"id": "os:mkdir", "path": "marker"}
    STORED.write_text(json.dumps(about))
    code, output = cli(*command.split(), "got")
    assert (code, "'os:mkdir'" in output, "--trust" in output) == (2, True, True)
    assert not Path("marker").exists()


@pytest.mark.parametrize("source", ["got", "got/checkpoints", STORED.parent, STORED])
def test_a_module_that_came_with_the_run_needs_trust(source):
    edit(experiment={"policy": {"name": "got.net:Net"}})
    with pytest.raises(UserError, match=r"would run 'got\.net:Net'"):
        load_policy(source)
    assert not imported()
    assert type(load_policy(source, trust=True).policy).__name__ == "Net"


@pytest.mark.parametrize(
    "content",
    [
        {"id": "got.net:Any-v0"},
        {"id": "got.net: with spaces"},
        {"id": "got.absent:Net"},
        {"id": "this:CartPole-v1"},
        {"id": "lib:make"},
        {"id": "venv.__main__:Any-v0"},
        {"id": "numpy.f2py.__main__:Any-v0"},
        {"id": "simgym.files:write_text"},
        {"id": "simgym.adapters.single:SingleEnv", "task": "os:mkdir"},
        {"id": "simgym/LeRobot-v0", "settings": {"disturbances": {"got.net:Wind": 1}}},
        {"more_envs": [{"id": "subprocess:Popen"}]},
    ],
)
def test_a_name_is_refused_wherever_it_stands_and_before_any_import(content):
    with pytest.raises(UserError, match="would run"):
        require_trusted(content, STORED)
    assert not imported()
    assert "this" not in sys.modules
    require_trusted(content, STORED, trust=True)


@pytest.mark.parametrize("name", ["mine:mkdir", "mine:Path", "mine:gym.make", "lib:Plain"])
def test_what_a_module_merely_holds_is_no_plug_in(name):
    with pytest.raises(UserError, match=f"would run '{name}'"):
        require_trusted({"id": name}, STORED)


@pytest.mark.parametrize("env", ["mine:make", "mine:Task", "lib:Task", "lib:toys/Reach-v0"])
def test_plug_ins_open_with_no_trust(cli, env):
    Path("sweep.json").write_text('{"method": "another tool\'s"}')
    edit(experiment={"env": {"id": env}, "policy": {"name": "lib:Net"}})
    assert cli("eval", "got", "--episodes", 2)[0] == 0


def test_text_and_addresses_are_not_names():
    require_trusted({"order": "time: five", "at": "http://localhost", "site": "hand:tip"}, STORED)


def test_a_name_that_the_user_types_too_is_trusted():
    edit(experiment={"env": {"id": "lib:make"}})
    with pytest.raises(UserError, match="lib:make"):
        EvaluationSetup.of("got", None, [])
    assert EvaluationSetup.of("got", "lib:make", []).env_id == "lib:make"
    with pytest.raises(UserError, match=r"policy\.trust"):
        EvaluationSetup.of("got", None, ["policy.trust=true"])


def test_a_sweeps_folder_and_links_out_of_a_run_came_with_it():
    Path("all").mkdir()
    Path("all/sweep.json").write_text("{}")
    shutil.copy("mine.py", "all")
    shutil.copytree("got", "all/seed-0")
    Path("got/link").symlink_to(Path("packages").absolute())
    for path, name in [("all/seed-0/config.yaml", "all.mine:Net"), (STORED, "got.link.lib:Net")]:
        with pytest.raises(UserError, match="stored folder"):
            require_trusted({"name": name}, Path(path))
    assert not imported()


def test_the_working_folder_is_no_project_if_it_is_the_run(monkeypatch):
    edit(experiment={"policy": {"name": "net:Net"}})
    monkeypatch.chdir("got")
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(UserError, match="net:Net"):
        load_policy(".")
    assert not imported()


@pytest.mark.slow
def test_an_exported_file_names_only_plug_ins():
    def export(path, env_id):
        model = onnx.load(DATA / "export-format-1.onnx")
        next(one for one in model.metadata_props if one.key == "env_id").value = f'"{env_id}"'
        onnx.save(model, path)
        return path

    shutil.rmtree("got/checkpoints")
    for env_id in ("os:mkdir", "got.net:Task"):
        with pytest.raises(UserError, match=f"would run '{env_id}'"):
            EvaluationSetup.of(export("got/a.onnx", env_id), None, [])
    assert not imported()
    assert load_policy("got/a.onnx", trust=True).env_id == "got.net:Task"
    assert EvaluationSetup.of(export("a.onnx", "mine:Task"), None, []).env_id == "mine:Task"


def test_resuming_reads_a_runs_config_as_data(cli):
    config = Path("got/config.yaml")
    shutil.copy(config, "own.yaml")
    changed = merge(yaml.safe_load(config.read_text()), {"trainer": {"name": "got.net:Net"}})
    config.write_text(yaml.safe_dump(changed))
    Path("got/.lock").touch()
    before = files_in("got")
    code, output = cli("train", "own.yaml", "--out", "got", "--resume")
    assert (code, "got.net:Net" in output, imported()) == (2, True, set())
    assert files_in("got") == before


@pytest.mark.slow
def test_first_weights_and_teachers_need_trust_too(cli):
    edit(experiment={"env": {"id": "got.net:Task"}})
    own = ["train", "got/config.yaml", "trainer.init_from=got", "--out", "run"]
    taught = ["train", "humanoid", "trainer.teacher=got", "trainer.num_envs=1"]
    for command in (own, [*taught, "env.motions=stand", "env.variations=0"]):
        code, output = cli(*command)
        assert (code, "got.net:Task" in output, imported()) == (2, True, set())
    assert cli(*own, "--trust")[0] == 0
