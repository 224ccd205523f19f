"""The settings that describe a whole cell, and the file that may hold them."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from simgym.batched import EnvSettings
from simgym.config import AbsolutePath, merge
from simgym.errors import unknown
from simgym.files import Made, read_yaml
from simgym.inputs.names import is_typed

from ..language.lexicon import Lexicon
from ..model.geometry import MAX_BINS
from ..model.kinds import MAX_KINDS
from .settings import AreaSettings, BinSettings, CameraSettings, ConveyorSettings, ObjectSettings

CELL_KEYS = ("robot", "objects", "bins", "area", "conveyor", "cameras")
_lexicon = cache(Lexicon)


class CellSettings(EnvSettings):
    """What the cell is made of."""

    kept_settings = ("robot", "objects")

    cell: AbsolutePath | None = None
    """A YAML file that holds any of the next six settings. Its paths are from its own folder."""
    robot: AbsolutePath | None = None
    """An arm's MJCF or URDF file with its gripper, or its YAML map. By default, the UR5e."""
    objects: dict[str, ObjectSettings] | None = Field(None, min_length=1, max_length=MAX_KINDS)
    """The kinds of object, by name. By default, cubes, cylinders and balls in six colours."""
    bins: dict[str, BinSettings] | None = Field(None, min_length=1, max_length=MAX_BINS)
    """The bins, by name. By default, a white, a black and a brown one that change places."""
    area: AreaSettings | None = None
    """Where objects lie on the table. By default, it follows from the arm's reach and the bins."""
    conveyor: ConveyorSettings | None = None
    """The belt's place and speed. Only Conveyor has one."""
    cameras: dict[Literal["image", "wrist_image"], CameraSettings] | None = None
    """Where the cameras are. By default, one sees the whole cell, and one the fingers."""

    @property
    def lexicon(self) -> Lexicon:
        """The words of this cell's instructions."""
        return lexicon_of(self.objects, self.bins)

    @model_validator(mode="before")
    @classmethod
    def _read_cell(cls, given: Any) -> Any:
        """Put the content of `cell` in its place. It replaces the cell that a run was trained in,
        and the user's own settings change it."""
        if not (isinstance(given, Mapping) and isinstance(given.get("cell"), str | Path)):
            return given
        entries = read_cell(Path(given["cell"]).expanduser())
        own = [key for key in CELL_KEYS if is_typed(key) or not is_typed("cell")]
        typed = {key: given[key] for key in own if given.get(key) is not None}
        return {**given, **dict.fromkeys(("cell", *CELL_KEYS)), **merge(entries, typed)}

    @field_validator("objects", "bins", mode="before")
    @classmethod
    def _have_text_names(cls, given: Any, info: ValidationInfo) -> Any:
        """A part's number is a name too. A bin needs no settings, and null removes an object."""
        if not isinstance(given, Mapping):
            return given
        named = {str(name) if type(name) is int else name: one for name, one in given.items()}
        if info.field_name == "bins":
            return {name: {} if one is None else one for name, one in named.items()}
        return {name: one for name, one in named.items() if one is not None}

    @field_validator("objects", "bins")
    @classmethod
    def _have_clear_names(cls, named: Any, info: ValidationInfo) -> Any:
        names = tuple(named or ())
        (Lexicon(names) if info.field_name == "objects" else Lexicon(bins=names)).require_clear()
        return named

    @classmethod
    def binding(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """A policy knows its objects and bins by their names. It may be tried on others of those
        names, in other places, and on any belt."""
        free = {key: value for key, value in values.items() if key not in CELL_KEYS}
        names = {key: sorted(values.get(key) or ()) or None for key in ("objects", "bins")}
        return free | names | {"robot": values.get("robot")}

    def file_values(self) -> dict[str, Any]:
        meshes = {
            f"objects.{name}.mesh": one.mesh
            for name, one in (self.objects or {}).items()
            if one.mesh
        }
        return {"robot": self.robot, **meshes}

    def files_of(self, key: str) -> Sequence[Path | str | Made]:
        if key == "robot" and self.robot:
            from .arm.source import arm_files

            return arm_files(Path(self.robot))
        return [Path(name) for name in [self.file_values().get(key)] if name]


def lexicon_of(objects: Mapping[str, Any] | None, bins: Mapping[str, Any] | None) -> Lexicon:
    """Return the words of a cell with these settings."""
    return _lexicon(tuple(sorted(objects or ())), tuple(sorted(bins or ())))


def read_cell(path: Path) -> dict[str, Any]:
    """Read the settings in a cell's file, whose paths are from its own folder."""
    entries = read_yaml(path)
    for key in entries.keys() - CELL_KEYS:
        raise unknown(f"key in {path}:", key, CELL_KEYS)
    objects = entries.get("objects")
    kinds = objects.values() if isinstance(objects, Mapping) else ()
    for section, key in ((entries, "robot"), *((kind, "mesh") for kind in kinds)):
        if isinstance(section, dict) and isinstance(name := section.get(key), str):
            section[key] = str(path.parent / Path(name.replace("\\", "/")).expanduser())
    return entries
