"""Which format a motion file has, going by its content, and which motions it holds."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from simgym.errors import UserError
from simgym.files import read_bytes

from ...model.robot import Robot
from .. import archives, bvh
from ..archives import BARE, Arrays
from ..clip import Clip, read_clip
from ..hints import Hints
from .cells import SNIFFED_BYTES
from .found import Found
from .humans import BODIES, POSES, human_reader
from .robots import robot_reader
from .table import is_motion_table, is_table, read_table

_PICKLES = (".pkl", ".pickle", ".joblib", ".pt", ".pth")
SUFFIXES = (".bvh", ".csv", ".npz", ".npy", *_PICKLES)
"""What a folder is searched for."""
_MAX_DEPTH, _MAX_NAME_BYTES = 3, 100
_Reader = Callable[[Robot, Hints], list[Found]]


def max_bytes(path: Path) -> int:
    """Return the size that a motion file may have. WHAM's hold a whole mesh for each frame."""
    return archives.MAX_BYTES if path.suffix.lower() in _PICKLES else bvh.MAX_BYTES


def read_motions(data: bytes, path: Path, robot: Robot, hints: Hints) -> list[Found]:
    """Read each motion in `data`, the content of `path`: a robot's, or a human's that is yet to be
    retargeted. A file's only motion has the file's name, and several add their keys to it."""
    if Arrays.can_read(data):
        return _read_archive(Arrays(data, path), path.stem, robot, hints)
    if b"hierarchy" not in data[:SNIFFED_BYTES].replace(b"\0", b"").lower():
        if is_table(data):
            return [read_table(data, path, robot, hints)._replace(name=path.stem)]
        data = data[:SNIFFED_BYTES]  # enough for the BVH reader to say what it is instead
    return [Found(path.stem, bvh.parse_bvh(data, str(path)))]


def is_bystander(path: Path) -> bool:
    """Tell whether a file in a folder of motions is sound, but is an index, body shapes, a
    checkpoint or the like. A damaged one is not, so that reading it says what is wrong."""
    if path.suffix.lower() != ".bvh":
        with suppress(UserError):
            data = read_bytes(path, max_bytes(path))
            if Arrays.can_read(data):
                return next(_readers(Arrays(data, path)), None) is None
            return path.suffix.lower() != ".npz" and not is_motion_table(data)
    return False


def _readers(
    arrays: Arrays, keys: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], _Reader]]:
    """Find the motions among `arrays` and the groups inside them, with the keys that lead there."""
    if "qpos" in arrays and "format_version" in arrays:
        yield keys, lambda robot, _: [Found("", read_clip(arrays, "", robot))]
    elif read_robot := robot_reader(arrays):
        yield keys, lambda robot, hints: [read_robot(robot, hints)]
    elif read_human := human_reader(arrays):
        yield keys, lambda _, hints: read_human(hints)
    elif len(keys) < _MAX_DEPTH:
        for key in arrays:
            if (group := arrays.group(key)) is not None:
                yield from _readers(
                    group, keys if key == BARE and not arrays.parent else (*keys, key)
                )


def _read_archive(arrays: Arrays, stem: str, robot: Robot, hints: Hints) -> list[Found]:
    readers = list(_readers(arrays))
    if arrays.calls:
        raise arrays.error(
            f"the pickle names {arrays.calls[0]}, which loading it would run. Only arrays, "
            "numbers and text are read: save it again with those alone."
        )
    if not readers:
        raise arrays.error(_what_it_is(arrays))
    motions: list[tuple[str, Found]] = []
    errors: list[UserError] = []
    for keys, read in readers:
        try:
            motions += [("-".join([*keys, found.name]), found) for found in read(robot, hints)]
        except UserError as error:  # such as a passer-by who was seen for two frames
            errors.append(error)
    if not motions:
        raise errors[0]
    several, taken = len(motions) + len(errors) > 1, set[str]()
    named = [
        _renamed(found, _name(stem, key, taken) if several else stem) for key, found in motions
    ]
    if errors:
        first = str(errors[0]).removeprefix(str(arrays.source))
        note = f"{len(errors)} of the file's {len(readers)} motions were left out, such as {first}"
        named[0] = named[0]._replace(notes=(*named[0].notes, note))
    return named


def _renamed(found: Found, name: str) -> Found:
    motion = replace(found.motion, name=name) if isinstance(found.motion, Clip) else found.motion
    return Found(name, motion, found.notes)


def _name(stem: str, key: str, taken: set[str]) -> str:
    """Join a file's name and a key, which may be any text, into a file's name that is not taken."""
    safe = re.sub(r"[^\w-]+", "_", key).strip("_-").encode()[-_MAX_NAME_BYTES:]
    name = f"{stem}-{safe.decode(errors='ignore') or 'clip'}"
    while name.casefold() in taken:
        name += f"-{len(taken) + 1}"
    taken.add(name.casefold())
    return name


def _what_it_is(arrays: Arrays) -> str:
    """Say what a file holds in place of a motion, and what to give instead."""
    remedy = "Give the SMPL parameters or the BVH file that it came from."
    if BARE in arrays and arrays.group(BARE) is None:
        shape = arrays[BARE].shape
        start = f"this array of shape {list(shape)}"
        if shape[1:] and shape[-1] in (251, 263, 272, 623):
            return f"{start} holds features such as HumanML3D's, which are not read. {remedy}"
        if shape[2:] and shape[-1] == 3:
            return f"{start} holds joints' positions or rotations alone, and no motion. {remedy}"
        return (
            f"{start} is in no motion format that simgym knows. Motion-X has 322 columns and "
            "PHUMA 69. Save any other motion as an npz with named arrays."
        )
    start = f"this archive holds {arrays.listing()}, and is"
    if "v_template" in arrays:
        return f"{start} a body model. Give it as --body-model, beside a motion."
    if any(re.search(r"state_dict|\.weight$", key) for key in arrays):
        return f"{start} a network's checkpoint. Give the motion that the network puts out."
    if arrays.first(*POSES, *BODIES):
        return (
            f"{start} no whole motion. That needs the root's rotation, and its path as trans or "
            "transl. From a video, GVHMR and WHAM give both."
        )
    if any(re.search("joints|keypoints", key) for key in arrays):
        return f"{start} joints' positions alone, which are not read. {remedy}"
    return (
        f"{start} in no motion format that simgym knows. Expected SMPL parameters, a robot's "
        "motion as GMR, PHC or BeyondMimic write it, or an npz from `simgym retarget`."
    )
