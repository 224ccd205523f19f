"""Which format a motion file has, going by its content."""

import zipfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..model.robot import Robot
from .archives import Arrays
from .bvh import MAX_BYTES, Bvh, parse_bvh
from .clip import Clip, read_clip
from .conforming import conform
from .exchange import read_poses
from .skeleton import SkeletonMap
from .smpl import is_smpl, read_smpl
from .table import DEFAULT_FPS, is_table, parse_table


class Hints(NamedTuple):
    """What some formats leave unsaid."""

    skeleton: SkeletonMap | None = None
    body_model: Path | None = None
    csv_fps: float = DEFAULT_FPS


def read_motion(data: bytes, path: Path, robot: Robot, hints: Hints) -> Clip | Bvh:
    """Read a robot's motion, or a human's that is yet to be retargeted."""
    if not Arrays.can_read(data):
        if b"hierarchy" not in data[:4096].replace(b"\0", b"").lower() and is_table(data):
            return conform(parse_table(data, path, robot, hints.csv_fps), robot, path.stem, path)
        return parse_bvh(data, str(path))
    arrays = Arrays(data, path)
    if "qpos" in arrays and "format_version" in arrays:
        return read_clip(arrays, path.stem, robot)
    if is_smpl(arrays):
        return read_smpl(arrays, hints.body_model)
    if poses := read_poses(arrays, robot):
        return conform(poses, robot, path.stem, path)
    kind = "a body model" if "v_template" in arrays else "in no motion format that simgym knows"
    raise arrays.error(
        f"this archive holds {arrays.listing()}, and is {kind}. Expected AMASS, GMR, BeyondMimic, "
        "mjlab or HoloMotion data, or an npz from `simgym retarget`."
    )


def is_bystander(path: Path) -> bool:
    """Tell whether a file in a folder of motions is an index, body shapes or the like."""
    suffix = path.suffix.lower()
    with suppress(OSError, zipfile.BadZipFile), path.open("rb") as file:
        if suffix == ".npz":
            names = set(zipfile.ZipFile(file).namelist())
            return "betas.npy" in names and names.isdisjoint({"trans.npy", "poses.npy"})
        start = file.read(2**14)
        if suffix == ".bvh" or start.startswith(b"version https://git-lfs"):
            return False
        if suffix == ".csv":
            return not is_table(start)
        return not any(
            key in (start := start + file.read(MAX_BYTES)) for key in (b"dof_pos", b"trans")
        )
    return False
