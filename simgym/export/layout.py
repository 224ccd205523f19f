"""The names and the metadata in an exported file. docs/export.md describes them.

The paths in its `env_kwargs` say nothing of its maker's machine.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from simgym.errors import UserError
from simgym.inputs.versions import parse_versioned
from simgym.policies.fit import TrainedOn

FORMAT_VERSION, STAGED_VERSION = 1, 2
"""A file of one step, and a file of stages."""
NEXT = "next_"
"""Begins the name of the output that replaces a state input."""


class Metadata(TrainedOn):
    """Each field is one entry of the file's `metadata_props`, as JSON."""

    format_version: int
    simgym_version: str
    precision: str
    env_id: str | None
    state: list[str]
    """The inputs that hold the policy's state. They are zeros when an episode begins."""
    in_place: list[str]
    """Those of them whose output may share the input's memory."""
    controller: str | None = None
    """In a file of stages, what calls them. It is given the `label_spec` and the `settings`."""
    label_spec: dict[str, Any] | None = None
    settings: dict[str, Any] | None = None

    @classmethod
    def read(cls, entries: Mapping[str, str], source: str) -> Self:
        """Parse a file's `metadata_props`. Other entries, such as the task's, are left alone."""
        if "simgym_version" not in entries:
            raise UserError(f"{source}: this ONNX file was not written by `simgym export`.")
        try:
            content = {key: json.loads(entries[key]) for key in entries.keys() & cls.model_fields}
        except (ValueError, RecursionError) as error:
            raise UserError(f"{source}: damaged metadata. Export it again.\n{error}") from None
        metadata = parse_versioned(content, source, cls, [FORMAT_VERSION, STAGED_VERSION])
        return metadata.migrated(metadata.env_id)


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
