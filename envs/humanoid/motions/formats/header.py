"""Which columns a table's header names as the root's pose, the joints and the time."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ...model.robot import Robot
from .joints import NO_POSITION, find_joints, plain

UNITS = {"m": 1, "cm": 0.01, "mm": 0.001, "rad": 1, "radians": 1}
UNITS |= {"s": 1, "sec": 1, "seconds": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
UNITS |= dict.fromkeys(("deg", "degrees", "°"), np.pi / 180)
_WITH_UNIT = re.compile(rf"(.*[^\s_(\[])[\s_(\[]+({'|'.join(UNITS)})[)\]]?", re.IGNORECASE)
_ROOT = "(root|floating|base|pelvis|body|global|world|link)*"
_POSITION = re.compile(f"{_ROOT}(p|pos|position|t|trans|transl|translate|translation)?")
_ROTATION = re.compile(f"{_ROOT}(q|quat|quaternion|r|rot|rotate|rotation|ori|orient|orientation)+")
_EULER = re.compile(f"{_ROOT}(rot|euler)?")
_TIME = re.compile("t|(sim|elapsed)?(time|times|timestamp)|seconds")
_NUMBERED = re.compile(r"(dof|q|j|pos)*(\d{1,4})")


class Header:
    """A header's names, and the units that they may end with."""

    def __init__(self, cells: Sequence[str], source: object) -> None:
        self._cells, self._source = cells, source
        found = [_WITH_UNIT.fullmatch(cell[:200]) for cell in cells]
        self._names = [m[1] if m else cell for m, cell in zip(found, cells, strict=True)]
        self._scales = [UNITS.get(m[2].lower()) if m else None for m in found]
        self._keys = [plain(name) for name in self._names]
        self.time = [column for column, key in enumerate(self._keys) if _TIME.fullmatch(key)][:1]
        """The time's column, if there is one."""

        quaternions, triples = self._vectors("wxyz"), self._vectors("xyz")
        self.is_bones_seed = "rootrotate" in triples and not quaternions
        self.position = _only(
            {s: c for s, c in triples.items() if not (s in quaternions or _ROTATION.fullmatch(s))},
            _POSITION,
        )
        """The columns of x, y and z. There are none unless it is clear which they are."""
        angles = self._vectors(("roll", "pitch", "yaw"))
        angles = {stem: columns for stem, columns in angles.items() if _EULER.fullmatch(stem)}
        self.rotation = (
            triples["rootrotate"] if self.is_bones_seed else _only(quaternions or angles, _ROTATION)
        )
        """Likewise, those of a wxyz quaternion, or of Euler angles about the world's x, y and z."""
        axes = [key[-1:] for key in self._keys[:7]]
        in_order = axes[:3] == list("xyz") and sorted(axes[3:]) == list("wxyz")
        if in_order and not (self.position and self.rotation):  # such as x, y, z, w, x, y, z
            self.position, self.rotation = [0, 1, 2], [axes.index(axis, 3) for axis in "wxyz"]

    def require_root(self) -> None:
        """Refuse a header that does not say where the root is and how it is turned."""
        for columns, what in (
            (self.position, "position, such as root_x, root_y and root_z"),
            (self.rotation, "rotation, such as root_qw to root_qz, or roll, pitch and yaw"),
        ):
            if not columns:
                raise UserError(
                    f"{self._source}: its layout is ambiguous. The header must name one {what}. "
                    f"It begins {', '.join(self._cells[:8]):.200}."
                )

    def joints(self, robot: Robot) -> tuple[list[int], list[str]]:
        """Find the joints' columns, and their names unless they are only numbered."""
        taken = {*self.position, *self.rotation, *self.time}
        names = ["" if column in taken else name for column, name in enumerate(self._names)]
        own, others = find_joints(names, robot, self._source)
        if own:
            known = [robot.joint_names[joint] for joint in own]
            return [*own.values(), *others], known + [names[column] for column in others]
        numbered = [(_NUMBERED.fullmatch(plain(name)), column) for column, name in enumerate(names)]
        if not (order := sorted((int(found[2]), column) for found, column in numbered if found)):
            raise UserError(
                f"{self._source}: the header names none of the robot's joints, such as "
                f"{robot.joint_names[0]}. Choose its own robot, or correct the names."
            )
        return [column for _, column in order], []

    def scale(self, columns: list[int], usual: float) -> Array:
        """Return the factors that turn these columns into metres, radians or seconds. Those that
        name no unit have the `usual` one."""
        return np.array([self._scales[column] or usual for column in columns])

    def _vectors(self, endings: Sequence[str]) -> dict[str, list[int]]:
        """Find the columns of each stem that occurs once with each of `endings`."""
        stems: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for column, key in enumerate(self._keys):
            for index, ending in enumerate(endings):
                if key.endswith(ending) and not NO_POSITION.search(key):
                    stems[key.removesuffix(ending)].append((index, column))
        return {
            stem: [column for _, column in sorted(found)]
            for stem, found in stems.items()
            if sorted(index for index, _ in found) == list(range(len(endings)))
        }


def _only(vectors: dict[str, list[int]], usual: re.Pattern[str]) -> list[int]:
    """Choose the one vector that there is, or the one that is named as a root's usually is."""
    stems = list(filter(usual.fullmatch, vectors)) or list(vectors)
    return vectors[stems[0]] if len(stems) == 1 else []
