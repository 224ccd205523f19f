"""Where a LeRobot dataset keeps its files."""

import re
from pathlib import Path
from typing import Any

from simgym.errors import UserError

VERSION, OLDER_VERSIONS = "v3.0", ("v2.0", "v2.1")
V2_TASKS, V2_EPISODES = "meta/tasks.jsonl", "meta/episodes.jsonl"
INFO, STATS, TASKS = "meta/info.json", "meta/stats.json", "meta/tasks.parquet"
EPISODES = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
DATA = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEOS = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
FILES_A_CHUNK = 1000
STATS_PREFIX = "stats/"
"""How the columns of statistics begin in the table of episodes."""

SOURCE, SOURCE_VERSION = "meta/simgym.json", 2
"""simgym's own addition: how the episodes were made."""


def indices(number: int) -> dict[str, int]:
    """Return where the file of this `number` lies."""
    return dict(zip(("chunk_index", "file_index"), divmod(number, FILES_A_CHUNK), strict=True))


def fill_path(root: Path, template: str, **values: Any) -> Path:
    """Fill in a path's template. It comes from a file, so it may name only `values`, and nothing
    outside `root`."""

    def fill(field: re.Match[str]) -> str:
        return format(values[field[1]], field[2] or "") if field[1] in values else field[0]

    path = Path(re.sub(r"\{(\w+)(?::(0?\dd))?\}", fill, template))
    if path.is_absolute() or ".." in path.parts or "{" in str(path):
        raise UserError(f"{root / INFO}: {template!r:.100} does not give a path in the dataset.")
    return root / path
