"""The copies that a run keeps of files such as its robot's, and when they stand in for those."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from simgym.adapters.making import parse_settings
from simgym.config import Config, leaves, with_value
from simgym.errors import UserError, warn
from simgym.files import Made, atomic, numbered_paths, write_json
from simgym.inputs.hashes import hash_files, inputs_of
from simgym.inputs.versions import read_versioned

KEPT = "kept.json"


class _Kept(Config):
    """The content of `kept.json`."""

    format_version: Literal[1] = 1
    """The version of this file's format."""
    settings: dict[str, str]
    """For each env setting, the path from the run's folder that names its copy."""


def keep_files(env_id: str, settings: Mapping[str, Any], run: Path) -> None:
    """Copy the user's files of the task's `kept_settings` into folders of `run` with those
    settings' names, unless that is done."""
    parsed = parse_settings(env_id, settings)
    if parsed is None or (run / KEPT).exists():
        return
    kept = {
        key: _copy(list(parsed.files_of(key)), run / key).relative_to(run).as_posix()
        for key, files in inputs_of(parsed).items()
        if key.partition(".")[0] in parsed.kept_settings and files.is_recorded
    }
    if kept:
        write_json(run / KEPT, _Kept(settings=kept).model_dump())


def with_copies(
    env_id: str, settings: Mapping[str, Any], run: Path, as_trained: bool = False
) -> dict[str, Any]:
    """Let the copies in `run` stand in for the files of `settings` that are gone.

    With `as_trained`, they also do where simgym now derives something else from the files.
    """
    settings = dict(settings)
    kept = read_versioned(run / KEPT, _Kept).settings if (run / KEPT).is_file() else {}
    for key, name in kept.items():
        copy, value = str((run / name).absolute()), str(dict(leaves(settings)).get(key))
        if value == copy or Path(value).stem != Path(name).stem or not Path(copy).is_file():
            continue
        try:
            files = _files(env_id, settings, key)
        except UserError:
            settings = with_value(settings, key, copy)
            continue
        if as_trained and any(isinstance(file, Made) for file in files):
            copied = _files(env_id, with_value(settings, key, copy), key)
            if [*hash_files(files).values()] != [*hash_files(copied).values()]:
                warn(f"{value} no longer gives the {key} of {run}, so that run's copy is used.")
                settings = with_value(settings, key, copy)
    return settings


def run_of(policy: Path) -> Path:
    """Find the run that keeps files for a policy's path, or else return that path."""
    near = [real := policy.resolve(), *real.parents[:4]]
    return next((place for place in near if (place / KEPT).is_file()), policy)


def _files(env_id: str, settings: Mapping[str, Any], key: str) -> list[Path | str | Made]:
    section = key.partition(".")[0]
    parsed = parse_settings(env_id, {section: settings[section]})
    files = list(parsed.files_of(key)) if parsed else []
    for file in (file for file in files if isinstance(file, Path) and not file.exists()):
        raise UserError(f"{file} is missing.")
    return files


def _copy(files: list[Path | str | Made], folder: Path) -> Path:
    """Return the first file's copy. They lie to each other as before, so that they find each
    other."""
    own = [file for file in files if isinstance(file, Path)]
    paths = {file: _unlinked(file.absolute(), own[0].absolute().parent) for file in own}
    top = os.path.commonpath([path.parent for path in paths.values()] or [folder])
    names = [f.name if isinstance(f, Made) else paths[Path(f)].relative_to(top) for f in files]
    folder = next(place for place in numbered_paths(folder) if not place.exists())
    with atomic(folder) as temporary:
        for file, name in zip(files, names, strict=True):
            (target := temporary / name).parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(file.data if isinstance(file, Made) else Path(file).read_bytes())
    return folder / names[0]


def _unlinked(file: Path, folder: Path) -> Path:
    """Resolve the links above `folder`. Those inside it are part of how the files lie."""
    real = folder.resolve() / file.relative_to(folder) if file.is_relative_to(folder) else file
    return Path(os.path.normpath(real))
