"""Where rays enter each primitive, in the primitive's own frame, sixteen rays at a time.

A ray is `origin + t * direction`. Each function gives the `t` of entry, or `MISS`. A ray that
starts inside a shape misses it, so a camera within a link sees out.
"""

from typing import Any

import numpy as np

from simgym.jit import kernel
from simgym.jit.simd import SimdFloat, broadcast, maximum, minimum, sqrt, where
from simgym.jit.spatial import Vec, add, dot, scale

SimdVec = tuple[SimdFloat, SimdFloat, SimdFloat]

MISS = 1e30
PLANE, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX, MESH = 0, 2, 3, 4, 5, 6, 7
FACE = 0.25
"""A hit is labelled with its shape's index plus its face, which is less than 1."""
_TINY = 1e-12


@kernel
def _sphere_span(origin: SimdVec, direction: SimdVec, radius: float) -> tuple[SimdFloat, SimdFloat]:
    """Where the ray is inside a sphere. It is measured from the nearest approach, since the usual
    discriminant loses a small and distant shape in 32 bits."""
    per_length = 1.0 / (dot(direction, direction) + _TINY)
    middle = -dot(origin, direction) * per_length
    nearest = add(origin, scale(direction, middle))
    room = radius * radius - dot(nearest, nearest)
    reach = sqrt(maximum(room, 0.0) * per_length)
    return where(room >= 0.0, middle - reach, MISS), middle + reach


@kernel
def _tube_span(origin: SimdVec, direction: SimdVec, radius: float) -> tuple[SimdFloat, SimdFloat]:
    """Where the ray is inside an endless cylinder about z."""
    zero = broadcast(0.0)
    return _sphere_span((origin[0], origin[1], zero), (direction[0], direction[1], zero), radius)


@kernel
def _slab_span(origin: SimdFloat, direction: SimdFloat, half: float) -> tuple[SimdFloat, SimdFloat]:
    """Where one coordinate of the ray is within `half` of zero."""
    ahead, per_metre = where(direction < 0.0, origin, -origin), 1.0 / (abs(direction) + _TINY)
    return (ahead - half) * per_metre, (ahead + half) * per_metre


@kernel
def _capsule(origin: SimdVec, direction: SimdVec, radius: float, half: float) -> SimdFloat:
    enter = _tube_span(origin, direction, radius)[0]
    z = origin[2] + minimum(enter, 1e9) * direction[2]
    from_end = origin[0], origin[1], origin[2] - where(z < 0.0, -half, half)
    return where(abs(z) <= half, enter, _sphere_span(from_end, direction, radius)[0])


@kernel
def _divide(v: SimdVec, by: Vec) -> SimdVec:
    return v[0] * (1.0 / by[0]), v[1] * (1.0 / by[1]), v[2] * (1.0 / by[2])


@kernel
def _plane(size: Vec, origin: SimdVec, direction: SimdVec) -> SimdFloat:
    """A half side of 0 is endless."""
    t = where(direction[2] < -_TINY, -origin[2] / direction[2], MISS)
    if size[0] > 0.0:
        t = where(abs(origin[0] + t * direction[0]) <= size[0], t, MISS)
    if size[1] > 0.0:
        t = where(abs(origin[1] + t * direction[1]) <= size[1], t, MISS)
    return t


@kernel
def intersect(
    kind: int, size: Vec, origin: SimdVec, direction: SimdVec
) -> tuple[SimdFloat, SimdFloat]:
    """Return each ray's `t`, and the face of a box or a plane as its normal's axis times `FACE`."""
    face = broadcast(2 * FACE)
    if kind == BOX:
        x = _slab_span(origin[0], direction[0], size[0])
        y = _slab_span(origin[1], direction[1], size[1])
        z = _slab_span(origin[2], direction[2], size[2])
        t = maximum(maximum(x[0], y[0]), z[0])
        face = where(t == x[0], 0.0, where(t == y[0], FACE, face))
        t = where(t <= minimum(minimum(x[1], y[1]), z[1]), t, MISS)
    elif kind == CYLINDER:
        side = _tube_span(origin, direction, size[0])
        ends = _slab_span(origin[2], direction[2], size[1])
        t = maximum(side[0], ends[0])
        t = where(t <= minimum(side[1], ends[1]), t, MISS)
    elif kind == PLANE:
        t = _plane(size, origin, direction)
    elif kind == CAPSULE:
        t = _capsule(origin, direction, size[0], size[1])
    elif kind == SPHERE:
        t = _sphere_span(origin, direction, size[0])[0]
    else:
        t = _sphere_span(_divide(origin, size), _divide(direction, size), 1.0)[0]
    return where(t > 0.0, t, MISS), face


@kernel
def box_side(origin: float, half: float) -> tuple[Any, Any, Any, Any]:
    """Prepare one axis of a box for `enter_box`. One over the `t` at which a ray meets a plane is
    its direction times a constant. Return that of the face that it may enter by, an offset that
    rules that face out, and those of the faces that it may leave by."""
    low, high = (
        np.float32(-1.0 / (half + origin + _TINY)),
        np.float32(1.0 / (half - origin + _TINY)),
    )
    if abs(origin) <= half:
        return np.float32(0.0), np.float32(MISS), low, high
    near, far = (high, low) if origin > 0.0 else (low, high)
    return near, np.float32(0.0), far, far


@kernel
def enter_box(sides: Any, direction: SimdVec) -> tuple[SimdFloat, SimdFloat]:
    """Do what `intersect` does for a box, with one division, for rays from one point outside."""
    (a, b, c), (x, y, z) = sides, direction
    on_x, on_y = x * a[0] + a[1], y * b[0] + b[1]
    enter = minimum(minimum(on_x, on_y), z * c[0] + c[1])
    leave = maximum(maximum(x * a[2], x * a[3]), maximum(y * b[2], y * b[3]))
    leave = maximum(maximum(leave, _TINY), maximum(z * c[2], z * c[3]))
    face = where(enter == on_x, 0.0, where(enter == on_y, FACE, 2 * FACE))
    return where(enter >= leave, 1.0 / enter, MISS), face


@kernel
def face_axis(label: float) -> int:
    """Return the axis, 0 to 2, that is normal to the face in a hit's label."""
    return int(label * (1 / FACE)) & 3


@kernel
def normal(kind: int, size: Vec, point: SimdVec) -> SimdVec:
    """Return the outward unit normal at points of a curved shape."""
    (x, y, z), zero = point, broadcast(0.0)
    if kind == CAPSULE:
        z = z - minimum(maximum(z, -size[1]), size[1])
    elif kind == ELLIPSOID:
        x, y, z = _divide(_divide(point, size), size)
    elif kind == CYLINDER:
        on_end = abs(z) - size[1] > sqrt(x * x + y * y) - size[0]
        x, y, z = where(on_end, zero, x), where(on_end, zero, y), where(on_end, z, zero)
    return scale((x, y, z), 1.0 / sqrt(x * x + y * y + z * z + 1e-30))


@kernel
def half_extents(kind: int, size: Vec) -> Vec:
    """Return half the sides of a shape's bounding box, in its own frame."""
    if kind == SPHERE:
        return size[0], size[0], size[0]
    if kind == CAPSULE:
        return size[0], size[0], size[0] + size[1]
    if kind == CYLINDER:
        return size[0], size[0], size[1]
    return size
