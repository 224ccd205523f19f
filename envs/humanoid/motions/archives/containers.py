"""What an npy, an npz, a pickle or torch's zip archive holds, compressed or not."""

import bz2
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from .objects import count, resolve
from .pickles import RefusedError, Unpickler

MAX_BYTES = 2**31
BARE = "arr_0"
"""The key of a file's one array that has no name, as in numpy's own archives."""
_MAX_RATIO = 8
_ZIP, _NPY, _PICKLE, _LZ4 = (b"PK\3\4", b"PK\5\6"), b"\x93NUMPY", b"\x80", b"\x04\x22\x4d\x18"
_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[], Any]] = {
    (b"x\x01", b"x\x5e", b"x\x9c", b"x\xda", b"\x1f\x8b"): partial(zlib.decompressobj, 47),
    (b"BZh",): bz2.BZ2Decompressor,
    (b"\xfd7zXZ", b"\x5d\0"): partial(lzma.LZMADecompressor, memlimit=2**28),
}
SIGNATURES = (*_ZIP, _NPY, _PICKLE, _LZ4, *(start for starts in _DECOMPRESSORS for start in starts))


def expansion_limit(size: int, least: int) -> int:
    """Return the bytes that a file of `size` may expand to. Measured numbers hardly compress, so a
    large file may be large inside, and a small one may not."""
    return min(max(least, _MAX_RATIO * size), MAX_BYTES)


def open_entries(data: bytes, limit: int, unpickler: Unpickler) -> dict[str, Any]:
    """Read a file's entries. Those of an npz are functions that read them."""
    if data.startswith(_ZIP):
        content = _unzip(data, limit, unpickler)
    else:
        data = _decompress(data, limit)
        content = _read_npy(data, unpickler) if data.startswith(_NPY) else unpickler.read(data)
    content = resolve(content)
    return content if isinstance(content, dict) else {BARE: content}


def _decompress(data: bytes, limit: int) -> bytes:
    if data.startswith(_LZ4):
        raise RefusedError("LZ4 is not read. Save it again with joblib's compress=True, or none.")
    for starts, make in _DECOMPRESSORS.items():
        if data.startswith(starts):
            expanded: bytes = (decompressor := make()).decompress(data, limit + 1)
            _require_within(len(expanded), limit)
            if not decompressor.eof:
                raise ValueError("it is cut short")
            if not expanded.startswith((_NPY, _PICKLE)):
                raise RefusedError("this compressed file holds no pickle. Unpack it first.")
            return expanded
    return data


def _unzip(data: bytes, limit: int, unpickler: Unpickler) -> Any:
    archive = zipfile.ZipFile(io.BytesIO(data))
    _require_within(sum(entry.file_size for entry in archive.infolist()), limit)

    def read(name: str) -> bytes:
        entry = archive.getinfo(name)
        # zipfile bounds only these two methods, and only when it is asked for a size.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it is compressed as neither numpy nor torch does")
        with archive.open(entry) as file:
            return file.read(entry.file_size)

    def read_array(name: str) -> Any:
        return _read_npy(read(name), unpickler)

    names = archive.namelist()
    if main := next((name for name in names if name.endswith("/data.pkl")), None):
        folder = main.removesuffix(".pkl")
        return unpickler.read(read(main), fetch=cache(lambda key: read(f"{folder}/{key}")))
    return {name[:-4]: cache(partial(read_array, name)) for name in names if name.endswith(".npy")}


def _read_npy(data: bytes, unpickler: Unpickler) -> Any:
    file, npy = io.BytesIO(data), np.lib.format
    old = npy.read_magic(file) == (1, 0)
    shape, fortran, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        return unpickler.read(data, file.tell())
    values = np.frombuffer(data, dtype, count(shape), file.tell())
    return values.reshape(shape, order="F" if fortran else "C")


def _require_within(size: int, limit: int) -> None:
    if size > limit:
        raise RefusedError(f"expands past the limit of {limit // 2**20} MiB. Split it.")
