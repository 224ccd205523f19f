"""Finding and reading users' recordings."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from simgym.batched.cases import leave_out
from simgym.errors import UserError, warn
from simgym.files import numbered_paths
from simgym.inputs.hashes import files_in
from simgym.output.progress import track

from .formats import FORMATS, is_a_part, parts_of, read_file
from .packing import Packed
from .recording import SUFFIXES, UnusableError

MAX_FILES = 2000


def read_recording(path: Path) -> Packed:
    """Read and pack a file. A process does that once, for as long as the file does not change."""
    stats = [file.stat() for file in parts_of(path) if file.exists()]
    return _read(path.absolute(), tuple((stat.st_mtime_ns, stat.st_size) for stat in stats))


@lru_cache(MAX_FILES)
def _read(path: Path, _version: object) -> Packed:
    recording = read_file(path)
    content = b"".join(file.read_bytes() for file in parts_of(path))
    try:
        return Packed(recording, hashlib.sha256(content).hexdigest())
    except UnusableError as error:
        raise UserError(f"{path}: {error}.") from None


def usable_files(path: Path) -> list[Path]:
    """Return a recording, or those in a folder that can be used, each with any map beside it."""
    files = []
    for file in files_in(path, SUFFIXES):
        with suppress(UserError):
            if file != path:
                read_recording(file)  # The env then finds it in the cache.
            files += parts_of(file)
    return files


def _files_in(folder: Path) -> list[Path]:
    files = [file for file in files_in(folder, SUFFIXES) if not is_a_part(file)]
    if len(files) > MAX_FILES:
        raise UserError(f"{folder} holds over {MAX_FILES:,} recordings. Give a smaller folder.")
    if not files:
        raise UserError(f"{folder} holds no recordings. They are {FORMATS}.")
    return files


def read_recordings(paths: Sequence[Path], taken: Iterable[str] = ()) -> dict[str, Packed]:
    """Read files and folders, and return the recordings by their files' names.

    Those are numbered where they repeat or are `taken`. A folder's unusable files are skipped with
    a warning, unless it has no others.
    """
    found: dict[Path, Packed] = {}
    for path in paths:
        if not path.is_dir():
            found[path.absolute()] = read_recording(path)
            continue
        files, refusals = _files_in(path), []
        for file in track(files, "Reading recordings"):
            try:
                found[file.absolute()] = read_recording(file)
            except UserError as error:
                refusals.append(str(error))
                leave_out(file, str(error).removeprefix(f"{file.absolute()}: ").rstrip("."))
        if len(refusals) == len(files):
            raise UserError("\n".join(refusals[:10]))
        for refusal in refusals:
            warn(f"Skipped {refusal}")
    named: dict[str, Packed] = {}
    for path, packed in found.items():
        names = (str(name) for name in numbered_paths(Path(path.stem)))
        named[next(name for name in names if name not in named and name not in taken)] = packed
    return named
