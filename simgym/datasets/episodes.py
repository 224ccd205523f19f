"""The table of episodes, and the statistics by which LeRobot's policies normalise their inputs.

LeRobot's tools rebuild `stats.json` from its columns `stats/`, whenever they delete or split.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from simgym.datasets import layout
from simgym.datasets.columns import read_table, write_table
from simgym.lerobot.names import is_image
from simgym.utils.arrays import Array

_EPISODES_A_FILE, _VALUES_A_FILE = 1000, 2**13
"""The last file is written again for each episode, so it stays small. The second limit is on its
episodes times the values of a frame."""
_PREFIX = "meta/episodes"

_QUANTILES = (1, 10, 50, 90, 99)
_SAMPLE_ROWS = 4096


class Statistics:
    """Of one column, in bounded memory. Quantiles come from an even sample of its rows.

    An image's are for each channel, from 0 to 1, over every fourth row and column of pixels.
    """

    def __init__(self) -> None:
        self._frames = self._rows = 0
        self._mean: Any = 0.0
        self._squares: Any = 0.0
        self._low: Any = np.inf
        self._high: Any = -np.inf
        self._sample: list[Array] = []
        self._stride = 1

    def add(self, frames: Array) -> None:
        self._frames += len(frames)
        if is_image(frames):
            rows = frames[:, ::4, ::4].reshape(-1, 3, 1, 1) / 255
        else:
            rows = frames.astype(np.float64).reshape(len(frames), *frames.shape[1:] or (1,))
        total, mean = self._rows + len(rows), rows.mean(0)
        between = (mean - self._mean) ** 2 * self._rows * len(rows) / total
        self._squares = self._squares + rows.var(0) * len(rows) + between
        self._mean = self._mean + (mean - self._mean) * len(rows) / total
        self._low = np.minimum(self._low, rows.min(0))
        self._high = np.maximum(self._high, rows.max(0))
        self._sample.append(rows[-self._rows % self._stride :: self._stride].copy())
        self._rows = total
        while total > self._stride * _SAMPLE_ROWS:  # an odd stride meets every column of pixels
            self._sample, self._stride = [np.concatenate(self._sample)[::3]], 3 * self._stride

    def to_json(self) -> dict[str, Any]:
        quantiles = np.percentile(np.concatenate(self._sample), _QUANTILES, axis=0)
        found = {"min": self._low, "max": self._high, "mean": self._mean}
        found |= {"std": np.sqrt(self._squares / self._rows), "count": np.array([self._frames])}
        found |= {f"q{share:02}": row for share, row in zip(_QUANTILES, quantiles, strict=True)}
        return {name: values.tolist() for name, values in found.items()}


class EpisodeTable:
    """Appends each episode's row, with its statistics, to the files under `meta/episodes`."""

    def __init__(self, root: Path, features: Mapping[str, Any]) -> None:
        values = sum(
            3 if feature["dtype"] == "image" else math.prod(feature["shape"])
            for feature in features.values()
        )
        self._root, self._size = root, min(_EPISODES_A_FILE, max(1, _VALUES_A_FILE // values))
        self._number = 0
        self._last: Any = None

    def add(self, row: Mapping[str, Any], columns: Mapping[str, Array]) -> None:
        if self._last is not None and len(self._last) >= self._size:
            self._number, self._last = self._number + 1, None
        table = pa.Table.from_pylist([_full_row(row, columns, self._number)])
        if self._last is not None:
            table = pa.concat_tables(
                [self._last.select(table.column_names).cast(table.schema), table]
            )
        self._last = table.combine_chunks()
        write_table(self._last, self._file(self._number), self._root)

    def resume(
        self, rows: Sequence[Mapping[str, Any]], columns_of: Callable[[int], Mapping[str, Array]]
    ) -> None:
        """Go on after `rows`, and drop what a killed writer added to them."""
        first = read_table(self._file(0), statistics=True)
        if any(name.startswith(layout.STATS_PREFIX) for name in first.column_names):
            chunk, file = (rows[-1][f"{_PREFIX}/{key}"] for key in layout.indices(0))
            self._number = chunk * layout.FILES_A_CHUNK + file
        else:
            self._migrate(rows, columns_of)
        table = read_table(self._file(self._number), statistics=True)
        self._last = table.filter(table["episode_index"].to_numpy() < len(rows))
        write_table(self._last, self._file(self._number), self._root)
        self._file(self._number + 1).unlink(missing_ok=True)

    def _migrate(
        self, rows: Sequence[Mapping[str, Any]], columns_of: Callable[[int], Mapping[str, Array]]
    ) -> None:
        """Format 1 had no statistics, and longer files. The last is written first, so that every
        episode is in some file at any moment."""
        self._number = (len(rows) - 1) // self._size
        for number in range(self._number, -1, -1):
            chosen = range(len(rows))[number * self._size :][: self._size]
            full = [_full_row(rows[index], columns_of(index), number) for index in chosen]
            write_table(pa.Table.from_pylist(full), self._file(number), self._root)

    def _file(self, number: int) -> Path:
        return self._root / layout.EPISODES.format(**layout.indices(number))


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _full_row(row: Mapping[str, Any], columns: Mapping[str, Array], file: int) -> dict[str, Any]:
    options = json.dumps(row.get("options", {}), default=_plain)
    full = {**row, "case": row.get("case", ""), "options": options}
    full |= {f"{_PREFIX}/{key}": value for key, value in layout.indices(file).items()}
    for name, values in columns.items():
        statistics = Statistics()
        statistics.add(values)
        full |= {f"{layout.STATS_PREFIX}{name}/{k}": v for k, v in statistics.to_json().items()}
    return full
