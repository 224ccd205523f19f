"""Which of sixteen points lie in the sun."""

from simgym.camera import stage as s
from simgym.camera.intersect import MESH, MISS, SimdVec, intersect
from simgym.camera.meshes import CENTRE, HALF, Forest
from simgym.camera.raster import load_vec, push_children, store_vec
from simgym.jit import called, kernel
from simgym.jit.simd import (
    SimdFloat,
    SimdMask,
    any_of,
    lanes_of,
    load,
    lowest_lane,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    store,
    where,
)
from simgym.jit.spatial import Vec, add, cross, dot, sub, vec
from simgym.utils.arrays import Array

_NEAREST = 3e-3
"""A triangle within these metres casts no shadow, or a smooth surface would show its facets."""


@kernel
def _boxes_on_the_way(node: Array, origin: Vec, per_metre: Vec) -> SimdMask:
    centre, half = sub(load_vec(node, CENTRE), origin), load_vec(node, HALF)
    x, y, z = centre[0] * per_metre[0], centre[1] * per_metre[1], centre[2] * per_metre[2]
    dx, dy = half[0] * abs(per_metre[0]), half[1] * abs(per_metre[1])
    dz = half[2] * abs(per_metre[2])
    enter = maximum(maximum(x - dx, y - dy), maximum(z - dz, _NEAREST))
    return enter <= minimum(minimum(x + dx, y + dy), z + dz)


@kernel
def _enters_triangle(leaf: Array, origin: Vec, towards: Vec) -> bool:
    """Möller and Trumbore's test, of one ray against the fronts of sixteen triangles."""
    a = load_vec(leaf, 0)
    first, second, offset = sub(load_vec(leaf, 3), a), sub(load_vec(leaf, 6), a), sub(origin, a)
    p, q = cross(towards, second), cross(offset, first)
    area, u, v = dot(first, p), dot(offset, p), dot(towards, q)
    slack = -1e-3 * area  # or a ray along an edge could pass between two triangles
    inside = (area > 0.0) & (u >= slack) & (v >= slack) & (area - u - v >= slack)
    return bool(any_of(inside & (dot(second, q) > _NEAREST * area)))


@called
def _darken(forest: Forest, root: int, towards: Vec, lanes: int, stack: Array, work: Array) -> None:
    """Lead the rays `lanes` down a BVH. The first three rows of `work` hold their origins, and the
    fourth becomes 0 where they meet a triangle."""
    x, y, z = towards
    per_metre = s.single((1.0 / (x + 1e-20), 1.0 / (y + 1e-20), 1.0 / (z + 1e-20)))
    while lanes:
        lane = lowest_lane(lanes)
        lanes &= lanes - 1
        origin, stack[0], depth = vec(work[:, lane], 0), root, 1
        while depth:
            depth -= 1
            first = forest.children[stack[depth]]
            met = lanes_of(_boxes_on_the_way(forest.nodes[stack[depth]], origin, per_metre))
            if first >= 0:
                depth = push_children(first, met, stack, depth)
                continue
            while met:
                if _enters_triangle(forest.leaves[lowest_lane(met) - 1 - first], origin, towards):
                    work[3, lane], depth = 0.0, 0
                    break
                met &= met - 1


@kernel
def cast_shadows(
    scratch: s.Scratch,
    forest: Forest,
    light: s.Light,
    point: SimdVec,
    ids: SimdFloat,
    sunlit: SimdFloat,
) -> SimdFloat:
    """Return `sunlit`, with zeros where a shape hides the sun. `ids` are the points' shapes."""
    u, v, lit = dot(point, light.across), dot(point, light.along), sunlit > 0.0
    left, right = reduce_min(where(lit, u, MISS)), reduce_max(where(lit, u, -MISS))
    top, bottom = reduce_min(where(lit, v, MISS)), reduce_max(where(lit, v, -MISS))
    for index in range(len(scratch.shapes)):
        shape = scratch.shapes[index]
        beside = shape[s.SHADOW] > right or shape[s.SHADOW + 1] < left
        if beside or shape[s.SHADOW + 2] > bottom or shape[s.SHADOW + 3] < top:
            continue
        origin = add(vec(shape, s.ORIGIN), s.transform(shape, s.ROTATION, point))
        towards, kind = s.transform(shape, s.ROTATION, light.sun), int(shape[s.KIND])
        if kind == MESH:
            work, lanes = scratch.work, lanes_of(sunlit > 0.0)
            store_vec(work, 0, origin)
            store(work[3], sunlit)
            _darken(forest, int(shape[s.ROOT]), towards, lanes, scratch.stack, work)
            sunlit = load(work[3])
        else:
            t = intersect(kind, vec(shape, s.SIZE), origin, s.broadcast_vec(towards))[0]
            sunlit = where((t >= MISS) | (ids == index), sunlit, 0.0)
    return sunlit
