"""Imports point one way: no circle between files or folders, and none up the layers."""

import ast
import importlib
import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path
from pkgutil import resolve_name as find

import pytest

import simgym

ROOT = Path(__file__).parent.parent
LAYERS = [
    "errors utils files config registry inputs jit",
    "ranks devices latency physics camera robots output",
    "disturbances terms batched mujoco_task",
    "adapters lerobot",
    "policies envloop dagger",
    "export remote runs",
    "evaluation datasets",
    "training robustness serving",
    "sweeps comparison benchmarks shipping cli __main__",
]
"""A name imports only from the rows above it, and from the names to its left."""
TASK_LAYERS = 3
ABOVE_THE_TASK = ("benchmarks", "open_loop")
"""The parts of a task that may import any row."""
MAX_LOOSE_FILES = 16

SHOWN_PATHS = """
config:Config config:AbsolutePath files:asset_path latency:Latency devices:torch_threads
physics:Physics mujoco_task:MujocoSettings ranks:in_step jit:kernel training:Trainer
training:TrainerSettings training:Training envloop:EnvLoop dagger:collect dagger:Dataset
datasets:Dataset datasets:Frames datasets:collect camera.rig:Rig lerobot shipping:ship
batched:BatchedEnv batched:EnvSettings batched:Transition batched:Case policies.model:Model
policies.stateful:SteppedModel policies.staged:StagedModel policies.base:ChunkedPolicy
policies.joining policies.decoder policies.speculation policies.attention:WindowAttention
policies.experts:Experts trainers.worlds:Worlds trainers.shards:set_gradients
envs.arm.language:encode envs.arm.language:decode envs.arm.language:VOCABULARY
envs.driving.metrics:open_loop_metrics envs.driving.metrics:ade envs.driving.metrics:l2
envs.driving.metrics:rater_feedback_score envs.driving.open_loop:evaluate_open_loop
envs.humanoid.motions.live:LiveRetargeter
"""
"""What the manual of version 0.1.0 shows under `simgym.`, so that users' programs import it."""


def read_imports(root):
    """Map each module of a checkout to those that it imports, in functions and for types too.

    A module is the tuple of its path's parts, which ends in "__init__" for a package's own file.
    The lazy names of `simgym` are a facade: to use one is to import the module behind it.
    """
    paths = {
        ("simgym", *path.relative_to(root).with_suffix("").parts[top == "simgym" :]): path
        for top in ("simgym", "envs", "trainers")
        for path in (root / top).rglob("*.py")
    }
    modules = {".".join(module).removesuffix(".__init__"): module for module in paths}
    modules |= {f"simgym.{name}": modules.get(home) for name, home in simgym._LAZY.items()}
    graph = {}
    for module, path in paths.items():
        nodes = ast.parse(path.read_text("utf-8")).body
        if module == ("simgym", "__init__"):
            nodes = [node for node in nodes if not isinstance(node, ast.If)]
        found = set()
        for name in (n for node in nodes for n in imported_names(node, ".".join(module[:-1]))):
            assert not name.startswith(("envs.", "trainers.")), f"{path} imports {name}"
            found.add(modules.get(name) or modules.get(name.rpartition(".")[0]))
        graph[module] = found - {None, module}
    return graph


def imported_names(tree, package):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{parent}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "simgym":
            yield f"simgym.{node.attr}"


def circles(graph):
    """Return a circle for each folder that has one among its files and its subfolders."""
    folders = defaultdict(lambda: defaultdict(set))
    for module, imports in graph.items():
        for other in imports:
            depth = next(at for at, part in enumerate(module) if part != other[at])
            folders[".".join(module[:depth])][module[depth]].add(other[depth])
    found = {}
    for folder, members in folders.items():
        try:
            TopologicalSorter(members).prepare()
        except CycleError as error:
            found[folder] = error.args[1][::-1]
    return found


