"""`sweep.json`: the status of each run of a sweep, and the hashes of the sweep's inputs."""

from pathlib import Path
from typing import Literal, Self

from simgym.config import Config
from simgym.files import write_json
from simgym.inputs.versions import read_versioned

LEDGER = "sweep.json"


class Entry(Config):
    """The outcome of one run."""

    status: Literal["unfinished", "finished", "failed"]
    """A run is unfinished until its process has ended by itself."""
    error: str = ""
    """The cause, if the run failed."""


class Ledger(Config):
    """The content of `sweep.json`."""

    format_version: Literal[1] = 1
    """The version of the file's format."""
    runs: dict[str, Entry] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Each run's outcome, by its folder within the sweep's."""
    inputs: dict[str, dict[str, str]] = {}  # noqa: RUF012
    """For each setting that names files, their hashes."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read the ledger in `folder`. A folder that has none gives an empty one."""
        return read_versioned(path, cls) if (path := folder / LEDGER).exists() else cls()

    def write(self, folder: Path) -> None:
        """Replace the ledger in `folder`, atomically."""
        write_json(folder / LEDGER, self.model_dump())
