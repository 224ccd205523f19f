"""The names and the metadata in an exported file. docs/export.md describes them."""

import json
from collections.abc import Mapping
from typing import Any, Self

from simgym.errors import UserError
from simgym.inputs.versions import parse_versioned
from simgym.policies.fit import TrainedOn

FORMAT_VERSION, STAGED_VERSION = 1, 2
"""A file of one step, and a file of stages."""
NEXT = "next_"
"""Begins the name of the output that replaces a state input."""


def input_name(part: str) -> str:
    """Name the graph's input for a part of the observation."""
    return part or "observation"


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
        return parse_versioned(content, source, cls, [FORMAT_VERSION, STAGED_VERSION])
