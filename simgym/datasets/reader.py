"""Reading a LeRobot v3.0 dataset, whoever wrote it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from simgym.datasets import layout, metadata
from simgym.datasets.columns import read_table, to_images, to_numpy
from simgym.errors import UserError, unknown, warn
from simgym.files import require_no_pointer
from simgym.inputs.trust import require_trusted
from simgym.lerobot.names import ACTION, LABEL, OBSERVATION, part_of
from simgym.output.progress import track
from simgym.output.video import read_video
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
        path: The folder that holds `meta` and `data`.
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
        self.root = root = Path(path).expanduser()
        self._info = info = metadata.read_info(root)
        self.fps = info.fps
        self._source, self._trust = metadata.read_source(root), trust
        self.tasks = metadata.read_tasks(root)
        self.episodes = metadata.read_episodes(root, info)
        """Each one's `length` and `tasks`, and from `simgym collect` its `case`, its `success`,
        and the `seed` and `options` of its `reset`."""
        if image_size is not None and image_size < 1:
            raise UserError(f"image_size must be 1 or more, not {image_size}.")
        self._names = _renamed(root, info, rename or {})
        self._image_size = image_size
        self._last_file: tuple[Path, Any] | None = None

    @property
    def source(self) -> metadata.Source | None:
        """The env, its settings and the policy, if `simgym collect` made the dataset.

        Making that env imports what they name, so they are held to the rule for stored files.
        """
        if source := self._source:
            names = [{"id": source.env}, source.settings]
            require_trusted(names, self.root / layout.SOURCE, self._trust)
        return source

    def __len__(self) -> int:
        return len(self.episodes)

    def __iter__(self) -> Iterator[Frames]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Frames:
        episode = self.episodes[index]
        shapes = (self._shape(name) for name in self._names)
        if episode["length"] * sum(map(math.prod, shapes)) > MAX_EPISODE_BYTES:
            raise UserError(
                f"{self.root}: episode {index} is over the limit of {MAX_EPISODE_BYTES >> 30} GiB. "
                "Give a smaller image_size."
            )
        path = self._path(self._info.data_path, episode, "data")
        if not self._last_file or self._last_file[0] != path:
            self._last_file = path, read_table(path)
        table, name = self._last_file[1], "episode_index"
        try:
            table = table.filter(to_numpy(table[name], ()) == episode[name])
            if len(table) != episode["length"]:
                raise UserError(
                    f"{path}: episode {index} has {len(table)} of its {episode['length']} frames."
                )
            columns = {}
            for name, new in self._names.items():
                columns[new] = self._column(name, table, episode)
            name = "task_index"
            texts = [self.tasks[task] for task in table[name].to_pylist()]
        except UserError:
            raise
        except (pa.ArrowException, KeyError, OSError, SyntaxError, TypeError, ValueError) as error:
            raise UserError(f"{path}: {name} is not as the folder meta says ({error}).") from None
        if not np.isfinite(columns.get(ACTION, 0)).all():
            raise UserError(f"{path}: episode {index} has NaN or infinity among its actions.")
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

    def _shape(self, name: str) -> tuple[int, ...]:
        feature = self._info.features[name]
        if feature.is_picture:
            width, height = (self._image_size,) * 2 if self._image_size else feature.picture_size
            return height, width, 3
        if feature.simgym:
            return feature.simgym.shape
        # The format gives a number the shape [1]. An observation or an action keeps that axis.
        vectors = OBSERVATION, ACTION, LABEL + ACTION
        vector = self._names[name].startswith(vectors)
        return (
            feature.shape if feature.shape != (1,) or (vector and "float" in feature.dtype) else ()
        )

    def _column(self, name: str, table: Any, episode: Mapping[str, Any]) -> Array:
        shape, kind = self._shape(name), self._info.features[name].dtype
        if kind == "image":
            return to_images(table[name], (shape[1], shape[0]))
        if kind != "video":
            return to_numpy(table[name], shape)
        template, prefix = self._info.video_path or layout.VIDEOS, f"videos/{name}"
        path = self._path(template, episode, prefix, video_key=name)
        require_no_pointer(path)
        start = episode[f"{prefix}/from_timestamp"] - 0.5 / self.fps
        return read_video(path, max(start, 0.0), episode["length"], (shape[1], shape[0]))

    def _path(self, template: str, episode: Mapping[str, Any], prefix: str, **more: str) -> Path:
        indices = {key: int(episode[f"{prefix}/{key}"]) for key in ("chunk_index", "file_index")}
        return layout.fill_path(self.root, template, **indices, **more)


def _renamed(root: Path, info: metadata.Info, rename: Mapping[str, str | None]) -> dict[str, str]:
    """The name under which each stored column is read."""
    for name in rename.keys() - {*info.names, *info.names.values()}:
        raise unknown(f"column of {root}:", name, info.names.values())
    names = {}
    for column, new in info.renamed(rename).items():
        if new == ACTION and not info.features[column].is_numeric:
            raise UserError(f"{root / layout.INFO}: the actions, {column!r}, must hold numbers.")
        if _is_readable(info.features[column]):
            names[column] = new
        else:
            warn(f"{root}: simgym cannot read {column}, and leaves it out.", stacklevel=3)
    if len(set(names.values())) < len(names):
        raise UserError(f"rename gives two columns of {root} one name.")
    if ACTION not in (*names.values(), *rename):
        raise UserError(
            f"{root / layout.INFO}: the feature 'action' is missing. Give that name to one of "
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
