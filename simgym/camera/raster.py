"""Finding the triangles that the rays of a band hit, by rasterising sixteen at a time.

At a camera's resolution most of a maker's triangles are far smaller than a pixel. To reject each
once is then several times quicker than to lead every ray down the BVH.

Points are in a frame where the ray of the band's pixel (column, row) is (column, row, 1). An
edge's plane through the eye gives a linear function of the pixel, so nothing needs clipping.
"""

from typing import Any

from simgym.camera import stage as s
from simgym.camera.intersect import MISS, SimdVec
from simgym.camera.meshes import CENTRE, HALF, Forest
from simgym.camera.stage import DISTANCE, DOWN, LABEL, RIGHT, TRIANGLE, WEIGHTS, Band
from simgym.jit import called, kernel
from simgym.jit.simd import (
    SIDE,
    WIDTH,
    SimdFloat,
    SimdMask,
    any_of,
    floor,
    gather_values,
    lanes_of,
    load,
    lowest_lane,
    maximum,
    minimum,
    prefetch,
    reduce_max,
    store,
    where,
)
from simgym.jit.spatial import Vec, add, cross, dot, scale, sub, vec
from simgym.utils.arrays import Array

# Rows of `work`, with a value for each triangle of a leaf. The first nine are its edges' planes.
_VOLUME, _LEFT, _TOP, _RIGHT, _BOTTOM, _HIT, WORK_ROWS = 9, 10, 11, 12, 13, 14, 17
_SLACK = 1e-3
"""The pixels by which triangles grow, so that rounding opens no crack between them."""


@kernel
def load_vec(rows: Array, at: int) -> SimdVec:
    return load(rows[at]), load(rows[at + 1]), load(rows[at + 2])


@kernel
def store_vec(rows: Array, at: int, v: SimdVec) -> None:
    store(rows[at], v[0])
    store(rows[at + 1], v[1])
    store(rows[at + 2], v[2])


@kernel
def push_children(first: int, lanes: int, stack: Array, depth: int) -> int:
    """Put a node's children `lanes` on the stack, and return its new depth."""
    while lanes:
        stack[depth], depth = first + lowest_lane(lanes), depth + 1
        lanes &= lanes - 1
    return depth


@kernel
def _frame(shape: Array, band: Band) -> tuple[Vec, Vec, Vec]:
    """The rows that turn an offset from the eye, in the shape's frame, into the band's frame."""
    right = s.transform(shape, s.ROTATION, (1.0, 0.0, 0.0))
    down = s.transform(shape, s.ROTATION, (0.0, -1.0, 0.0))
    ahead = s.transform(shape, s.ROTATION, (0.0, 0.0, -1.0))
    across = scale(sub(right, scale(ahead, band.left)), 1.0 / band.width)
    along = scale(sub(down, scale(ahead, band.top)), 1.0 / band.height)
    return s.single(across), s.single(along), s.single(ahead)


@kernel
def _reach(normal: Any, half: SimdVec) -> SimdFloat:
    """How far boxes reach from their centres along `normal`."""
    return dot((abs(normal[0]), abs(normal[1]), abs(normal[2])), half)


@kernel
def _span(
    axis: Vec, ahead: Vec, centre: SimdVec, half: SimdVec, zoom: Any, last: int
) -> tuple[SimdFloat, SimdFloat]:
    """The first and the last pixel that boxes may cover along one axis. `zoom` is one over the
    depths of their centres and of their nearest corners."""
    middle = dot(axis, centre) * zoom[0]
    reach = _reach(sub(axis, scale(ahead, middle)), half) * zoom[1]
    return _pixels(middle - reach, middle + reach, last)


@kernel
def _depth_at(hits: Array, x: SimdFloat, y: SimdFloat) -> SimdFloat:
    row, column, size = floor(y * (1 / SIDE)), floor(x * (1 / SIDE)), s.HIT_ROWS * WIDTH
    at = (row * hits.shape[1] + column) * size + SIDE * (y - SIDE * row) + x - SIDE * column
    return gather_values(hits[0, 0, DISTANCE], at)


