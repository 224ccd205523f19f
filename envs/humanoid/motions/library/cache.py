"""The clips of files that have been loaded before, on disk and in memory.

It only saves time, so a cache that is missing, damaged or read-only is no error.
"""

import hashlib
import weakref
import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import msgpack
import mujoco
import numpy as np

from simgym.errors import UserError
from simgym.files import atomic, cache_folder
from simgym.inputs.hashes import files_in, hash_files

from ...model.robot import Robot
from ...model.scene import scene_files
from ..clip import Clip
from ..hints import Hints
from .listing import Source

Loaded = list[Clip | str]
"""Each clip of a source, or in its place the reason why it cannot be used."""

_ANY_NAME = "surrogatepass"
"""A name inside a file need not be valid Unicode."""
_CHECKSUM_BYTES = 4
_in_use: dict[object, list[weakref.ref[Clip] | str]] = {}


class Cache:
    """Holds what one version of the code made for one robot under one set of hints."""

    def __init__(self, code: str, robot: Robot, hints: Hints) -> None:
        """`code` is a hash of the code that makes the clips."""
        # Body models are too large to hash at every load.
        bodies = files_in(hints.body_model.expanduser()) if hints.body_model else []
        scene = hash_files(scene_files(hints.scene)) if hints.scene else None
        stamps = [_stamp(file) for file in bodies if file.exists()]
        about = code, _hash_robot(robot), hints._replace(scene=None), stamps, scene
        self._manner = hashlib.sha256(ascii(about).encode()).digest()
        self._columns = robot.model.nq

    def key(self, source: Source) -> object:
        """Return what stands in memory for a built-in motion, or for a file as it is now."""
        place = source.place
        return self._manner, source.name, place if isinstance(place, str) else _stamp(place)

    def recall(self, key: object) -> Loaded | None:
        """Return the clips that were given to `remember`, if an env still holds them all."""
        found = [one if isinstance(one, str) else one() for one in _in_use.get(key, ())]
        alive = [one for one in found if one is not None]
        return alive if found and len(alive) == len(found) else None

    def remember(self, key: object, loaded: Loaded) -> None:
        """Let other envs share these clips."""
        _in_use[key] = [one if isinstance(one, str) else weakref.ref(one) for one in loaded]

    def entry(self, data: bytes) -> Path:
        """Return where the clips of a file with the content `data` are kept."""
        digest = hashlib.sha256(self._manner)
        digest.update(data)
        return cache_folder() / "motions" / f"{digest.hexdigest()[:32]}.clips"

    def read(self, entry: Path) -> Loaded | None:
        """Return what `write` stored, if it is there and whole."""
        try:
            stored = memoryview(entry.read_bytes())
        except OSError:
            return None
        body = stored[_CHECKSUM_BYTES:]
        if not body or stored[:_CHECKSUM_BYTES] != zlib.crc32(body).to_bytes(_CHECKSUM_BYTES):
            return None
        found = msgpack.unpackb(body, use_list=False, unicode_errors=_ANY_NAME)
        return [one if isinstance(one, str) else self._clip(*one) for one in found]

    def write(self, entry: Path, loaded: Loaded) -> None:
        """Store a file's clips, if that is possible."""
        plain = [
            one
            if isinstance(one, str)
            else (one.name, np.asarray(one.qpos, "<f8").tobytes(), one.warnings, one.notes)
            for one in loaded
        ]
        body = msgpack.packb(plain, unicode_errors=_ANY_NAME)
        with suppress(OSError, UserError), atomic(entry) as temporary:
            temporary.write_bytes(zlib.crc32(body).to_bytes(_CHECKSUM_BYTES) + body)

    def _clip(self, name: str, poses: bytes, *sentences: tuple[str, ...]) -> Clip:
        return Clip(name, np.frombuffer(poses, "<f8").reshape(-1, self._columns).copy(), *sentences)


def _stamp(path: Path) -> tuple[object, ...]:
    stat = path.stat()
    return path, stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@lru_cache(4)
def _hash_robot(robot: Robot) -> bytes:
    """The compiled model has the robot's tree, limits and shapes, and the map has the rest."""
    compiled = np.zeros(mujoco.mj_sizeModel(robot.model), np.uint8)
    mujoco.mj_saveModel(robot.model, None, compiled)
    digest = hashlib.sha256(compiled.data)
    digest.update(ascii(robot.map).encode())
    return digest.digest()
