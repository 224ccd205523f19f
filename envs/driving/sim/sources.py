"""From the setting `scenes` to laid-out scenes."""

import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from simgym.batched.cases import Case, leave_out
from simgym.errors import UserError, unknown, warn
from simgym.output.progress import track
from simgym.utils.arrays import Array

from ..generated import scenes as generated
from ..generated.names import GROUPS, NAMES, TOWNS
from ..model.layouts import Layout, with_room
from ..model.scene import SPARE_USERS, Capacity, Scene
from ..settings import DriveSettings
from .stepping import begin

if TYPE_CHECKING:
    from ..files import SceneFile

_FEW_FILES = 32
"""Up to this many are read at once, so that their faults show when the env is made."""


class Sources:
    """The families and files of an env. A file is read when it is first drawn.

    An episode's origin is three integers: its source, its recorded ego, and its seed.
    """

    def __init__(self, settings: DriveSettings) -> None:
        self._settings = settings
        families, paths = _families_and_paths(settings.scenes)
        files: dict[str, SceneFile] = {}
        groups: list[list[str]] = []
        if paths:  # The readers' libraries take a second to import.
            from ..files import find_files

            files, groups = find_files(paths, settings.traffic, families)
        self.names = np.array([*families, *files], object)
        self._indices = {name: index for index, name in enumerate(self.names)}
        self._files = dict(enumerate(files.values(), len(families)))
        self._groups = [[self._indices[name] for name in names] for names in groups]
        """The sources of each path that was given."""
        self._codes = np.array([_code_of(name) for name in families] + [-1] * len(files))
        self._unread, self._refusals = set(self._files), dict[int, str]()
        self.egos: list[list[str]] = [[] for _ in self.names]
        """For each source that has been read, the ids of the cars that may be driven."""
        self.ego_counts = np.zeros(len(self.names), int)
        self.shifts = np.zeros((len(self.names), 2))
        self.slots = 0
        """The most other road users that a file which has been read can bring."""
        self.grows = bool((self._codes < 0).any())
        """Whether an episode may need more room than `capacity`."""
        sizes = [[size for _, size in file.version] for file in files.values()]
        marks: list[Any] = [[] for _ in families] + [
            (settings.traffic, settings.ego, n) for n in sizes
        ]
        self.fingerprint = zlib.crc32(ascii((self.names.tolist(), marks)).encode())
        if len(files) <= _FEW_FILES:
            self._read(self._files)

    def capacity(self) -> Capacity:
        """Return the room that a scene has to begin with."""
        if (self._codes >= 0).any():
            return generated.capacity(self._settings.vehicles)
        return Capacity(users=1)

    def _read(self, sources: Iterable[int]) -> None:
        """Read those that are unread. One that cannot be used is skipped with a warning, unless
        the path that was given has no others."""
        skipped = []
        for source in track(sorted(self._unread.intersection(sources)), "Reading recordings"):
            try:
                outline = self._files[source].outline()
                egos = _chosen(
                    self.names[source], outline.egos, outline.own_ego, self._settings.ego
                )
            except UserError as error:
                self._refusals[source] = str(error)
                skipped.append(source)
                continue
            self._unread.remove(source)
            self.egos[source], self.ego_counts[source] = egos, len(egos)
            self.shifts[source] = outline.shift
            self.slots = max(self.slots, outline.slots + SPARE_USERS)
        for group in self._groups if skipped else ():
            if all(source in self._refusals for source in group):
                raise UserError("\n".join(self._refusals[source] for source in group[:10]))
        self._unread.difference_update(skipped)
        for source in skipped:
            warn(f"Skipped {self._refusals[source]}")

    def cases(self) -> list[Case]:
        """Return a case for each source that can be used. That reads every file."""
        self._read(self._files)
        for source, refusal in self._refusals.items():
            path = self._files[source].path
            leave_out(path, refusal.removeprefix(f"{path}: ").rstrip("."))
        return [
            Case(
                name,
                {"scene": name},
                ("ego", egos) if egos else None,
                self._files[source].outline().content if source in self._files else "",
                shares_batch=True,
            )
            for source, (name, egos) in enumerate(zip(self.names, self.egos, strict=True))
            if source not in self._refusals
        ]

    def index_of(self, name: str) -> int:
        """Return the source of a name, once it has been read."""
        if name not in self._indices:
            raise unknown("scene of this env:", name, self.names)
        self._read([source := self._indices[name]])
        if source in self._refusals:
            raise UserError(self._refusals[source])
        return source

    def draw(self, random: np.random.Generator, scene: list[Any], ego: list[Any]) -> Array:
        """Draw origins [envs, 3]. An env whose `scene` or `ego` is `None` draws its own."""
        origins = random.integers(2**62, size=(len(scene), 3))
        origins[:, 0] %= len(self.names)
        for row, name in _named(scene):
            origins[row, 0] = self.index_of(name)
        if self._unread or self._refusals:
            self._read(origins[:, 0].tolist())
            for origin in origins:
                if origin[0] in self._refusals:
                    origin[0] = self._stand_in(origin[2])
        origins[:, 1] %= np.maximum(self.ego_counts[origins[:, 0]], 1)
        for row, name in _named(ego):
            if name not in (valid := self.egos[origins[row, 0]]):
                raise unknown(f"ego of {self.names[origins[row, 0]]}:", name, valid)
            origins[row, 1] = valid.index(name)
        return origins

    def _stand_in(self, seed: int) -> int:
        """A source for an episode that drew an unusable one. It follows from the seed alone, and
        not from which files have been read."""
        random = np.random.default_rng(seed)
        while True:
            self._read([source := int(random.integers(len(self.names)))])
            if source not in self._refusals:
                return source

    def layout(self, source: int, ego: int, seed: int) -> Layout | None:
        """Return what lays out an origin's episode, or `None` if a kernel draws its family."""
        if self._codes[source] >= 0:
            return None
        if source not in self._files:
            from ..towns.drawn import drawn_town  # as slow to import as the readers

            return drawn_town(self.names[source], seed)
        ego_id = self.egos[source][ego] if self.egos[source] else ""
        return self._files[source].layout(ego_id, self._settings.traffic == "reactive")

    def lay(self, scenes: Scene, ids: Array, origins: Array) -> Scene:
        """Lay out the scenes `ids` from their `origins` [ids, 3], ready for a first step.

        Return the batch, which is a new one if they needed more room.
        """
        codes, vehicles = self._codes[origins[:, 0]], self._settings.vehicles
        if (drawn := codes >= 0).any():
            seeds, vehicles = origins[drawn, 2], -1 if vehicles is None else vehicles
            generated.generate(scenes, ids[drawn], codes[drawn], seeds, vehicles)
        if self._unread:
            self._read(origins[:, 0].tolist())
        for env, (source, ego, seed) in zip(ids[~drawn], origins[~drawn].tolist(), strict=True):
            layout = self.layout(source, ego, seed)
            assert layout
            scenes = with_room(scenes, layout.capacity)
            self.slots = max(self.slots, layout.capacity.users - 1)
            layout.lay(scenes, env, seed)
        begin(scenes, ids)
        return scenes


def _families_and_paths(names: Iterable[str]) -> tuple[list[str], list[Path]]:
    families: list[str] = []
    paths: list[Path] = []
    for name in names:
        if name in NAMES or name in GROUPS:
            families += GROUPS.get(name, [name])
        elif name and Path(name).expanduser().exists():
            paths.append(Path(name).expanduser())
        else:
            error = unknown("scene", name, [*NAMES, *GROUPS])
            raise UserError(f"{error} Nor is there such a file or folder.")
    return list(dict.fromkeys(families)), paths


def _code_of(family: str) -> int:
    """The code by which the kernels draw a family, or -1 if they do not."""
    return -1 if family in TOWNS else NAMES.index(family)


def _chosen(name: str, egos: list[str], own: str | None, wanted: str | None) -> list[str]:
    if wanted is None or not egos:
        return egos
    if (ego := own if wanted == "own" else wanted) not in egos:
        raise UserError(
            f"ego={wanted:.40}: {name} has no such car that can be the ego. "
            f"Valid: {', '.join(egos)}."
        )
    return [str(ego)]


def _named(wanted: list[Any]) -> list[tuple[int, str]]:
    return [(row, str(name)) for row, name in enumerate(wanted) if name is not None]
