"""Pickles as data. Python's own loader calls what a pickle names, and joblib and torch put raw
arrays between its instructions, so this follows the instructions itself and only takes notes."""

import io
import pickletools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from .objects import Request, Storage, count, numpy_type, resolve

MAX_STEPS = 4_000_000
_BYTES_A_STEP = 2**11
_TORCH_MAGIC = 0x1950A86A20F9469CFC6C
_LITERAL = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|STRING|BYTES|BYTEARRAY|UNICODE)\d?")
_LITERALS = {code.name for code in pickletools.opcodes if _LITERAL.fullmatch(code.name)}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_HOLDS_DATA = re.compile(
    r"(numpy|torch|scipy|collections|pathlib|datetime|copy_?reg)\..*|types.SimpleNamespace"
    r"|(builtins|__builtin__)\.(set|frozenset|bytes|bytearray|complex|range|slice)"
)


class RefusedError(Exception):
    """A file is sound, but is not read. The message says why, and what to do."""


class Unpickler:
    """Reads the pickles of one file, which share a limit."""

    def __init__(self) -> None:
        self.calls: list[str] = []
        """The functions that loading would have called, apart from those that only hold data."""
        self._steps = 0

    def read(self, data: bytes, start: int = 0, fetch: Callable[[str], bytes] | None = None) -> Any:
        """Read the pickle at `start`, or the row of pickles that torch wrote before it took to zip
        archives. `fetch` gives the bytes of a tensor's storage by its key."""
        file, storages = io.BytesIO(data), dict[str, Storage]()
        buffers: dict[str, memoryview] = {}

        def storage(name: Any) -> Storage:
            kind, key = name[1].name, as_key(name[2])
            return storages.setdefault(key, Storage(kind, key, fetch or buffers.__getitem__))

        file.seek(start)
        content = self._load(file, data, storage)
        if isinstance(content, int) and content == _TORCH_MAGIC:
            _version, _system, content, keys = (self._load(file, data, storage) for _ in range(4))
            for key in map(as_key, keys):
                size = int.from_bytes(file.read(8), "little") * storages[key].dtype.itemsize
                buffers[key] = _take(file, data, size)
        return content

    def _load(self, file: io.BytesIO, data: bytes, storage: Callable[[Any], Storage]) -> Any:
        stack: list[Any] = []
        below: list[list[Any]] = []
        memo: dict[Any, Any] = {}
        # Tuples and sets become lists, and keys text: hashing what a file nests can take for ever.
        for code, argument, _ in pickletools.genops(file):
            self._spend(1)
            if (name := code.name) in _LITERALS:
                stack.append(argument)
                continue
            if pickletools.markobject in code.stack_before:
                marked, stack = stack, below.pop()
            match name:
                case "MEMOIZE" | "PUT" | "BINPUT" | "LONG_BINPUT":
                    memo[len(memo) if argument is None else argument] = stack[-1]
                case "GET" | "BINGET" | "LONG_BINGET":
                    stack.append(memo[argument])
                case "MARK":
                    below.append(stack)
                    stack = []
                case "NONE" | "NEWTRUE" | "NEWFALSE":
                    stack.append(_CONSTANTS[name])
                case "EMPTY_LIST" | "EMPTY_TUPLE" | "EMPTY_SET" | "EMPTY_DICT":
                    stack.append({} if name == "EMPTY_DICT" else [])
                case "TUPLE1" | "TUPLE2" | "TUPLE3":
                    stack[-int(name[-1]) :] = [stack[-int(name[-1]) :]]
                case "TUPLE" | "LIST" | "FROZENSET":
                    stack.append(marked)
                case "APPEND" | "APPENDS" | "ADDITEMS":
                    members = [stack.pop()] if name == "APPEND" else marked
                    if not isinstance(stack[-1], Request):
                        stack[-1].extend(members)
                case "SETITEM" | "SETITEMS":
                    pairs = [stack.pop(-2), stack.pop()] if name == "SETITEM" else marked
                    target = stack[-1].items if isinstance(stack[-1], Request) else stack[-1]
                    target.update(zip(map(as_key, pairs[::2]), pairs[1::2], strict=True))
                case "GLOBAL" | "STACK_GLOBAL":
                    module, own = (
                        str(argument).split() if argument else (stack.pop(-2), stack.pop())
                    )
                    stack.append(Request(module[:80].partition(".")[0] + "." + own[:80]))
                case "REDUCE":
                    stack.append(self._call(stack.pop(-2).name, stack.pop()))
                case "NEWOBJ":
                    stack.append(Request(stack.pop(-2).name, stack.pop()))
                case "BUILD":
                    request, request.state = stack[-2], stack.pop()
                    if request.name == "joblib.NumpyArrayWrapper":
                        self._unwrap(request, file, data, storage)
                case "BINPERSID":
                    stack.append(storage(stack.pop()))
                case "POP":
                    stack.pop()
                case "PROTO" | "FRAME" | "READONLY_BUFFER" | "POP_MARK" | "STOP":
                    pass
                case _:
                    raise ValueError(f"it has the instruction {name}")
        return stack.pop()

    def _call(self, name: str, arguments: Any) -> Any:
        if name == "_codecs.encode":  # how protocol 2 writes bytes
            self._spend(len(arguments[0]) // _BYTES_A_STEP)
            return arguments[0].encode("latin1")
        if name == "torch._load_from_bytes":  # a tensor's storage, in a pickle that is not torch's
            self._spend(len(arguments[0]) // _BYTES_A_STEP)
            return self.read(arguments[0])
        if not _HOLDS_DATA.fullmatch(name):
            self.calls.append(name)
        return b"" if name.endswith(".bytes") else Request(name, arguments)

    def _unwrap(
        self, wrapper: Request, file: io.BytesIO, data: bytes, storage: Callable[[Any], Storage]
    ) -> None:
        """Read the array that joblib writes right after its description."""
        shape, kind, order = (wrapper.state[key] for key in ("shape", "dtype", "order"))
        if (dtype := numpy_type(kind)).hasobject:
            wrapper.name, wrapper.state = (
                "numpy._reconstruct",
                self._load(file, data, storage).state,
            )
            return
        if wrapper.state.get("numpy_array_alignment_bytes") is not None:
            file.read(file.read(1)[0])
        values = _take(file, data, count(shape) * dtype.itemsize)
        wrapper.name, wrapper.arguments = "numpy._frombuffer", (values, kind, shape, order)

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise RefusedError(
                f"the pickle is over the limit of {MAX_STEPS:,} objects. Save numpy arrays in "
                "place of lists, or fewer clips."
            )


def as_key(value: Any) -> str:
    """Spell a dict's key as short text. People are numbered, and clips named by paths or tuples."""
    words = []
    for part in map(resolve, value[:4] if isinstance(value, list) else [value]):
        part = part.item() if isinstance(part, np.ndarray) and part.size == 1 else part
        if isinstance(part, bytes):
            words.append(part[-300:].decode(errors="replace"))
        elif isinstance(part, str | int | float):
            words.append(str(part)[-300:])
    return "_".join(words)


def _take(file: io.BytesIO, data: bytes, size: int) -> memoryview:
    """Pass over `size` bytes without copying them, since most of a large file is never used."""
    if (end := file.tell() + size) > len(data):
        raise ValueError("it ends inside an array")
    return memoryview(data)[file.tell() : file.seek(end)]
