"""A dataset's pictures and their features, made once into files that are mapped into memory."""

import hashlib
import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simgym.datasets.reader import Dataset
from simgym.errors import UserError
from simgym.files import PARTIAL, atomic, cache_folder, locked
from simgym.inputs.hashes import files_in
from simgym.output.progress import say, track
from simgym.utils.arrays import Array, Columns

_SPARE_BYTES = 2**28
"""What is left free for the run's own checkpoints."""
_ENCODED = 32
"""The pictures that an encoder reads at once."""


class _Column(NamedTuple):
    key: tuple[object, ...]
    shape: tuple[int, ...]
    """That of a frame."""
    pieces: Callable[[], Iterator[Array]]


def mapped_pictures(dataset: Dataset, names: Sequence[str]) -> Columns:
    """Return the picture columns `names` of all episodes, as read-only [frames, height, width, 3].

    Each has a file under `cache_folder`, which lasts for as long as the dataset is unchanged.
    """

    def decode(name: str) -> Iterator[Array]:
        alone = dataset.only([name])
        return (alone[n].columns[name] for n in track(range(len(alone)), f"Decoding {name}"))

    columns = [
        _Column((dataset.stored_names[name],), dataset.shapes[name], partial(decode, name))
        for name in names
    ]
    return dict(zip(names, _mapped(dataset, columns, np.uint8, "decoded"), strict=True))


def mapped_features(
    dataset: Dataset,
    name: str,
    pictures: Array,
    key: str,
    shape: tuple[int, ...],
    run: Callable[[Array], Array],
) -> Array:
    """Return what `run` makes of the `pictures` of the column `name`, as float16 [frames, *shape].
    `key` tells that function from any other."""

    def encode() -> Iterator[Array]:
        for start in track(range(0, len(pictures), _ENCODED), f"Encoding {name}"):
            yield run(pictures[start : start + _ENCODED])

    column = _Column((dataset.stored_names[name], dataset.shapes[name], key), shape, encode)
    return _mapped(dataset, [column], np.float16, "encoded")[0]


def _mapped(dataset: Dataset, columns: list[_Column], kind: type, done: str) -> list[Array]:
    """Write the files that are not there yet, and map them all."""
    if not columns:
        return []
    frames, folder = sum(episode["length"] for episode in dataset.episodes), _folder_of(dataset)
    files = {folder / _digest(*one.key, (frames, *one.shape)): one for one in columns}
    sizes = {k: frames * math.prod(v.shape) * np.dtype(kind).itemsize for k, v in files.items()}
    try:
        with locked(folder, "decoding", patience=-1):
            for leftover in folder.glob(f"{PARTIAL}*"):
                leftover.unlink()
            if due := [path for path in files if _size_of(path) != sizes[path]]:
                _announce(frames, sum(map(sizes.__getitem__, due)), folder, done)
            for path in due:
                with atomic(path) as temporary, temporary.open("wb") as file:
                    file.writelines(one.astype(kind).tobytes() for one in files[path].pieces())
    except OSError as error:
        raise UserError(
            f"Cannot keep the {done} frames in {folder}: {error.strerror}. Set SIMGYM_CACHE to a "
            "folder that has room for them."
        ) from None
    return [np.asarray(np.memmap(k, kind, "r", shape=(frames, *v.shape))) for k, v in files.items()]


def _folder_of(dataset: Dataset) -> Path:
    stats = ((path, path.stat()) for path in files_in(dataset.root.resolve()))
    stamps = [(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats]
    return cache_folder() / "frames" / _digest(*stamps)


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:24]


def _size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else -1


def _announce(frames: int, size: int, folder: Path, done: str) -> None:
    needs = f"The {frames:,} frames take {size / 1e6:,.1f} MB when they are {done}"
    if size + _SPARE_BYTES > (free := shutil.disk_usage(folder).free):
        raise UserError(
            f"{needs}, and {folder.parent} has {free / 1e6:,.0f} MB free. Lower policy.image_size, "
            "leave a camera out of policy.inputs, or set SIMGYM_CACHE to a folder on another disk."
        )
    say(f"{needs}. They are kept in {folder} for later runs.")
