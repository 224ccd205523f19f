"""The decorator that turns a function into a compiled kernel."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    # Every fast-math flag but those that assume finite values: NaN must be passed on, not hidden.
    "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"},
    "forceinline": True,
    "no_cfunc_wrapper": True,
    # No reference counts, which would cost an atomic operation for every row that is sliced.
    "_nrt": False,
}


def kernel(function: F) -> F:
    """Compile with numba on first use, cache the result on disk, and run without the GIL.

    A kernel cannot allocate or return arrays: its caller passes in the ones to fill.
    """
    # Numba refreshes a cache when the kernel's own file changes, but not when a kernel that it
    # calls does. The cache is filed by qualified name, so the sources' hash goes in there.
    folder = Path(inspect.getfile(function)).parent
    function.__qualname__ += f"_{_hash_kernel_sources(folder)}"
    return cast(F, numba.njit(**_OPTIONS)(function))


def inlined(function: F) -> F:
    """For a part of a kernel that returns a tuple with records in it, which numba can only paste
    into its caller."""
    return cast(F, numba.njit(**_OPTIONS, inline="always")(function))


@cache
def _hash_kernel_sources(folder: Path) -> str:
    """A hash of the core's files with kernels, and of the files of `folder` and its parent."""
    core = Path(__file__).parent
    sources = [path.read_bytes() for path in sorted(core.glob("*.py"))]
    sources = [source for source in sources if b"\n@kernel" in source]
    for place in (folder, folder.parent):
        if place != core and (place / "__init__.py").exists():
            sources += [path.read_bytes() for path in sorted(place.glob("*.py"))]
    return hashlib.sha256(b"".join(sources)).hexdigest()[:8]
