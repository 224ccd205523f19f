"""An Argoverse 2 motion-forecasting scenario: a Parquet file of tracks, and its map beside it."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simgym.files import read_bytes, read_json

from ...model import kinds as k
from .. import lines
from ..recording import (
    MAX_BYTES,
    MAX_STATES,
    Lane,
    Marking,
    Recording,
    Track,
    UnusableError,
    numbers,
    points_of,
)

MAP_PREFIX = "log_map_archive_"
_DT = 0.1
_COLUMNS = ("track_id", "object_type", "timestep", "position_x", "position_y", "heading")
_KINDS = {
    **{"vehicle": k.CAR, "bus": k.BUS, "motorcyclist": k.MOTORCYCLE, "cyclist": k.CYCLIST},
    **{"pedestrian": k.PEDESTRIAN, "construction": k.CONE},
}
"""Those that are left out are objects of no known size, mostly beside the road."""


def map_beside(path: Path) -> Path:
    """Return where the map of a Parquet file is, or should be."""
    own = path.with_name(f"{MAP_PREFIX}{path.stem.removeprefix('scenario_')}.json")
    maps = [own] if own.exists() else list(path.parent.glob(f"{MAP_PREFIX}*.json"))
    return maps[0] if len(maps) == 1 else own


def read_argoverse(path: Path) -> Recording:
    tracks, map_file = _read_tracks(path), map_beside(path)
    if not map_file.exists():
        raise UnusableError(f"its map, {map_file.name}, is not beside it")
    content = read_json(map_file, MAX_BYTES)
    areas = [
        points_of(area["area_boundary"], "an area") for area in content["drivable_areas"].values()
    ]
    recording = Recording(_DT, {}, lines.outline(areas), tracks, own_ego="AV")
    for segment in content["lane_segments"].values():
        _add_segment(recording, segment)
    for crossing in content.get("pedestrian_crossings", {}).values():
        recording.markings += [
            Marking(points_of(crossing[e], "a crossing")) for e in ("edge1", "edge2")
        ]
    return recording


def _read_tracks(path: Path) -> list[Track]:
    try:
        file = pq.ParquetFile(pa.BufferReader(read_bytes(path, MAX_BYTES)))
        if missing := [name for name in _COLUMNS if name not in file.schema_arrow.names]:
            raise UnusableError(f"this is not an Argoverse 2 scenario: it has no {missing[0]!r}")
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        if (
            file.metadata.num_rows > MAX_STATES
            or sum(g.total_byte_size for g in groups) > 8 * MAX_BYTES
        ):
            raise UnusableError(f"it is over the limit of {MAX_STATES:,} states")
        table = file.read(list(_COLUMNS))
    except (pa.ArrowException, OSError) as error:
        raise UnusableError(f"the file is cut short or damaged ({error}). Copy it again") from None
    names, kinds, *values = (table[name].to_pylist() for name in _COLUMNS)
    steps, x, y, headings = numbers(values, "a track")
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        rows.setdefault(str(name), []).append(row)
    return [
        Track(
            name,
            _KINDS[kinds[own[0]]],
            steps[own].astype(int),
            np.c_[x[own], y[own]],
            headings[own],
        )
        for name, own in rows.items()
        if kinds[own[0]] in _KINDS
    ]


def _add_segment(recording: Recording, segment: dict[str, Any]) -> None:
    bounds = {
        side: points_of(segment[f"{side}_lane_boundary"], "a lane") for side in ("left", "right")
    }
    count = 2 * max(5, *map(len, bounds.values()))
    centre, width = lines.between(*(lines.evenly(bound, count) for bound in bounds.values()))
    if segment.get("lane_type") != "BIKE":
        successors = [str(name) for name in segment["successors"]]
        recording.lanes[str(segment["id"])] = Lane(centre, width, successors)
    for side, bound in bounds.items():
        style = str(segment.get(f"{side}_lane_mark_type"))
        if "SOLID" in style or "DASH" in style:
            paint = k.YELLOW_LINE if "YELLOW" in style else k.WHITE_LINE
            recording.markings.append(Marking(bound, paint, "SOLID" not in style))
