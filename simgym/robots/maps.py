"""What the maps of all robots share: their file's name, and how one is written."""

import os
from pathlib import Path

from simgym.errors import UserError
from simgym.files import check_writable
from simgym.utils.yaml_text import dump_yaml

MAP_SUFFIXES = (".yaml", ".yml")


def require_map_place(out: Path, overwrite: bool) -> None:
    """Refuse a path that a map cannot be written to."""
    check_writable(out, overwrite)
    if out.suffix.lower() not in MAP_SUFFIXES:
        raise UserError(f"{out}: the name of a map must end in .yaml.")


def named_from(out: Path, model: Path) -> str:
    """Return how the map at `out` names the absolute path `model`: from its folder, if it can."""
    if model.anchor == out.resolve().anchor:
        model = Path(os.path.relpath(model.parent.resolve() / model.name, out.resolve().parent))
    return model.as_posix()


def map_entry(key: str, value: object) -> str:
    """Write `key: value`. With no list beside it, a plain value would be put in braces."""
    return dump_yaml({key: value, "_": []}).removesuffix("_: []\n")
