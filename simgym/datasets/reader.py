"""Reading a dataset, whoever wrote it."""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from simgym.datasets import layout, metadata
from simgym.datasets.hub import locate
from simgym.datasets.lerobot_folder import LeRobotFolder
from simgym.datasets.robomimic_file import SUFFIXES, RobomimicFile
from simgym.errors import UserError, unknown, warn
from simgym.inputs.trust import require_trusted
from simgym.lerobot.names import ACTION, LABEL, OBSERVATION, part_of
from simgym.output.progress import track
from simgym.utils.arrays import Array

MAX_EPISODE_BYTES = 2**33


@dataclass(frozen=True)
class Frames:
    """Whole episodes, one after another. Every array has a row for each step."""

    columns: dict[str, Array]
    """By their names in the dataset."""
    instruction: Array
    """As text."""

    def __len__(self) -> int:
        return len(self.instruction)

    @property
    def observation(self) -> dict[str, Array]:
        """By the names of an env's observation, so `observation.state` is `proprio`."""
        return {part_of(k): v for k, v in self.columns.items() if k.startswith(OBSERVATION)}

    @property
    def action(self) -> Array:
        """What the robot was sent, with any noise."""
        return self.columns[ACTION]

    @property
    def labels(self) -> dict[str, Array]:
        """As an env's `labels()`. "action" is the expert's, or failing that the recorded one."""
        found = {k.removeprefix(LABEL): v for k, v in self.columns.items() if k.startswith(LABEL)}
        return {"action": self.action} | found

    def window(self, rows: ArrayLike, steps: int) -> tuple[Array, Array]:
        """Return the indices [rows, steps] from each of `rows` on, for chunks of actions, and a
        mask of those inside the episode. The others repeat its last."""
        starts = np.flatnonzero(self.columns["frame_index"] == 0)
        ends = np.append(starts[1:], len(self))[np.searchsorted(starts, rows, "right") - 1]
        wanted = np.asarray(rows)[:, None] + np.arange(steps)
        return np.minimum(wanted, ends[:, None] - 1), wanted < ends[:, None]


class Dataset:
    """A sequence of episodes, each of which is decoded when it is asked for.

    Args:
        path: LeRobot's folder, which holds `meta` and `data`, its Hub id, or robomimic's file.
        rename: New names for columns, by their old ones. `None` leaves a column out.
        image_size: Every image is stretched to a square of this side.
        trust: Whether `source` may name any code.
    """

    def __init__(
        self,
        path: str | Path,
        rename: Mapping[str, str | None] | None = None,
        image_size: int | None = None,
        *,
        trust: bool = False,
    ) -> None:
        self.root = locate(path)
        self._store, self._trust = open_store(self.root), trust
        self.fps, self.tasks = self._store.info.fps, self._store.tasks
        self.episodes = self._store.episodes
        """Each one's `length` and `tasks`, and from `simgym collect` its `case`, its `success`,
        and the `seed` and `options` of its `reset`."""
        if image_size is not None and image_size < 1:
            raise UserError(f"image_size must be 1 or more, not {image_size}.")
        self.stored_names = {new: old for old, new in _renamed(self._store, rename or {}).items()}
        """What the files call each column."""
        self.features = {k: self._store.info.features[v] for k, v in self.stored_names.items()}
        self.shapes = {name: _shape(name, one, image_size) for name, one in self.features.items()}
        """The shape of a frame of each column that is read."""

    def only(self, names: Iterable[str], **shapes: tuple[int, ...]) -> Self:
        """Return a view that reads no other columns. Pictures are stretched to their `shapes`."""
        view = copy.copy(self)
        view.shapes = {name: shapes.get(name, self.shapes[name]) for name in names}
        return view

    def require_files(self) -> None:
        """Refuse a dataset that lacks a file which would be read."""
        self._store.require_files(self.stored_names[name] for name in self.shapes)

    @property
    def source(self) -> metadata.Source | None:
        """The env, its settings and the policy, if `simgym collect` made the dataset.

        Making that env imports what they name, so they are held to the rule for stored files.
        """
        if source := self._store.source:
            names = [{"id": source.env}, source.settings]
            require_trusted(names, self.root / layout.SOURCE, self._trust)
        return source

    def __len__(self) -> int:
        return len(self.episodes)

    def __iter__(self) -> Iterator[Frames]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Frames:
        frame_bytes = sum(map(math.prod, self.shapes.values()))
        if self.episodes[index]["length"] * frame_bytes > MAX_EPISODE_BYTES:
            raise UserError(
                f"{self.root}: episode {index} is over the limit of {MAX_EPISODE_BYTES >> 30} GiB. "
                "Give a smaller image_size."
            )
        names = self.stored_names
        index = range(len(self))[index]
        stored, texts = self._store.read(index, {names[k]: v for k, v in self.shapes.items()})
        columns = {name: stored[names[name]] for name in self.shapes}
        if not np.isfinite(columns.get(ACTION, 0)).all():
            file = self._store.file_of(index)
            raise UserError(f"{file}: episode {index} has NaN or infinity among its actions.")
        return Frames(columns, np.array(texts, object))

    def load(self, episodes: Iterable[int] | None = None) -> Frames:
        """Read these `episodes`, or all of them, into memory."""
        chosen = list(range(len(self)) if episodes is None else episodes)
        if not chosen:
            raise UserError(f"{self.root}: there is no episode to load.")
        total, at = sum(self.episodes[index]["length"] for index in chosen), 0
        whole = None
        for frames in map(self.__getitem__, track(chosen, "Reading")):
            if whole is None:
                columns = {
                    k: np.empty((total, *v.shape[1:]), v.dtype) for k, v in frames.columns.items()
                }
                whole = Frames(columns, np.empty(total, object))
            rows, at = slice(at, at + len(frames)), at + len(frames)
            whole.instruction[rows] = frames.instruction
            for name, values in frames.columns.items():
                whole.columns[name][rows] = values
        assert whole is not None
        return whole