@kernel
def _in_view(node: Array, eye: Vec, frame: Any, band: Band, hits: Array) -> SimdMask:
    """Which children may cover a pixel, and are not hidden there by what has been drawn."""
    centre, half, ahead = sub(load_vec(node, CENTRE), eye), load_vec(node, HALF), frame[2]
    last_x, last_y = SIDE * band.columns - 1, SIDE * band.rows - 1
    depth, thickness = dot(ahead, centre), _reach(ahead, half)
    nearest = depth - thickness
    zoom = 1.0 / depth, 1.0 / nearest
    left, right = _span(frame[0], ahead, centre, half, zoom, last_x)
    top, bottom = _span(frame[1], ahead, centre, half, zoom, last_y)
    seen = (nearest > 0.0) & (left <= right) & (top <= bottom)
    small = seen & (right - left < 2.0) & (bottom - top < 2.0)
    if any_of(small):
        left, right = where(small, left, 0.0), where(small, right, 0.0)
        top, bottom = where(small, top, 0.0), where(small, bottom, 0.0)
        upper = maximum(_depth_at(hits, left, top), _depth_at(hits, right, top))
        lower = maximum(_depth_at(hits, left, bottom), _depth_at(hits, right, bottom))
        seen &= where(small, nearest, 0.0) <= maximum(upper, lower)
    around = (nearest <= 0.0) & (depth + thickness > band.near)
    if any_of(around):  # These have no bounds on the screen, so the frustum's planes decide.
        far_x, far_y = sub(scale(ahead, last_x), frame[0]), sub(scale(ahead, last_y), frame[1])
        for side in (frame[0], frame[1], s.single(far_x), s.single(far_y)):
            around &= dot(side, centre) + _reach(side, half) >= 0.0
    return seen | around


@kernel
def _push_nearest_last(first: int, depths: SimdFloat, stack: Array, size: int) -> int:
    """Put the children whose `depths` are above -MISS on the stack, and return its new size."""
    while any_of(depths > -MISS):
        furthest = depths == reduce_max(depths)
        size = push_children(first, lanes_of(furthest), stack, size)
        depths = where(furthest, -MISS, depths)
    return size


@kernel
def _corner(leaf: Array, at: int, frame: Any, offset: Vec) -> SimdVec:
    point = load_vec(leaf, at)
    return add((dot(frame[0], point), dot(frame[1], point), dot(frame[2], point)), offset)


@kernel
def _pixels(low: SimdFloat, high: SimdFloat, last: int) -> tuple[SimdFloat, SimdFloat]:
    """The first and the last pixel between `low` and `high`, along one axis."""
    return maximum(0.0, -floor(_SLACK - low)), minimum(last, floor(high + _SLACK))


@kernel
def _between(a: SimdFloat, b: SimdFloat, c: SimdFloat, last: int) -> tuple[SimdFloat, SimdFloat]:
    return _pixels(minimum(minimum(a, b), c), maximum(maximum(a, b), c), last)


@kernel
def _edge(start: SimdVec, end: SimdVec) -> SimdVec:
    """The plane of an edge. Its product with a ray is positive on the triangle's side."""
    x, y, z = cross(sub(end, start), start)
    return x, y, z


@kernel
def _grown(edge: Any) -> Any:
    return -_SLACK * (abs(edge[0]) + abs(edge[1]))


@kernel
def _inside(edges: Any, x: SimdFloat, y: SimdFloat) -> tuple[SimdMask, SimdVec]:
    """Whether pixels lie within three edges, and their corners' weights, to a common factor."""
    a = edges[0][0] * x + edges[0][1] * y + edges[0][2]
    b = edges[1][0] * x + edges[1][1] * y + edges[1][2]
    c = edges[2][0] * x + edges[2][1] * y + edges[2][2]
    inside = (a >= _grown(edges[0])) & (b >= _grown(edges[1])) & (c >= _grown(edges[2]))
    return inside, (a, b, c)


@kernel
def _dot_pixels(lanes: int, work: Array, band: Band, label: int, first: int, hits: Array) -> None:
    """Enter the triangles `lanes`, each of which covers one pixel and is set out in `work`."""
    while lanes:
        lane = lowest_lane(lanes)
        lanes &= lanes - 1
        x, y, t = int(work[_LEFT, lane]), int(work[_TOP, lane]), work[_HIT, lane]
        square, at = hits[y >> 2, x >> 2], SIDE * (y & 3) + (x & 3)
        if band.near < t <= square[DISTANCE, at]:
            square[DISTANCE, at], square[LABEL, at] = t, label
            square[TRIANGLE, at], square[WEIGHTS, at] = first + lane, work[_HIT + 1, lane]
            square[WEIGHTS + 1, at] = work[_HIT + 2, lane]


