"""Reading and checking the folder `meta` of a dataset."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, NonNegativeInt, PositiveFloat, PositiveInt

from simgym.config import Config
from simgym.datasets import layout
from simgym.datasets.columns import read_table
from simgym.errors import UserError
from simgym.files import decode, read_bytes, read_json
from simgym.inputs.versions import MAX_JSON_BYTES, parse_versioned, read_versioned


class _Lenient(Config):
    """Other writers add keys of their own, which are ignored."""

    model_config = ConfigDict(extra="ignore")


class Original(_Lenient):
    """A column's name and shape in the env, where it is stored under others."""

    name: str
    """The column's name in simgym."""
    shape: tuple[NonNegativeInt, ...]
    """The shape of one frame's value in the env."""


class Feature(_Lenient):
    """What `info.json` says of one column."""

    dtype: str
    """A numpy type, "string", "image" or "video"."""
    shape: tuple[NonNegativeInt, ...] = ()
    """The shape of one frame's value."""
    names: Any = None
    """The names of its values or axes."""
    info: dict[str, Any] | None = None
    """What the writer says of a video's encoding."""
    simgym: Original | None = None
    """Its name and shape in the env, if they differ."""

    @property
    def is_numeric(self) -> bool:
        return self.dtype.startswith(("float", "int", "uint", "bool"))

    @property
    def is_picture(self) -> bool:
        return self.dtype in ("image", "video")

    @property
    def picture_size(self) -> tuple[int, int]:
        """Width and height. Datasets that were converted from v2 may give the channels first."""
        height, width = self.shape[1:] if self.shape[0] <= 4 < self.shape[2] else self.shape[:2]
        return width, height


class Info(_Lenient):
    """What simgym needs of `info.json`. Other keys are ignored."""

    codebase_version: str = layout.VERSION
    """The version of LeRobot's format."""
    fps: PositiveFloat
    """The frames a second."""
    features: dict[str, Feature]
    """Each column's description."""
    total_episodes: NonNegativeInt
    """The number of whole episodes."""
    data_path: str = layout.DATA
    """The template of the Parquet files' paths."""
    video_path: str | None = None
    """The template of the videos' paths."""
    chunks_size: PositiveInt = layout.FILES_A_CHUNK
    """In v2, the episodes in a chunk's folder."""

    @property
    def is_v2(self) -> bool:
        return self.codebase_version in layout.OLDER_VERSIONS

    @property
    def names(self) -> dict[str, str]:
        """What simgym calls each stored column."""
        return {k: one.simgym.name if one.simgym else k for k, one in self.features.items()}

    def renamed(self, rename: Mapping[str, str | None]) -> dict[str, str]:
        """Return `names` under a user's `rename`, which may give either name of a column."""
        pairs = self.names.items()
        return {k: new for k, name in pairs if (new := rename.get(name, rename.get(k, name)))}


class Source(_Lenient):
    """How `simgym collect` made a dataset."""

    format_version: int = layout.SOURCE_VERSION
    """The version of this file's format."""
    env: str
    """The env's id."""
    settings: dict[str, Any]
    """The env's resolved settings."""
    policy: str
    """The policy, as it was named."""
    policy_settings: dict[str, Any]
    """The overrides of the policy's settings."""
    noise: float
    """The standard deviation of the noise on actions, with their range as [-1, 1]."""
    seed: int
    """The seed from which the episodes' seeds follow."""
    inputs: dict[str, dict[str, str]] = {}  # noqa: RUF012
    """The hashes of the files that it read, by "policy" or by the env's setting."""
    left_out: dict[str, str] = {}  # noqa: RUF012
    """The files and cases that it did not play, with the reasons."""
    label_spec: dict[str, Any] = {}  # noqa: RUF012
    """The shapes and vocabularies of the task's labels."""


def read_info(root: Path) -> Info:
    """Read and check `info.json`."""
    path = root / layout.INFO
    if not path.is_file():
        raise UserError(
            f"{root} is not a LeRobot dataset with an episode: it has no {layout.INFO}."
        )
    content = read_json(path, MAX_JSON_BYTES)
    versions = [*layout.OLDER_VERSIONS, layout.VERSION]
    info = parse_versioned(content, path, Info, versions, "codebase_version")
    for name, feature in info.features.items():
        if feature.is_picture and (len(feature.shape) != 3 or not all(feature.shape)):
            raise UserError(f"{path}: the image {name} has the shape {list(feature.shape)}.")
        if feature.simgym and math.prod(feature.simgym.shape) != math.prod(feature.shape):
            raise UserError(f"{path}: the two shapes of {name} differ in size. Copy it again.")
    for name in ("frame_index", "episode_index", "task_index"):
        if name not in info.features:
            raise UserError(f"{path}: the feature {name!r} is missing.")
        if not info.features[name].is_numeric:
            raise UserError(f"{path}: the feature {name!r} must hold numbers.")
    return info


