"""Hashes of source code, for caches whose content depends on that code."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_FOR_TYPES = ("TYPE_CHECKING", "typing.TYPE_CHECKING")


def hash_sources(module: str) -> str:
    """Hash the file of a loaded module, and the files that it has imported so far, transitively.

    Python's own modules and installed libraries are left out, apart from simgym and the module's
    own package. So are imports inside functions, which cannot define a module's globals.
    """
    return _hash_sources(module, len(sys.modules))


@cache
def _hash_sources(module: str, loaded: int) -> str:
    """The count of `loaded` modules renews the result, since a script may import more later."""
    packages = {"simgym", module.partition(".")[0]}
    digests, waiting = {}, [module]
    while waiting:
        name = waiting.pop()
        if name not in digests and (path := _source_file(name, packages)):
            digests[name], imported = _read(path, sys.modules[name].__package__)
            waiting += [first if first in sys.modules else other for first, other in imported]
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()


def _source_file(module: str, packages: set[str]) -> Path | None:
    package = module.partition(".")[0]
    path = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    is_library = package in sys.stdlib_module_names or _LIBRARY_FOLDERS & set(path.parts)
    is_followed = package in packages or not is_library
    return path if is_followed and path.suffix == ".py" and path.is_file() else None


@cache
def _read(path: Path, package: str | None) -> tuple[str, list[tuple[str, str]]]:
    """Return a file's digest, and two candidates for each name that it imports: the name as a
    submodule, and the module that it is imported from."""
    source, imported = path.read_bytes(), []
    for node in _run_on_import(ast.parse(source).body):
        if isinstance(node, ast.Import):
            for alias in node.names:  # `import a.b` also gives access to all of `a`
                bound = alias.name if alias.asname else alias.name.partition(".")[0]
                imported += [(alias.name, bound), (bound, bound)]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a script may try a relative import, and catch its failure
                parent = resolve_name("." * node.level + (node.module or ""), package)
                imported += [(f"{parent}.{alias.name}", parent) for alias in node.names]
    return hashlib.sha256(source).hexdigest(), imported


def _run_on_import(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        if isinstance(node, ast.If) and ast.unparse(node.test) in _FOR_TYPES:
            yield from _run_on_import(node.orelse)
        elif isinstance(node, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            yield from _run_on_import(ast.iter_child_nodes(node))
