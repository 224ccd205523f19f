"""The files that settings name, known by their content and not by their place."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from simgym.config import Config
from simgym.errors import UserError, warn
from simgym.files import Made

Hashes = dict[str, str]
"""Each file's name and SHA-256, in the order of reading. A built-in name stands for itself."""
Inputs = dict[str, Hashes]
"""By the dotted key of the setting that names the files, such as "env.motions"."""


@dataclass(frozen=True)
class Input:
    """A setting that may name files."""

    value: Any
    hashes: Callable[[], Hashes]
    is_policy: bool = False

    @property
    def entries(self) -> list[str]:
        values = self.value if isinstance(self.value, list | tuple) else [self.value]
        return [str(value) for value in values if value]

    @property
    def is_recorded(self) -> bool:
        """Built-in motions, scenes and robots are known by name, in any version of simgym."""
        return any(self.is_policy or Path(entry).is_absolute() for entry in self.entries)


def inputs_of(settings: Config | None, prefix: str = "") -> dict[str, Input]:
    """Return those of `settings` that may name files. Nothing is read yet."""
    if settings is None:
        return {}
    return {
        prefix + key: Input(value, partial(_hash_setting, settings, key))
        for key, value in settings.file_values().items()
    }


def record(inputs: Mapping[str, Input]) -> Inputs:
    """Hash those of `inputs` that name the user's files, for storing."""
    hashes = {key: one.hashes() for key, one in inputs.items() if one.is_recorded}
    return {key: files for key, files in hashes.items() if files}


def hash_files(files: Iterable[Path | str | Made]) -> Hashes:
    """Hash files and all that folders hold. A built-in name, given as text, stands for itself."""
    hashes: Hashes = {}
    for entry in files:
        if isinstance(entry, Path):
            found = [(_name(file, entry), _sha256(file)) for file in files_in(entry)]
        elif isinstance(entry, Made):
            found = [(entry.name, hashlib.sha256(entry.data).hexdigest())]
        else:
            found = [(entry, entry)]
        for name, digest in found:
            names = (f"{name} ({number})" if number > 1 else name for number in count(1))
            hashes[next(name for name in names if name not in hashes)] = digest
    return hashes


def files_in(path: Path, suffixes: Sequence[str] = ()) -> list[Path]:
    """Return a file itself, or a folder's files that are not hidden and have one of any
    `suffixes`."""
    if not path.is_dir():
        return [path]
    return [
        file
        for file in sorted(path.rglob("*"))
        if (not suffixes or file.suffix.lower() in suffixes)
        and not any(part.startswith((".", "__MACOSX")) for part in file.relative_to(path).parts)
        and file.is_file()
    ]


def require_unchanged(recorded: Inputs, now: Inputs, owner: object, remedy: str) -> None:
    """Refuse by name a file of `now` that is not as `owner`, such as a dataset, `recorded` it."""
    for key, hashes in recorded.items():
        if change := _change(hashes, now.get(key, {})):
            raise UserError(f"{key} is not what {owner} was made from: {change}. {remedy}")


def require_same(
    key: str, recorded: Hashes | None, old: Input, new: Input, owner: object, remedy: str
) -> None:
    """Refuse `new` unless its content is what `owner` was trained with, wherever it lies now."""
    if recorded is None and old.value == new.value:  # it is built in, or older than the hashes
        return
    try:
        now = new.hashes()
    except UserError as error:
        hint = f"If what {owner} was trained with has moved, give its place as {key}=PATH."
        raise UserError(
            f"{error} {hint}" if old.value == new.value else f"{key}: {error}"
        ) from None
    if recorded is None:
        try:
            recorded = old.hashes()
        except UserError:
            recorded = dict.fromkeys(old.entries, "")
            if any(name != digest for name, digest in now.items()):
                gone = ", ".join(old.entries)
                message = f"{owner} holds no hash of {gone}, so {key} is taken to be the same."
                warn(message)
                return
    if change := _change(recorded, now):
        given = ", ".join(new.entries) or "none"
        raise UserError(
            f"{key}={given:.300} is not what {owner} was trained with: {change}. {remedy}"
        )


def _change(was: Hashes, now: Hashes) -> str | None:
    if list(was.values()) == list(now.values()):
        return None
    old, new = set(was.values()), set(now.values())
    others = [name for name, digest in now.items() if digest not in old]
    lost = [name for name, digest in was.items() if digest not in new and name not in others]
    changes = [f"{name} {'has changed' if name in was else 'is new'}" for name in others]
    changes += [f"{name} is missing" for name in lost]
    more = f", and {len(changes) - 5:,} more" * (len(changes) > 5)
    return ", ".join(changes[:5]) + more or "the order or the number of its files has changed"


def _hash_setting(settings: Config, key: str) -> Hashes:
    return hash_files(settings.files_of(key))


def _name(file: Path, entry: Path) -> str:
    return file.name if file == entry else file.relative_to(entry).as_posix()


def _sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"{path}: cannot read the file ({error.strerror}).") from None
