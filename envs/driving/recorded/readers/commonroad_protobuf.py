"""CommonRoad's protobuf files: a whole scenario in one, or a map with others beside it.

A dynamic file has the tracks and the lights' cycles, and a scenario file the planning problems.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element

from simgym.errors import UserError
from simgym.files import read_bytes

from ..recording import MAX_BYTES, Recording, UnusableError
from .commonroad import scenario_of
from .commonroad_messages import decode, parse

_MOST_OPENED = 100
"""In a folder of more files, those of a scene must have their map's name in theirs."""


class _Head(NamedTuple):
    kind: Literal["OneFile", "Map", "Dynamic", "Scenario"]
    map_name: str = ""
    scenario_id: bytes = b""


def _head(data: bytes) -> _Head:
    file = parse("AnyFile", data)
    if not file.f1 or not file.f1[0].f1:
        raise UnusableError("this protobuf file is not CommonRoad's")
    head = file.f1[0]
    if head.HasField("f7"):
        return _Head("OneFile")
    is_a_map = not head.HasField("f3")
    ids = [parse("MapId", head.f1)] if is_a_map else parse("ScenarioId", head.f1).f2
    if not (ids and ids[0].f1 and ids[0].f2 and ids[0].f3):
        raise UnusableError("this protobuf file is not CommonRoad's")
    name = (b"%b_%b-%d" % (ids[0].f1[0], ids[0].f2[0], ids[0].f3[0])).decode(errors="replace")
    if is_a_map:
        return _Head("Map", name)
    # A scenario file has names in the fields where a dynamic file has messages.
    has_names = any(value[:1].isalnum() for value in (*file.f3, *file.f4))
    return _Head("Scenario" if has_names else "Dynamic", name, head.f1)


@lru_cache(4096)
def _stored_head(path: Path, _version: object) -> _Head:
    return _head(read_bytes(path, MAX_BYTES))


def _head_of(path: Path) -> _Head | None:
    try:
        stat = path.stat()
        return _stored_head(path.absolute(), (stat.st_mtime_ns, stat.st_size))
    except (OSError, UnusableError, UserError):
        return None


def _beside(path: Path, own: _Head, kind: str) -> Iterator[Path]:
    """The files of a `kind` that have the same map, and if they are of a scenario, the same one."""
    files = sorted(file.name for file in path.parent.iterdir() if file.suffix.lower() == ".pb")
    named = [name for name in files if own.map_name in name]
    for name in dict.fromkeys(named + files) if len(files) <= _MOST_OPENED else named:
        head = _head_of(path.with_name(name))
        if head and (head.kind, head.map_name) == (kind, own.map_name):
            ids = (own.scenario_id, head.scenario_id)
            if not all(ids) or ids[0] == ids[1]:
                yield path.with_name(name)


def files_with(path: Path) -> list[Path]:
    """Return the others that are read with a file. A map takes its dynamic file, if it has one."""
    head = _head_of(path)
    if head is None or head.kind == "OneFile":
        return []
    if head.kind == "Map":
        found = list(islice(_beside(path, head, "Dynamic"), 2))
        return found if len(found) == 1 else []
    kinds = ("Map", "Dynamic") if head.kind == "Scenario" else ("Map",)
    return [file for kind in kinds for file in islice(_beside(path, head, kind), 1)]


def belongs_to_another(path: Path) -> bool:
    """Return whether this is the map or the scenario file of a dynamic file beside it."""
    head = _head_of(path)
    return bool(head and head.kind in ("Map", "Scenario") and any(_beside(path, head, "Dynamic")))


def read_commonroad_protobuf(path: Path) -> Recording:
    data = read_bytes(path, MAX_BYTES)
    head = _head(data)
    if head.kind == "OneFile":
        return scenario_of(decode("OneFile", data))
    others = [read_bytes(file, MAX_BYTES) for file in files_with(path)]
    parts = {_head(part).kind: part for part in (data, *others)}
    if "Map" not in parts:
        raise UnusableError(f"its map, {head.map_name:.80}.pb, is not beside it or is damaged")
    root = decode("Map", parts["Map"])
    _put_lines_in_lanelets(root)
    if "Dynamic" in parts:
        _add_dynamic(root, decode("Dynamic", parts["Dynamic"]))
    recording = scenario_of(root)
    if "Dynamic" not in parts and belongs_to_another(path):
        recording.why_no_tracks = "it is the map of several files beside it, which have the tracks"
    return recording


def _put_lines_in_lanelets(root: Element) -> None:
    known = {(e.tag, e.get("id")): e for e in root if e.tag in ("bound", "stopLine")}
    for tag, kind in (("leftBound", "bound"), ("rightBound", "bound"), ("stopLine", "stopLine")):
        for line in root.findall(f"lanelet/{tag}"):
            content = list(known.get((kind, line.get("ref")), ()))
            line.extend(content[::-1] if line.get("reverse") == "true" else content)


def _add_dynamic(root: Element, dynamic: Element) -> None:
    root.attrib |= dynamic.attrib
    known = {(element.tag, element.get("id")): element for element in root}
    for element in dynamic:
        own = known.get((element.tag, element.get("id")))
        if own is None:
            root.append(element)
        else:
            own[:] = [*own.findall("direction"), *element]
