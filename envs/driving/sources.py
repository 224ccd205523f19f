"""From the setting `scenes` to laid-out scenes."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from simgym.arrays import Array
from simgym.batched import Case
from simgym.errors import UserError, unknown

from .generated import scenes as generated
from .generated.names import GROUPS, NAMES
from .recorded.files import read_recordings
from .recorded.packing import Packed
from .scene import Capacity, Scene
from .settings import DriveSettings
from .stepping import begin

_OPTIONS = ("scene", "ego")


class Sources:
    """An episode's origin is three integers: its source, its recorded ego, and its seed."""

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
        recordings = read_recordings(paths, taken=families)
        self.recordings: list[Packed] = list(recordings.values())
        self.names = np.array([*dict.fromkeys(families), *recordings], object)
        self._egos = np.array([1] * len(self._families) + [len(r.egos) for r in self.recordings])
        self.shifts = np.array([(0, 0)] * len(self._families) + [r.shift for r in self.recordings])
        self.fingerprint = zlib.crc32("\n".join(self.names).encode(errors="replace"))

    def capacity(self) -> Capacity:
        needs = [recording.capacity for recording in self.recordings]
        if len(self._families):
            needs.append(generated.capacity(self._settings.vehicles))
        return Capacity(*np.max(needs, 0).tolist())

    def _recording(self, source: int) -> Packed | None:
        index = source - len(self._families)
        return self.recordings[index] if index >= 0 else None

    def egos(self, source: int) -> list[str]:
        recording = self._recording(source)
        return list(recording.egos) if recording else []

    def cases(self) -> list[Case]:
        return [
            Case(name, {"scene": name}, ("ego", self.egos(source)) if self.egos(source) else None)
            for source, name in enumerate(self.names)
        ]

    def draw(
        self, random: np.random.Generator, ids: Array, options: Mapping[str, Any], num_envs: int
    ) -> Array:
        """Origins [ids, 3]. Each option is one value, or a list with one an env."""
        for key in options.keys() - set(_OPTIONS):
            raise unknown("reset option", key, _OPTIONS)
        origins = random.integers(2**62, size=(len(ids), 3))
        origins[:, 0] %= len(self.names)
        scenes, egos = (_one_an_env(options, key, ids, num_envs) for key in _OPTIONS)
        for row, name in scenes.items():
            if name not in self.names:
                raise unknown("scene of this env:", name, self.names)
            origins[row, 0] = self.names.tolist().index(name)
        origins[:, 1] %= self._egos[origins[:, 0]]
        for row, name in egos.items():
            if name not in (valid := self.egos(origins[row, 0])):
                raise unknown(f"ego of {self.names[origins[row, 0]]}:", name, valid)
            origins[row, 1] = valid.index(name)
        return origins

    def lay(self, scenes: Scene, ids: Array, origins: Array) -> None:
        drawn, vehicles = origins[:, 0] < len(self._families), self._settings.vehicles
        if drawn.any():
            families, seeds = self._families[origins[drawn, 0]], origins[drawn, 2]
            generated.generate(
                scenes, ids[drawn], families, seeds, -1 if vehicles is None else vehicles
            )
        for env, (source, ego, _) in zip(ids[~drawn], origins[~drawn], strict=True):
            recording = self.recordings[source - len(self._families)]
            recording.lay(scenes, env, ego, self._settings.traffic == "reactive")
        begin(scenes, ids)


def _one_an_env(options: Mapping[str, Any], key: str, ids: Array, count: int) -> dict[int, str]:
    """An option's values, by their rows of `ids`."""
    if (given := options.get(key)) is None:
        return {}
    values = list(given) if isinstance(given, list | tuple | np.ndarray) else [given] * count
    if len(values) != count:
        raise UserError(f"The reset option {key!r} must be one name, or one an env.")
    return {row: str(values[env]) for row, env in enumerate(ids)}
