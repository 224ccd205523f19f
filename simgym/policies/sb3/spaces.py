"""The spaces of a saved SB3 model, from the text that it stores beside their pickles."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import gymnasium as gym
import numpy as np

from simgym.utils.arrays import Array
from simgym.utils.spaces import Space

_PART = re.compile(
    r"""(['"])(.*?)\1[:,] (Box|Discrete|MultiDiscrete|MultiBinary)\(((?:[^()]|\([^()]*\))*)\)"""
)
_NUMBER = re.compile(r"[-+]?(?:inf|\d+\.?\d*(?:e[-+]?\d+)?)")
_EDGES = 3
"""Of a large array, numpy prints only so many values at each end of an axis."""


@dataclass(frozen=True)
class Printed:
    """A space that is no Dict. Discrete ones have their counts as `high`."""

    kind: str
    shape: tuple[int, ...]
    low: str = "0"
    high: str = "0"
    dtype: str = "int64"

    @classmethod
    def from_attributes(cls, entry: Mapping[str, Any]) -> Self:
        """Read a space from the attributes that SB3 stores beside its pickle."""
        shape = tuple(map(int, entry["_shape" if "_shape" in entry else "shape"]))
        start = str(entry.get("start", 0))
        if "low" in entry:
            return cls("Box", shape, str(entry["low"]), str(entry["high"]), _dtype(entry["dtype"]))
        if "nvec" in entry:
            return cls("MultiDiscrete", shape, start, str(entry["nvec"]))
        return cls("MultiBinary", shape) if shape else cls("Discrete", (), start, str(entry["n"]))

    @classmethod
    def from_repr(cls, kind: str, arguments: str) -> Self:
        """Read a space that prints as `kind(arguments)`."""
        if kind == "Box":
            low, high, rest = arguments.split(", ", 2)
            shape, _, dtype = rest.rpartition(", ")
            return cls(kind, _whole_numbers(shape), low, high, _dtype(dtype))
        counts, _, start = arguments.partition(", start=")
        start = start.partition(", dtype=")[0] or "0"
        counts = counts.partition(", dtype=")[0]
        if kind == "MultiBinary":
            return cls(kind, _whole_numbers(counts))
        return cls(kind, () if kind == "Discrete" else (len(_numbers(counts)),), start, counts)

    def describes(self, space: Space) -> bool:
        """Tell whether `space` has this kind, shape and bounds, as far as they are printed."""
        if not isinstance(space, getattr(gym.spaces, self.kind)) or space.shape != self.shape:
            return False
        if isinstance(space, gym.spaces.Box):
            same_kind = np.dtype(self.dtype).kind == np.dtype(space.dtype).kind
            return same_kind and _prints(self.low, space.low) and _prints(self.high, space.high)
        if isinstance(space, gym.spaces.MultiBinary):
            return True
        counts = space.n if self.kind == "Discrete" else space.nvec
        return _prints(self.low, space.start) and _prints(self.high, counts)

    def __str__(self) -> str:
        if self.kind == "Box":
            return f"Box({_brief(self.low)}, {_brief(self.high)}, {self.shape}, {self.dtype})"
        return f"{self.kind}({self.shape if self.kind == 'MultiBinary' else _brief(self.high)})"


def printed_parts(entry: Mapping[str, Any]) -> dict[str, Printed]:
    """Return a Dict's parts in the order in which the network joins them, or the one part ""."""
    if "spaces" not in entry:
        return {"": Printed.from_attributes(entry)}
    found = _PART.findall(entry["spaces"])
    if not found:
        raise ValueError("its Dict has no parts")
    return {key: Printed.from_repr(kind, arguments) for _, key, kind, arguments in found}


def _dtype(name: str) -> str:
    return np.dtype(name).name


def _numbers(text: str) -> Array:
    return np.array(_NUMBER.findall(text), float)


def _whole_numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, _numbers(text)))


def _brief(text: str) -> str:
    values = _numbers(text)
    return str(values[0]) if len(set(values)) == 1 else f"{' '.join(text.split()):.200}"


def _prints(text: str, values: Any) -> bool:
    """Whether `text` is how numpy prints `values`, or the one value that they all have."""
    shown, values = _numbers(text), np.asarray(values, float)
    if "..." in text:
        ends = np.r_[:_EDGES, -_EDGES:0]
        values = values[np.ix_(*(ends if n > 2 * _EDGES else np.arange(n) for n in values.shape))]
    return len(shown) in (1, values.size) and np.allclose(shown, values.ravel(), 1e-3, 1e-6)
