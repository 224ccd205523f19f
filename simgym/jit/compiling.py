"""The decorator that turns a function into a compiled kernel."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from simgym.utils.sources import hash_sources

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


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once. Numba sends no event for a kernel that the cache holds."""

    def __init__(self) -> None:
        self.kernels: set[object] = set()
        self.given = False

    def on_start(self, compiling: Any) -> None:
        if not self.given and compiling.data["dispatcher"] in self.kernels:
            self.given = True
            print(
                "simgym is compiling kernels for this machine, which can take a minute or two. "
                "They are cached for later runs.",
                file=sys.stderr,
            )

    def on_end(self, compiling: Any) -> None:
        """Another usually follows at once, so there is nothing to say."""


event.register("numba:compile", _notice := _Notice())


def kernel(function: F) -> F:
    """Compile with numba on first use, cache the result on disk, and run without the GIL.

    A kernel cannot allocate or return arrays: its caller passes in the ones to fill.
    """
    return _compiled(function)


def inlined(function: F) -> F:
    """Compile a part of a kernel that returns a tuple with records in it, which numba can only
    inline into its caller."""
    return _compiled(function, inline="always")


def called(function: F) -> F:
    """Compile a long part of a kernel once, and not again inside each kernel that uses it."""
    return _compiled(function, forceinline=False)


def _compiled(function: F, **more: Any) -> F:
    # Numba refreshes its cache when the kernel's own file changes, but not when an imported kernel
    # or constant does. It files the cache by qualified name, so the sources' hash goes in there.
    function.__qualname__ += f"_{hash_sources(function.__module__)[:8]}"
    try:
        dispatcher = numba.njit(**_OPTIONS | more)(function)
    except RuntimeError:  # no folder can be written to, so there is no cache
        dispatcher = numba.njit(**_OPTIONS | more | {"cache": False})(function)
    _notice.kernels.add(dispatcher)
    return cast(F, dispatcher)
