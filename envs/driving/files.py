"""Finding users' recordings, and reading each when it is first needed."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from simgym.errors import UserError
from simgym.files import numbered_paths
from simgym.inputs.hashes import files_in
from simgym.output.progress import track
from simgym.utils.recent import Recent

from .model.layouts import Layout, Outline, Source, outline_of
from .recorded.formats import FORMATS, is_a_part, parts_of, read_file
from .recorded.packing import Packed
from .recorded.recording import SUFFIXES, Recording, UnusableError
from .towns.town import Town

MAX_FILES = 2000
_KINDS: dict[str, Callable[[Recording, str], Source]] = {
    "replay": Packed,
    "reactive": Packed,
    "generated": Town,
}
"""For each value of the setting `traffic`, what is made of a file's recording and its hash."""

_sources: Recent[Source] = Recent(768 * 2**20)
_episodes: Recent[Layout] = Recent(128 * 2**20)


class SceneFile(NamedTuple):
    """A file as it was when it was found. All envs of a process share what is read of it."""

    path: Path
    version: tuple[tuple[int, int], ...]
    """The time and the size of each of its parts."""
    kind: Callable[[Recording, str], Source]

    @classmethod
    def at(cls, path: Path, traffic: str) -> "SceneFile":
        stats = [file.stat() for file in parts_of(path) if file.exists()]
        version = tuple((stat.st_mtime_ns, stat.st_size) for stat in stats)
        return cls(path.absolute(), version, _KINDS[traffic])

    def outline(self) -> Outline:
        """Return what the file holds, or raise its refusal. It is read only the first time."""
        if isinstance(found := _outline_or_refusal(self), str):
            raise UserError(found)
        return found

    def layout(self, ego: str, reactive: bool) -> Layout:
        """Return what lays out its episodes with that ego, which is empty if it has none."""
        if not ego:
            return self.source().episode(ego, reactive)
        return _episodes.get((self, ego, reactive), lambda: self.source().episode(ego, reactive))

    def source(self) -> Source:
        return _sources.get(self, self._read)

    def _read(self) -> Source:
        recording = read_file(self.path)
        content = b"".join(file.read_bytes() for file in parts_of(self.path))
        try:
            return self.kind(recording, hashlib.sha256(content).hexdigest())
        except UnusableError as error:
            raise UserError(f"{self.path}: {error}.") from None


@lru_cache(16 * MAX_FILES)
def _outline_or_refusal(file: SceneFile) -> Outline | str:
    try:
        return outline_of(file.source())
    except UserError as error:
        return str(error)


def usable_files(path: Path, traffic: str) -> list[Path]:
    """Return a recording, or those in a folder that can be used, each with any map beside it."""
    files = []
    for file in track(files_in(path, SUFFIXES), "Reading recordings"):
        with suppress(UserError):
            if file != path:
                SceneFile.at(file, traffic).outline()
            files += parts_of(file)
    return files


def _files_in(folder: Path) -> list[Path]:
    files = [file for file in files_in(folder, SUFFIXES) if not is_a_part(file)]
    if len(files) > MAX_FILES:
        raise UserError(f"{folder} holds over {MAX_FILES:,} recordings. Give a smaller folder.")
    if not files:
        raise UserError(f"{folder} holds no recordings. They are {FORMATS}.")
    return files


def find_files(
    paths: Sequence[Path], traffic: str, taken: Iterable[str] = ()
) -> tuple[dict[str, SceneFile], list[list[str]]]:
    """Return the files of `paths` by their names, unread, and for each path its files' names.

    Names are numbered where they repeat or are `taken`.
    """
    found = [[f.absolute() for f in (_files_in(p) if p.is_dir() else [p])] for p in paths]
    names: dict[Path, str] = {}
    used = set(taken)
    for file in dict.fromkeys(file for files in found for file in files):
        numbered = (str(name) for name in numbered_paths(Path(file.stem)))
        names[file] = next(name for name in numbered if name not in used)
        used.add(names[file])
    files = {name: SceneFile.at(file, traffic) for file, name in names.items()}
    return files, [[names[file] for file in own] for own in found]
