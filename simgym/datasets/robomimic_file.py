"""Reading robomimic's HDF5 files, with their columns under LeRobot's names."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from simgym.datasets.columns import fit_image
from simgym.datasets.lerobot_folder import Shapes
from simgym.datasets.metadata import Feature, Info
from simgym.errors import UserError
from simgym.files import require_no_pointer
from simgym.lerobot.names import ACTION, IMAGES, OBSERVATION, is_image
from simgym.utils.arrays import Array, Columns

SUFFIXES = (".hdf5", ".h5")
_FPS = 20
"""robosuite's `control_freq`, for a file that states none."""
_OUTCOMES = {"actions": ACTION, "rewards": "next.reward", "dones": "next.done"}
_COUNTERS = ("frame_index", "episode_index", "task_index")


class RobomimicFile:
    """Each group `data/demo_N` is an episode, and the first one says which columns there are."""

    source = None

    def __init__(self, path: Path) -> None:
        self.root = self.described_in = path
        with self._opened("data") as data:
            self._demos = sorted(data, key=lambda name: (len(name), name))
            arguments = json.loads(data.attrs.get("env_args", "{}"))
            fps = arguments.get("env_kwargs", {}).get("control_freq", _FPS)
            demos = [data[name] for name in self._demos]
            texts = [_instruction(demo) or str(arguments.get("env_name", "")) for demo in demos]
            self.episodes: list[dict[str, Any]] = [
                {"episode_index": index, "length": len(demo["actions"]), "tasks": [text]}
                for index, (demo, text) in enumerate(zip(demos, texts, strict=True))
            ]
            found = dict(_columns(demos[0]))
        self._places = {name: place for name, (place, _) in found.items()}
        self._task_index = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        self.tasks = dict(enumerate(self._task_index))
        features = {name: feature for name, (_, feature) in found.items()}
        features |= dict.fromkeys(_COUNTERS, Feature(dtype="int64", shape=(1,)))
        about = {"fps": fps, "features": features, "total_episodes": len(demos)}
        self.info = Info.parse(about, f"{path}: ")

    def require_files(self, names: Iterable[str]) -> None:
        """It has only the one."""

    def file_of(self, index: int) -> Path:
        return self.root

    def read(self, index: int, shapes: Shapes) -> tuple[Columns, list[str]]:
        """Return an episode's columns, and each frame's instruction."""
        length, (text,) = self.episodes[index]["length"], self.episodes[index]["tasks"]
        values = np.arange(length), index, self._task_index[text]
        counters = {k: np.full(length, v) for k, v in zip(_COUNTERS, values, strict=True)}
        columns = {name: counters[name] for name in shapes if name in counters}
        for name in (name for name in shapes if name not in counters):
            with self._opened(f"data/{self._demos[index]}/{self._places[name]}") as stored:
                if len(stored) != length:
                    raise ValueError(f"it has {len(stored)} frames, and the actions have {length}")
                columns[name] = _fitted(stored[()], shapes[name])
        return columns, [text] * length

    @contextmanager
    def _opened(self, place: str) -> Iterator[Any]:
        try:
            import h5py
        except ImportError:
            raise UserError(
                f"{self.root} needs h5py. In simgym's folder, run: pip install '.[robomimic]'"
            ) from None
        require_no_pointer(self.root)
        try:
            with h5py.File(self.root, "r") as file:
                yield file[place]
        except (AttributeError, LookupError, OSError, RuntimeError, TypeError, ValueError) as error:
            raise UserError(
                f"{self.root}: {place} is damaged, or not as robomimic writes it ({error!s:.200})."
            ) from None


def _instruction(demo: Any) -> str:
    """RoboCasa's demonstrations state one."""
    return str(json.loads(demo.attrs.get("ep_meta", "{}")).get("lang") or "")


def _columns(demo: Any) -> Iterator[tuple[str, tuple[str, Feature]]]:
    """Yield each column's name, with its place in the group and its description."""
    names = {place: name for place, name in _OUTCOMES.items() if place in demo}
    for key, stored in demo.get("obs", {}).items():
        names[f"obs/{key}"] = (IMAGES if is_image(stored) else OBSERVATION) + key
    for place, name in names.items():
        kind = "image" if is_image(stored := demo[place]) else str(stored.dtype)
        yield name, (place, Feature(dtype=kind, shape=stored.shape[1:] or (1,)))


def _fitted(values: Array, shape: tuple[int, ...]) -> Array:
    if is_image(values) and values.shape[1:] != shape:
        size = shape[1], shape[0]
        return np.stack([fit_image(Image.fromarray(frame), size) for frame in values])
    return values.reshape(len(values), *shape)
