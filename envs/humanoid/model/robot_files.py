"""Every file that a robot is read from."""

import re
from pathlib import Path

from simgym.files import decode, read_bytes

from .description import MAX_BYTES, read_description
from .robot_map import find_map, read_map

_INCLUDE = re.compile(r"""<include\s[^>]*?file\s*=\s*["']([^"']+)""")


def robot_files(name: str) -> list[Path]:
    """Its map, its model, the files that the model includes, and its meshes."""
    path = find_map(name)
    model = path.parent / Path(read_map(path).model).expanduser()
    parts = [model]
    for part in parts:  # which grows as includes are found
        for included in _INCLUDE.findall(decode(read_bytes(part, MAX_BYTES))):
            places = [(folder / included).resolve() for folder in (model.parent, part.parent)]
            if (found := next(filter(Path.is_file, places), None)) and found not in parts:
                parts.append(found)
    meshes = [Path(mesh.file) for mesh in read_description(model).meshes if mesh.file]
    return [path, *parts, *dict.fromkeys(meshes)]
