"""Which of a file's columns is which of the robot's joints."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ...model.robot import Robot
from .found import Notes

Layout = tuple[str, ...]
MAX_COLUMNS = 2000
NO_POSITION = re.compile("vel|acc|speed|tau|torque|effort|force|^dq|dq$")
"""Matches the plain name of a column that holds a derivative or a force."""
_ANGLE = re.compile("(dof|q|pos|position|angle)*")


def _sides(parts: str) -> Layout:
    return tuple(f"{side}_{part}_joint" for side in ("left", "right") for part in parts.split())


G1 = (
    *_sides("hip_pitch hip_roll hip_yaw knee ankle_pitch ankle_roll"),
    *(f"waist_{axis}_joint" for axis in ("yaw", "roll", "pitch")),
    *_sides("shoulder_pitch shoulder_roll shoulder_yaw elbow wrist_roll wrist_pitch wrist_yaw"),
)
G1_WITHOUT_WRISTS = tuple(name for name in G1 if "wrist" not in name)
"""The 23 joints of PBHC and ASAP."""
G1_23 = tuple(name for name in G1 if not re.match("waist_(roll|pitch)|.*wrist_(pitch|yaw)", name))
"""The 23 joints of Unitree's smaller model."""


def plain(name: str) -> str:
    """Drop a name's case, its punctuation and the word "joint"."""
    return re.sub(r"[\W_]|joint", "", name.casefold())


def layouts(robot: Robot, count: int | None = None) -> list[Layout]:
    """List the orders that `count` unnamed joints may have, beginning with the robot's own."""
    others = [G1, G1_WITHOUT_WRISTS, G1_23] if _is_g1(robot) else []
    known = dict.fromkeys([tuple(robot.joint_names), *others])
    return [layout for layout in known if count in (None, len(layout))]


def _is_g1(robot: Robot) -> bool:
    own = set(robot.joint_names)
    return own >= set(G1[:13]) and (own <= set(G1) or own >= set(G1))


def by_order(
    angles: Array, robot: Robot, source: object, likely: Sequence[Layout] = ()
) -> tuple[Array, Notes]:
    """Put unnamed `angles` [frames, any] in the robot's order. `likely` are the layouts that the
    rest of the file points to."""
    if not (options := layouts(robot, count := angles.shape[1])):
        raise UserError(
            f"{source}: the motion has {count} joints, and the robot {len(robot.joint_names)}. "
            "Choose its own robot, or retarget the human motion that it came from."
        )
    options = [layout for layout in options if layout in likely] or options
    if options[0] == tuple(robot.joint_names):
        return angles, ()
    readings = [by_name(angles, layout, robot, source) for layout in options]
    if len(readings) == 1:
        return readings[0]
    oddness = [_oddness(ordered, robot) for ordered, _ in readings]
    if max(oddness) < 2 * min(oddness) + 0.2 and (readings[0][0] != readings[1][0]).any():
        raise UserError(
            f"{source}: its layout is ambiguous. Its {count} joints may be those of PBHC's G1, "
            "which has no wrists, or of Unitree's, whose waist only turns. Name them, in a "
            "header or in an array joint_names."
        )
    ordered, notes = readings[int(np.argmin(oddness))]
    return ordered, (f"Its {count} joints have no names, and were told by their angles.", *notes)


def _oddness(angles: Array, robot: Robot) -> float:
    """Measure, in radians, how unlike a body's motion some angles are. In the wrong order, the two
    arms' usual poses do not mirror each other, and joints leave their ranges."""
    partner, sign = robot.joint_mirror
    usual = angles.sum(axis=0) / max(len(angles), 1)
    lopsided = np.abs(usual - sign * usual[partner])[robot.tree.path(0, robot.hands[0]) - 1].sum()
    beyond = np.maximum(robot.lower - angles, angles - robot.upper).max(axis=0, initial=0.1) - 0.1
    return float(lopsided + 10 * beyond[robot.tree.path(0, robot.torso) - 1].sum())


def by_name(
    angles: Array, names: Sequence[str], robot: Robot, source: object
) -> tuple[Array, Notes]:
    """Put `angles` [frames, names] in the robot's order. Joints that they lack stay at 0."""
    if angles.shape[1] != len(names):
        raise UserError(f"{source}: it has {angles.shape[1]} joints, and {len(names)} names.")
    columns, _ = find_joints(names, robot, source)
    extra = [name for column, name in enumerate(names) if column not in columns.values()]
    missing = [name for joint, name in enumerate(robot.joint_names) if joint not in columns]
    legs = {link - 1 for foot in robot.feet for link in robot.tree.path(0, foot)}
    # A version of a robot has more joints or fewer. Both at once is another robot, or a slip,
    # but for the G1, whose two smaller versions each have joints that the other lacks.
    if (missing and not set(extra) <= set(G1 if _is_g1(robot) else ())) or not legs <= set(columns):
        raise UserError(
            f"{source}: the joints differ from the robot's. It lacks {_some(missing)}"
            + (f", and has {_some(extra)}" if extra else "")
            + ". Choose its own robot, or correct the names."
        )
    ordered = np.zeros((len(angles), len(robot.joint_names)))
    ordered[:, list(columns)] = angles[:, list(columns.values())]
    notes = [f"It lacks the robot's {_some(missing)}, which stay at 0."] if missing else []
    notes += [f"The robot lacks its {_some(extra)}, which were left out."] if extra else []
    return ordered, tuple(notes)


def find_joints(
    names: Sequence[str], robot: Robot, source: object
) -> tuple[dict[int, int], list[int]]:
    """Find the column of each joint that `names` has, whatever prefix and suffix they share. Also
    list the other columns that are named as joints are."""
    if len(names) > MAX_COLUMNS:
        raise UserError(f"{source}: it is over the limit of {MAX_COLUMNS} columns.")
    plains = list(map(plain, names))
    affixes: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
    for joint, own in enumerate(robot.joint_names):
        if own in names:
            affixes["", ""] += [(joint, column) for column, name in enumerate(names) if name == own]
        wanted = plain(own) or own
        for column in (column for column, key in enumerate(plains) if wanted in key):
            before, _, after = plains[column].partition(wanted)
            if not (names[column] in robot.joint_names or NO_POSITION.search(before + after)):
                affixes[before, after].append((joint, column))
    ranks = {
        affix: (len(dict(pairs)), bool(_ANGLE.fullmatch("".join(affix))))
        for affix, pairs in affixes.items()
    }
    if not (best := [affix for affix in ranks if ranks[affix] == max(ranks.values())]):
        return {}, []
    pairs, (before, after) = [pair for affix in best for pair in affixes[affix]], best[0]
    if len(columns := dict(pairs)) < len(pairs):
        joint, column = next(pair for pair in pairs if columns[pair[0]] != pair[1])
        raise UserError(
            f"{source}: its layout is ambiguous. Both {names[column]!r:.60} and "
            f"{names[columns[joint]]!r:.60} may be the angle of one joint. Remove one."
        )
    others = [
        column
        for column, key in enumerate(plains)
        if (before or after or "joint" in names[column].casefold())
        and key.startswith(before)
        and key.endswith(after)
        and not (column in columns.values() or NO_POSITION.search(key))
    ]
    return columns, others


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 6} more" if len(names) > 6 else ""
    return ", ".join(f"{name:.40}" for name in names[:6]) + more
