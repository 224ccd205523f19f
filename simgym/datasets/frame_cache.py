"""A dataset's pictures, decoded once into files that are then mapped into memory."""

import hashlib
import math
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from simgym.datasets.reader import Dataset
from simgym.errors import UserError
from simgym.files import PARTIAL, atomic, cache_folder, locked
from simgym.inputs.hashes import files_in
from simgym.output.progress import say, track
from simgym.utils.arrays import Columns

_SPARE_BYTES = 2**28
"""What is left free for the run's own checkpoints."""


def mapped_pictures(dataset: Dataset, names: Sequence[str]) -> Columns:
    """Return the picture columns `names` of all episodes, as read-only [frames, height, width, 3].

    Each has a file under `cache_folder`, which lasts for as long as the dataset is unchanged.
    """
    if not names:
        return {}
    frames, folder = sum(episode["length"] for episode in dataset.episodes), _folder_of(dataset)
    shapes = {name: (frames, *dataset.shapes[name]) for name in names}
    paths = {name: folder / _digest(dataset.stored_names[name], shapes[name]) for name in names}
    try:
        with locked(folder, "decoding", patience=-1):
            for leftover in folder.glob(f"{PARTIAL}*"):
                leftover.unlink()
            sizes = {name: math.prod(shape) for name, shape in shapes.items()}
            if due := [name for name, path in paths.items() if _size_of(path) != sizes[name]]:
                _announce(frames, sum(sizes[name] for name in due), folder)
            for name in due:
                _decode(dataset.only([name]), name, paths[name])
    except OSError as error:
        raise UserError(
            f"Cannot keep the decoded frames in {folder}: {error.strerror}. Set SIMGYM_CACHE to a "
            "folder that has room for them."
        ) from None
    return {k: np.asarray(np.memmap(paths[k], np.uint8, "r", shape=shapes[k])) for k in names}


def _folder_of(dataset: Dataset) -> Path:
    stats = ((path, path.stat()) for path in files_in(dataset.root.resolve()))
    stamps = [(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats]
    return cache_folder() / "frames" / _digest(*stamps)


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:24]


def _size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else -1


def _announce(frames: int, size: int, folder: Path) -> None:
    needs = f"The {frames:,} frames take {size / 1e6:,.1f} MB when they are decoded"
    if size + _SPARE_BYTES > (free := shutil.disk_usage(folder).free):
        raise UserError(
            f"{needs}, and {folder.parent} has {free / 1e6:,.0f} MB free. Lower policy.image_size, "
            "leave a camera out of policy.inputs, or set SIMGYM_CACHE to a folder on another disk."
        )
    say(f"{needs}. They are kept in {folder} for later runs.")


def _decode(dataset: Dataset, name: str, path: Path) -> None:
    with atomic(path) as temporary, temporary.open("wb") as file:
        for index in track(range(len(dataset)), f"Decoding {name}"):
            file.write(dataset[index].columns[name].tobytes())
