"""The paths in an exported file's `env_kwargs`, which say nothing of its maker's machine."""

from pathlib import Path
from typing import Any


def made_relative(value: Any, export: Path) -> Any:
    """Make each path in `value` relative to the export's folder or the working one, or a name."""
    if isinstance(value, dict):
        return {key: made_relative(one, export) for key, one in value.items()}
    if isinstance(value, list):
        return [made_relative(one, export) for one in value]
    if not (isinstance(value, str) and (path := Path(value)).is_absolute() and path.exists()):
        return value
    real = path.parent.resolve() / path.name
    folders = [one for one in (export.parent.resolve(), Path.cwd()) if one.name]
    ways = [real.relative_to(folder) for folder in folders if real.is_relative_to(folder)]
    way = min(ways, key=lambda way: len(way.parts), default=Path(path.name))
    return f"./{way.as_posix()}"  # a bare name could be that of something built in


def found_beside(value: Any, export: Path) -> Any:
    """Give each file of a setting its full path, if it lies in the export's folder."""
    if isinstance(value, list):
        return [found_beside(one, export) for one in value]
    is_there = isinstance(value, str) and (export.parent / value).exists()
    return str((export.parent / value).absolute()) if is_there else value
