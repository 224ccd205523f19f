"""Finding and reading users' recordings."""

import hashlib
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from shapely.errors import ShapelyError

from simgym.batched.cases import leave_out
from simgym.errors import SimgymWarning, UserError
from simgym.files import numbered_paths
from simgym.output.progress import track

from .argoverse import MAP_PREFIX, map_beside, read_argoverse
from .commonroad import read_commonroad
from .gpudrive import read_gpudrive
from .packing import Packed
from .recording import Recording, UnusableError

MAX_FILES = 2000
_READERS: dict[str, Callable[[Path], Recording]] = {
    ".xml": read_commonroad,
    ".json": read_gpudrive,
    ".parquet": read_argoverse,
}
_FORMATS = "CommonRoad .xml, GPUDrive .json or an Argoverse 2 scenario's .parquet"


class Recorded(NamedTuple):
    packed: Packed
    content: str
    """A hash of its files."""


def read_recording(path: Path) -> Packed:
    return _read_once(path).packed


def _read_once(path: Path) -> Recorded:
    """A process reads a file once, for as long as it does not change."""
    if path.suffix.lower() not in _READERS:
        raise UserError(f"{path}: this is not a recording. Give {_FORMATS}.")
    if path.name.startswith(MAP_PREFIX):
        raise UserError(f"{path}: this is an Argoverse 2 map with no tracks. Give its folder.")
    stats = [file.stat() for file in _parts_of(path) if file.exists()]
    return _read(path.absolute(), tuple((stat.st_mtime_ns, stat.st_size) for stat in stats))


def _parts_of(path: Path) -> list[Path]:
    return [path, map_beside(path)] if path.suffix.lower() == ".parquet" else [path]


@lru_cache(MAX_FILES)
def _read(path: Path, _version: object) -> Recorded:
    packed = _pack(path)
    content = b"".join(file.read_bytes() for file in _parts_of(path))
    return Recorded(packed, hashlib.sha256(content).hexdigest())


def _pack(path: Path) -> Packed:
    try:
        recording = _READERS[path.suffix.lower()](path)
    except UserError:
        raise
    except UnusableError as error:
        raise UserError(f"{path}: {error}.") from None
    except KeyError as error:
        raise UserError(f"{path}: the entry {error!s:.60} is missing.") from None
    except (
        AttributeError,
        IndexError,
        OverflowError,
        ShapelyError,
        TypeError,
        ValueError,
    ) as error:
        raise UserError(
            f"{path}: a value is not what the format has there ({error!s:.120})."
        ) from None
    try:
        return Packed(recording)
    except UnusableError as error:
        raise UserError(f"{path}: {error}.") from None


def _files_in(folder: Path) -> list[Path]:
    files = []
    for path in folder.rglob("*"):
        hidden = any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        wanted = path.suffix.lower() in _READERS and not path.name.startswith(MAP_PREFIX)
        if wanted and not hidden and path.is_file():
            files.append(path)
        if len(files) > MAX_FILES:
            raise UserError(f"{folder} holds over {MAX_FILES:,} recordings. Give a smaller folder.")
    if not files:
        raise UserError(f"{folder} holds no recordings. They are {_FORMATS}.")
    return sorted(files)


def read_recordings(paths: Sequence[Path], taken: Iterable[str] = ()) -> dict[str, Recorded]:
    """By their files' names, which are numbered where they repeat or are `taken`. A folder's
    unusable files are skipped with a warning, unless it has no others."""
    found: dict[Path, Recorded] = {}
    for path in paths:
        if not path.is_dir():
            found[path.absolute()] = _read_once(path)
            continue
        files, refusals = _files_in(path), []
        for file in track(files, "Reading recordings"):
            try:
                found[file.absolute()] = _read_once(file)
            except UserError as error:
                refusals.append(str(error))
                leave_out(file, str(error).removeprefix(f"{file.absolute()}: ").rstrip("."))
        if len(refusals) == len(files):
            raise UserError("\n".join(refusals[:10]))
        for refusal in refusals:
            warnings.warn(f"Skipped {refusal}", SimgymWarning, stacklevel=1)
    named: dict[str, Recorded] = {}
    for path, recorded in found.items():
        names = (str(name) for name in numbered_paths(Path(path.stem)))
        named[next(name for name in names if name not in named and name not in taken)] = recorded
    return named
