"""A file's entries by name, as checked arrays."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from .containers import SIGNATURES, expansion_limit, open_entries
from .objects import resolve
from .pickles import RefusedError, Unpickler

MAX_EXPANDED_BYTES = 2**28
MAX_VALUE = 5e4
_COST_OF_A_MEMBER, _MAX_TEXT = 16, 80


@dataclass
class _Allowance:
    """The values that may yet be read. A pickle can refer to one array or list many times over, so
    its size bounds nothing."""

    left: int

    def spend(self, values: int) -> None:
        self.left -= values
        if self.left < 0:
            raise RefusedError("it holds more values than the limit for its size. Split it.")


class Arrays(Mapping[str, Array]):
    """A file's entries. Each is read when it is asked for, so the others may hold anything."""

    def __init__(self, data: bytes, source: object, limit: int = MAX_EXPANDED_BYTES) -> None:
        self.source = source
        self.parent: Self | None = None
        """The entries that these are a group of."""
        limit, unpickler = expansion_limit(len(data), limit), Unpickler()
        self.calls = unpickler.calls
        """The functions that Python's own loader would have called. None of them was."""
        self._allowance = _Allowance(limit // 4)
        with self._reading():
            self._entries = open_entries(data, limit, unpickler)

    @staticmethod
    def can_read(data: bytes) -> bool:
        """Tell whether `data` begins as an npy, a zip archive or a pickle, compressed or not."""
        return data.startswith(SIGNATURES)

    def __getitem__(self, key: str) -> Array:
        with self._reading(f" in {key:.40}"):
            value = self._plain(self._entry(key))
        try:
            return np.asarray(value)
        except (ValueError, TypeError):  # a list whose members differ in shape or in kind
            return np.asarray(None)

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def first(self, *keys: str) -> str:
        """Return the first of `keys` that the file has, or "" if it has none."""
        return next((key for key in keys if key in self), "")

    def group(self, key: str) -> Self | None:
        """Open an entry that is a dict, or a list of dicts. Return None for any other."""
        with self._reading(f" in {key:.40}"):
            entries = self._entry(key)
            if isinstance(entries, list) and entries and isinstance(resolve(entries[0]), dict):
                entries = {str(index): member for index, member in enumerate(entries)}
            if not isinstance(entries, dict):
                return None
            self._allowance.spend(4 * _COST_OF_A_MEMBER * len(entries))
        group = copy.copy(self)
        group.source, group.parent, group._entries = f"{self.source}[{key!r:.60}]", self, entries
        return group

    def numbers(self, key: str, *shape: int | None) -> Array:
        """Read an entry as finite floats. `None` in `shape` stands for any size, and no `shape`
        for any shape. Axes of size 1 that `shape` has no room for, as of a batch, are dropped."""
        if key not in self:
            raise self.error(f"it has no {key}. It holds {self.listing()}.")
        values = self[key]
        while values.ndim > len(shape) > 0 and 1 in values.shape:
            values = values.squeeze(values.shape.index(1))
        sizes = zip(shape, values.shape, strict=False)
        fits = values.ndim == len(shape) and all(want in (None, have) for want, have in sizes)
        if values.dtype.kind not in "fiu" or (shape and not fits):
            wanted = ", ".join("any" if size is None else str(size) for size in shape) or "..."
            raise self.error(
                f"{key} must be numbers of shape [{wanted}], "
                f"not {values.dtype} of shape {list(values.shape)}."
            )
        with np.errstate(invalid="ignore"):  # of a signalling NaN
            values = np.atleast_1d(values).astype(np.float64)
        if (wild := ~(np.abs(values) < MAX_VALUE)).any():
            raise self.error(
                f"frame {np.argwhere(wild)[0, 0]} of {key} holds NaN, or a value past "
                f"{MAX_VALUE:g}. Repair it, or cut the frame."
            )
        return values

    def texts(self, key: str) -> list[str]:
        """Read an entry as a flat list of strings, which is empty if the file lacks it."""
        values = self[key] if key in self else np.empty(0)
        with self._reading(f" in {key:.40}"):  # numpy checks code points only now
            texts = values.ravel().tolist() if values.dtype.kind in "SU" else []
        return [
            text.decode(errors="replace") if isinstance(text, bytes) else str(text)
            for text in texts
        ]

    def listing(self) -> str:
        """Name the first few keys, for an error's message."""
        return ", ".join(f"{key:.40}" for key in list(self)[:12]) or "nothing"

    def error(self, problem: str) -> UserError:
        """Make an error that names the file."""
        return UserError(f"{self.source}: {problem}")

    def _entry(self, key: str) -> Any:
        value = self._entries[key]
        return resolve(value() if callable(value) else value)

    def _plain(self, value: Any) -> Any:
        """Turn a value into what numpy makes an array of. Anything else becomes None."""
        if isinstance(value, list):
            self._allowance.spend(_COST_OF_A_MEMBER * len(value))
            members = (self._plain(resolve(member)) for member in value)
            # numpy widens every member to the longest text.
            return [part[:_MAX_TEXT] if isinstance(part, str | bytes) else part for part in members]
        if isinstance(value, np.ndarray):
            self._allowance.spend(value.size * max(1, value.itemsize // 8))
        return value if isinstance(value, np.ndarray | str | bytes | int | float) else None

    @contextmanager
    def _reading(self, where: str = "") -> Iterator[None]:
        try:
            yield
        except RefusedError as error:
            raise self.error(str(error)) from None
        except Exception as error:  # zipfile, zlib, numpy and pickle share no narrower base
            raise self.error(
                f"the file is damaged{where} ({error!s:.120}). Write it again."
            ) from None
