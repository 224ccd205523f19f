"""A maker's XML, cut down to what inference reads, so that faults in the rest do no harm."""

import re
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree as ET
from xml.parsers import expat

from simgym.robots.description import included_files, read_model_text

Figures = dict[str, dict[str, float]]
"""What a URDF file says and MuJoCo drops: `velocity` and `armature`, by joint."""
_UNREAD = ("option", "size", "visual", "statistic", "sensor", "keyframe", "custom")
_RETIRED = ("convexhull", "exactmeshinertia")
"""Options of the compiler that older versions of MuJoCo had."""
_LISTED = re.compile(r"[-+.\deE]+(,\s+[-+.\deE]+)+")


def tidy_text(path: Path) -> tuple[str | None, Figures]:
    """Return a model as one text, or `None` where MuJoCo's own parser is to check the file."""
    try:
        root = _parse(path)
        figures = _tidy_urdf(root) if root.tag == "robot" else _tidy_mjcf(root, path)
    except (expat.ExpatError, RecursionError):
        return None, {}
    for element in root.iter():
        for key, value in element.items():
            if element.tag == "compiler" and key in _RETIRED:
                del element.attrib[key]
            elif _LISTED.fullmatch(value):
                element.set(key, value.replace(",", ""))
    return ET.tostring(root, "unicode"), figures


def _parse(path: Path) -> ET.Element:
    # ElementTree's own parser refuses the undeclared prefixes in Gazebo's tags.
    builder, parser = ET.TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.Parse(read_model_text(path), True)
    return builder.close()


def _tidy_mjcf(root: ET.Element, path: Path) -> Figures:
    _include(root, path, path, set(included_files(path)))
    root[:] = [child for child in root if child.tag not in _UNREAD]
    return {}


def _include(parent: ET.Element, model: Path, part: Path, waiting: set[Path]) -> None:
    """Put the content of each file of `waiting` in the place of the element that includes it."""
    for child in list(parent):
        file = child.get("file", "")
        places = [(folder / file).resolve() for folder in (model.parent, part.parent)]
        if child.tag == "include" and (found := next((p for p in places if p in waiting), None)):
            waiting.remove(found)
            _include(content := _parse(found), model, found, waiting)
            at = list(parent).index(child)
            parent[at : at + 1] = content
        elif child.tag == "mesh" and places[1].is_file() and not places[0].is_file():
            child.set("file", str(places[1]))
        else:
            _include(child, model, part, waiting)


def _tidy_urdf(robot: ET.Element) -> Figures:
    figures: Figures = {"velocity": {}, "armature": {}}
    for joint in robot.findall("joint[@name]"):
        for key, values in figures.items():
            for element in joint.findall(f"*[@{key}]"):
                with suppress(ValueError):
                    values[joint.attrib["name"]] = float(element.attrib[key])
        if joint.get("type") == "fixed":
            joint[:] = [child for child in joint if child.tag != "mimic"]
    names = set()
    for shape in (*robot.iterfind("link/collision[@name]"), *robot.iterfind("link/visual[@name]")):
        names.add(shape.attrib.pop("name") if shape.get("name") in names else shape.get("name"))
    options = dict(pair for one in robot.findall("mujoco/compiler") for pair in one.items())
    robot[:] = [child for child in robot if child.tag in ("link", "joint", "material")]
    ET.SubElement(ET.SubElement(robot, "mujoco"), "compiler", options, discardvisual="false")
    return figures
