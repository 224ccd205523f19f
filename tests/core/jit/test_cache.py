import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from simgym.jit import simd, spatial
from simgym.utils.sources import _hash_sources, hash_sources

KERNEL = """
from simgym.jit import kernel
{}

@kernel
def read():
    return VALUE
"""
SCRIPT = """
import json
from simgym.jit import kernel
from mine.sim import child, sibling, transitive, untouched

@kernel
def early():
    return 0

from beside import VALUE

@kernel
def read():
    return VALUE

kernels = [child.read, sibling.read, transitive.read, read, untouched.read]
print(json.dumps([[one() for one in kernels], [bool(one.stats.cache_hits) for one in kernels]]))
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.slow
def test_a_new_process_recompiles_exactly_the_kernels_whose_constants_changed():
    """The package is installed, as from a wheel, and the last edit is to a script's own import."""
    package = "site-packages/mine"
    constants = [f"{package}/{name}.py" for name in ("sim/parts/sizes", "model/rates", "far")]
    constants += ["beside.py", f"{package}/unrelated.py"]
    write(
        {
            f"{package}/__init__.py": "from . import unrelated",
            f"{package}/sim/child.py": KERNEL.format("from .parts.sizes import VALUE"),
            f"{package}/sim/sibling.py": KERNEL.format("from ..model.rates import VALUE"),
            f"{package}/sim/transitive.py": KERNEL.format("from mine.near import VALUE"),
            f"{package}/sim/untouched.py": KERNEL.format("VALUE = 7"),
            f"{package}/near.py": "import mine.far as far\nVALUE = 10 * far.VALUE",
            "script.py": SCRIPT,
        }
    )
    environ = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    environ["PYTHONPATH"] = os.pathsep.join(["site-packages", os.environ["PYTHONPATH"]])

    def run(value):
        write(dict.fromkeys(constants, f"VALUE = {value}"))
        return json.loads(subprocess.check_output([sys.executable, "-B", "script.py"], env=environ))

    assert run(1) == [[1, 1, 10, 1, 7], [False] * 5]
    assert run(2) == [[2, 2, 20, 2, 7], [False] * 4 + [True]]


def test_the_vector_kernels_depend_on_the_simd_types_that_they_are_compiled_for(monkeypatch):
    before = hash_sources(spatial.__name__)
    write({"edited.py": Path(simd.__file__).read_text() + "WIDTH = 8"})
    monkeypatch.setattr(simd, "__file__", str(Path("edited.py").absolute()))
    _hash_sources.cache_clear()
    assert hash_sources(spatial.__name__) != before
    _hash_sources.cache_clear()


@pytest.mark.parametrize(
    ("source", "edited", "counts"),
    [
        ("import lib.part", "lib/__init__.py", True),
        ("from lib import part", "lib/part.py", True),
        ("import space, other", "other.py", True),
        ("try:\n from . import other\nexcept ImportError:\n import other", "other.py", True),
        ("if TYPE_CHECKING:\n pass\nelse:\n import other", "other.py", True),
        ("def early():\n pass\nimport other", "other.py", True),
        ("import other\nTEXT = '''\ndef in_a_string():'''", "other.py", True),
        ("if TYPE_CHECKING:\n import other", "other.py", False),
        ("def later():\n import other", "other.py", False),
        ("import lib.part", "other.py", False),
        ("import library", "site-packages/library.py", False),
    ],
)
def test_the_hash_follows_what_a_module_imports_when_it_loads(source, edited, counts):
    names = ["lib/__init__.py", "lib/part.py", "space/part.py", "other.py"]
    files = dict.fromkeys([*names, "site-packages/library.py"], "")
    files["top.py"] = f"from typing import TYPE_CHECKING\n{source}"

    def hash_in(folder, changes):
        write({f"{folder}/{name}": text for name, text in (files | changes).items()})
        before = set(sys.modules)
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(Path(folder).absolute())
            patch.syspath_prepend(Path(folder, "site-packages").absolute())
            importlib.import_module("other")
            importlib.import_module("top")
        found = hash_sources("top")
        for name in sys.modules.keys() - before:
            del sys.modules[name]
        _hash_sources.cache_clear()
        return found

    assert (hash_in("before", {}) != hash_in("after", {edited: "VALUE = 1"})) == counts