def upward_imports(graph, layers=LAYERS):
    order = [*" ".join(layers).split(), "trainers"]
    order.insert(order.index("registry") + 1, "__init__")
    for_tasks = [*" ".join(layers[:TASK_LAYERS]).split(), "__init__"]

    def is_allowed(module, other):
        if other[1] == "envs":
            is_above = other[3:4] and other[3] in ABOVE_THE_TASK and module[3:4] != other[3:4]
            return module[:3] == other[:3] and (not is_above or module[3] in ABOVE_THE_TASK)
        if module[1] == "envs":
            return other[1] in (order[:-1] if module[3] in ABOVE_THE_TASK else for_tasks)
        return order.index(other[1]) <= order.index(module[1])

    pairs = ((module, other) for module, imports in graph.items() for other in imports)
    return sorted((".".join(a[1:]), ".".join(b[1:])) for a, b in pairs if not is_allowed(a, b))


@pytest.fixture(scope="module")
def graph():
    return read_imports(ROOT)


def test_no_files_or_folders_import_each_other(graph):
    assert circles(graph) == {}


def test_no_import_goes_up_the_layers(graph):
    assert upward_imports(graph) == []


def test_every_name_in_the_core_has_a_layer(graph):
    names = {module[1] for module in graph} - {"__init__", "envs", "trainers"}
    assert names == set(" ".join(LAYERS).split())


def test_the_core_has_few_loose_files():
    assert 0 < len(list((ROOT / "simgym").glob("*.py"))) <= MAX_LOOSE_FILES


def made_up(root, sources):
    for name, source in sources.items():
        (path := root / f"{name}.py").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)
    return read_imports(root)


def test_a_circle_is_found_wherever_it_hides(tmp_path):
    sources = {
        "simgym/runs/a": "def late():\n    from simgym.runs.b import name",
        "simgym/runs/b": "if TYPE_CHECKING:\n    from . import a",
        # No file here reaches itself, but the two folders need each other.
        "envs/car/sim/step": "from ..model.body import mass",
        "envs/car/sim/state": "",
        "envs/car/model/body": "",
        "envs/car/model/tyres": "import simgym.envs.car.sim.state",
        "trainers/one/__init__": "from .loop import Loop",
        "trainers/one/loop": "from simgym.trainers.one import Settings",
        "trainers/two/loop": "from simgym.runs import a",
    }
    assert {folder: set(c) for folder, c in circles(made_up(tmp_path, sources)).items()} == {
        "simgym.runs": {"a", "b"},
        "simgym.envs.car": {"sim", "model"},
        "simgym.trainers.one": {"__init__", "loop"},
    }


def test_an_import_that_goes_up_is_found(tmp_path):
    sources = {
        "simgym/__init__": "if TYPE_CHECKING:\n    from simgym.runs.loading import load_policy",
        "simgym/files": "import simgym.config",
        "simgym/config": "import simgym\nsimgym.load_policy",
        "simgym/runs/loading": "import simgym.files, simgym.trainers.loop, simgym.envs.car.env",
        "envs/car/env": "import simgym.files, simgym.runs.loading, simgym.envs.car.open_loop",
        "envs/car/open_loop": "import simgym.runs.loading, simgym.trainers.loop",
        "envs/bus/env": "import simgym.envs.car.env",
        "trainers/loop": "import simgym.runs.loading, simgym.envs.bus.env",
    }
    assert upward_imports(made_up(tmp_path, sources)) == [
        ("config", "__init__"),
        ("config", "runs.loading"),
        ("envs.bus.env", "envs.car.env"),
        ("envs.car.env", "envs.car.open_loop"),
        ("envs.car.env", "runs.loading"),
        ("envs.car.open_loop", "trainers.loop"),
        ("files", "config"),
        ("runs.loading", "envs.car.env"),
        ("runs.loading", "trainers.loop"),
        ("trainers.loop", "envs.bus.env"),
    ]


def test_every_path_that_the_manual_has_shown_still_imports():
    for path in SHOWN_PATHS.split():
        assert find(f"simgym.{path}")
    for package in (simgym, importlib.import_module("simgym.camera")):
        assert all(getattr(package, name) for name in package.__all__)


def test_every_dotted_path_in_the_manual_resolves():
    pages = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
    text = "\n".join(page.read_text("utf-8") for page in pages)
    paths = set(re.findall(r"(?<![\w/.-])simgym(?:\.\w+)+", text)) - {"simgym.json"}
    assert "simgym.load_policy" in paths
    for path in sorted(paths):
        find(path)
