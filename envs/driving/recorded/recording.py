"""What every reader gives: a map and tracks, in the file's own coordinates."""

from dataclasses import dataclass, field

import numpy as np

from simgym.utils.arrays import Array

from ..model import kinds as k

SUFFIXES = (".xml", ".json", ".parquet", ".pb", ".osm", ".xodr")
"""The endings of CommonRoad XML, GPUDrive, Argoverse 2, CommonRoad protobuf, Lanelet2 and
OpenDRIVE files."""
MAX_BYTES = 64 * 2**20
MAX_TRACKS, MAX_SECONDS, MAX_STATES = 2000, 600.0, 500_000
MAX_LIGHT_STEPS = 60_000
LANE_WIDTH = 3.6


class UnusableError(ValueError):
    """Why a file gives no scene. The caller adds its name."""


@dataclass
class Lane:
    """A lane of the file's map, with its `width` in metres and any speed `limit` in m/s."""

    centre: Array
    """[points, 2], in the direction of travel."""
    width: float = LANE_WIDTH
    successors: list[str] = field(default_factory=list)
    limit: float | None = None
    priority: int = 0
    """1 if the map gives it the right of way at its end, and -1 if it must give way there."""


@dataclass
class Marking:
    """A painted line [points, 2]."""

    line: Array
    paint: int = k.WHITE_LINE
    dashed: bool = False


@dataclass
class Signal:
    """A light or a stop sign, whose line lies across the end of a lane."""

    centre: Array
    direction: Array
    width: float
    colours: Array
    """What it shows in each of the file's steps. They repeat if it `cycles`."""
    cycles: bool = True
    turns: tuple[int, ...] = (k.STRAIGHT, k.LEFT, k.RIGHT)
    """The commands that it is for."""


@dataclass
class Track:
    """One road user's `positions` [steps, 2] in metres and `headings` [steps] in radians."""

    id: str
    kind: int
    steps: Array
    """The file's steps at which it was seen."""
    positions: Array
    headings: Array
    size: tuple[float, float] | None = None
    """Its length and width."""
    static: bool = False
    """It stays at its first position throughout."""


@dataclass
class Recording:
    """A file's map and tracks. `dt` is the seconds between its steps."""

    dt: float
    lanes: dict[str, Lane]
    edges: list[Array]
    """Lines with the road on their left."""
    tracks: list[Track]
    markings: list[Marking] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)
    own_ego: str | None = None
    """The track of the car that made the recording."""
    bays: list[tuple[float, float, float]] = field(default_factory=list)
    """The x, y and heading of each place where a car may be parked."""
    why_no_tracks: str = "it holds a map with no tracks"
    """Why it cannot be replayed, if `tracks` is empty."""


def numbers(values: object, what: str) -> Array:
    """Return `values` as floats, or refuse them as those of `what`."""
    array = np.asarray(values, float)
    if not (np.abs(array) < 1e9).all():
        raise UnusableError(f"{what} has a value that is missing, not finite or too large")
    return array


def points_of(points: list[dict[str, float]], what: str) -> Array:
    """Return points [points, 2] from their JSON."""
    return numbers([(point["x"], point["y"]) for point in points], what).reshape(-1, 2)
