"""Reading episodes out of a folder in LeRobot's format v2.0, v2.1 or v3.0."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from simgym.datasets import layout, metadata
from simgym.datasets.columns import read_table, to_images, to_numpy
from simgym.errors import UserError
from simgym.files import require_no_pointer
from simgym.output.video import read_video
from simgym.utils.arrays import Array, Columns

Shapes = Mapping[str, tuple[int, ...]]
"""The stored columns to read, each with the shape that a frame of it is to have."""


class LeRobotFolder:
    """In v2 each episode has files of its own, and in v3 many share one."""

    def __init__(self, root: Path) -> None:
        self.root, self.described_in = root, root / layout.INFO
        self.info = metadata.read_info(root)
        self.source = metadata.read_source(root)
        self.tasks = metadata.read_tasks(root, self.info)
        self.episodes = metadata.read_episodes(root, self.info)
        self._last_file: tuple[Path, set[str], Any] | None = None

    def require_files(self, names: Iterable[str]) -> None:
        """Refuse a folder that lacks a file of the columns `names`."""
        videos = [name for name in names if self.info.features[name].dtype == "video"]
        paths = {self._path(one, video): 0 for one in self.episodes for video in (None, *videos)}
        if missing := [path for path in paths if not path.is_file()]:
            more = f", as are {len(missing) - 1:,} more files" * (len(missing) > 1)
            raise UserError(
                f"{missing[0]} is missing{more}. Copy the dataset again, or leave a camera whose "
                "videos are lost out of policy.inputs."
            )

    def read(self, index: int, shapes: Shapes) -> tuple[Columns, list[str]]:
        """Return an episode's columns, and each frame's instruction."""
        episode, name = self.episodes[index], "episode_index"
        path, wanted = self._path(episode), {name, "task_index", *shapes}
        if not self._last_file or self._last_file[:2] != (path, wanted):
            self._last_file = path, wanted, read_table(path, columns=wanted)
        table = self._last_file[2]
        try:
            table = table.filter(to_numpy(table[name], ()) == episode[name])
            if len(table) != episode["length"]:
                raise UserError(
                    f"{path}: episode {index} has {len(table)} of its {episode['length']} frames."
                )
            columns = {}
            for name, shape in shapes.items():
                columns[name] = self._column(name, shape, table, episode)
            name = "task_index"
            return columns, [self.tasks[task] for task in table[name].to_pylist()]
        except UserError:
            raise
        except (pa.ArrowException, KeyError, OSError, SyntaxError, TypeError, ValueError) as error:
            raise UserError(f"{path}: {name} is not as the folder meta says ({error}).") from None

    def file_of(self, index: int) -> Path:
        """Return the file that holds an episode's numbers."""
        return self._path(self.episodes[index])

    def _column(
        self, name: str, shape: tuple[int, ...], table: Any, episode: Mapping[str, Any]
    ) -> Array:
        if (kind := self.info.features[name].dtype) == "image":
            return to_images(table[name], (shape[1], shape[0]))
        if kind != "video":
            return to_numpy(table[name], shape)
        require_no_pointer(path := self._path(episode, name))
        start = 0 if self.info.is_v2 else episode[f"videos/{name}/from_timestamp"]
        start = max(start - 0.5 / self.info.fps, 0.0)
        return read_video(path, start, episode["length"], (shape[1], shape[0]))

    def _path(self, episode: Mapping[str, Any], video: str | None = None) -> Path:
        info, prefix = self.info, f"videos/{video}" if video else "data"
        values: dict[str, Any] = {"video_key": video} if video else {}
        if info.is_v2:
            index = episode["episode_index"]
            values |= {"episode_index": index, "episode_chunk": index // info.chunks_size}
        else:
            values |= {key: int(episode[f"{prefix}/{key}"]) for key in layout.indices(0)}
        template = (info.video_path or layout.VIDEOS) if video else info.data_path
        return layout.fill_path(self.root, template, **values)
