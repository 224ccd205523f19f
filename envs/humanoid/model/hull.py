"""A robot's shapes, simplified for two questions: how low is each link, and do limbs overlap?

MuJoCo's collision detection answers both, but takes a hundred times as long on meshes, and only for
the pairs that a model lets collide.
"""

import math
from functools import lru_cache
from itertools import combinations, product
from typing import NamedTuple

import mujoco
import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import (
    Vec,
    add,
    clamp,
    dot,
    inverse,
    put,
    quat,
    rotate,
    scale,
    squared_distance,
    sub,
    vec,
)
from simgym.utils.arrays import Array

from .kinematics import Tree, at_zero, links_of_bodies, local_poses
from .robot import Robot

_KIND = mujoco.mjtGeom
_TURNS = np.arange(128) * np.pi * (3 - np.sqrt(5))
_LEVELS = np.linspace(-1, 1, len(_TURNS))
_RINGS = np.sqrt(1 - _LEVELS**2)
_DIRECTIONS = np.column_stack([_RINGS * np.cos(_TURNS), _RINGS * np.sin(_TURNS), _LEVELS])
"""Unit vectors that cover the sphere evenly."""
_THINNEST = 0.01
"""Metres at the G1's size. A thinner shape, such as a sole's sphere, is no limb."""


class Hull(NamedTuple):
    """Spheres whose convex hull is each link's, and capsules inside its shapes, in metres and in
    the frames of a `Tree`."""

    tree: Tree
    spheres: Array
    """[spheres, 4]: centre and radius, link by link."""
    first_sphere: Array
    """[links + 1]: where each link's spheres begin."""
    capsules: Array
    """[capsules, 8]: both ends, the radius, and the distance from the middle to the tips."""
    capsule_link: Array
    pairs: Array
    """[pairs, 2]: the capsules that must stay apart."""

    @staticmethod
    @lru_cache(4)
    def of(robot: Robot) -> "Hull":
        """Simplify the shapes of `robot` that collide with anything."""
        model, zero = robot.model, at_zero(robot.model)
        link_of = links_of_bodies(model)[model.geom_bodyid]
        solid = (model.geom_contype | model.geom_conaffinity) > 0
        solid[model.pair_geom1] = solid[model.pair_geom2] = True
        spheres, capsules = [], []
        for link, anchor in enumerate(zero.xanchor):
            found = [np.empty((0, 4))]
            for geom in np.flatnonzero(solid & (link_of == link)).tolist():
                place, axes = zero.geom_xpos[geom] - anchor, zero.geom_xmat[geom].reshape(3, 3).T
                centres, radius = _surface(model, geom)
                found.append(np.column_stack([place + centres @ axes, [radius] * len(centres)]))
                capsules += [
                    [link, *(place + ends @ axes).ravel(), width, math.dist(*ends) / 2 + width]
                    for ends, width in _capsules(model, geom)
                    if width > _THINNEST * robot.size
                ]
            for side in np.flatnonzero(robot.feet == link):
                found.append(np.insert(robot.sole_points[side], 3, robot.sole_radius, axis=1))
            spheres.append(_outermost(np.vstack(found)))
        table, starts = np.reshape(capsules, (-1, 9)), np.cumsum([0, *map(len, spheres)])
        links, none = table[:, 0].astype(np.int64), np.empty((0, 2), np.int64)
        hull = Hull(robot.tree, np.vstack(spheres), starts, table[:, 1:].copy(), links, none)
        return hull._replace(pairs=_pairs_apart(hull, robot))

    def lowest_points(self, qpos: Array) -> Array:
        """Return each link's lowest point in the world, [frames, links, 3], for poses [frames, nq].
        For a link with no shape, it lies infinitely far above the joint."""
        poses = local_poses(self.tree, qpos, qpos[:, :7])
        points = np.empty((*poses.shape[:2], 3))
        _lowest_points(self, poses, points)
        return points

    def heights(self, qpos: Array) -> Array:
        """Return the z of `lowest_points`, [frames, links]."""
        return self.lowest_points(qpos)[..., 2]

    def overlaps(self, qpos: Array) -> tuple[Array, Array]:
        """Return the deepest overlap of two limbs [frames] in metres, and their links [frames, 2].
        Where none overlap, all three are 0."""
        depths, links = np.zeros(len(qpos)), np.zeros((len(qpos), 2), np.int64)
        placed = np.empty((len(self.capsules), 9))
        _overlaps(self, local_poses(self.tree, qpos), placed, depths, links)
        return depths, links


def _surface(model: mujoco.MjModel, geom: int) -> tuple[Array, float]:
    """Return the centres, in a geom's frame, and the radius of spheres that span the geom."""
    kind, size = model.geom_type[geom], model.geom_size[geom]
    if kind == _KIND.mjGEOM_MESH:
        mesh = model.geom_dataid[geom]
        return model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]], 0.0
    if kind == _KIND.mjGEOM_BOX:
        return np.array(list(product((-1, 1), repeat=3))) * size, 0.0
    if kind == _KIND.mjGEOM_ELLIPSOID:
        return _DIRECTIONS * size, 0.0
    if kind == _KIND.mjGEOM_CYLINDER:
        rims = np.column_stack([np.cos(_TURNS), np.sin(_TURNS), np.sign(_LEVELS)])
        return rims * size[[0, 0, 1]], 0.0
    return np.outer([-1, 1], [0, 0, size[1]]) * (kind == _KIND.mjGEOM_CAPSULE), size[0]


