"""Reading the JSON that describes a checkpoint, a run, a dataset, an export or a sweep."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from simgym.config import Config
from simgym.errors import UserError
from simgym.files import read_json

MAX_JSON_BYTES = 2**26
C = TypeVar("C", bound=Config)


def read_versioned(path: Path, model: type[C], versions: Sequence[object] = (1,)) -> C:
    """Read a JSON file as `model`, provided that its `format_version` is one of `versions`."""
    return parse_versioned(read_json(path, MAX_JSON_BYTES), path, model, versions)


def parse_versioned(
    content: Any,
    source: Path | str,
    model: type[C],
    versions: Sequence[object],
    key: str = "format_version",
) -> C:
    """Check the version of JSON `content`, and then all the rest of it against `model`.

    Args:
        source: The file, for errors.
        key: Where `content` has its version.
    """
    if (found := content.get(key) if isinstance(content, dict) else None) not in versions:
        raise UserError(
            f"{source}: {key.replace('_', ' ')} {found!r:.40} is unknown. This simgym reads "
            f"{' and '.join(map(str, versions))}. If the file is newer, upgrade simgym."
        )
    try:
        return model.parse(content)
    except UserError as error:
        raise UserError(f"{source}: damaged metadata. Copy or write it again.\n{error}") from None
