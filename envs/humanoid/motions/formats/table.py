"""Robot motion as CSV: a frame a line, in LAFAN1's order or under a header."""

import numpy as np
from scipy.spatial.transform import Rotation

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ...model.robot import Robot
from ..conforming import WXYZ, Poses
from ..hints import Hints
from .cells import SNIFFED_BYTES, Cells
from .found import Found
from .header import UNITS, Header
from .joints import by_name, by_order, layouts
from .timing import evenly_timed

_MAX_VALUE = 1e9
_LAFAN1, _BONES_SEED = ("LAFAN1", 30, "m", "rad"), ("BONES-SEED", 120, "cm", "deg")
"""A maker, with the rate and the units of its tables."""


def is_table(data: bytes) -> bool:
    """Tell whether one of the first lines is a long row of numbers."""
    return bool(Cells(data[:SNIFFED_BYTES], "").frames)


def is_motion_table(data: bytes) -> bool:
    """Tell a table that has no header, or one that names a position, from an index or scores."""
    if not (cells := Cells(data[:SNIFFED_BYTES], "")).frames:
        return False
    return not _is_named(cells) or bool(Header(cells.header, "").position)


def read_table(data: bytes, source: object, robot: Robot, hints: Hints) -> Found:
    """Read a CSV file's content. `source` names it in errors."""
    cells = Cells(data, source)
    return _named(cells, robot, hints) if _is_named(cells) else _unnamed(cells, robot, hints)


def _is_named(cells: Cells) -> bool:
    return any(name and not name.isdecimal() for name in cells.header[1:])


def _unnamed(cells: Cells, robot: Robot, hints: Hints) -> Found:
    start = next(column for column, cell in enumerate(cells.first) if cell)
    values, times = cells.numbers(range(start, len(cells.first))), None
    width, steps = values.shape[1], np.diff(values[:, 0])
    if not layouts(robot, width - 7):
        if not (layouts(robot, width - 8) and (steps > 0).all()):
            raise UserError(
                f"{cells.source}: a frame holds {width} values. This robot needs "
                f"{7 + len(robot.joint_names)}: position, xyzw quaternion and "
                f"{len(robot.joint_names)} joints. Choose its own robot, or add a header."
            )
        times, values = None if (steps >= 1).all() else values[:, 0], values[:, 1:]
    _require_modest(values, cells)
    joints, notes = by_order(values[:, 7:], robot, cells.source)
    poses = Poses(values[:, :3], values[:, 3:7][:, WXYZ], joints, 0)
    poses, rate_notes = evenly_timed(poses, times, cells, hints, *_LAFAN1[:2])
    return Found("", poses, notes + rate_notes)


def _named(cells: Cells, robot: Robot, hints: Hints) -> Found:
    header = Header(cells.header, cells.source)
    header.require_root()
    position, rotation, (joints, names) = header.position, header.rotation, header.joints(robot)
    values = cells.numbers([*position, *rotation, *joints, *header.time])
    places, turns, angles, times = np.split(values, np.cumsum([3, len(rotation), len(joints)]), 1)
    _require_modest(np.hstack([places, turns, angles]), cells)

    maker, fps, length, angle = _BONES_SEED if header.is_bones_seed else _LAFAN1
    places = places * header.scale(position, UNITS[length])
    if header.is_bones_seed and np.abs(places[:, 2]).max() < 0.05 * robot.leg_length:
        raise UserError(
            f"{cells.source}: its layout is ambiguous. It has BONES-SEED's names, but not its "
            "centimetres. End the names with their units, as in root_translateZ_m."
        )
    units = header.scale(joints, UNITS[angle])
    if len(rotation) == 3:
        turns = turns * header.scale(rotation, units[0])
        turns = Rotation.from_euler("xyz", turns).as_quat(scalar_first=True)
    if names:
        angles, notes = by_name(angles * units, names, robot, cells.source)
    else:
        angles, notes = by_order(angles * units, robot, cells.source)
    seconds = (times * header.scale(header.time, 1))[:, 0] if header.time else None
    poses = Poses(places, turns, angles, 0)
    poses, rate_notes = evenly_timed(poses, seconds, cells, hints, maker, fps)
    return Found("", poses, notes + rate_notes)


def _require_modest(values: Array, cells: Cells) -> None:
    if (wild := np.abs(values).max(axis=1) > _MAX_VALUE).any():
        raise cells.error(int(wild.argmax()), "a value is too large. Repair it, or cut its frame")