def _outermost(spheres: Array) -> Array:
    if not len(spheres):
        return spheres
    furthest = [(spheres @ [*direction, 1]).argmax() for direction in _DIRECTIONS]
    return np.asarray(spheres[np.unique(furthest)])


def _capsules(model: mujoco.MjModel, geom: int) -> list[tuple[Array, float]]:
    """Fill a geom's bounding box with one capsule, or with two if it is flat. Each is its ends
    [2, 3] in the geom's frame, and its radius."""
    centre, halves = model.geom_aabb[geom].reshape(2, 3)
    (thin, wide, long), (_, across, along) = np.sort(halves), np.eye(3)[halves.argsort()]
    radius, shifts = (thin, (thin - wide, wide - thin)) if wide > 1.3 * thin else (thin, (0,))
    ends = centre + np.outer([-1, 1], along) * (long - radius)
    return [(ends + shift * across, radius) for shift in shifts]


def _pairs_apart(hull: Hull, robot: Robot) -> Array:
    """List the pairs of capsules of different limbs, but for those that meet at a hip or shoulder
    even in the default pose."""
    limb = np.zeros(len(robot.link_names), int)
    starts = [robot.tree.path(robot.pelvis, foot)[0] for foot in robot.feet]
    starts += [link for hand in robot.hands for link in robot.tree.path(robot.torso, hand)[:1]]
    for link, parent in enumerate(robot.tree.parent[1:], 1):
        limb[link] = link if link in starts else limb[parent]
    placed, links = np.empty((len(hull.capsules), 9)), hull.capsule_link
    place_capsules(
        hull, local_poses(robot.tree, np.r_[[0] * 7, robot.default_pose][None])[0], placed
    )
    hangs = robot.tree.mount[:, :3]
    near_trunk = {
        link
        for link in links
        if limb[link]
        and np.linalg.norm(hangs[robot.tree.path(limb[link], link)].sum(0)) < 0.1 * robot.leg_length
    }
    pairs = [
        (first, second)
        for first, second in combinations(range(len(links)), 2)
        if limb[links[first]] != limb[links[second]]
        and near_trunk.isdisjoint(links[[first, second]])
        and overlap(hull, placed, first, second)[0] <= 0
    ]
    return np.array(pairs, np.int64).reshape(-1, 2)


@kernel
def _lowest_point(hull: Hull, poses: Array, link: int) -> Vec:
    """Return a link's lowest point, from the links' `poses` [links, 7]."""
    position, quaternion = vec(poses[link], 0), quat(poses[link], 3)
    up = rotate(inverse(quaternion), (0.0, 0.0, 1.0))
    least, centre = math.inf, (0.0, 0.0, 0.0)
    for index in range(hull.first_sphere[link], hull.first_sphere[link + 1]):
        sphere = hull.spheres[index]
        height = dot(up, vec(sphere, 0)) - sphere[3]
        if height < least:
            least, centre = height, vec(sphere, 0)
    x, y, _ = add(position, rotate(quaternion, centre))
    return x, y, position[2] + least


@kernel
def place_capsules(hull: Hull, poses: Array, placed: Array) -> None:
    """Fill `placed` [capsules, 9] with each capsule's start, its span and its middle."""
    for index in range(len(placed)):
        pose, capsule = poses[hull.capsule_link[index]], hull.capsules[index]
        start = add(vec(pose, 0), rotate(quat(pose, 3), vec(capsule, 0)))
        span = rotate(quat(pose, 3), sub(vec(capsule, 3), vec(capsule, 0)))
        put(placed[index], 0, start)
        put(placed[index], 3, span)
        put(placed[index], 6, add(start, scale(span, 0.5)))


@kernel
def overlap(hull: Hull, placed: Array, first: int, second: int) -> tuple[float, Vec, Vec]:
    """Return how deeply two placed capsules overlap, and the nearest points of their axes. Those
    that are far apart give a depth of 0 and their middles."""
    a, b = placed[first], placed[second]
    reach = hull.capsules[first, 7] + hull.capsules[second, 7]
    if squared_distance(vec(a, 6), vec(b, 6)) > reach * reach:
        return 0.0, vec(a, 6), vec(b, 6)
    u, v, gap = vec(a, 3), vec(b, 3), sub(vec(a, 0), vec(b, 0))
    uu, uv, vv = dot(u, u) + 1e-12, dot(u, v), dot(v, v) + 1e-12
    s = clamp((uv * dot(v, gap) - vv * dot(u, gap)) / (uu * vv - uv * uv + 1e-14), 0.0, 1.0)
    t = clamp((uv * s + dot(v, gap)) / vv, 0.0, 1.0)
    s = clamp((uv * t - dot(u, gap)) / uu, 0.0, 1.0)
    here, there = add(vec(a, 0), scale(u, s)), add(vec(b, 0), scale(v, t))
    radii = hull.capsules[first, 6] + hull.capsules[second, 6]
    return radii - math.sqrt(squared_distance(here, there)), here, there


@kernel
def _lowest_points(hull: Hull, poses: Array, points: Array) -> None:
    for frame in range(len(poses)):
        for link in range(poses.shape[1]):
            put(points[frame, link], 0, _lowest_point(hull, poses[frame], link))


@kernel
def _overlaps(hull: Hull, poses: Array, placed: Array, depths: Array, links: Array) -> None:
    for frame in range(len(poses)):
        place_capsules(hull, poses[frame], placed)
        for pair in range(len(hull.pairs)):
            first, second = hull.pairs[pair]
            depth = overlap(hull, placed, first, second)[0]
            if depth > depths[frame]:
                depths[frame] = depth
                links[frame, 0] = hull.capsule_link[first]
                links[frame, 1] = hull.capsule_link[second]
