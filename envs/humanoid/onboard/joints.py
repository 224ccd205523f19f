"""Between the policy's joints and the robot's motors: their order, sign, offset and unit."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .rotations import Array

UNITS = {"rad": 1.0, "deg": math.pi / 180, "turn": 2 * math.pi}
MAX_MAP_BYTES = 2**18
_KEYS = ("name", "sign", "offset", "unit")


class JointMap:
    """A motor reads `sign * angle / unit + offset`. The file lists the motors in their order."""

    def __init__(self, names: Sequence[str], path: str | Path | None = None) -> None:
        try:
            entries = list(names) if path is None else _read_entries(Path(path))
            motors = [None if entry is None else _motor(entry) for entry in entries]
            listed = [motor[0] for motor in motors if motor]
            for problem, odd in (
                ("unknown", [name for name in listed if name not in names]),
                ("missing", [name for name in names if name not in listed]),
                ("repeated", [name for name in names if listed.count(name) > 1]),
            ):
                if odd:
                    raise ValueError(f"these joints are {problem}: {', '.join(odd):.600}")
        except RecursionError:
            raise ValueError(f"{path}: not a valid joint map: it is nested too deeply.") from None
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{path}: not a valid joint map: {error}.") from None
        found = {motor[0]: (slot, *motor[1:]) for slot, motor in enumerate(motors) if motor}
        slots, self.radians, self.offset = np.array([found[name] for name in names]).T
        self.slots, self.count = slots.astype(int), len(motors)

    def angles(self, positions: ArrayLike) -> Array:
        """Convert the motors' readings [motors] to the joints' angles [joints], in radians."""
        return np.asarray((self._own(positions) - self.offset) * self.radians)

    def speeds(self, velocities: ArrayLike) -> Array:
        """Convert the motors' rates [motors] to the joints' speeds [joints], in rad/s."""
        return np.asarray(self._own(velocities) * self.radians)

    def positions(self, angles: Array) -> Array:
        """Convert the joints' angles [joints], in radians, to the motors' readings [motors]."""
        return self.spread(angles / self.radians + self.offset)

    def spread(self, values: ArrayLike) -> Array:
        """Put `values` [joints] in the motors' order, with 0 for motors that are not driven."""
        spread = np.zeros(self.count)
        spread[self.slots] = values
        return spread

    def _own(self, readings: ArrayLike) -> Array:
        if np.shape(readings) != (self.count,):
            raise ValueError(f"The joint map has {self.count} motors, not {np.shape(readings)}.")
        return np.asarray(np.asarray(readings, float)[self.slots])


def _read_entries(path: Path) -> list[Any]:
    if path.stat().st_size > MAX_MAP_BYTES:
        raise ValueError(f"it is over the limit of {MAX_MAP_BYTES // 1024} KiB")
    entries = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    if not isinstance(entries, list):
        raise ValueError("it must be a JSON list, with one entry a motor")
    return entries


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entry := dict(pairs)) < len(pairs):
        raise ValueError(f"a key repeats in {entry!r:.100}")
    return entry


def _motor(entry: Any) -> tuple[str, float, float]:
    """Return an entry's joint, the radians of one unit of its reading, and its offset."""
    given = entry if isinstance(entry, dict) else {"name": entry}
    name, sign, offset, unit = map(given.get, _KEYS, (None, 1, 0, "rad"))
    radians: Any = UNITS.get(unit) if isinstance(unit, str) else unit
    for sound, rule in (
        (set(given) <= set(_KEYS), f"the keys are {', '.join(_KEYS)}"),
        (isinstance(name, str), "name must be a joint's name"),
        (_is_number(sign) and abs(sign) == 1, "sign must be 1 or -1"),
        (_is_number(offset), "offset must be a number"),
        (
            _is_number(radians) and 1e-12 < radians < 1e3,
            f"unit must be {', '.join(UNITS)} or its radians",
        ),
    ):
        if not sound:
            raise ValueError(f"{rule}, in {entry!r:.100}")
    return name, sign * radians, offset


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)
