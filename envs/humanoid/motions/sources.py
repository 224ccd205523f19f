"""What `motions=` and `simgym retarget` accept: files, folders and built-in names."""

import contextlib
import hashlib
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from simgym.errors import SimgymWarning, UserError, unknown
from simgym.files import cache_folder, read_bytes
from simgym.progress import track

from ..robot import Robot, load_robot
from .bvh import MAX_BYTES, parse_bvh
from .clip import Clip, parse_clip, save_clip
from .generated import GENERATORS, generate
from .retarget import retarget
from .skeleton import SkeletonMap, read_skeleton_map

ALL_BUILTIN = "builtin"
SUFFIXES = (".bvh", ".npz")


def is_builtin(motion: str | Path) -> bool:
    return isinstance(motion, str) and (motion in GENERATORS or motion == ALL_BUILTIN)


def expand(motions: Iterable[str | Path]) -> list[str | Path]:
    """One entry a clip: a built-in name, or the path of a file that exists."""
    found: list[str | Path] = []
    for motion in motions:
        path = Path(motion).expanduser()
        if motion == "":
            raise UserError("A motion's name is empty. Give env.motions a file or a built-in name.")
        if is_builtin(motion):
            found.extend(GENERATORS if motion == ALL_BUILTIN else [motion])
        elif path.is_dir():
            found.extend(_motion_files(path))
        elif path.exists():
            found.append(path)
        elif path.suffix or len(path.parts) > 1:
            remedy = "Write several as [a, b]" if "," in str(motion) else "Check the path"
            raise UserError(f"{motion}: no such file or folder. {remedy}.")
        else:
            error = unknown("motion", str(motion), [*GENERATORS, ALL_BUILTIN])
            raise UserError(f"{error} Or give the path of a BVH file or a folder.")
    return found


def _motion_files(folder: Path) -> list[Path]:
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in SUFFIXES
        and path.is_file()
        # Hidden files include macOS's "._name.bvh" companions, which hold no motion.
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    if not files:
        raise UserError(f"{folder}: the folder holds no {' or '.join(SUFFIXES)} file.")
    return files


def load_clips(
    motions: Iterable[str | Path], robot: Robot, skeleton: Path | None = None
) -> list[Clip]:
    """The clips of `motions`, with a `SimgymWarning` for what the robot cannot do in them."""
    skeleton_map = read_skeleton_map(skeleton) if skeleton else None
    clips = [_load(m, robot, skeleton_map) for m in track(expand(motions), "Loading motions")]
    for clip in clips:
        if clip.warnings:
            warnings.warn(f"{clip.name}: {'; '.join(clip.warnings)}.", SimgymWarning, stacklevel=1)
    return clips


def retarget_files(
    motions: Sequence[str], out: Path, skeleton: Path | None = None, overwrite: bool = False
) -> Iterator[tuple[Path, Clip | UserError]]:
    """Write `out/<stem>.npz` for each motion. A bad file yields its error, and the rest go on."""
    robot = load_robot()
    skeleton_map = read_skeleton_map(skeleton) if skeleton else None
    sources: dict[str, str | Path] = {}
    for motion in expand(motions):
        name = f"{Path(motion).stem}.npz"
        if (other := sources.setdefault(name.casefold(), motion)) != motion:
            raise UserError(f"{other} and {motion} would both become {name}. Rename one.")
        if (out / name).exists() and not overwrite:
            raise UserError(f"{out / name} exists. Choose another --out, or pass --overwrite.")
    for motion in track(list(sources.values()), "Retargeting"):
        target = out / f"{Path(motion).stem}.npz"
        try:
            clip = _load(motion, robot, skeleton_map)
        except UserError as error:
            yield target, error
        else:
            save_clip(clip, robot, target)
            yield target, clip


def _load(motion: str | Path, robot: Robot, skeleton: SkeletonMap | None) -> Clip:
    if isinstance(motion, str):
        return generate(motion, robot)
    data = read_bytes(motion, MAX_BYTES)
    if data.startswith(b"PK"):
        return parse_clip(data, motion, robot)
    key = hashlib.sha256(data + repr(skeleton).encode() + _retargeter_hash(robot)).hexdigest()
    cached = cache_folder() / "motions" / f"{key[:32]}.npz"
    # The cache only saves time: one that is missing, damaged or read-only is no error.
    with contextlib.suppress(UserError):
        return replace(parse_clip(read_bytes(cached, MAX_BYTES), cached, robot), name=motion.stem)
    clip = retarget(parse_bvh(data, str(motion)), robot, motion.stem, str(motion), skeleton)
    with contextlib.suppress(OSError):
        save_clip(clip, robot, cached)
    return clip


@cache
def _retargeter_hash(robot: Robot) -> bytes:
    """Changes with the robot and with this package's code, so a cached clip is never stale."""
    files = [*robot.files, *sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()
