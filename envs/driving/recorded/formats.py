"""Which reader takes a file, and which files belong together."""

from pathlib import Path

from shapely.errors import ShapelyError

from simgym.errors import UserError

from .readers.argoverse import MAP_PREFIX, map_beside, read_argoverse
from .readers.commonroad import read_commonroad
from .readers.commonroad_protobuf import belongs_to_another, files_with, read_commonroad_protobuf
from .readers.gpudrive import read_gpudrive
from .readers.lanelet2 import read_lanelet2
from .readers.opendrive import read_opendrive
from .recording import SUFFIXES, Recording, UnusableError

_IN_ORDER = (
    *(read_commonroad, read_gpudrive, read_argoverse),
    *(read_commonroad_protobuf, read_lanelet2, read_opendrive),
)
_READERS = dict(zip(SUFFIXES, _IN_ORDER, strict=True))
_MALFORMED = (AttributeError, IndexError, OverflowError, ShapelyError, TypeError, ValueError)
FORMATS = (
    "CommonRoad .xml or .pb, GPUDrive .json, an Argoverse 2 scenario's .parquet, Lanelet2 .osm "
    "or OpenDRIVE .xodr"
)


def parts_of(path: Path) -> list[Path]:
    """Return a file, and any that is read with it."""
    if path.suffix.lower() == ".pb":
        return [path, *files_with(path)]
    return [path, map_beside(path)] if path.suffix.lower() == ".parquet" else [path]


def is_a_part(path: Path) -> bool:
    """Return whether a folder's file is read with another, and is no scene of its own."""
    if path.suffix.lower() == ".pb":
        return belongs_to_another(path)
    return path.name.startswith(MAP_PREFIX)


def read_file(path: Path) -> Recording:
    """Read a file's map and its tracks, of which a bare map has none."""
    if path.suffix.lower() not in _READERS:
        raise UserError(f"{path}: this is not a recording. Give {FORMATS}.")
    if path.name.startswith(MAP_PREFIX):
        raise UserError(f"{path}: this is an Argoverse 2 map with no tracks. Give its folder.")
    try:
        return _READERS[path.suffix.lower()](path)
    except UserError:
        raise
    except UnusableError as error:
        raise UserError(f"{path}: {error}.") from None
    except KeyError as error:
        raise UserError(f"{path}: the entry {error!s:.60} is missing.") from None
    except _MALFORMED as error:
        raise UserError(
            f"{path}: a value is not what the format has there ({error!s:.120})."
        ) from None
