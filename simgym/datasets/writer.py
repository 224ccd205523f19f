"""Appending episodes to a LeRobot v3.0 dataset, which is whole after each of them.

Each episode has a file of its own. `info.json` is written last, and says how many count.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simgym.arrays import Array
from simgym.datasets import layout
from simgym.datasets.columns import describe, to_arrow
from simgym.datasets.reader import Dataset
from simgym.datasets.statistics import Statistics
from simgym.files import atomic, write_json
from simgym.progress import track

_EPISODES_A_FILE = 1000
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
        self.episodes: list[dict[str, Any]] = []
        if (root / layout.INFO).exists():
            found = Dataset(root)
            self.episodes = found.episodes
            for index in track(range(len(found)), "Reading"):
                frames = found[index]
                self._count(frames.columns)
                self._number(frames.instruction)
            self._write_lists()
        # What a killed writer left of its last episode.
        for path in [*root.rglob(".partial-*"), self._file(layout.DATA, len(self.episodes))]:
            path.unlink(missing_ok=True)

    @property
    def frames(self) -> int:
        return int(self.episodes[-1]["dataset_to_index"]) if self.episodes else 0

    def add(self, columns: Mapping[str, Array], instructions: Sequence[str], **more: Any) -> None:
        """`more` goes into the episode's row of the table of episodes."""
        index, first, steps = len(self.episodes), self.frames, np.arange(len(instructions))
        columns = {
            **columns,
            "timestamp": (steps / self._fps).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full_like(steps, index),
            "index": first + steps,
            "task_index": self._number(instructions),
        }
        table = pa.table({name: to_arrow(values) for name, values in columns.items()})
        self._write(table, self._file(layout.DATA, index))
        self._count(columns)
        row = {
            "episode_index": index,
            "tasks": list(dict.fromkeys(instructions)),
            "length": len(steps),
        }
        row |= {"dataset_from_index": first, "dataset_to_index": first + len(steps)}
        for prefix, number in (("data", index), ("meta/episodes", index // _EPISODES_A_FILE)):
            row |= {f"{prefix}/{key}": value for key, value in _indices(number).items()}
        self.episodes.append(row | more)
        self._write_lists()
        if index & (index + 1) == 0:  # at each doubling, so that a killed writer leaves fair ones
            self.write_statistics()
        self._write_info(columns)

    def write_statistics(self) -> None:
        if self._statistics:
            figures = {name: column.to_json() for name, column in self._statistics.items()}
            write_json(self._root / layout.STATS, figures)

    def _count(self, columns: Mapping[str, Array]) -> None:
        for name, values in columns.items():
            self._statistics[name].add(values)

    def _number(self, instructions: Any) -> Array:
        return np.array([self._tasks.setdefault(text, len(self._tasks)) for text in instructions])

    def _write_lists(self) -> None:
        tasks = {"task_index": list(self._tasks.values()), "task": list(self._tasks)}
        table = pa.table(tasks, metadata={"pandas": json.dumps(_TASK_AS_INDEX)})
        self._write(table, self._root / layout.TASKS)
        number = (len(self.episodes) - 1) // _EPISODES_A_FILE
        table = pa.Table.from_pylist(self.episodes[number * _EPISODES_A_FILE :])
        self._write(table, self._file(layout.EPISODES, number))
        self._file(layout.EPISODES, number + 1).unlink(missing_ok=True)

    def _write_info(self, columns: Mapping[str, Array]) -> None:
        features = {name: describe(values) for name, values in columns.items()}
        for name in features.keys() & self._names.keys():
            features[name]["names"] = list(self._names[name])
        info = {
            "codebase_version": layout.VERSION,
            "robot_type": None,
            "fps": self._fps,
            "total_episodes": len(self.episodes),
            "total_frames": self.frames,
            "total_tasks": len(self._tasks),
            "splits": {"train": f"0:{len(self.episodes)}"},
            "chunks_size": layout.FILES_A_CHUNK,
            "data_path": layout.DATA,
            "video_path": None,
            "features": features,
        }
        write_json(self._root / layout.INFO, info)

    def _file(self, template: str, number: int) -> Path:
        return self._root / template.format(**_indices(number))

    def _write(self, table: Any, path: Path) -> None:
        # LeRobot reads every Parquet file in a chunk's folder, so a partial one must lie elsewhere.
        with atomic(path, staging=self._root) as temporary, temporary.open("wb") as file:
            pq.write_table(table, file, compression="zstd", write_statistics=False)


def _indices(number: int) -> dict[str, int]:
    return dict(
        zip(("chunk_index", "file_index"), divmod(number, layout.FILES_A_CHUNK), strict=True)
    )
