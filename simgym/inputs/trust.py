"""Which code a stored file may name: a checkpoint, a run, an export or a dataset.

Untrusted, it reaches simgym's registry, registered Gymnasium ids, and the functions and classes
that the user's own modules define. From an installed package it reaches env ids, marked terms, and
subclasses of simgym's or Gymnasium's bases. Python's modules, and those that came with the file,
are never imported.
"""

import ast
import importlib.util
import inspect
import re
import site
import sys
import sysconfig
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym

from simgym.errors import UserError
from simgym.files import package_path, read_json
from simgym.inputs.versions import MAX_JSON_BYTES

Trust = bool | Collection[str]
"""True for any name, or else the names that the user has given too."""
Origin = Literal["python", "installed", "stored", "own"]

_granted: ContextVar[Trust] = ContextVar("granted", default=False)
_REFERENCE = re.compile(r"[^\s:]+:[^\s/]\S*")
TERM_MARK = "__simgym_term__"
"""The attribute that `simgym.term` gives a function."""
_NAMING_KEYS = ("id", "name", "task", "func")
"""Their values are imported however they are spelled."""
_BASES = {
    "gymnasium.core:Env",
    "gymnasium.vector.vector_env:VectorEnv",
    "simgym.disturbances.base:Disturbance",
    "simgym.policies.base:Policy",
    "simgym.training.trainer:Trainer",
}
"""By name, since to import them all would load torch."""
_MARKS = (
    "policy.safetensors",
    "checkpoints/step-*/policy.json",
    "checkpoints/best/step-*/policy.json",
    "meta/simgym.json",
    "meta/tasks.parquet",
)
_NO_PLUG_IN = (
    "which is not defined in your project, and is neither marked with @simgym.term nor a subclass "
    "of simgym's or Gymnasium's bases"
)


def require_trusted(content: Any, path: Path | str, trust: Trust = False) -> None:
    """Refuse `content` if any key or value in it names code that a stored file may not reach.

    Args:
        content: JSON values. An env's id belongs under the key "id".
        path: The file that holds them, or as text the address of the server that sent them.
    """
    grants = (trust, _granted.get())
    if any(grant is True for grant in grants):
        return
    for name in names_in(content):
        given = any(not isinstance(grant, bool) and name in grant for grant in grants)
        if not given and (reason := _objection(name, path if isinstance(path, Path) else None)):
            raise UserError(
                f"{path} would run {name!r:.200}, {reason}. If you trust where it came from, pass "
                "--trust, or trust=True in Python."
            )


@contextmanager
def trusting(trust: Trust) -> Iterator[None]:
    """Extend `trust` to the files that a trainer opens by itself, such as its teacher."""
    token = _granted.set(True if _granted.get() is True else trust)
    try:
        yield
    finally:
        _granted.reset(token)


def with_typed(trust: Trust, content: Any) -> Trust:
    """Extend `trust` to the names in `content`, which the user has typed."""
    return True if trust is True else frozenset((*(trust or ()), *names_in(content)))


def names_in(content: Any, key: object = None) -> Iterator[str]:
    """Yield the keys and values, at any depth, of the form "module:attribute" or "module:id"."""
    if isinstance(content, Mapping):
        for name, value in content.items():
            yield from names_in(name)
            yield from names_in(value, name)
    elif isinstance(content, list | tuple):
        for value in content:
            yield from names_in(value)
    elif isinstance(content, str) and (
        _REFERENCE.fullmatch(content) or (key in _NAMING_KEYS and ":" in content)
    ):
        yield content


def is_stored(folder: Path) -> bool:
    """Return whether `folder` is a checkpoint, a run, a sweep or a dataset."""
    return any(any(folder.glob(mark)) for mark in _MARKS) or _is_sweep(folder)


def _is_sweep(folder: Path) -> bool:
    """A project may have a `sweep.json` of its own, for another tool."""
    try:
        content = read_json(folder / "sweep.json", MAX_JSON_BYTES)
    except UserError:
        return False
    return isinstance(content, dict) and content.keys() <= {"format_version", "runs", "inputs"}


