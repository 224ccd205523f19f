"""`simgym robot-map`: what was inferred, as a map to edit."""

import os
from pathlib import Path

from simgym.errors import UserError
from simgym.files import check_writable, write_text
from simgym.utils.yaml_text import dump_yaml

from ..robot_map import MAP_SUFFIXES, find_map, model_path, read_map
from .inferring import infer

_COMMENTS = {
    "model": "Written by `simgym robot-map`. Edit any value. What you delete is inferred again.",
    "forward": "The way that the robot faces, and up, in its root body's frame.",
    "weld": "The joints that are held still.",
    "torso": "The parts. Pairs are left, right. An axis points along the arm, in its body's frame.",
    "motors": (
        "Units are N m, radians and seconds. Keep (kd + damping) / kp near 0.064 s.\n"
        "# An action of 1 is worth action_scale * torque / kp radians."
    ),
    "default_pose": "A relaxed stance, in radians.",
    "fast_pairs": "The geoms that still collide under physics=fast. simgym adds these capsules.",
    "no_contact": "The bodies whose shapes overlap by design.",
}


def write_map(model: str, out: Path, overwrite: bool = False) -> list[str]:
    """Write all that is inferred of a model, or of a map's, and return what there is to say."""
    check_writable(out, overwrite)
    if out.suffix.lower() not in MAP_SUFFIXES:
        raise UserError(f"{out}: the name of a map must end in .yaml.")
    # A map beside the model has no say, since it may be the one to replace.
    path = own if (own := Path(model).expanduser()).is_file() else find_map(model)
    inferred = infer(path, given := read_map(path))
    place = model_path(path, given).absolute()
    if place.anchor == out.resolve().anchor:
        place = Path(os.path.relpath(place.parent.resolve() / place.name, out.resolve().parent))
    entries = {"model": place.as_posix(), "infer": True, **inferred.entries}
    pieces = []
    for key, value in entries.items():
        pieces += [f"\n# {_COMMENTS[key]}\n"] if key in _COMMENTS else []
        if key == "default_pose" and value:
            pieces += [f"{key}:\n", *(f"  {_entry(*one)}" for one in value.items())]
        else:
            pieces.append(_entry(key, value))
    write_text(out, "".join(pieces).lstrip(), overwrite)
    return [*inferred.notes, *inferred.warnings]


def _entry(key: str, value: object) -> str:
    """Write `key: value`. With no list beside it, a plain value would be put in braces."""
    return dump_yaml({key: value, "_": []}).removesuffix("_: []\n")
