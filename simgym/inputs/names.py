"""Built-in names that a file or a folder in the working folder has too."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidationInfo

from simgym.config import Absolute
from simgym.errors import UserError, unknown
from simgym.inputs.trust import is_stored
from simgym.registry import shipped_policies

BUILTIN = "builtin:"
"""Before a name, it says that the built-in one is meant."""
BASELINES = ("expert", "random", "constant-velocity", "route-follower")
PolicyPath = Annotated[str, Absolute(shipped_policies)]
"""A setting that names a shipped policy, or the folder or file of a trained one."""

_typed: ContextVar[Collection[str] | None] = ContextVar("typed", default=None)


def is_typed(key: str) -> bool:
    """Return whether the user gave the env setting `key` just now. See `only_typed`."""
    return (typed := _typed.get()) is None or key in typed


def one_meaning(
    name: str,
    kind: str,
    builtins: Collection[str],
    is_rival: Callable[[Path], bool],
    key: str | None = None,
) -> str:
    """Return `name` without `BUILTIN`. It is refused if it is both one of `builtins` and a path
    that `is_rival`. `key` is the env setting that holds it."""
    if name.startswith(BUILTIN):
        if (name := name.removeprefix(BUILTIN)) not in builtins:
            raise unknown(f"built-in {kind}", name, builtins)
        return name
    if name in builtins and (key is None or is_typed(key)) and is_rival(Path(name)):
        raise UserError(
            f"{name!r} is both a built-in {kind} and {Path(name).absolute()}. Write ./{name} for "
            f"yours, or {BUILTIN}{name} for simgym's."
        )
    return name


@dataclass(frozen=True, kw_only=True)
class NameOrPath(Absolute):
    """Annotates an env setting that takes a built-in name or a path. A name that is both is
    refused, and `builtin:` or `./` says which is meant."""

    kind: str
    """What errors call it, such as "motion"."""
    is_rival: Callable[[Path], bool] = Path.is_file
    """Whether what lies at a path could have been meant."""
    if_exists: bool = True

    def locate(self, name: Any, info: ValidationInfo) -> Any:
        if isinstance(name, str):
            name = one_meaning(name, self.kind, self.builtins(), self.is_rival, info.field_name)
        return super().locate(name, info)


@contextmanager
def only_typed(keys: Collection[str]) -> Iterator[None]:
    """Take the env settings other than `keys` as settled. In those that simgym has stored or
    resolved, paths are absolute, and so a bare name is the built-in one."""
    token = _typed.set(keys)
    try:
        yield
    finally:
        _typed.reset(token)


def holds(*suffixes: str) -> Callable[[Path], bool]:
    """Return a test of whether a path is a file, or a folder with files of these `suffixes` that
    simgym did not write."""

    def is_rival(path: Path) -> bool:
        if not path.is_dir() or is_stored(path):
            return path.is_file()
        return any(file.suffix.lower() in suffixes for file in path.rglob("*"))

    return is_rival


def policy_name(source: str) -> str:
    """Return `source` without `BUILTIN`. Refuse a built-in name that a run folder has too."""

    def is_rival(path: Path) -> bool:
        return any(any(path.glob(mark)) for mark in ("policy.json", "checkpoints", "step-*"))

    return one_meaning(source, "policy", [*shipped_policies(), *BASELINES], is_rival)