@kernel
def _fill(lane: int, work: Array, band: Band, label: int, first: int, hits: Array) -> None:
    """Enter one of the larger triangles that are set out in `work`, a square at a time."""
    own = work[:, lane]
    edges, volume = (vec(own, 0), vec(own, 3), vec(own, 6)), own[_VOLUME]
    for row in range(int(own[_TOP]) >> 2, (int(own[_BOTTOM]) >> 2) + 1):
        y = load(DOWN) + SIDE * row
        for column in range(int(own[_LEFT]) >> 2, (int(own[_RIGHT]) >> 2) + 1):
            inside, (a, b, c) = _inside(edges, load(RIGHT) + SIDE * column, y)
            if any_of(inside):
                square, share = hits[row, column], 1.0 / (a + b + c)
                t, nearest = volume * share, load(square[DISTANCE])
                won = inside & (t <= nearest) & (t > band.near)
                store(square[DISTANCE], where(won, t, nearest))
                store(square[LABEL], where(won, label, load(square[LABEL])))
                store(square[TRIANGLE], where(won, first + lane, load(square[TRIANGLE])))
                store(square[WEIGHTS], where(won, b * share, load(square[WEIGHTS])))
                store(square[WEIGHTS + 1], where(won, c * share, load(square[WEIGHTS + 1])))


@kernel
def _draw_leaf(corners: Any, band: Band, label: int, first: int, work: Array, hits: Array) -> None:
    (a, b, c), last_x, last_y = corners, SIDE * band.columns - 1, SIDE * band.rows - 1
    zoom = 1.0 / a[2], 1.0 / b[2], 1.0 / c[2]
    left, right = _between(a[0] * zoom[0], b[0] * zoom[1], c[0] * zoom[2], last_x)
    top, bottom = _between(a[1] * zoom[0], b[1] * zoom[1], c[1] * zoom[2], last_y)
    behind = minimum(minimum(a[2], b[2]), c[2]) <= 0.0
    if any_of(behind):  # Such a triangle has no bounds on the screen.
        ahead = maximum(maximum(a[2], b[2]), c[2]) > band.near
        left, right = where(behind, 0.0, left), where(behind, where(ahead, last_x, -1.0), right)
        top, bottom = where(behind, 0.0, top), where(behind, last_y, bottom)
    seen = (left <= right) & (top <= bottom)
    if not any_of(seen):
        return
    volume = dot(cross(sub(c, a), sub(b, a)), a)
    seen &= volume > 0.0
    if not any_of(seen):
        return
    edges = _edge(b, c), _edge(c, a), _edge(a, b)
    inside, weights = _inside(edges, left, top)
    spare, share = right - left + bottom - top, 1.0 / (weights[0] + weights[1] + weights[2])
    store(work[_LEFT], left)
    store(work[_TOP], top)
    store_vec(work, _HIT, scale((volume, weights[1], weights[2]), share))
    _dot_pixels(lanes_of(seen & inside & (spare == 0.0)), work, band, label, first, hits)
    lanes = lanes_of(seen & (spare > 0.0))
    if lanes:
        store_vec(work, 0, edges[0])
        store_vec(work, 3, edges[1])
        store_vec(work, 6, edges[2])
        store(work[_VOLUME], volume)
        store(work[_RIGHT], right)
        store(work[_BOTTOM], bottom)
    while lanes:
        _fill(lowest_lane(lanes), work, band, label, first, hits)
        lanes &= lanes - 1


@called
def rasterise(
    forest: Forest, shape: Array, label: int, band: Band, stack: Array, work: Array, hits: Array
) -> None:
    """Enter a mesh into `hits` wherever it is the nearest. As in MuJoCo, triangles are seen only
    from the front, and of two equal meshes in one place the later one shows."""
    eye, frame = vec(shape, s.ORIGIN), _frame(shape, band)
    offset = -dot(frame[0], eye), -dot(frame[1], eye), -dot(frame[2], eye)
    stack[0], depth = int(shape[s.ROOT]), 1
    while depth:
        depth -= 1
        node, first = forest.nodes[stack[depth]], forest.children[stack[depth]]
        seen = _in_view(node, eye, frame, band, hits)
        if first >= 0:
            depths = where(seen, dot(frame[2], load_vec(node, CENTRE)), -MISS)
            depth = _push_nearest_last(first, depths, stack, depth)
            continue
        lanes = coming = lanes_of(seen)
        while coming:
            for row in range(9):
                prefetch(forest.leaves[lowest_lane(coming) - 1 - first, row])
            coming &= coming - 1
        while lanes:
            at = lowest_lane(lanes) - 1 - first
            lanes &= lanes - 1
            leaf = forest.leaves[at]
            a, b = _corner(leaf, 0, frame, offset), _corner(leaf, 3, frame, offset)
            corners = a, b, _corner(leaf, 6, frame, offset)
            _draw_leaf(corners, band, label, WIDTH * at, work, hits)
