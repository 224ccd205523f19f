"""Hashes of source code, for caches whose content depends on that code."""

import ast
import hashlib
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

_LIBRARY_FOLDER = re.compile("(site|dist)-packages")
_MAY_IMPORT = re.compile(rb"\n(import|from|if|try|with)\b")
_DEFINITION = re.compile(rb"\n(@|def |class )")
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
    digests, names = {}, [module]
    for name in names:
        if file := _source_file(name, packages):
            digests[name], imported = _read(file, sys.modules[name].__package__)
            found = {first if first in sys.modules else other for first, other in imported}
            names += found.difference(names)
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()


def _source_file(module: str, packages: set[str]) -> str | None:
    package = module.partition(".")[0]
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    is_library = package in sys.stdlib_module_names or _LIBRARY_FOLDER.search(file)
    is_followed = package in packages or not is_library
    return file if is_followed and file.endswith(".py") and Path(file).is_file() else None


@cache
def _read(file: str, package: str | None) -> tuple[str, list[tuple[str, str]]]:
    """Return a file's digest, and two candidates for each name that it imports: the name as a
    submodule, and the module that it is imported from."""
    source, imported = Path(file).read_bytes(), []
    for node in _run_on_import(_parse_imports(source).body):
        if isinstance(node, ast.Import):
            for alias in node.names:  # `import a.b` also gives access to all of `a`
                bound = alias.name if alias.asname else alias.name.partition(".")[0]
                imported += [(alias.name, bound), (bound, bound)]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a script may try a relative import, and catch its failure
                parent = resolve_name("." * node.level + (node.module or ""), package)
                imported += [(f"{parent}.{alias.name}", parent) for alias in node.names]
    return hashlib.sha256(source).hexdigest(), imported


def _parse_imports(source: bytes) -> ast.Module:
    """Parse no further than the last import. Whole files would add a tenth to a task's start-up."""
    last = max((found.start() for found in _MAY_IMPORT.finditer(source)), default=0)
    end = _DEFINITION.search(source, last)
    try:
        return ast.parse(source[: end.start()] if end else source)
    except SyntaxError:  # the cut lies within a string
        return ast.parse(source)


def _run_on_import(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        if isinstance(node, ast.If) and ast.unparse(node.test) in _FOR_TYPES:
            yield from _run_on_import(node.orelse)
        elif isinstance(node, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            yield from _run_on_import(ast.iter_child_nodes(node))
