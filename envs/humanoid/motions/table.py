"""Robot motion as CSV: position, xyzw quaternion and joints, one frame a line."""

import re

from simgym.errors import UserError
from simgym.files import decode

from ..model.robot import Robot
from .bvh import parse_rows
from .clip import joint_order
from .conforming import WXYZ, Poses

DEFAULT_FPS = 30.0
_SNIFFED_BYTES, _TITLE_LINES, _FEWEST_COLUMNS = 2**14, 8, 12
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)


def is_table(data: bytes) -> bool:
    """Tell whether one of the first lines is a long row of numbers."""
    rows = _rows(decode(data[:_SNIFFED_BYTES]))
    return any(map(_is_frame, list(rows.values())[:_TITLE_LINES]))


def parse_table(data: bytes, source: object, robot: Robot, fps: float) -> Poses:
    """Parse a CSV file's content, whose frames are at `fps`. `source` names it in errors."""
    rows = _rows(decode(data))
    header: list[str] = []
    for number, row in list(rows.items())[:_TITLE_LINES]:
        words = row.split()
        if _is_frame(row) and words != [str(column) for column in range(len(words))]:
            break
        header = words if len(words) >= _FEWEST_COLUMNS and not _is_frame(row) else header
        del rows[number]
    joints, wxyz = list(range(len(robot.joint_names))), WXYZ
    if header:
        joints, wxyz = _named_columns(header, robot, source)
    width = len(next(iter(rows.values()), "").split())
    if width != 7 + len(joints):
        raise UserError(
            f"{source}: a frame holds {width} values. This robot needs {7 + len(joints)}: "
            f"position, xyzw quaternion and {len(joints)} joints, with no times or row numbers."
        )
    frames = parse_rows(rows, width, str(source))
    return Poses(frames[:, :3], frames[:, 3:7][:, wxyz], frames[:, 7:][:, joints], fps)


def _rows(text: str) -> dict[int, str]:
    """Return the lines that hold anything, by their numbers, with spaces between the values."""
    decimal_commas = re.search(r'\d[;\t]\s*[-+]?\d|\d,\d+";', text[:_SNIFFED_BYTES])
    text = text.replace(",", "." if decimal_commas else " ").translate(str.maketrans(';"', "  "))
    lines = enumerate(text.splitlines(), 1)
    return {number: line.lstrip("# ") for number, line in lines if line.strip()}


def _is_frame(row: str) -> bool:
    return sum(bool(_NUMBER.fullmatch(word)) for word in row.split()) >= _FEWEST_COLUMNS


def _named_columns(header: list[str], robot: Robot, source: object) -> tuple[list[int], list[int]]:
    axes = [word[-1].lower() for word in header[:7]]
    if axes[:3] != list("xyz") or sorted(axes[3:]) != list("wxyz"):
        raise UserError(
            f"{source}: its layout is ambiguous. The header begins {' '.join(header[:7]):.200}, "
            "which is not a position and a quaternion. Tables of Euler angles and centimetres, "
            "such as BONES-SEED's, are not read: use the motion's BVH file."
        )
    names = [name if name in robot.joint_names else f"{name}_joint" for name in header[7:]]
    return joint_order(names, robot, source), [axes[3:].index(axis) for axis in "wxyz"]
