"""Named arrays from an npz archive or a pickle, without running anything that the file names."""

import io
import pickle
import pickletools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

MAX_EXPANDED_BYTES = 2**28
MAX_PICKLE_STEPS = 20_000
MAX_VALUE = 5e4
_ZIP, _PICKLE = b"PK", b"\x80"


class Arrays(Mapping[str, Array]):
    """A file's entries. Each is read when it is asked for, so the others may hold anything."""

    def __init__(self, data: bytes, source: object, limit: int = MAX_EXPANDED_BYTES) -> None:
        self.source = source
        self._entries: Mapping[str, Any] = (
            self._unzip(data, limit) if data.startswith(_ZIP) else self._unpickle(data)
        )

    @staticmethod
    def can_read(data: bytes) -> bool:
        """Tell whether `data` begins as a zip archive or a pickle does."""
        return data.startswith((_ZIP, _PICKLE))

    def __getitem__(self, key: str) -> Array:
        with self._reading("the archive", f" in {key}"):
            value = self._entries[key]
            if isinstance(value, _Stored):
                return value.array()
            if isinstance(value, list) and not all(isinstance(v, str | int | float) for v in value):
                raise self.error(f"{key} is a nested list. Save it as a numpy array.")
            return np.asarray(value if isinstance(value, _PLAIN) else None)

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def numbers(self, key: str, *shape: int | None) -> Array:
        """Read an entry as finite floats. `None` in `shape` stands for any size."""
        if key not in self:
            raise self.error(f"it has no {key}. It holds {self.listing()}.")
        values = self[key]
        sizes = zip(shape, values.shape, strict=False)
        fits = values.ndim == len(shape) and all(want in (None, have) for want, have in sizes)
        if values.dtype.kind not in "fiu" or not fits:
            wanted = ", ".join("any" if size is None else str(size) for size in shape)
            raise self.error(
                f"{key} must be numbers of shape [{wanted}], "
                f"not {values.dtype} of shape {list(values.shape)}."
            )
        values = values.astype(np.float64)
        if (wild := ~(np.abs(values) < MAX_VALUE)).any():
            raise self.error(
                f"frame {np.argwhere(wild)[0, 0]} of {key} holds NaN, or a value past "
                f"{MAX_VALUE:g}. Repair it, or cut the frame."
            )
        return values

    def rate(self, *keys: str) -> float:
        """Read the frame rate, under the first of `keys` that the file has."""
        values = next((self[key].ravel() for key in keys if key in self), None)
        if values is None or values.shape != (1,) or values.dtype.kind not in "fiu":
            raise self.error(f"it must give its frame rate as one number, under {keys[0]}.")
        return float(values[0])

    def texts(self, key: str) -> list[str]:
        """Read an entry as a flat list of strings, which is empty if the file lacks it."""
        values = self[key].ravel().tolist() if key in self else []
        return [v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values]

    def listing(self) -> str:
        """Name the first few keys, for an error's message."""
        return ", ".join(f"{key!s:.40}" for key in list(self)[:12]) or "nothing"

    def error(self, problem: str) -> UserError:
        """Make an error that names the file."""
        return UserError(f"{self.source}: {problem}")

    @contextmanager
    def _reading(self, what: str, where: str = "") -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # zipfile, zlib, numpy and pickle share no narrower base
            raise self.error(
                f"{what} is damaged{where} ({error!s:.120}). Write it again."
            ) from None

    def _unzip(self, data: bytes, limit: int) -> Any:
        with self._reading("the archive"):
            archive = np.load(io.BytesIO(data), allow_pickle=False)
            if sum(entry.file_size for entry in archive.zip.infolist()) > limit:
                raise self.error(f"expands past the limit of {limit // 2**20} MiB.")
            return archive

    def _unpickle(self, data: bytes) -> Any:
        with self._reading("the pickle"):
            if _is_too_long(data):
                raise self.error(
                    f"the pickle is over the limit of {MAX_PICKLE_STEPS:,} objects. "
                    "Save numpy arrays in place of lists."
                )
            try:
                content = _Unpickler(io.BytesIO(data), encoding="latin1").load()
            except _ForbiddenError as name:
                raise self.error(
                    f"the pickle names {name!s:.80}, which loading it would run. Only numpy "
                    "arrays, numbers and text are read: save it again with those alone."
                ) from None
        if not isinstance(content, dict):
            raise self.error("the pickle must hold a dict of arrays.")
        return content


_PLAIN = (np.ndarray, list, str, bytes, int, float)


def _is_too_long(data: bytes) -> bool:
    with suppress(ValueError):  # the unpickler stops there too, and says why
        for step, (code, argument, _) in enumerate(pickletools.genops(data)):
            if max(step, int(argument or 0) if "PUT" in code.name else 0) > MAX_PICKLE_STEPS:
                return True
    return False


class _ForbiddenError(Exception):
    pass


class _Stored:
    """Stands in for numpy's builders of arrays and types, and only notes what it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, ()

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def array(self) -> Array:
        if self.state:
            _, shape, kind, fortran, data = self.state
        elif len(self.arguments) == 2:  # a scalar
            (kind, data), shape, fortran = self.arguments, (), False
        else:  # protocol 5
            data, kind, shape, order = self.arguments[:4]
            fortran = order == "F"
        dtype = np.dtype("".join([kind.state[1], kind.arguments[0]]))
        data = data.encode("latin1") if isinstance(data, str) else data
        return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 writes bytes
            return lambda text, _: text
        builders = ("_reconstruct", "ndarray", "dtype", "scalar", "_frombuffer")
        if module.partition(".")[0] == "numpy" and name in builders:
            return _Stored
        raise _ForbiddenError(f"{module}.{name}")
