"""From sources to the robot's clips, on several threads and through the cache."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from simgym.errors import UserError
from simgym.files import read_bytes
from simgym.output.progress import track
from simgym.utils.sources import hash_sources
from simgym.utils.threads import available_threads, map_ahead

from ..model.robot import Robot
from ..model.scene import read_scene
from .cache import Cache, Loaded
from .clip import Clip
from .feasibility import find_problems
from .formats import Found, max_bytes, read_motions
from .generated import generate
from .hints import Hints
from .listing import Source
from .retarget import make_clip

T = TypeVar("T")

_MOST_THREADS = 16
"""Only one at a time runs the Python between the kernels, so more would only take memory."""
_BYTES_AT_ONCE = 2**26
"""The size of the files that are in work together. Each takes several times its own in memory."""


class Loader:
    """Makes clips for one robot under one set of hints. Threads may share it."""

    def __init__(self, robot: Robot, hints: Hints) -> None:
        self.robot, self.hints = robot, hints
        self.scene = read_scene(hints.scene) if hints.scene else None
        self._cache = Cache(hash_sources(__name__), robot, hints)

    def load(self, source: Source) -> list[Clip | UserError]:
        """Return a source's clips, with an error in the place of each that cannot be used, or of
        them all."""
        place = source.place
        try:
            key = self._cache.key(source)
            loaded = self._cache.recall(key) or self._make(source)
        except UserError as error:
            return [UserError(str(error))]  # its traceback would keep the file's content in memory
        except MemoryError:
            raise
        except Exception as error:
            if source.folder is None:
                raise
            # One file that nobody foresaw must not end the loading of thousands.
            return [UserError(f"{place}: simgym failed on this file ({error!r:.200}).")]
        self._cache.remember(key, loaded)
        return [UserError(f"{place}, {one}") if isinstance(one, str) else one for one in loaded]

    def _make(self, source: Source) -> Loaded:
        if isinstance(place := source.place, str):
            return [make_clip(generate(place, self.robot), self.robot, place, place, self.hints)]
        data = read_bytes(place, max_bytes(place))
        if not (loaded := self._cache.read(entry := self._cache.entry(data))):
            # The cache is by content, so the clips in it have only what follows the file's name.
            motions = [
                found._replace(name=found.name.removeprefix(place.stem))
                for found in read_motions(data, place, self.robot, self.hints)
            ]
            del data
            if len(motions) == 1:
                loaded = [self._clip(motions[0], str(place))]
            else:
                loaded = list(map(self._one_of_several, motions))
            self._cache.write(entry, loaded)
        return [
            one if isinstance(one, str) else replace(one, name=source.name + one.name)
            for one in loaded
        ]

    def _one_of_several(self, found: Found) -> Clip | str:
        try:
            return self._clip(found, f"clip {found.name.removeprefix('-')}")
        except UserError as error:
            return str(error)

    def _clip(self, found: Found, source: str) -> Clip:
        clip = make_clip(found.motion, self.robot, found.name, source, self.hints)
        # Those that a stored clip brings along were for another scene, cut or version.
        warnings = find_problems(clip.qpos, self.robot, self.scene)
        return replace(clip, warnings=warnings, notes=found.notes + clip.notes)


def work_through(
    sources: Sequence[Source], work: Callable[[Source], T], threads: int | None, description: str
) -> Generator[tuple[Source, T]]:
    """Yield each source with what `work` returns for it, in order and under a progress bar. Close
    the generator to drop the work that has not begun."""
    threads = min(threads or available_threads(), _MOST_THREADS)
    with closing(map_ahead(work, sources, threads, _size, _BYTES_AT_ONCE)) as results:
        yield from zip(track(sources, description), results, strict=True)


def _size(source: Source) -> int:
    place = source.place
    return place.stat().st_size if isinstance(place, Path) and place.exists() else 0
