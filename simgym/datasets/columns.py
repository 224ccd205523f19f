"""Between arrays [frames, ...] and the columns of Parquet files."""

import io
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from simgym.datasets.layout import STATS_PREFIX
from simgym.errors import UserError
from simgym.files import atomic, require_no_pointer
from simgym.lerobot.names import for_lerobot, is_image
from simgym.output.video import encode_image
from simgym.utils.arrays import Array

_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def describe(name: str, values: Array, others: Collection[str]) -> tuple[str, dict[str, Any]]:
    """Return a column's name and entry among the features of `info.json`."""
    column, stored = for_lerobot(name, values, others)
    shape = list(stored.shape[1:]) or [1]
    if is_image(values):
        return column, {"dtype": "image", "shape": shape, "names": ["height", "width", "channels"]}
    feature: dict[str, Any] = {"dtype": str(values.dtype), "shape": shape, "names": None}
    if (column, stored.shape) != (name, values.shape):
        # LeRobot's tools carry a feature's keys into an edited dataset, and drop `simgym.json`.
        feature["simgym"] = {"name": name, "shape": list(values.shape[1:])}
    return column, feature


def to_arrow(values: Array) -> Any:
    """Turn values [frames, ...] into a column. Images become PNG files."""
    if is_image(values):
        files = (encode_image(frame, "PNG", compress_level=2) for frame in values)
        return pa.array([{"bytes": file, "path": None} for file in files], _IMAGE)
    column = pa.array(values.ravel())
    if values.ndim == 2:
        return (
            pa.FixedSizeListArray.from_arrays(column, values.shape[1])
            if values.shape[1] > 1
            else column
        )
    for size in reversed(values.shape[1:]):
        column = pa.ListArray.from_arrays(
            np.arange(0, len(column) + 1, size, dtype=np.int32), column
        )
    return column


def to_numpy(column: Any, shape: tuple[int, ...]) -> Array:
    """Turn a column of numbers or text into an array [frames, *shape]."""
    values = column.combine_chunks()
    values = getattr(values, "storage", values)
    while hasattr(values.type, "value_type") and not pa.types.is_dictionary(values.type):
        values = values.flatten()
    return np.array(values.to_numpy(zero_copy_only=False)).reshape(len(column), *shape)


def fit_image(image: Image.Image, size: tuple[int, int]) -> Array:
    """Return its RGB bytes, stretched to `size` (width, height)."""
    image = image.convert("RGB")
    return np.asarray(image if image.size == size else image.resize(size, Image.Resampling.BOX))


def to_images(column: Any, size: tuple[int, int]) -> Array:
    """Decode a column into bytes [frames, height, width, 3], stretched to `size` (width,
    height)."""
    frames = np.empty((len(column), size[1], size[0], 3), np.uint8)
    for frame, entry in zip(frames, column.to_pylist(), strict=True):
        frame[:] = fit_image(Image.open(io.BytesIO(entry["bytes"]), formats=["PNG", "JPEG"]), size)
    return frames


def write_table(table: Any, path: Path, root: Path) -> None:
    """Write a Parquet file of the dataset `root`, whole or not at all."""
    # LeRobot reads every Parquet file in a chunk's folder, so a partial one must lie elsewhere.
    with atomic(path, staging=root) as temporary, temporary.open("wb") as file:
        pq.write_table(table, file, compression="zstd", write_statistics=False)


def read_table(path: Path, statistics: bool = False, columns: Collection[str] | None = None) -> Any:
    """Read a Parquet file, or those of `columns` that it has. Each episode's statistics are left
    out unless they are asked for."""
    require_no_pointer(path)
    try:
        # Arrow's threads may let go of a Python file while Python exits, which aborts the process.
        with pa.OSFile(str(path)) as file:
            parquet = pq.ParquetFile(file)
            names = [n for n in parquet.schema_arrow.names if columns is None or n in columns]
            names = [name for name in names if statistics or not name.startswith(STATS_PREFIX)]
            (table := parquet.read(names)).validate(full=True)
            return table
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise UserError(
            f"{path}: the file is cut short or damaged ({error}). Copy it again."
        ) from None
