"""Where a ray enters each primitive, in the primitive's own frame.

A ray is `origin + t * direction`. Each function gives the `t` of entry, or `MISS`. A ray that
starts inside a shape misses it, so a camera within a link sees out.
"""

import math

from simgym.jit import kernel
from simgym.spatial import Vec, add, dot, scale

MISS = 1e30
PLANE, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX = 0, 2, 3, 4, 5, 6


@kernel
def _sphere(origin: Vec, direction: Vec, radius: float) -> float:
    a, b = dot(direction, direction), dot(origin, direction)
    discriminant = b * b - a * (dot(origin, origin) - radius * radius)
    return (-b - math.sqrt(discriminant)) / a if discriminant >= 0.0 else MISS


@kernel
def _tube_span(origin: Vec, direction: Vec, radius: float) -> tuple[float, float]:
    """Where the ray is inside an endless cylinder about z."""
    a = direction[0] ** 2 + direction[1] ** 2
    b = origin[0] * direction[0] + origin[1] * direction[1]
    c = origin[0] ** 2 + origin[1] ** 2 - radius * radius
    if a < 1e-18:
        return (-MISS, MISS) if c <= 0.0 else (MISS, -MISS)
    if b * b < a * c:
        return MISS, -MISS
    root = math.sqrt(b * b - a * c)
    return (-b - root) / a, (-b + root) / a


@kernel
def _slab_span(origin: float, direction: float, half: float) -> tuple[float, float]:
    """Where one coordinate of the ray is within `half` of zero."""
    if abs(direction) < 1e-12:
        return (-MISS, MISS) if abs(origin) <= half else (MISS, -MISS)
    middle, reach = -origin / direction, half / abs(direction)
    return middle - reach, middle + reach


@kernel
def _capsule(origin: Vec, direction: Vec, radius: float, half: float) -> float:
    enter, leave = _tube_span(origin, direction, radius)
    if enter > leave:
        return MISS
    z = origin[2] + enter * direction[2]
    if abs(z) <= half:
        return enter
    return _sphere((origin[0], origin[1], origin[2] - math.copysign(half, z)), direction, radius)


@kernel
def _divide(v: Vec, by: Vec) -> Vec:
    return v[0] / by[0], v[1] / by[1], v[2] / by[2]


@kernel
def intersect(kind: int, size: Vec, origin: Vec, direction: Vec) -> float:
    if kind == PLANE:
        t = -origin[2] / direction[2] if direction[2] < -1e-12 else MISS
    elif kind == SPHERE:
        t = _sphere(origin, direction, size[0])
    elif kind == CAPSULE:
        t = _capsule(origin, direction, size[0], size[1])
    elif kind == ELLIPSOID:
        t = _sphere(_divide(origin, size), _divide(direction, size), 1.0)
    elif kind == CYLINDER:
        side = _tube_span(origin, direction, size[0])
        ends = _slab_span(origin[2], direction[2], size[1])
        t = max(side[0], ends[0])
        t = t if t <= min(side[1], ends[1]) else MISS
    else:
        x = _slab_span(origin[0], direction[0], size[0])
        y = _slab_span(origin[1], direction[1], size[1])
        z = _slab_span(origin[2], direction[2], size[2])
        t = max(x[0], y[0], z[0])
        t = t if t <= min(x[1], y[1], z[1]) else MISS
    return t if t > 0.0 else MISS


@kernel
def normal(kind: int, size: Vec, point: Vec) -> Vec:
    """The outward unit normal at a point of the surface."""
    x, y, z = point
    if kind == PLANE:
        return 0.0, 0.0, 1.0
    if kind == CAPSULE:
        point = add(point, (0.0, 0.0, -min(max(z, -size[1]), size[1])))
    elif kind == ELLIPSOID:
        point = _divide(_divide(point, size), size)
    elif kind == CYLINDER:
        on_end = abs(z) - size[1] > math.sqrt(x * x + y * y) - size[0]
        point = (0.0, 0.0, z) if on_end else (x, y, 0.0)
    elif kind == BOX:
        gap_x, gap_y, gap_z = abs(x) - size[0], abs(y) - size[1], abs(z) - size[2]
        if gap_x > max(gap_y, gap_z):
            point = (x, 0.0, 0.0)
        else:
            point = (0.0, y, 0.0) if gap_y > gap_z else (0.0, 0.0, z)
    return scale(point, 1.0 / math.sqrt(dot(point, point) + 1e-30))


@kernel
def half_extents(kind: int, size: Vec) -> Vec:
    """Half the sides of the box around a shape, in its own frame."""
    if kind == SPHERE:
        return size[0], size[0], size[0]
    if kind == CAPSULE:
        return size[0], size[0], size[0] + size[1]
    if kind == CYLINDER:
        return size[0], size[0], size[1]
    return size
