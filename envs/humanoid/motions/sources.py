"""What `motions=` and `simgym retarget` accept: files, folders and built-in names."""

import contextlib
import hashlib
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from weakref import WeakValueDictionary

from simgym.batched.cases import leave_out
from simgym.errors import SimgymWarning, UserError, unknown
from simgym.files import cache_folder, read_bytes
from simgym.output.progress import track
from simgym.utils.sources import hash_sources

from ..model.robot import Robot, load_robot
from .archives import Arrays
from .bvh import MAX_BYTES
from .clip import Clip, read_clip, save_clip
from .formats import SUFFIXES, is_bystander, read_motions
from .generated import GENERATORS, generate
from .hints import Hints
from .retarget import make_clip
from .skeleton import read_skeleton_map

ALL_BUILTIN = "builtin"
_in_use: WeakValueDictionary[tuple[object, ...], Clip] = WeakValueDictionary()


def is_builtin(motion: str | Path) -> bool:
    """Tell whether `motion` is a built-in name. A `Path` never is."""
    return isinstance(motion, str) and (motion in GENERATORS or motion == ALL_BUILTIN)


def expand(motions: Iterable[str | Path]) -> list[str | Path]:
    """List each clip of `motions` as a built-in name, or as the path of a file that exists."""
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
            raise UserError(f"{error} Or give the path of a motion file or a folder.")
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
    others = dict.fromkeys(filter(is_bystander, files))
    if len(others) == len(files):
        raise UserError(f"{folder}: the folder holds no {' or '.join(SUFFIXES)} file of motion.")
    if others:
        example = next(iter(others)).relative_to(folder)
        message = f"{folder}: left out {len(others)} files with no motion, such as {example}."
        warnings.warn(message, SimgymWarning, stacklevel=1)
    for path in others:
        leave_out(path, "it holds no motion")
    return [path for path in files if path not in others]


def load_clips(
    motions: Iterable[str | Path],
    robot: Robot,
    hints: Hints = Hints(),  # noqa: B008
    threads: int | None = None,
) -> list[Clip]:
    """Load the clips of `motions`, with a `SimgymWarning` for what the robot cannot do in them."""
    manner, clips = (_retargeter_hash(robot), _hash_hints(hints)), []
    for motion in track(expand(motions), "Loading motions"):
        # A clip is read once, for as long as an env holds it and its file does not change.
        key = motion, _version(motion), *manner
        clips.append(_in_use.setdefault(key, _in_use.get(key) or _load(motion, robot, hints)))
    for clip in clips:
        if clip.warnings:
            warnings.warn(f"{clip.name}: {'; '.join(clip.warnings)}.", SimgymWarning, stacklevel=1)
    return clips


def retarget_files(
    motions: Sequence[str],
    out: Path,
    skeleton: Path | None = None,
    overwrite: bool = False,
    robot_name: str = "g1",
    body_model: Path | None = None,
    csv_fps: float | None = None,
) -> Iterator[tuple[Path, Clip | UserError]]:
    """Write `out/<stem>.npz` for each motion. A bad file yields its error, and the rest go on."""
    robot = load_robot(robot_name)
    hints = Hints(read_skeleton_map(skeleton) if skeleton else None, body_model, csv_fps)
    sources: dict[str, str | Path] = {}
    for motion in expand(motions):
        name = f"{Path(motion).stem}.npz"
        if (other := sources.setdefault(name.casefold(), motion)) != motion:
            raise UserError(f"{other} and {motion} would both become {name}. Rename one.")
        in_place = isinstance(motion, Path) and (out / name).resolve() == motion.resolve()
        if in_place and "format_version" not in Arrays(read_bytes(out / name, MAX_BYTES), motion):
            raise UserError(f"{motion} would be replaced by its own clip. Choose another --out.")
        if (out / name).exists() and not overwrite:
            raise UserError(f"{out / name} exists. Choose another --out, or pass --overwrite.")
    for motion in track(list(sources.values()), "Retargeting"):
        target = out / f"{Path(motion).stem}.npz"
        try:
            clip = _load(motion, robot, hints)
        except UserError as error:
            yield target, error
        else:
            save_clip(clip, robot, target)
            yield target, clip


def _version(motion: str | Path) -> tuple[int, ...]:
    if isinstance(motion, str):
        return ()
    stat = motion.stat()
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _load(motion: str | Path, robot: Robot, hints: Hints) -> Clip:
    if isinstance(motion, str):
        return generate(motion, robot)
    data = read_bytes(motion, MAX_BYTES)
    digest = hashlib.sha256(data + _retargeter_hash(robot) + _hash_hints(hints))
    cached = cache_folder() / "motions" / f"{digest.hexdigest()[:32]}.npz"
    # The cache only saves time: one that is missing, damaged or read-only is no error.
    with contextlib.suppress(UserError):
        return read_clip(Arrays(read_bytes(cached, MAX_BYTES), cached), motion.stem, robot)
    found = read_motions(data, motion, robot, hints)[0].motion
    if isinstance(found, Clip):
        return found
    clip = make_clip(found, robot, motion.stem, motion, hints)
    with contextlib.suppress(OSError):
        save_clip(clip, robot, cached)
    return clip


def _hash_hints(hints: Hints) -> bytes:
    model = hints.body_model.expanduser() if hints.body_model else None
    files = [model, *sorted(model.rglob("*"))] if model else []
    stamps = [(path, path.stat().st_mtime_ns) for path in files if path.is_file()]
    return repr((hints, stamps)).encode()


@lru_cache(4)
def _retargeter_hash(robot: Robot) -> bytes:
    """Hash the robot and the retargeter's code, so that a cached clip is never stale."""
    code = hash_sources(__name__).encode()
    shape = [array.tobytes() for array in (*robot.tree, robot.sole_points, robot.model.jnt_range)]
    return hashlib.sha256(b"".join([code, *shape, repr(robot.map).encode()])).digest()