def _objection(name: str, path: Path | None) -> str | None:
    """Say why a stored file may not name this. A package is imported, in order to find its modules,
    only once it has passed."""
    module, _, attribute = name.rpartition(":")
    parts, spec, origin = module.split("."), None, "own"
    for depth in range(1, len(parts) + 1):
        try:
            if depth > 1:
                importlib.import_module(".".join(parts[: depth - 1]))
            spec = _spec(".".join(parts[:depth]))
        except (ImportError, ValueError):
            spec = None
        if spec is None:
            return None  # it reaches nothing, and whatever needs it will say so
        origin = _origin(spec, path)
        if origin == "python":
            return "which is part of Python and no plug-in"
        if origin == "stored":
            return "which lies in a stored folder and is not your project's"
        if origin == "installed" and parts[-1] == "__main__":
            return "which is a program and no plug-in"
    if not all(part.isidentifier() for part in attribute.split(".")):
        return None  # an env's id
    if origin == "installed" and spec and _defines_function(spec, attribute):
        return _NO_PLUG_IN
    try:
        found: Any = importlib.import_module(module)
    except ImportError:
        return None
    if attribute in gym.registry and not hasattr(found, attribute):
        return None
    for part in attribute.split("."):
        found = getattr(found, part, None)
    return None if found is None or _is_plug_in(found, path) else _NO_PLUG_IN


def _is_plug_in(found: Any, path: Path | None) -> bool:
    if isinstance(found, type) and _BASES & {f"{c.__module__}:{c.__name__}" for c in found.__mro__}:
        return True
    if inspect.isfunction(found) and hasattr(found, TERM_MARK):
        return True
    # A module of the user's also holds whatever it has imported.
    home = getattr(found, "__module__", None)
    spec = _spec(home) if callable(found) and home in sys.modules else None
    return spec is not None and _origin(spec, path) == "own"


def _spec(module: str) -> ModuleSpec | None:
    if (loaded := sys.modules.get(module)) is None:
        return importlib.util.find_spec(module)
    if spec := getattr(loaded, "__spec__", None):
        return spec  # type: ignore[no-any-return]
    # A script or a notebook has none.
    return ModuleSpec(module, None, origin=getattr(loaded, "__file__", None))


def _origin(spec: ModuleSpec, path: Path | None) -> Origin:
    if spec.name.partition(".")[0] in sys.stdlib_module_names:
        return "python"
    names = spec.submodule_search_locations or filter(None, [spec.origin])
    origins = {_origin_of(Path(name).absolute(), spec.name.count("."), path) for name in names}
    worst_first: tuple[Origin, ...] = ("stored", "python", "installed")
    nowhere: Origin = "own" if origins or spec.name == "__main__" else "installed"
    return next((origin for origin in worst_first if origin in origins), nowhere)


def _origin_of(place: Path, depth: int, path: Path | None) -> Origin:
    """`place` is a module's file or a package's folder, `depth` packages below the top level."""
    packages = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("scripts")]
    ours = [Path(__file__).parents[1], *map(package_path, ("envs", "trainers", "assets"))]
    if any(_within(place, folder) for folder in (*map(Path, packages), *ours)):
        return "installed"
    if _within(place, Path(sysconfig.get_path("stdlib"))):
        return "python"
    *named, root = [place, *place.parents][: depth + 2]
    if any(map(is_stored, named)) or (path and _came_with(path, place, named)):
        return "stored"
    return "installed" if root.name == "site-packages" or any(root.glob("*.dist-info")) else "own"


def _came_with(path: Path, place: Path, named: list[Path]) -> bool:
    """`named` holds `place` and the packages above it."""
    if path.suffix.lower() in (".onnx", ".zip") and not is_stored(path.parent):
        # A lone file may lie in the project itself, but a package of its folder came with it.
        return path.parent.resolve() in [folder.resolve() for folder in named]
    return _within(place, _stored_folder(path.absolute().parent))


def _stored_folder(folder: Path) -> Path:
    """The outermost of the dataset, checkpoint, run and sweep that `folder` is part of."""
    folder = folder.resolve()
    if folder.name == "meta":
        return folder.parent
    for above in folder.parents[:2] if folder.name.startswith("step-") else ():
        run = above.parent
        if above.name == "checkpoints" and ((run / "config.yaml").exists() or run != Path.cwd()):
            folder = run
    if folder.name == "teacher" and (folder.parent / "checkpoints").is_dir():
        folder = folder.parent
    return next((above for above in folder.parents[:2] if _is_sweep(above)), folder)


def _within(place: Path, folder: Path) -> bool:
    """By its own path too, since a link in `folder` may lead out of it."""
    real = folder.resolve()
    return any(step.resolve().is_relative_to(real) for step in (place, *place.parents))


def _defines_function(spec: ModuleSpec, name: str) -> bool:
    """Whether the module's source shows, with no import, that `name` is a plain function.
    One with a decorator may be a marked term."""
    if not (spec.origin and spec.origin.endswith(".py") and Path(spec.origin).is_file()):
        return False
    body = ast.parse(Path(spec.origin).read_bytes()).body
    functions = (node for node in body if isinstance(node, ast.FunctionDef) and node.name == name)
    return any(not node.decorator_list for node in functions)
