"""Between arrays [frames, ...] and the columns of Parquet files."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from simgym.arrays import Array
from simgym.datasets.layout import is_image
from simgym.errors import UserError
from simgym.files import require_no_pointer

_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def describe(values: Array) -> dict[str, Any]:
    """A column's entry among the features of `info.json`."""
    shape = list(values.shape[1:]) or [1]
    if is_image(values):
        return {"dtype": "image", "shape": shape, "names": ["height", "width", "channels"]}
    return {"dtype": str(values.dtype), "shape": shape, "names": None}


def to_arrow(values: Array) -> Any:
    if is_image(values):
        return pa.array([{"bytes": _png(frame), "path": None} for frame in values], _IMAGE)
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


def _png(frame: Array) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, "PNG", compress_level=2)
    return buffer.getvalue()


def to_numpy(column: Any, shape: tuple[int, ...]) -> Array:
    """Numbers or text, whose rows have `shape`."""
    values = column.combine_chunks()
    values = getattr(values, "storage", values)
    while hasattr(values.type, "value_type") and not pa.types.is_dictionary(values.type):
        values = values.flatten()
    return np.array(values.to_numpy(zero_copy_only=False)).reshape(len(column), *shape)


def _fit_image(image: Image.Image, size: tuple[int, int]) -> Array:
    image = image.convert("RGB")
    return np.asarray(image if image.size == size else image.resize(size, Image.Resampling.BOX))


def to_images(column: Any, size: tuple[int, int]) -> Array:
    """[frames, height, width, 3], stretched to `size` (width, height)."""
    frames = np.empty((len(column), size[1], size[0], 3), np.uint8)
    for frame, entry in zip(frames, column.to_pylist(), strict=True):
        frame[:] = _fit_image(Image.open(io.BytesIO(entry["bytes"]), formats=["PNG", "JPEG"]), size)
    return frames


def read_table(path: Path) -> Any:
    """A Parquet file, without the statistics that LeRobot keeps of each episode."""
    require_no_pointer(path)
    try:
        with path.open("rb") as file:
            parquet = pq.ParquetFile(file)
            names = [n for n in parquet.schema_arrow.names if not n.startswith("stats/")]
            (table := parquet.read(names)).validate(full=True)
            return table
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise UserError(
            f"{path}: the file is cut short or damaged ({error}). Copy it again."
        ) from None
