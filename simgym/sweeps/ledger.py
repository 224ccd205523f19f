"""`sweep.json`: how each run of a sweep stands."""

from pathlib import Path
from typing import Literal, Self

from simgym.config import Config
from simgym.errors import UserError
from simgym.files import read_json, write_json

LEDGER = "sweep.json"
MAX_BYTES = 2**26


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
        if not (path := folder / LEDGER).exists():
            return cls()
        content = read_json(path, MAX_BYTES)
        try:
            return cls.parse(content if isinstance(content, dict) else {"runs": content})
        except UserError as error:
            raise UserError(f"{path} is not a sweep that simgym can read: {error}") from None

    def write(self, folder: Path) -> None:
        write_json(folder / LEDGER, self.model_dump())
