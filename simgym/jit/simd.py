"""Sixteen 32-bit floats that a kernel treats as one number, and the CPU as SIMD registers.

Arithmetic, comparisons and `abs` work element-wise, and a plain number stands for all sixteen.
A comparison gives a `SimdMask`, which has `&` and `|`. Both types exist only inside kernels.
"""

import math
import operator
import sys
from collections.abc import Callable
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from simgym.jit import kernel
from simgym.utils.arrays import Array

SimdFloat: TypeAlias = Any
SimdMask: TypeAlias = Any

SIDE = 4
"""In an image, one vector covers a square of this many pixels a side, row by row."""
WIDTH = SIDE * SIDE
_FLOATS, _INT = ir.VectorType(ir.FloatType(), WIDTH), ir.IntType(32)
_WORDS = ir.VectorType(_INT, WIDTH)


class _FloatType(types.Type):  # type: ignore[misc]
    machine_type = _FLOATS


class _MaskType(types.Type):  # type: ignore[misc]
    machine_type = ir.VectorType(ir.IntType(1), WIDTH)


_FLOAT, _MASK = _FloatType("simd_float"), _MaskType("simd_mask")
for _kind in (_FloatType, _MaskType):
    register_model(_kind)(lambda dmm, kind: models.PrimitiveModel(dmm, kind, kind.machine_type))


def _shuffle(builder: Any, values: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(values, values, ir.VectorType(_INT, len(picks))(picks))


def _define(function: Any, takes: list[Any], gives: Any, build: Callable[..., Any]) -> None:
    """Teach numba `function`. `build` gets LLVM's builder and the arguments, with numbers
    broadcast to vectors and arrays as pointers."""
    operator_like = function.__module__ != __name__

    def infer(*given: Any) -> Any:
        fit = len(given) == len(takes) and all(map(isinstance, given, takes))
        return gives if fit and not (operator_like and {_FLOAT, _MASK}.isdisjoint(given)) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = []
        for kind, value in zip(signature.args, values, strict=True):
            if isinstance(kind, types.Number):
                number = context.cast(builder, value, kind, types.float32)
                single = builder.insert_element(_FLOATS(None), number, _INT(0))
                value = _shuffle(builder, single, [0] * WIDTH)
            elif isinstance(kind, types.Array):
                value = context.make_array(kind)(context, builder, value)
            arguments.append(value)
        return build(builder, *arguments) or context.get_dummy_value()

    typers = [lambda a: infer(a), lambda a, b: infer(a, b), lambda a, b, c: infer(a, b, c)]
    type_callable(function)(lambda context: typers[len(takes) - 1])
    for kinds in product(*(kind if isinstance(kind, tuple) else [kind] for kind in takes)):
        if not (operator_like and set(kinds) == {types.Number}):
            lower_builtin(function, *kinds)(lower)


def _primitive(gives: Any, *takes: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn a function that builds LLVM's instructions into one that kernels can call."""

    def decorate(build: Callable[..., Any]) -> Callable[..., Any]:
        _define(build, list(takes), gives, build)
        return build

    return decorate


def _llvm(builder: Any, name: str, gives: Any, value: Any, flags: tuple[str, ...] = ()) -> Any:
    signature = ir.FunctionType(gives, [_FLOATS])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, [value], fastmath=flags)


_ANY = (_FloatType, types.Number)
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), [_ANY, _ANY], _FLOAT, getattr(ir.IRBuilder, _instruction))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _compare = lambda builder, a, b, sign=_sign: builder.fcmp_ordered(sign, a, b)  # noqa: E731
    _define(getattr(operator, _name), [_ANY, _ANY], _MASK, _compare)
_define(operator.neg, [_FloatType], _FLOAT, ir.IRBuilder.fneg)
_define(abs, [_FloatType], _FLOAT, lambda builder, a: _llvm(builder, "fabs", _FLOATS, a))
_define(operator.and_, [_MaskType] * 2, _MASK, ir.IRBuilder.and_)
_define(operator.iand, [_MaskType] * 2, _MASK, ir.IRBuilder.and_)
_define(operator.or_, [_MaskType] * 2, _MASK, ir.IRBuilder.or_)


