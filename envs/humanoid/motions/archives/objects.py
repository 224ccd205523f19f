"""What a pickle asks to have built, and the arrays and dicts that those requests stand for."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simgym.utils.arrays import Array

_TORCH_TYPES = {"Double": "f8", "Float": "f4", "Half": "f2", "BFloat16": "u2", "Bool": "?"}
_TORCH_TYPES |= {"Long": "i8", "Int": "i4", "Short": "i2", "Char": "i1", "Byte": "u1"}
_TORCH_TYPES |= {"ComplexFloat": "c8", "ComplexDouble": "c16"}


@dataclass(slots=True, eq=False, repr=False)
class Request:
    """A function or a class that a pickle names, with all that the pickle would give to it."""

    name: str
    """Its package and its own name. The modules between them move from version to version."""
    arguments: Any = ()
    state: Any = None
    items: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True, eq=False, repr=False)
class Storage:
    """The memory that torch's tensors are views of. A file keeps it apart from its pickle."""

    kind: str
    """Such as "torch.FloatStorage"."""
    key: str
    fetch: Callable[[str], bytes | memoryview]

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype("<" + _TORCH_TYPES[self.kind[len("torch.") : -len("Storage")]])


def resolve(value: Any) -> Any:
    """Return the array, text, list or dict that `value` stands for, or `value` itself. The members
    of a list or a dict are left as they are."""
    if not isinstance(value, Request):
        return value
    arguments = value.arguments
    match value.name:
        case "numpy._reconstruct":
            shape, kind, fortran, data = value.state[-4:]
            if isinstance(data, list):  # an array of objects
                return data if shape else resolve(data[0])
            return _array(data, kind, shape, "F" if fortran else "C")
        case "numpy._frombuffer":
            return _array(*arguments)
        case "numpy.scalar":
            return _array(arguments[1], arguments[0], (), "C")
        case "torch._rebuild_tensor" | "torch._rebuild_tensor_v2":
            return _tensor(*arguments[:4])
        case "torch._rebuild_parameter":
            return resolve(arguments[0])
        case name if name.startswith("pathlib."):  # PBHC names its clips so
            return "/".join(part[:200] for part in arguments[-8:])
    return value.items or (value.state if isinstance(value.state, dict) else {})


def numpy_type(kind: Request) -> np.dtype[Any]:
    """Read a pickled dtype. One with fields comes back as plain bytes of the same size."""
    if not re.fullmatch(r"[<>|=][a-zA-Z]\d+", code := "".join([kind.state[1], kind.arguments[0]])):
        raise ValueError("an array is of an unknown type")
    return np.dtype(object if code[1] == "O" else code)


def count(shape: Any) -> int:
    """Count the values in an array of a shape that a file gives."""
    if len(shape) > 32 or not all(isinstance(size, int) and 0 <= size < 2**48 for size in shape):
        raise ValueError("an array has an impossible shape")
    return int(math.prod(shape))


def _array(data: Any, kind: Request, shape: Any, order: str, axes: Any = None) -> Array:
    data = data.encode("latin1") if isinstance(data, str) else data  # as Python 2 wrote bytes
    values = np.frombuffer(data, numpy_type(kind), count(shape))
    return values.reshape(shape, order="F" if order == "F" else "C").transpose(
        axes or range(len(shape))
    )


def _tensor(storage: Storage, offset: int, shape: Any, strides: Any) -> Array:
    values: Array = np.frombuffer(storage.fetch(storage.key), storage.dtype)
    if "BFloat16" in storage.kind:  # the upper half of a float32
        values = (values.astype(np.uint32) << 16).view(np.float32)
    if not count(shape):
        return np.empty(shape, values.dtype)
    count([offset, *strides])
    reach = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if offset + reach >= len(values):
        raise ValueError("a tensor reaches past its data")
    steps = [stride * values.itemsize for stride in strides]
    return np.ndarray(shape, values.dtype, values, offset * values.itemsize, steps)
