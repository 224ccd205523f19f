"""`simgym robot-map`: what was inferred, as a map to edit."""

from pathlib import Path

from simgym.files import write_text
from simgym.robots.maps import map_entry, named_from, require_map_place

from ..robot_map import find_map, model_path, read_map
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
    require_map_place(out, overwrite)
    # A map beside the model has no say, since it may be the one to replace.
    path = own if (own := Path(model).expanduser()).is_file() else find_map(model)
    inferred = infer(path, given := read_map(path))
    place = named_from(out, model_path(path, given).absolute())
    entries = {"model": place, "infer": True, **inferred.entries}
    pieces = []
    for key, value in entries.items():
        pieces += [f"\n# {_COMMENTS[key]}\n"] if key in _COMMENTS else []
        if key == "default_pose" and value:
            pieces += [f"{key}:\n", *(f"  {map_entry(*one)}" for one in value.items())]
        else:
            pieces.append(map_entry(key, value))
    write_text(out, "".join(pieces).lstrip(), overwrite)
    return [*inferred.notes, *inferred.warnings]
