"""Appending episodes to a LeRobot v3.0 dataset, which is whole after each of them.

Each episode has a file of its own. `info.json` is written last, and says how many count.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from simgym.datasets import layout
from simgym.datasets.columns import describe, to_arrow, write_table
from simgym.datasets.episodes import EpisodeTable, Statistics
from simgym.datasets.metadata import read_info
from simgym.datasets.reader import Dataset
from simgym.errors import UserError
from simgym.files import PARTIAL, read_json, write_json
from simgym.inputs.versions import MAX_JSON_BYTES
from simgym.lerobot.names import ACTION, OBSERVATION, for_lerobot
from simgym.output.progress import track
from simgym.utils.arrays import Array

# LeRobot looks an instruction up as the index of a pandas frame, and gets a number without this.
_TASK_AS_INDEX = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {
            "name": name,
            "field_name": name,
            "pandas_type": kind,
            "numpy_type": stored,
            "metadata": None,
        }
        for name, kind, stored in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ],
}


class Writer:
    """Goes on from the episodes that `root` holds. `names` names the values of some columns."""

    def __init__(self, root: Path, fps: float, names: Mapping[str, Sequence[str]]) -> None:
        self._root, self._fps, self._names = root, fps, names
        self._statistics: dict[str, Statistics] = defaultdict(Statistics)
        self._tasks: dict[str, int] = {}
        self._features: dict[str, Any] = {}
        self._columns: dict[str, str] = {}
        """What simgym calls each stored column."""
        self._digests: set[bytes] = set()
        self.episodes = self.frames = 0
        if (root / layout.INFO).exists():
            self._resume(Dataset(root))
        # What a killed writer left of its last episode.
        for path in [*root.rglob(f"{PARTIAL}*"), self._data_file()]:
            path.unlink(missing_ok=True)

    @property
    def repeats(self) -> int:
        """How many episodes have the very observations and actions of an earlier one."""
        return self.episodes - len(self._digests)

    def _resume(self, found: Dataset) -> None:
        if not len(found):
            return
        self._features = read_json(self._root / layout.INFO, MAX_JSON_BYTES)["features"]
        self._columns = read_info(self._root).names
        last_task = 0
        for index in track(range(len(found)), "Reading"):
            frames = found[index]
            self._count(self._stored(frames.columns))
            last_task = max(last_task, frames.columns["task_index"].max())
        # LeRobot's `modify_tasks` numbers them in an order of its own.
        self._tasks = {text: n for n, text in sorted(found.tasks.items()) if n <= last_task}
        self._write_tasks()
        self._table = EpisodeTable(self._root, self._features)
        self._table.resume(found.episodes, lambda index: self._stored(found[index].columns))

    def add(self, columns: Mapping[str, Array], instructions: Sequence[str], **more: Any) -> None:
        """Append an episode's columns [steps, ...]. `more` goes into its row of the episodes'
        table."""
        index, first, steps = self.episodes, self.frames, np.arange(len(instructions))
        tasks = [self._tasks.setdefault(text, len(self._tasks)) for text in instructions]
        columns = {
            **columns,
            "timestamp": (steps / self._fps).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full_like(steps, index),
            "index": first + steps,
            "task_index": np.array(tasks),
        }
        if not self._features:
            self._describe(columns)
        stored = self._stored(columns)
        table = pa.table({name: to_arrow(values) for name, values in stored.items()})
        write_table(table, self._data_file(), self._root)
        self._write_tasks()
        row = {
            "episode_index": index,
            "tasks": list(dict.fromkeys(instructions)),
            "length": len(steps),
            "dataset_from_index": first,
            "dataset_to_index": first + len(steps),
        }
        row |= {f"data/{key}": value for key, value in layout.indices(index).items()}
        self._table.add(row | more, stored)
        self._count(stored)
        if index & (index + 1) == 0:  # at each doubling, so that a killed writer leaves fair ones
            self.write_statistics()
        self._write_info()

    def write_statistics(self) -> None:
        if self._statistics:
            statistics = {name: column.to_json() for name, column in self._statistics.items()}
            write_json(self._root / layout.STATS, statistics)

    def _describe(self, columns: Mapping[str, Array]) -> None:
        for name, values in columns.items():
            column, feature = describe(name, values, columns)
            if name in self._names:
                feature["names"] = list(self._names[name])
            self._columns[column], self._features[column] = name, feature
        self._table = EpisodeTable(self._root, self._features)

    def _stored(self, columns: Mapping[str, Array]) -> dict[str, Array]:
        """As the features say. Those of format 1 have the env's own names and shapes."""
        if odd := columns.keys() ^ self._columns.values():
            raise UserError(
                f"{self._root} and the env differ in the columns {', '.join(sorted(odd))}. "
                "Choose another --out."
            )
        return {
            column: for_lerobot(name, columns[name])[1]
            if "simgym" in self._features[column]
            else columns[name]
            for column, name in self._columns.items()
        }

    def _count(self, stored: Mapping[str, Array]) -> None:
        digest = hashlib.sha256()
        for name, values in stored.items():
            self._statistics[name].add(values)
            if name.startswith((OBSERVATION, ACTION)):
                digest.update(values.tobytes())
        self._digests.add(digest.digest())
        self.episodes, self.frames = self.episodes + 1, self.frames + len(stored["index"])

    def _write_tasks(self) -> None:
        tasks = {"task_index": list(self._tasks.values()), "task": list(self._tasks)}
        table = pa.table(tasks, metadata={"pandas": json.dumps(_TASK_AS_INDEX)})
        write_table(table, self._root / layout.TASKS, self._root)

    def _write_info(self) -> None:
        info = {
            "codebase_version": layout.VERSION,
            "robot_type": None,
            "fps": self._fps,
            "total_episodes": self.episodes,
            "total_frames": self.frames,
            "total_tasks": len(self._tasks),
            "splits": {"train": f"0:{self.episodes}"},
            "chunks_size": layout.FILES_A_CHUNK,
            "data_path": layout.DATA,
            "video_path": None,
            "features": self._features,
        }
        write_json(self._root / layout.INFO, info)

    def _data_file(self) -> Path:
        """That of the next episode."""
        return self._root / layout.DATA.format(**layout.indices(self.episodes))
