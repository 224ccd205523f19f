import re
import shutil
import tomllib
import zipfile
from importlib.metadata import requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.conftest import ROOT
from tests.helpers import run_python


@pytest.mark.slow
def test_import_is_light_and_envs_need_no_torch():
    script = """
import sys, simgym
print(sorted({"torch", "mujoco", "numba"} & set(sys.modules)))
import gymnasium
gymnasium.make("simgym/HumanoidTrack-v0").reset()
print("torch" in sys.modules)
"""
    assert run_python("-c", script).split() == ["[]", "False"]


@pytest.mark.slow
def test_an_id_with_the_module_needs_no_import():
    script = (
        "import gymnasium; print(gymnasium.make('simgym:simgym/HumanoidTrack-v0').action_space)"
    )
    assert "(29,)" in run_python("-c", script)


def test_every_pinned_package_is_required_by_something():
    """A pin that nothing requires is a package that a fresh install lacks."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = project["dependencies"] + project["optional-dependencies"]["dev"]
    waiting, reached = list(map(Requirement, wanted)), set()
    while waiting:
        package = waiting.pop()
        for extra in ("", *package.extras):
            if (key := (canonicalize_name(package.name), extra)) not in reached:
                reached.add(key)
                needs = map(Requirement, requires(package.name) or [])
                waiting += [n for n in needs if not n.marker or n.marker.evaluate({"extra": extra})]
    pins = re.findall(r"^([\w.-]+)==", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    assert pins
    assert set(map(canonicalize_name, pins)) - {name for name, _ in reached} == set()


@pytest.mark.slow
def test_the_wheel_holds_one_name_and_every_file(tmp_path):
    folders = ("simgym", "envs", "trainers", "assets")
    source = tmp_path / "source"
    for folder in folders:
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    expected = {
        str(Path("simgym", path.relative_to(source / "simgym" if folder == "simgym" else source)))
        for folder in folders
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    for name in ("pyproject.toml", "README.md", "LICENSE", "NOTICE"):
        shutil.copy(ROOT / name, source)
    run_python("-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, source)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected
