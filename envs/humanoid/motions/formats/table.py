"""Robot motion as CSV: a frame a line, in LAFAN1's order or under a header."""

import re
from collections import defaultdict

import numpy as np
from scipy.spatial.transform import Rotation

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ...model.robot import Robot
from ..conforming import WXYZ, Poses
from ..hints import Hints
from .cells import SNIFFED_BYTES, Cells
from .found import Found
from .joints import NO_POSITION, by_name, by_order, find_joints, layouts, plain
from .timing import evenly_timed

_MAX_VALUE = 1e9
_UNITS = {"m": 1, "cm": 0.01, "mm": 0.001, "rad": 1, "radians": 1}
_UNITS |= {"s": 1, "sec": 1, "seconds": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_SCALES = _UNITS | dict.fromkeys(("deg", "degrees", "°"), np.pi / 180)
_WITH_UNIT = re.compile(rf"(.*[^\s_(\[])[\s_(\[]+({'|'.join(_SCALES)})[)\]]?", re.IGNORECASE)
_ROOT = "(root|floating|base|pelvis|body|global|world|link)*"
_POSITION = re.compile(f"{_ROOT}(p|pos|position|t|trans|transl|translate|translation)?")
_ROTATION = re.compile(f"{_ROOT}(q|quat|quaternion|r|rot|rotate|rotation|ori|orient|orientation)+")
_TIME, _NUMBERED = (
    re.compile("t|time|times|timestamp|seconds"),
    re.compile(r"(dof|q|j|pos)*(\d{1,4})"),
)


def is_table(data: bytes) -> bool:
    """Tell whether one of the first lines is a long row of numbers."""
    return bool(Cells(data[:SNIFFED_BYTES], "").frames)


def is_motion_table(data: bytes) -> bool:
    """Tell a table that has no header, or one that names a position, from an index or scores."""
    cells = Cells(data[:SNIFFED_BYTES], "")
    return bool(cells.frames) and not (_is_named(cells) and not _Header(cells).vectors("xyz"))


def read_table(data: bytes, source: object, robot: Robot, hints: Hints) -> Found:
    """Read a CSV file's content. `source` names it in errors."""
    cells = Cells(data, source)
    return _named(cells, robot, hints) if _is_named(cells) else _unnamed(cells, robot, hints)


def _is_named(cells: Cells) -> bool:
    return not all(name.isdecimal() for name in cells.header[1:])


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
    poses, rate_notes = evenly_timed(poses, times, cells, hints, "LAFAN1", 30)
    return Found("", poses, notes + rate_notes)


class _Header:
    """A header's names, apart from the units that they may end with."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        found = [_WITH_UNIT.fullmatch(name[:200]) for name in cells.header]
        self.names = [m[1] if m else name for m, name in zip(found, cells.header, strict=True)]
        self.scales = [_SCALES[m[2].lower()] if m else None for m in found]
        self.keys = [plain(name) for name in self.names]

    def vectors(self, *axes: str) -> dict[str, list[int]]:
        """Find the columns of each name that occurs once with each ending of `axes`."""
        endings = axes if len(axes) > 1 else tuple(axes[0])
        stems: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for column, key in enumerate(self.keys):
            for index, ending in enumerate(endings):
                if key.endswith(ending) and not NO_POSITION.search(key):
                    stems[key.removesuffix(ending)].append((index, column))
        return {
            stem: [column for _, column in sorted(found)]
            for stem, found in stems.items()
            if sorted(index for index, _ in found) == list(range(len(endings)))
        }

    def scale(self, columns: list[int], usual: float) -> Array:
        """Return the factors that turn these columns into metres, radians or seconds."""
        return np.array([self.scales[column] or usual for column in columns])

    def root(self) -> tuple[list[int], list[int]]:
        """Find the columns of the position, and of a wxyz quaternion or of Euler angles."""
        quaternions, triples = self.vectors("wxyz"), self.vectors("xyz")
        positions = {
            s: c for s, c in triples.items() if s not in quaternions and not _ROTATION.fullmatch(s)
        }
        angles = {
            s: c
            for s, c in self.vectors("roll", "pitch", "yaw").items()
            if re.fullmatch(f"{_ROOT}(rot|euler)?", s)
        }
        angles |= {stem: triples[stem] for stem in triples if stem == "rootrotate"}
        found = []
        for options, usual, what in (
            (positions, _POSITION, "position, such as root_x, root_y and root_z"),
            (
                quaternions or angles,
                _ROTATION,
                "rotation, such as root_qw to root_qz, or root_roll, root_pitch and root_yaw",
            ),
        ):
            if len(stems := list(filter(usual.fullmatch, options)) or list(options)) != 1:
                raise UserError(
                    f"{self.cells.source}: its layout is ambiguous. The header must name one "
                    f"{what}. It begins {', '.join(self.cells.header[:8]):.200}."
                )
            found.append(options[stems[0]])
        return found[0], found[1]


def _named(cells: Cells, robot: Robot, hints: Hints) -> Found:
    header = _Header(cells)
    position, rotation = header.root()
    time = [column for column, key in enumerate(header.keys) if _TIME.fullmatch(key)][:1]
    joints, names = _joint_columns(header, {*position, *rotation, *time}, robot)
    values = cells.numbers([*position, *rotation, *joints, *time])
    places, turns, angles, times = np.split(values, np.cumsum([3, len(rotation), len(joints)]), 1)
    _require_modest(values[:, : values.shape[1] - len(time)], cells)

    is_bones = len(rotation) == 3 and header.keys[rotation[0]] == "rootrotatex"
    places = places * header.scale(position, _SCALES["cm" if is_bones else "m"])
    if is_bones and np.abs(places[:, 2]).max() < 0.05 * robot.leg_length:
        raise UserError(
            f"{cells.source}: its layout is ambiguous. It has BONES-SEED's names, but not its "
            "centimetres. End the names with their units, as in root_translateZ_m."
        )
    units = header.scale(joints, _SCALES["deg" if is_bones else "rad"])
    if len(rotation) == 3:
        turns = turns * header.scale(rotation, units[0])
        turns = Rotation.from_euler("xyz", turns).as_quat(scalar_first=True)
    if names:
        angles, notes = by_name(angles * units, names, robot, cells.source)
    else:
        angles, notes = by_order(angles * units, robot, cells.source)
    seconds = (times * header.scale(time, 1))[:, 0] if time else None
    maker = ("BONES-SEED", 120) if is_bones else ("LAFAN1", 30)
    poses, rate_notes = evenly_timed(Poses(places, turns, angles, 0), seconds, cells, hints, *maker)
    return Found("", poses, notes + rate_notes)


def _joint_columns(header: _Header, taken: set[int], robot: Robot) -> tuple[list[int], list[str]]:
    """Find the joints' columns, and their names unless they are only numbered."""
    names = [
        "" if column in taken else whole if whole in robot.joint_names else name
        for column, (whole, name) in enumerate(zip(header.cells.header, header.names, strict=True))
    ]
    own, others = find_joints(names, robot, header.cells.source)
    if own:
        known = [robot.joint_names[joint] for joint in own]
        return [*own.values(), *others], known + [names[column] for column in others]
    numbered = [(_NUMBERED.fullmatch(plain(name)), column) for column, name in enumerate(names)]
    if not (order := sorted((int(found[2]), column) for found, column in numbered if found)):
        raise UserError(
            f"{header.cells.source}: the header names none of the robot's joints, such as "
            f"{robot.joint_names[0]}. Choose its own robot, or correct the names."
        )
    return [column for _, column in order], []


def _require_modest(values: Array, cells: Cells) -> None:
    if (wild := np.abs(values).max(axis=1) > _MAX_VALUE).any():
        raise cells.error(int(wild.argmax()), "a value is too large. Repair it, or cut its frame")
