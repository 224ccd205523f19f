"""The points that a foot stands on, found from its collision shapes."""

from itertools import product

import mujoco
import numpy as np

from simgym.utils.arrays import Array

RADIUS = 0.005
FLAT = 0.006
"""Points this near the lowest, in metres, belong to the sole."""
_SIGNS = np.array(list(product((-1.0, 1.0), repeat=3)))
_ROUND = np.array([[np.cos(angle), np.sin(angle), 0] for angle in np.arange(32) * np.pi / 16])
_KIND = mujoco.mjtGeom


def find_sole(model: mujoco.MjModel, data: mujoco.MjData, geoms: Array, outward: float) -> Array:
    """Find the centres [4, 3] of spheres of `RADIUS` at the heel's corners and then the toe's, each
    with the outer one first, in the world. `outward` is the sign of y on the foot's side."""
    points = lowest_points(model, data, geoms)
    floor = points[:, 2].min()
    flat = points[points[:, 2] < floor + FLAT, :2]
    diagonals = np.array(list(product((-1, 1), (outward, -outward)))) / (np.ptp(flat, 0) + 1e-9)
    corners = flat[(flat @ diagonals.T).argmax(0)]
    return np.column_stack([corners, np.full(4, floor + RADIUS)])


def lowest_points(model: mujoco.MjModel, data: mujoco.MjData, geoms: Array) -> Array:
    """Return points [n, 3] of the geoms' surfaces in the world, among which are their lowest."""
    return np.vstack([np.empty((0, 3)), *(_of_geom(model, data, geom) for geom in geoms)])


def _of_geom(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> Array:
    kind, size, rotation = model.geom_type[geom], model.geom_size[geom], data.geom_xmat[geom]
    rotation, ends, drop = rotation.reshape(3, 3), np.outer([-1, 1], [0, 0, size[1]]), 0.0
    if kind == _KIND.mjGEOM_MESH:
        mesh = model.geom_dataid[geom]
        local = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    elif kind == _KIND.mjGEOM_BOX:
        local = _SIGNS * size
    elif kind == _KIND.mjGEOM_CYLINDER:
        local = (ends[:, None] + size[0] * _ROUND).reshape(-1, 3)
    elif kind == _KIND.mjGEOM_ELLIPSOID:
        local = -(size**2 * rotation[2] / np.linalg.norm(size * rotation[2]))[None]
    else:
        local, drop = ends * (kind == _KIND.mjGEOM_CAPSULE), size[0]
    return np.asarray(data.geom_xpos[geom] + local @ rotation.T - [0, 0, drop])
