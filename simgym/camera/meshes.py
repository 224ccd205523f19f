"""Triangle meshes, each in a bounding volume hierarchy (BVH) with sixteen children to a node."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from simgym.jit.simd import WIDTH, empty
from simgym.utils.arrays import Array

# Rows of a node, each with a value for every child's box.
CENTRE, HALF, NODE_ROWS = 0, 3, 6
# Columns of a triangle's corners: three normals, and then three texture coordinates.
NORMALS, COORDINATES = 0, 9


class Mesh(NamedTuple):
    """Triangles whose corners run anticlockwise as seen from outside."""

    points: Array
    """[triangles, 3 corners, 3]"""
    normals: Array
    """[triangles, 3 corners, 3]"""
    coordinates: Array | None = None
    """[triangles, 3 corners, 2]: places in a texture."""


class Forest(NamedTuple):
    """The BVHs of several meshes."""

    nodes: Array
    """[nodes, rows, 16]. A child that is missing is NaN, and so fails every test."""
    children: Array
    """[nodes]: the first child's node, or the first child's leaf as -1 - leaf."""
    leaves: Array
    """[leaves, 9, 16]: the corners of sixteen triangles."""
    corners: Array
    """[16 * leaves, 16]: what shading needs of each of those triangles."""


def face_normals(points: Array) -> Array:
    """Return the unit normals [triangles, 3] of `Mesh.points`, or zeros for those of no area."""
    normals = np.cross(points[:, 1] - points[:, 0], points[:, 2] - points[:, 0])
    return np.asarray(normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30))


def plant(meshes: Sequence[Mesh]) -> tuple[Forest, list[int]]:
    """Build the BVHs of `meshes`, and return them with the root node of each."""
    leaf_counts = [-(-len(mesh.points) // WIDTH) for mesh in meshes]
    leaves, corners = empty(sum(leaf_counts), 9), empty(WIDTH * sum(leaf_counts))
    nodes: list[Array] = []
    children: list[int] = []
    roots, first = [], 0
    for mesh, count in zip(meshes, leaf_counts, strict=True):
        order = _in_groups(_spatial_order(mesh.points))
        points, own = mesh.points[order], corners[WIDTH * first :][: order.size]
        leaves[first : first + count] = points.reshape(count, WIDTH, 9).transpose(0, 2, 1)
        leaves[first + count - 1, :, (len(mesh.points) - 1) % WIDTH + 1 :] = np.nan
        own[:, :COORDINATES] = mesh.normals[order].reshape(-1, 9)
        own[:, COORDINATES:] = 0
        if mesh.coordinates is not None:
            own[:, COORDINATES:-1] = mesh.coordinates[order].reshape(-1, 6)
        below, step = -1 - first, -WIDTH
        for level in _levels(points):
            here = len(children)
            children += range(below, below + step * len(level), step)
            nodes.append(level)
            below, step = here, WIDTH
        roots.append(below)
        first += count
    aligned = empty(len(children), NODE_ROWS)
    if nodes:
        np.concatenate(nodes, out=aligned)
    return Forest(aligned, np.array(children, np.int64), leaves, corners), roots


def triangles_of(forest: Forest, root: int) -> Array:
    """Return the points [triangles, 3 corners, 3] of the mesh at `root`."""
    below = np.array([root])
    while below[0] >= 0:
        nodes, lanes = np.nonzero(~np.isnan(forest.nodes[below, CENTRE]))
        first = forest.children[below[nodes]]
        below = np.where(first < 0, first - lanes, first + lanes)
    points = forest.leaves[-1 - below].transpose(0, 2, 1).reshape(-1, 3, 3)
    return np.asarray(points[~np.isnan(points[:, 0, 0])])


def _in_groups(values: Array) -> Array:
    """Cut `values` into groups of sixteen. The last value fills up the last group."""
    filled = np.minimum(np.arange(-(-len(values) // WIDTH) * WIDTH), len(values) - 1)
    return np.asarray(values[filled].reshape(-1, WIDTH, *values.shape[1:]))


def _spatial_order(points: Array) -> Array:
    """Order triangles so that every aligned run of 16, 32, 64 and so on is compact. Each run is
    halved along the axis on which it is widest."""
    count = len(points)
    run = max(WIDTH, 1 << (count - 1).bit_length())
    middles = np.full((3, run), np.nan, np.float32)  # NaN sorts last
    middles[:, :count] = (points[:, 0] + points[:, 1] + points[:, 2]).T
    order = np.arange(run)
    while run > WIDTH:
        runs = -(-count // run)
        blocks = middles[:, : runs * run].reshape(3, runs, run)
        widths = np.fmax.reduce(blocks, 2) - np.fmin.reduce(blocks, 2)
        along = blocks[widths.argmax(axis=0), np.arange(runs)]
        moves = (along.argsort(axis=1) + run * np.arange(runs)[:, None]).ravel()
        middles, order, run = middles.take(moves, 1), order[moves], run // 2
    return order[:count]


def _levels(points: Array) -> Iterator[Array]:
    """Yield the nodes of each level from the lowest up, given the leaves' `points`
    [leaves, 16, 3, 3]."""
    spots = np.ascontiguousarray(points.reshape(len(points), -1, 3).transpose(0, 2, 1))
    low, high = spots.min(axis=2), spots.max(axis=2)
    while True:
        rows = np.full((-(-len(low) // WIDTH) * WIDTH, NODE_ROWS), np.nan, np.float32)
        rows[: len(low)] = np.hstack([(high + low) / 2, (high - low) / 2 + 1e-6])
        yield rows.reshape(-1, WIDTH, NODE_ROWS).transpose(0, 2, 1)
        if len(low) <= WIDTH:
            return
        low, high = _in_groups(low).min(axis=1), _in_groups(high).max(axis=1)