@_primitive(_FLOAT, _ANY)
def broadcast(builder: Any, number: Any) -> Any:
    """Return a vector with `number` in every element."""
    return number


@_primitive(_FLOAT, _MaskType, _ANY, _ANY)
def where(builder: Any, mask: Any, yes: Any, no: Any) -> Any:
    """Select `yes` where `mask` is set, and `no` elsewhere."""
    return builder.select(mask, yes, no)


@_primitive(_FLOAT, _ANY, _ANY)
def minimum(builder: Any, a: Any, b: Any) -> Any:
    """Return the element-wise minimum, or `b` where either is NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_primitive(_FLOAT, _ANY, _ANY)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """Return the element-wise maximum, or `b` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_primitive(_FLOAT, _FloatType)
def sqrt(builder: Any, a: Any) -> Any:
    return _llvm(builder, "sqrt", _FLOATS, a)


@_primitive(_FLOAT, _FloatType)
def floor(builder: Any, a: Any) -> Any:
    return _llvm(builder, "floor", _FLOATS, a)


@_primitive(types.float32, _FloatType)
def reduce_max(builder: Any, a: Any) -> Any:
    """Return the largest element, none of which may be NaN."""
    return _llvm(builder, "vector.reduce.fmax", ir.FloatType(), a, ("nnan", "nsz"))


@kernel
def reduce_min(a: SimdFloat) -> Any:
    """Return the smallest element, none of which may be NaN."""
    return -reduce_max(-a)


@_primitive(types.boolean, _MaskType)
def any_of(builder: Any, mask: Any) -> Any:
    """Return whether any element of `mask` is set."""
    bits = ir.IntType(WIDTH)
    return builder.icmp_unsigned("!=", builder.bitcast(mask, bits), bits(0))


@_primitive(types.int64, _MaskType)
def lanes_of(builder: Any, mask: Any) -> Any:
    """Return `mask` as the bits of a whole number. `lanes &= lanes - 1` clears the lowest."""
    return builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(64))


