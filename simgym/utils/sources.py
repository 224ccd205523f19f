"""Hashes of source code, for caches whose content depends on that code."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path


@cache
def hash_sources(module: str) -> str:
    """Hash the file of a loaded module, and the files that it imports, transitively.

    Python's own modules and installed libraries are left out, apart from simgym and the module's
    own package. So are imports inside functions, which cannot define a module's globals.
    """
    packages = {"simgym", module.partition(".")[0]}
    digests, waiting = {}, [module]
    while waiting:
        name = waiting.pop()
        if name not in digests and (path := _source_file(name, packages)):
            digests[name], imported = _read(path, sys.modules[name].__package__)
            waiting += [first if first in sys.modules else other for first, other in imported]
    return hashlib.sha256(b"".join(sorted(digests.values()))).hexdigest()


def _source_file(module: str, packages: set[str]) -> Path | None:
    path, package = Path(getattr(sys.modules.get(module), "__file__", "")), module.split(".")[0]
    is_library = package in sys.stdlib_module_names or "site-packages" in path.parts
    is_followed = package in packages or not is_library
    return path if is_followed and path.suffix == ".py" and path.is_file() else None


@cache
def _read(path: Path, package: str | None) -> tuple[bytes, list[tuple[str, str]]]:
    """Return a file's digest, and two candidates for each name that it imports: the name as a
    submodule, and the module that it is imported from."""
    source, imported = path.read_bytes(), []
    for node in _run_on_import(ast.parse(source).body):
        if isinstance(node, ast.Import):
            imported += [(alias.name, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            imported += [(f"{parent}.{alias.name}", parent) for alias in node.names]
    return hashlib.sha256(source).digest(), imported


def _run_on_import(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        for_types = isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)
        if isinstance(node, ast.If | ast.Try | ast.ExceptHandler | ast.With) and not for_types:
            yield from _run_on_import(ast.iter_child_nodes(node))
