"""Where a LeRobot v3.0 dataset keeps things, and what it calls an env's observations."""

import re
from pathlib import Path
from typing import Any

from simgym.errors import UserError
from simgym.utils.arrays import Array

VERSION = "v3.0"
INFO, STATS, TASKS = "meta/info.json", "meta/stats.json", "meta/tasks.parquet"
EPISODES = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
DATA = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEOS = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
FILES_A_CHUNK = 1000
FIGURES = "stats/"
"""How the columns of statistics begin in the table of episodes."""

SOURCE, SOURCE_VERSION = "meta/simgym.json", 2
"""simgym's own addition: how the episodes were made."""

ACTION, STATE = "action", "observation.state"
OBSERVATION, IMAGES, LABEL = "observation.", "observation.images.", "label."


def is_image(frames: Array) -> bool:
    return bool(frames.dtype == "uint8" and frames.ndim == 4 and frames.shape[3] == 3)


def column_of(part: str, frames: Array) -> str:
    """The column for a part of the observation. One that is not a Dict has the part ""."""
    if is_image(frames):
        return IMAGES + (part or "image")
    return STATE if part in ("", "proprio") else OBSERVATION + part


def part_of(column: str) -> str:
    return "proprio" if column == STATE else column.removeprefix(IMAGES).removeprefix(OBSERVATION)


def for_lerobot(name: str, frames: Array) -> tuple[str, Array]:
    """A column as LeRobot can edit it. Its tools cannot rewrite rows of more than one axis, and
    take anything with "image" in its name for a picture."""
    if is_image(frames):
        return name, frames
    flat = frames.reshape(len(frames), -1) if frames.ndim > 2 else frames
    return name.replace("image", "img"), flat


def indices(number: int) -> dict[str, int]:
    """Where the file of this `number` lies."""
    return dict(zip(("chunk_index", "file_index"), divmod(number, FILES_A_CHUNK), strict=True))


def fill_path(root: Path, template: str, **values: Any) -> Path:
    """A template comes from a file, so it may name only `values`, and nothing outside `root`."""

    def fill(field: re.Match[str]) -> str:
        return format(values[field[1]], field[2] or "") if field[1] in values else field[0]

    path = Path(re.sub(r"\{(\w+)(?::(0?\dd))?\}", fill, template))
    if path.is_absolute() or ".." in path.parts or "{" in str(path):
        raise UserError(f"{root / INFO}: {template!r:.100} does not give a path in the dataset.")
    return root / path
