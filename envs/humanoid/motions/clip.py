"""A motion in the robot's own joints, and its file format."""

import io
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from simgym.arrays import Array
from simgym.errors import UserError
from simgym.files import atomic

from ..robot import Robot

FPS = 50
FORMAT_VERSION = 1
MIN_FRAMES = 6
MAX_VALUE = 5e4
MAX_EXPANDED_BYTES = 2**28
_KEYS = ("qpos", "fps", "joint_names", "format_version")


@dataclass(frozen=True)
class Clip:
    name: str
    qpos: Array
    """[frames, nq] at `FPS`: pelvis position, wxyz quaternion, and joint angles."""
    warnings: tuple[str, ...] = ()
    """What the robot cannot physically do in this motion."""

    @property
    def seconds(self) -> float:
        return (len(self.qpos) - 1) / FPS


def save_clip(clip: Clip, robot: Robot, path: Path) -> None:
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.savez(
            file,
            qpos=clip.qpos,
            fps=FPS,
            joint_names=np.array(robot.joint_names),
            format_version=FORMAT_VERSION,
            warnings=np.array(clip.warnings, dtype=str),
        )


def parse_clip(data: bytes, path: Path, robot: Robot) -> Clip:
    """Read what `save_clip` wrote. Joints are matched by name, so their order is free."""
    arrays = _read_arrays(data, path)
    if arrays["format_version"].tolist() != FORMAT_VERSION:
        raise UserError(
            f"{path}: motion format version {arrays['format_version']} is unknown. This simgym "
            f"reads version {FORMAT_VERSION}: upgrade it, or retarget the source again."
        )
    if arrays["fps"].ravel().tolist() != [FPS]:
        raise UserError(f"{path}: fps is {arrays['fps']}, but must be {FPS}. Resample the motion.")
    names = [str(name) for name in arrays["joint_names"].ravel()]
    if sorted(names) != sorted(robot.joint_names):
        odd = ", ".join(sorted(set(names) ^ set(robot.joint_names))) or "repeated names"
        raise UserError(f"{path}: the joints differ from the robot's in: {odd}.")
    qpos, nq = arrays["qpos"], robot.model.nq
    if qpos.dtype.kind not in "fiu" or qpos.shape[1:] != (nq,) or len(qpos) < MIN_FRAMES:
        raise UserError(
            f"{path}: qpos must be numbers of shape [{MIN_FRAMES} or more, {nq}], "
            f"not {qpos.dtype} of shape {list(qpos.shape)}."
        )
    if (wild := ~(np.abs(qpos) < MAX_VALUE)).any():
        raise UserError(
            f"{path}: frame {np.argwhere(wild)[0, 0]} of qpos holds NaN, or a value past "
            f"{MAX_VALUE:g}. Repair it, or cut the frame."
        )
    qpos = qpos[:, [*range(7), *(7 + names.index(name) for name in robot.joint_names)]]
    if np.abs(np.linalg.norm(qpos[:, 3:7], axis=1) - 1).max() > 0.01:
        raise UserError(f"{path}: columns 3 to 6 of qpos must be a unit wxyz quaternion.")
    warnings = tuple(str(line) for line in np.ravel(arrays.get("warnings", [])))
    return Clip(path.stem, np.ascontiguousarray(qpos, np.float64), warnings)


def _read_arrays(data: bytes, path: Path) -> dict[str, Array]:
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            keys = archive.files
            size = sum(entry.file_size for entry in archive.zip.infolist())
            readable = set(_KEYS) <= set(keys) and size <= MAX_EXPANDED_BYTES
            wanted = [key for key in (*_KEYS, "warnings") if readable and key in keys]
            arrays = {key: np.asarray(archive[key]) for key in wanted}
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path}: the archive is damaged ({error}). Write it again.") from None
    if size > MAX_EXPANDED_BYTES:
        raise UserError(f"{path}: expands past the limit of {MAX_EXPANDED_BYTES // 2**20} MiB.")
    if not readable:
        raise UserError(
            f"{path}: this archive holds {', '.join(keys[:12]) or 'nothing'}. Expected a BVH file, "
            f"or an npz from `simgym retarget`, which holds {', '.join(_KEYS)}."
        )
    return arrays
