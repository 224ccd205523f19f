"""`simgym robot-map` for an arm: what was inferred, as a map to edit."""

from pathlib import Path

import numpy as np

from simgym.errors import UserError
from simgym.files import read_yaml, write_text
from simgym.robots import description
from simgym.robots.maps import MAP_SUFFIXES, map_entry, named_from, require_map_place
from simgym.robots.markup import tidy_text

from .inferring import infer
from .robot_map import ArmMap, read_map

_HEAD = "# Written by `simgym robot-map`. Edit any value. What you delete is inferred again.\n"
_LIMB, _WAIST = 4, 3


def is_arm(model: str) -> bool:
    """Return whether a model, or a map's, can be read and is one chain. A humanoid forks into long
    limbs within a few joints of its root."""
    path = Path(model).expanduser()
    try:
        if path.suffix.lower() in MAP_SUFFIXES:
            path = path.parent / str(read_yaml(path).get("model"))
        body = description.isolate(description.parse_model(path, tidy_text(path)[0]), path)
    except UserError:
        return False
    passed = 0
    while body.bodies and passed <= _WAIST:
        sizes = [len(child.find_all("joint")) for child in body.bodies]
        if sum(size >= _LIMB for size in sizes) > 1:
            return False
        body = body.bodies[int(np.argmax(sizes))]
        passed += len(body.joints)
    return passed > _WAIST


def write_map(model: str, out: Path, overwrite: bool = False) -> list[str]:
    """Write all that is inferred of a model, or of a map's, and return what there is to say."""
    require_map_place(out, overwrite)
    given, path = read_map(Path(model).expanduser())
    (arm, entries), place = infer(path, given), named_from(out, path.resolve())
    pieces = [_HEAD, f"# {ArmMap.__doc__}\n"]
    for key, field in ArmMap.model_fields.items():
        value = np.array(entries.get(key, place))
        value = value.round(5) + 0 if value.dtype == float else value
        pieces.append(f"\n# {field.description}\n{map_entry(key, value.tolist())}")
    write_text(out, "".join(pieces), overwrite)
    jaws = "one moving jaw" if arm.dims.lopsided else "two moving fingers"
    size = f"{arm.dims.joints} joints and {arm.length:.2f} m"
    return [f"An arm of {size}, with {jaws} and a stroke of {1000 * arm.dims.stroke:.0f} mm."]
