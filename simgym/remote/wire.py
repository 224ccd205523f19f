"""Messages as openpi writes them: msgpack, with maps that stand for numpy's values."""

from typing import Any

import msgpack
import numpy as np

MAX_MESSAGE_BYTES = 2**28
EXTENSION, VERSION = "simgym", 1
"""The key under which two ends that are both simgym say more, and the version of that."""
PROMPT, ACTIONS = "prompt", "actions"


def usual_key(part: str) -> str:
    """Return what openpi's examples call a part of the observation. One that is no Dict is the part
    ""."""
    return "observation/" + ("state" if part in ("", "proprio") else part)


def pack(message: Any) -> bytes:
    """Encode a message of JSON values and numpy's arrays."""
    data: bytes = msgpack.packb(message, default=_from_numpy)
    return data


def unpack(data: bytes | str) -> dict[Any, Any]:
    """Decode a message. Raise `ValueError` for anything but a whole one."""
    if isinstance(data, str):
        raise ValueError("it is text, and not msgpack")
    try:
        message = msgpack.unpackb(data, object_hook=_to_numpy, strict_map_key=False)
    except (ValueError, TypeError, KeyError, OverflowError, SyntaxError) as error:
        raise ValueError(f"it is not valid msgpack ({error!r:.100})") from None
    if not isinstance(message, dict):
        raise ValueError(f"it is a {type(message).__name__}, and not a map")
    return message


def _from_numpy(value: Any) -> dict[bytes, Any]:
    if isinstance(value, np.generic):
        return {b"__npgeneric__": True, b"data": value.item(), b"dtype": value.dtype.str}
    if not isinstance(value, np.ndarray) or value.dtype.hasobject:
        raise TypeError(f"A {type(value).__name__} cannot be sent.")
    layout = {b"dtype": value.dtype.str, b"shape": value.shape}
    return {b"__ndarray__": True, b"data": value.tobytes(), **layout}


def _to_numpy(entries: dict[Any, Any]) -> Any:
    if b"__ndarray__" not in entries and b"__npgeneric__" not in entries:
        return entries
    kind = np.dtype(entries[b"dtype"])
    if kind.kind not in "biufSU":
        raise ValueError(f"arrays of {kind} are not read")
    if b"__npgeneric__" in entries:
        return kind.type(entries[b"data"])
    values = np.frombuffer(entries[b"data"], kind).reshape(entries[b"shape"])
    return values.astype(kind.newbyteorder("="))
