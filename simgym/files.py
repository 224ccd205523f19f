"""Reading users' text files, and writing files so that a crash leaves no half of one."""

import json
import math
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from simgym.errors import UserError
from simgym.utils.yaml_text import parse_yaml

LOCK = ".lock"
PARTIAL = ".partial-"
"""Begins the name of a file that is still being written."""
MAX_YAML_BYTES = 2**18


class Made(NamedTuple):
    """A file that simgym derives from the user's, and that so far lies nowhere."""

    name: str
    data: bytes


def cache_folder() -> Path:
    """Return the folder for results that can be recomputed. `SIMGYM_CACHE` moves it."""
    return Path(os.environ.get("SIMGYM_CACHE") or platformdirs.user_cache_dir("simgym"))


def asset_path(*parts: str) -> Path:
    """Return the path of a file that ships in `assets/`."""
    return package_path("assets", *parts)


def package_path(folder: str, *parts: str) -> Path:
    """Return a path under a folder such as `envs/`, which in a checkout lies beside the package."""
    core = Path(__file__).parent
    return (core if (core / folder).is_dir() else core.parent).joinpath(folder, *parts)


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """Read a user's file, which must not be empty or larger than `max_bytes`."""
    if "\0" in str(path):
        raise UserError(f"{str(path)!r} is not the name of a file.")
    if not (data := _read(path, max_bytes)):
        raise UserError(f"{path}: the file is empty. Export or copy it again.")
    return data


def require_no_pointer(path: Path) -> None:
    """Check that a large file, which a library will read, opens and is no Git LFS pointer."""
    _read(path, math.inf, 64)


def _read(path: Path, max_bytes: float, size: int = -1) -> bytes:
    try:
        if path.stat().st_size > max_bytes:
            raise UserError(f"{path}: the file is over the limit of {max_bytes / 2**20:g} MiB.")
        with path.open("rb") as file:
            data = file.read(size)
    except OSError as error:
        raise UserError(f"{path}: cannot read the file ({error.strerror}).") from None
    if data.startswith(b"version https://git-lfs"):
        raise UserError(f"{path}: this is a Git LFS pointer, not the data. Run `git lfs pull`.")
    return data


def decode(data: bytes) -> str:
    """Decode UTF-8, UTF-16 with its byte-order mark, or else Windows-1252.

    Latin-1 stands in where Windows-1252 has gaps, so no byte is lost. The NUL and Ctrl-Z with which
    some exporters pad the end of a file are dropped.
    """
    from bs4 import UnicodeDammit  # it would slow `import simgym` down

    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup
    return (text or "").rstrip("\0\x1a")


def read_json(path: Path, max_bytes: int) -> Any:
    """Read a user's JSON file of at most `max_bytes`."""
    try:
        return json.loads(decode(read_bytes(path, max_bytes)))
    except UserError:
        raise
    except RecursionError:
        raise UserError(f"{path}: not valid JSON: it is nested too deeply.") from None
    except ValueError as error:
        raise UserError(
            f"{path}: not valid JSON: {error!s:.120}. If it is cut short, copy it again."
        ) from None


def read_yaml(path: Path) -> dict[str, Any]:
    """Read the mapping in a user's YAML file."""
    text = decode(read_bytes(path, MAX_YAML_BYTES))
    # Text pasted from a browser has no-break spaces where YAML needs plain ones.
    text = re.sub(r"(?m)(?:^|(?<=:))[ \xa0]+", lambda spaces: " " * len(spaces[0]), text)
    content = parse_yaml(text, str(path))
    if not isinstance(content, dict):
        raise UserError(f"{path}: expected a YAML file of `key: value` lines.")
    return content


def numbered_paths(stem: Path, suffix: str = "") -> Iterator[Path]:
    """Yield `stem`, `stem-2`, `stem-3` and so on, each with `suffix`."""
    for number in count(1):
        yield stem.with_name(stem.name + (f"-{number}" if number > 1 else "") + suffix)


def require_empty(folder: Path, remedy: str) -> None:
    """Refuse to write into a folder that holds anything but what a killed process leaves."""
    if folder.exists() and (not folder.is_dir() or not all(map(_is_leftover, folder.iterdir()))):
        raise UserError(f"{folder} already exists. {remedy}")
    check_writable(folder / "file")


def _is_leftover(path: Path) -> bool:
    if path.name == LOCK or path.name.startswith(PARTIAL):
        return True
    inside = list(path.iterdir()) if path.is_dir() and not path.is_symlink() else []
    return bool(inside) and all(map(_is_leftover, inside))


def is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe or a device, in which writing can destroy nothing."""
    return path.exists() and not (path.is_file() or path.is_dir())


def check_writable(path: Path | None, overwrite: bool = False) -> None:
    """Fail before the work, and not after it, if its result could not be written to `path`, or
    would replace a file unasked."""
    if path is None or is_stream(path):
        return
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not overwrite:
        raise UserError(f"{path} exists. Choose another name, or pass --overwrite.")
    if path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise UserError(f"{path} is read-only. Choose another name, or make it writable.")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UserError(f"Cannot write {path}: {folder} is not a writable folder.")


@contextmanager
def locked(folder: Path, work: str, patience: float = 0) -> Iterator[None]:
    """Keep other processes out, after waiting up to `patience` seconds for one that is in. The
    system lets go of the lock however this one ends."""
    from filelock import FileLock, Timeout  # it would slow `import simgym` down

    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK).acquire(timeout=patience)
    except Timeout:
        raise UserError(
            f"{folder} is in use: another process is {work} in it. Stop that one, or choose "
            "another --out."
        ) from None
    with held:
        yield


@contextmanager
def atomic(path: Path, staging: Path | None = None, overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary path, and rename the file or folder made there to `path` on success.

    It lies beside `path`, or in the folder `staging`. A link stays, and its target is written. A
    pipe or a device gets the finished file's bytes. For a path that the user chose, `overwrite` is
    the command's `--overwrite`, so that a file which appeared during the work stays too.
    """
    stream = is_stream(path)
    target = Path(tempfile.gettempdir(), path.name) if stream else path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = (staging or target.parent) / f"{PARTIAL}{uuid.uuid4().hex[:8]}{path.suffix}"
    try:
        yield temporary
        if stream:
            with temporary.open("rb") as source, path.open("ab") as sink:
                shutil.copyfileobj(source, sink)
            return
        # Some file systems report a full disk only now, and a power cut must not find the new name
        # on a file whose content was never stored.
        for written in temporary.rglob("*") if temporary.is_dir() else [temporary]:
            if written.is_file():
                with written.open("r+b") as file:
                    os.fsync(file.fileno())
        if target.is_file():
            check_writable(path, overwrite)
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        if temporary.is_dir():
            shutil.rmtree(temporary)
        else:
            temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str | Iterable[str], overwrite: bool = True) -> None:
    """Write a text, or its pieces, as UTF-8 with LF line ends on any system, atomically."""
    with (
        atomic(path, overwrite=overwrite) as new,
        new.open("w", encoding="utf-8", newline="\n") as file,
    ):
        file.writelines([text] if isinstance(text, str) else text)


def write_json(path: Path, content: Any, overwrite: bool = True) -> None:
    """Write JSON piece by piece, since the whole text of a large report would take much memory."""
    write_text(path, chain(json.JSONEncoder(indent=2).iterencode(content), "\n"), overwrite)