def open_store(path: Path) -> LeRobotFolder | RobomimicFile:
    """Read the description of a dataset of either format."""
    is_file = path.suffix.lower() in SUFFIXES and not path.is_dir()
    return RobomimicFile(path) if is_file else LeRobotFolder(path)


def _shape(name: str, feature: metadata.Feature, image_size: int | None) -> tuple[int, ...]:
    if feature.is_picture:
        width, height = (image_size,) * 2 if image_size else feature.picture_size
        return height, width, 3
    if feature.simgym:
        return feature.simgym.shape
    # The format gives a number the shape [1]. An observation or an action keeps that axis.
    vector = name.startswith((OBSERVATION, ACTION, LABEL + ACTION))
    return feature.shape if feature.shape != (1,) or (vector and "float" in feature.dtype) else ()


def _renamed(
    store: LeRobotFolder | RobomimicFile, rename: Mapping[str, str | None]
) -> dict[str, str]:
    """The name under which each stored column is read."""
    root, info = store.root, store.info
    for name in rename.keys() - {*info.names, *info.names.values()}:
        raise unknown(f"column of {root}:", name, info.names.values())
    names = {}
    for column, new in info.renamed(rename).items():
        if new == ACTION and not info.features[column].is_numeric:
            raise UserError(f"{store.described_in}: the actions, {column!r}, must hold numbers.")
        if _is_readable(info.features[column]):
            names[column] = new
        else:
            warn(f"{root}: simgym cannot read {column}, and leaves it out.", stacklevel=3)
    if len(set(names.values())) < len(names):
        raise UserError(f"rename gives two columns of {root} one name.")
    if ACTION not in (*names.values(), *rename):
        raise UserError(
            f"{store.described_in}: the feature 'action' is missing. Give that name to one of "
            f"{', '.join(names.values()):.300} with rename, or in training with trainer.rename."
        )
    return names


def _is_readable(feature: metadata.Feature) -> bool:
    """LeRobot also has depth maps in quantised video, and structured language annotations."""
    if feature.is_picture:
        return not any(
            value for key, value in (feature.info or {}).items() if "is_depth_map" in key
        )
    return feature.is_numeric or feature.dtype.startswith("string")
