"""From sources to the robot's clips, through the cache."""

import time
from dataclasses import replace

from simgym.errors import UserError
from simgym.files import read_bytes
from simgym.utils.sources import hash_sources

from ...model.robot import Robot
from ...model.scene import read_scene
from ..clip import Clip
from ..formats import Found, max_bytes, read_motions
from ..generated import generate
from ..hints import Hints
from ..retargeting.retarget import make_clip
from .cache import Cache, Loaded
from .feasibility import find_problems
from .listing import Source


class Loader:
    """Makes clips for one robot under one set of hints."""

    def __init__(self, robot: Robot, hints: Hints) -> None:
        self.robot, self.hints = robot, hints
        self.scene = read_scene(hints.scene) if hints.scene else None
        self._cache = Cache(hash_sources(__name__), robot, hints)
        self.seconds_spent = 0.0
        """The time that has gone into files which the cache did not hold."""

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
            start = time.perf_counter()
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
            self.seconds_spent += time.perf_counter() - start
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
