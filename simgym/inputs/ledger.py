"""`sweep.json`: how each run of a sweep stands."""

from pathlib import Path
from typing import Literal, Self

from simgym.config import Config
from simgym.files import write_json
from simgym.inputs.versions import read_versioned

LEDGER = "sweep.json"


class Entry(Config):
    status: Literal["unfinished", "finished", "failed"]
    error: str = ""


class Ledger(Config):
    format_version: Literal[1] = 1
    runs: dict[str, Entry] = {}  # noqa: RUF012 (pydantic copies defaults)
    """By folder."""
    inputs: dict[str, dict[str, str]] = {}  # noqa: RUF012
    """For each setting that names files, their hashes."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        return read_versioned(path, cls) if (path := folder / LEDGER).exists() else cls()

    def write(self, folder: Path) -> None:
        write_json(folder / LEDGER, self.model_dump())
