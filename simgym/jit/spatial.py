"""Vectors and quaternions (wxyz) as tuples, for kernels: tuples live in registers."""

import math

# The camera compiles these kernels for SIMD types too, so their cache must depend on that file.
import simgym.jit.simd  # noqa: F401
from simgym.jit import kernel
from simgym.utils.arrays import Array

Vec = tuple[float, float, float]
Quat = tuple[float, float, float, float]


@kernel
def vec(row: Array, at: int) -> Vec:
    """Read the vector at `row[at : at + 3]`."""
    return row[at], row[at + 1], row[at + 2]


@kernel
def quat(row: Array, at: int) -> Quat:
    """Read the quaternion at `row[at : at + 4]`."""
    return row[at], row[at + 1], row[at + 2], row[at + 3]


@kernel
def put(row: Array, at: int, v: Vec) -> int:
    """Write `v` at `at`, and return the index after it."""
    row[at], row[at + 1], row[at + 2] = v
    return at + 3


@kernel
def add(a: Vec, b: Vec) -> Vec:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@kernel
def sub(a: Vec, b: Vec) -> Vec:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def scale(a: Vec, factor: float) -> Vec:
    return a[0] * factor, a[1] * factor, a[2] * factor


@kernel
def dot(a: Vec, b: Vec) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Vec, b: Vec) -> Vec:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def squared_distance(a: Vec, b: Vec) -> float:
    gap = sub(a, b)
    return dot(gap, gap)


@kernel
def multiply(a: Quat, b: Quat) -> Quat:
    """Compose two rotations, of which `b` applies first."""
    return (
        a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3],
        a[0] * b[1] + a[1] * b[0] + a[2] * b[3] - a[3] * b[2],
        a[0] * b[2] - a[1] * b[3] + a[2] * b[0] + a[3] * b[1],
        a[0] * b[3] + a[1] * b[2] - a[2] * b[1] + a[3] * b[0],
    )


@kernel
def inverse(q: Quat) -> Quat:
    """Invert a unit quaternion."""
    return q[0], -q[1], -q[2], -q[3]


@kernel
def rotate(q: Quat, v: Vec) -> Vec:
    """Rotate `v` by the unit quaternion `q`."""
    axis = (q[1], q[2], q[3])
    twice = scale(cross(axis, v), 2.0)
    return add(add(v, scale(twice, q[0])), cross(axis, twice))


@kernel
def matrix(q: Quat) -> tuple[Vec, Vec, Vec]:
    """Return the rows of `q`'s rotation matrix, which is cheaper than `rotate` for many vectors."""
    back = inverse(q)
    return (
        rotate(back, (1.0, 0.0, 0.0)),
        rotate(back, (0.0, 1.0, 0.0)),
        rotate(back, (0.0, 0.0, 1.0)),
    )


@kernel
def apply(rows: tuple[Vec, Vec, Vec], v: Vec) -> Vec:
    """Multiply `v` by the matrix with these `rows`."""
    return dot(rows[0], v), dot(rows[1], v), dot(rows[2], v)


@kernel
def about_axis(axis: Vec, angle: float) -> Quat:
    """Return the rotation by `angle` radians about the unit vector `axis`."""
    half = 0.5 * angle
    if abs(half) < 1.6:
        # Taylor series, exact to 1e-9 over a joint's range and several times cheaper than libm.
        x = half * half
        sine = 1 - x / 42 * (1 - x / 72 * (1 - x / 110 * (1 - x / 156)))
        sine = half * (1 - x / 6 * (1 - x / 20 * sine))
        cosine = 1 - x / 56 * (1 - x / 90 * (1 - x / 132 * (1 - x / 182)))
        cosine = 1 - x / 2 * (1 - x / 12 * (1 - x / 30 * cosine))
    else:
        sine, cosine = math.sin(half), math.cos(half)
    return cosine, axis[0] * sine, axis[1] * sine, axis[2] * sine


@kernel
def difference(a: Quat, b: Quat) -> Vec:
    """Return the rotation from `a` to `b` in `a`'s frame, as its axis times 2 sin(angle / 2)."""
    q = multiply(inverse(a), b)
    return scale((q[1], q[2], q[3]), 2.0 if q[0] >= 0.0 else -2.0)


@kernel
def heading(q: Quat) -> Quat:
    """Return the part of `q` that rotates about the vertical. Unlike yaw, it suits any lean."""
    length = math.sqrt(q[0] * q[0] + q[3] * q[3])
    if length < 1e-9:
        return 1.0, 0.0, 0.0, 0.0
    return q[0] / length, 0.0, 0.0, q[3] / length


@kernel
def clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