def read_source(root: Path) -> Source | None:
    """Read how `simgym collect` made the dataset. One from elsewhere gives `None`."""
    path, versions = root / layout.SOURCE, range(1, layout.SOURCE_VERSION + 1)
    return read_versioned(path, Source, versions) if path.exists() else None


def _read_lines(path: Path, *keys: str) -> dict[str, list[Any]]:
    """Return the columns `keys` of a file of JSON lines, with `None` in their gaps."""
    lines = decode(read_bytes(path, MAX_JSON_BYTES)).split("\n")
    try:
        rows = [dict(json.loads(line)) for line in lines if line.strip()]
    except (RecursionError, TypeError, ValueError) as error:
        raise UserError(f"{path}: each line must be a JSON object ({error!s:.120}).") from None
    return {key: [row.get(key) for row in rows] for key in keys}


def read_tasks(root: Path, info: Info) -> dict[int, str]:
    """Read the instructions by their `task_index`."""
    if info.is_v2:
        columns = _read_lines(path := root / layout.V2_TASKS, "task", "task_index")
    else:
        columns = read_table(path := root / layout.TASKS).to_pydict()
    texts = columns.get("task", columns.get("__index_level_0__"))
    if texts is None or "task_index" not in columns:
        raise UserError(f"{path}: expected the columns task and task_index, not {list(columns)}.")
    if not (_all_are(str, texts) and _all_are(int, columns["task_index"])):
        raise UserError(f"{path}: each task must be a text, with a whole number as its task_index.")
    return dict(zip(columns["task_index"], texts, strict=True))


def _all_are(kind: Any, values: list[Any]) -> bool:
    return all(isinstance(value, kind) and not isinstance(value, bool) for value in values)


def read_episodes(root: Path, info: Info) -> list[dict[str, Any]]:
    """Read the table of episodes. Rows past `total_episodes` are of a stopped writer's last."""
    place = root / (layout.V2_EPISODES if info.is_v2 else "meta/episodes")
    rows = _v2_episodes(place) if info.is_v2 else _v3_episodes(place, info)
    by_index = {row["episode_index"]: row for row in rows}
    if len(by_index) < info.total_episodes:
        raise UserError(
            f"{place} describes {len(by_index)} of {info.total_episodes} episodes. Copy it again."
        )
    return [by_index[index] for index in sorted(by_index)[: info.total_episodes]]


def _v2_episodes(path: Path) -> list[dict[str, Any]]:
    columns = _read_lines(path, "episode_index", "length", "tasks")
    for name in ("episode_index", "length"):
        _require_counts(path, name, columns[name])
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _v3_episodes(folder: Path, info: Info) -> list[dict[str, Any]]:
    needed = {"episode_index", "length", "data/chunk_index", "data/file_index"}
    for name in (name for name, feature in info.features.items() if feature.dtype == "video"):
        needed |= {
            f"videos/{name}/{key}" for key in ("chunk_index", "file_index", "from_timestamp")
        }
    rows = []
    for path in sorted(folder.glob("chunk-*/file-*[0-9].parquet")):
        table = read_table(path)
        for name in sorted(needed):
            if name not in table.column_names or table[name].null_count:
                raise UserError(f"{path}: the column {name!r} is missing or has gaps.")
            _require_counts(path, name, table[name].to_pylist())
        rows += [_with_options(row, path) for row in table.to_pylist()]
    return rows


def _require_counts(path: Path, name: str, values: list[Any]) -> None:
    kind = int | float if name.endswith("timestamp") else int
    if not _all_are(kind, values) or not all(0 <= value < 2**31 for value in values):
        raise UserError(f"{path}: the column {name!r} must hold counts or seconds.")


def _with_options(row: dict[str, Any], path: Path) -> dict[str, Any]:
    """An episode that has a seed gets the options of its `reset`, which are stored as JSON."""
    if "seed" not in row:
        return row
    try:
        return row | {"options": dict(json.loads(row.get("options") or "{}"))}
    except (RecursionError, TypeError, ValueError):
        raise UserError(f"{path}: the column 'options' must hold JSON objects.") from None
