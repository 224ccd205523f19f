"""A motion in the robot's own joints, and its file format."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from simgym.errors import UserError
from simgym.files import atomic
from simgym.utils.arrays import Array

from ..model.robot import Robot
from .archives import Arrays

FPS = 50
FORMAT_VERSION = 1
MIN_FRAMES = 6
_KEYS = ("qpos", "fps", "joint_names", "format_version")


@dataclass(frozen=True)
class Clip:
    """A motion of the robot, in metres and radians. The floor is at z = 0."""

    name: str
    qpos: Array
    """[frames, nq] at `FPS`: pelvis position, wxyz quaternion, and joint angles."""
    warnings: tuple[str, ...] = ()
    """What suggests a wrong file or option, or needs a scene or a cut, each with its remedy."""
    notes: tuple[str, ...] = ()
    """What was inferred or assumed about its source."""

    @property
    def seconds(self) -> float:
        return (len(self.qpos) - 1) / FPS

    @cached_property
    def content(self) -> str:
        """A hash of the motion, whatever its name and the file that it came from."""
        return hashlib.sha256(np.ascontiguousarray(self.qpos, np.float64).data).hexdigest()


def save_clip(clip: Clip, robot: Robot, path: Path, overwrite: bool = True) -> None:
    """Write a clip as an npz archive, with the names of the robot's joints."""
    with atomic(path, overwrite=overwrite) as temporary, temporary.open("wb") as file:
        np.savez(
            file,
            qpos=clip.qpos,
            fps=FPS,
            joint_names=np.array(robot.joint_names),
            format_version=FORMAT_VERSION,
            warnings=np.array(clip.warnings, dtype=str),
            notes=np.array(clip.notes, dtype=str),
        )


def read_clip(arrays: Arrays, name: str, robot: Robot) -> Clip:
    """Read what `save_clip` wrote. Joints are matched by name, so their order is free."""
    if missing := [key for key in _KEYS if key not in arrays]:
        raise arrays.error(f"a clip from `simgym retarget` also holds {', '.join(missing)}.")
    if arrays["format_version"].tolist() != FORMAT_VERSION:
        raise arrays.error(
            f"motion format version {arrays['format_version']} is unknown. This simgym "
            f"reads version {FORMAT_VERSION}: upgrade it, or retarget the source again."
        )
    if arrays["fps"].ravel().tolist() != [FPS]:
        raise arrays.error(f"fps is {arrays['fps']}, but must be {FPS}. Resample the motion.")
    order = joint_order(arrays.texts("joint_names"), robot, arrays.source)
    qpos = arrays.numbers("qpos", None, robot.model.nq)[:, [*range(7), *(7 + j for j in order)]]
    if len(qpos) < MIN_FRAMES:
        raise arrays.error(f"qpos has {len(qpos)} frames, and needs {MIN_FRAMES} or more.")
    if np.abs(np.linalg.norm(qpos[:, 3:7], axis=1) - 1).max() > 0.01:
        raise arrays.error("columns 3 to 6 of qpos must be a unit wxyz quaternion.")
    warnings, notes = (tuple(arrays.texts(key)) for key in ("warnings", "notes"))
    return Clip(name, np.ascontiguousarray(qpos), warnings, notes)


def joint_order(names: Sequence[str], robot: Robot, source: object) -> list[int]:
    """Find where each of the robot's joints is among `names`."""
    if sorted(names) != sorted(robot.joint_names):
        odd = ", ".join(sorted(set(names) ^ set(robot.joint_names))) or "repeated names"
        raise UserError(f"{source}: the joints differ from the robot's in: {odd:.600}.")
    return [names.index(name) for name in robot.joint_names]