def _lowest_lane(context: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return types.int64(types.int64), build


lowest_lane: Callable[[int], int] = intrinsic(_lowest_lane)
"""Return the place of the lowest bit that is set. There must be one."""


def _gather(builder: Any, array: Any, places: Any, kind: Any, stride: int = 1) -> Any:
    values, places = kind(None), builder.fptosi(places, _WORDS)
    for lane in map(_INT, range(WIDTH)):
        at = builder.zext(builder.extract_element(places, lane), ir.IntType(64))
        pointer = builder.gep(array.data, [builder.mul(at, at.type(stride))])
        pointer = builder.bitcast(pointer, kind.element.as_pointer())
        value = builder.load(pointer, align=4, typ=kind.element)
        values = builder.insert_element(values, value, lane)
    return values


@_primitive(_FLOAT, types.Array, _FloatType)
def gather_values(builder: Any, array: Any, places: Any) -> Any:
    """Read float32 values at `places` from the array's start."""
    return _gather(builder, array, places, _FLOATS)


@_primitive(_FLOAT, types.Array, _FloatType)
def gather_rows(builder: Any, array: Any, rows: Any) -> Any:
    """Read float32 values at sixteen times `rows`, which a float could not hold exactly."""
    return _gather(builder, array, rows, _FLOATS, WIDTH)


@_primitive(types.UniTuple(_FLOAT, 6), types.Array, _FloatType)
def gather_colours(builder: Any, array: Any, places: Any) -> Any:
    """Read a uint32 array at `places` and just after them. Return the three lowest bytes of the
    first words, and then of the second."""
    pairs = _gather(builder, array, places, ir.VectorType(ir.IntType(64), WIDTH))
    words, levels = builder.bitcast(pairs, ir.VectorType(_INT, 2 * WIDTH)), []
    for word, channel in product(range(2), range(3)):
        own = _shuffle(builder, words, range(word, 2 * WIDTH, 2))
        level = builder.lshr(own, _WORDS([8 * channel] * WIDTH))
        levels.append(builder.sitofp(builder.and_(level, _WORDS([255] * WIDTH)), _FLOATS))
    return cgutils.pack_array(builder, levels)


@_primitive(types.none, types.Array)
def prefetch(builder: Any, array: Any) -> Any:
    """Begin to bring the array's first values into the CPU's cache."""
    pointer = builder.bitcast(array.data, cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [pointer, _INT(0), _INT(3), _INT(1)])


@_primitive(_FLOAT, types.Array)
def load(builder: Any, array: Any) -> Any:
    """Read the first sixteen values of a contiguous float32 array."""
    return builder.load(builder.bitcast(array.data, _FLOATS.as_pointer()), align=4, typ=_FLOATS)


def _write(builder: Any, pointer: Any, values: Any) -> None:
    builder.store(values, builder.bitcast(pointer, values.type.as_pointer()), align=1)


@_primitive(types.none, types.Array, _ANY)
def store(builder: Any, array: Any, values: Any) -> None:
    """Write the first sixteen values of a contiguous float32 array."""
    _write(builder, array.data, values)


def _write_square(builder: Any, image: Any, corner: Any, words: Any, kept: int = SIDE) -> None:
    """Of each row's four 32-bit words, write the first `kept`."""
    y, x = cgutils.unpack_tuple(builder, corner)
    down, right = cgutils.unpack_tuple(builder, image.strides)[:2]
    for row in range(SIDE):
        offset = builder.add(builder.mul(builder.add(y, y.type(row)), down), builder.mul(x, right))
        values = _shuffle(builder, words, range(row * SIDE, row * SIDE + kept))
        _write(builder, cgutils.pointer_add(builder, image.data, offset), values)


@_primitive(types.none, types.Array, types.UniTuple, _FloatType)
def store_floats(builder: Any, image: Any, corner: Any, values: Any) -> None:
    """Write the square at `corner` (row, column) of a float32 image, which must have room."""
    _write_square(builder, image, corner, values)


@_primitive(types.none, types.Array, types.UniTuple, _FloatType)
def store_integers(builder: Any, image: Any, corner: Any, values: Any) -> None:
    """Write the square at `corner` of an int32 image."""
    _write_square(builder, image, corner, builder.fptosi(values, _WORDS))


@_primitive(types.none, types.Array, types.UniTuple, types.UniTuple)
def store_colours(builder: Any, image: Any, corner: Any, rgb: Any) -> None:
    """Write the square at `corner` of a uint8 image [height, width, 3], from levels of 0 to 255."""
    packed = _WORDS(None)
    for channel, level in enumerate(cgutils.unpack_tuple(builder, rgb)):
        shift = _WORDS([8 * (channel if sys.byteorder == "little" else 3 - channel)] * WIDTH)
        packed = builder.or_(packed, builder.shl(builder.fptosi(level, _WORDS), shift))
    data = builder.bitcast(packed, ir.VectorType(ir.IntType(8), 4 * WIDTH))
    # Within each row's sixteen bytes, the pixels' unused fourth bytes move to the end.
    order = sorted(range(4 * WIDTH), key=lambda at: (at // 16, at % 4 == 3))
    words = builder.bitcast(_shuffle(builder, data, order), _WORDS)
    _write_square(builder, image, corner, words, 3)


def empty(*shape: int) -> Array:
    """Allocate a float32 array [*shape, 16] whose rows do not straddle cache lines."""
    size = math.prod(shape) * WIDTH
    spare = np.empty(size + WIDTH, np.float32)
    start = -spare.ctypes.data // spare.itemsize % WIDTH
    return spare[start : start + size].reshape(*shape, WIDTH)
