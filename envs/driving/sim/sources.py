"""From the setting `scenes` to laid-out scenes."""

import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from simgym.batched.cases import Case
from simgym.errors import UserError, unknown
from simgym.utils.arrays import Array

from ..generated import scenes as generated
from ..generated.names import GROUPS, NAMES
from ..model.scene import Capacity, Scene
from ..settings import DriveSettings
from .stepping import begin

if TYPE_CHECKING:
    from ..recorded.packing import Packed


class Sources:
    """The families and recordings of an env.

    An episode's origin is three integers: its source, its recorded ego, and its seed.
    """

    def __init__(self, settings: DriveSettings) -> None:
        self._settings = settings
        families: list[str] = []
        paths: list[Path] = []
        for name in settings.scenes:
            if name in NAMES or name in GROUPS:
                families += GROUPS.get(name, [name])
            elif name and Path(name).expanduser().exists():
                paths.append(Path(name).expanduser())
            else:
                error = unknown("scene", name, [*NAMES, *GROUPS])
                raise UserError(f"{error} Nor is there such a file or folder.")
        self._families = np.array([NAMES.index(name) for name in dict.fromkeys(families)], int)
        recordings: dict[str, Packed] = {}
        if paths:  # The readers' libraries take a second to import.
            from ..recorded.files import read_recordings

            recordings = read_recordings(paths, families)
        self._contents = {name: one.content for name, one in recordings.items()}
        self.recordings = list(recordings.values())
        self.names = np.array([*dict.fromkeys(families), *recordings], object)
        self.egos: list[list[str]] = [[] for _ in self._families]
        """For each source, the ids of the cars that may be driven."""
        self.egos += [_egos_of(name, one, settings.ego) for name, one in recordings.items()]
        self._choices = np.array([len(egos) or 1 for egos in self.egos])
        self.shifts = np.array([(0, 0)] * len(self._families) + [r.shift for r in self.recordings])
        self.fingerprint = zlib.crc32(ascii((self.names.tolist(), self.egos)).encode())

    def capacity(self) -> Capacity:
        """Return the room that a scene needs to hold any of the sources."""
        needs = [recording.capacity for recording in self.recordings]
        if len(self._families):
            needs.append(generated.capacity(self._settings.vehicles))
        return Capacity(*np.max(needs, 0).tolist())

    def cases(self) -> list[Case]:
        """Return a case for each source."""
        return [
            Case(
                name,
                {"scene": name},
                ("ego", egos) if egos else None,
                self._contents.get(name, ""),
                shares_batch=True,
            )
            for name, egos in zip(self.names, self.egos, strict=True)
        ]

    def draw(self, random: np.random.Generator, scene: list[Any], ego: list[Any]) -> Array:
        """Draw origins [envs, 3]. An env whose `scene` or `ego` is `None` draws its own."""
        origins = random.integers(2**62, size=(len(scene), 3))
        origins[:, 0] %= len(self.names)
        for row, name in _named(scene):
            if name not in self.names:
                raise unknown("scene of this env:", name, self.names)
            origins[row, 0] = self.names.tolist().index(name)
        origins[:, 1] %= self._choices[origins[:, 0]]
        for row, name in _named(ego):
            if name not in (valid := self.egos[origins[row, 0]]):
                raise unknown(f"ego of {self.names[origins[row, 0]]}:", name, valid)
            origins[row, 1] = valid.index(name)
        return origins

    def lay(self, scenes: Scene, ids: Array, origins: Array) -> None:
        """Lay out the scenes `ids` from their `origins` [ids, 3], ready for a first step."""
        drawn, vehicles = origins[:, 0] < len(self._families), self._settings.vehicles
        if drawn.any():
            families, seeds = self._families[origins[drawn, 0]], origins[drawn, 2]
            generated.generate(
                scenes, ids[drawn], families, seeds, -1 if vehicles is None else vehicles
            )
        for env, (source, ego, _) in zip(ids[~drawn], origins[~drawn], strict=True):
            recording = self.recordings[source - len(self._families)]
            recording.lay(scenes, env, self.egos[source][ego], self._settings.traffic == "reactive")
        begin(scenes, ids)


def _egos_of(name: str, recording: "Packed", wanted: str | None) -> list[str]:
    if wanted is None:
        return list(recording.egos)
    if (ego := recording.own_ego if wanted == "own" else wanted) not in recording.egos:
        raise UserError(
            f"ego={wanted:.40}: {name} has no such car that can be the ego. "
            f"Valid: {', '.join(recording.egos)}."
        )
    return [str(ego)]


def _named(wanted: list[Any]) -> list[tuple[int, str]]:
    return [(row, str(name)) for row, name in enumerate(wanted) if name is not None]
