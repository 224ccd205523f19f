"""Height fields for the ray caster, which draws only convex shapes."""

import mujoco
import numpy as np

from simgym.camera import HULL, Shapes
from simgym.utils.arrays import Array

from ..model.scene import field_points

_NEAR, _FAR, _FINEST = 8, 6, 0.1
"""To each side of the focus there are this many of the finest cells, which are at least these
metres wide, and then that many ever wider ones."""


def with_height_fields(
    shapes: Shapes, model: mujoco.MjModel, data: mujoco.MjData, focus: Array
) -> Shapes:
    """Add the model's height fields to `shapes`, in most detail around the point `focus` [3]."""
    is_field = model.geom_type == mujoco.mjtGeom.mjGEOM_HFIELD
    fields = np.flatnonzero(is_field & (model.geom_group <= 2))
    if not len(fields):
        return shapes
    given = [shapes.kind, shapes.size, shapes.position, shapes.rotation, shapes.rgba]
    planes = np.zeros((model.ngeom, 1, 4)) if shapes.planes is None else np.asarray(shapes.planes)
    parts = [[*given, planes]]
    for geom in fields.tolist():
        rotation, centre = data.geom_xmat[geom].reshape(3, 3), data.geom_xpos[geom]
        base = -model.hfield_size[model.geom_dataid[geom], 3]
        size, middle, top = _columns(field_points(model, geom), base, (focus - centre) @ rotation)
        count, faces = len(size), np.zeros((len(size), *planes.shape[1:]))
        faces[:, 0] = top
        rotations, rgba = (
            np.tile(rotation, (count, 1, 1)),
            np.tile(model.geom_rgba[geom], (count, 1)),
        )
        parts.append(
            [np.full(count, HULL), size, centre + middle @ rotation.T, rotations, rgba, faces]
        )
    return Shapes(*map(np.concatenate, zip(*parts, strict=True)))


def _columns(points: Array, base: float, focus: Array) -> tuple[Array, Array, Array]:
    """Stand a column with a sloping top on each cell. Return their half sizes [n, 3], their centres
    [n, 3] and the planes [n, 4] of their tops."""
    grid = points[np.ix_(_lines(points[:, 0, 1], focus[1]), _lines(points[0, :, 0], focus[0]))]
    a, b, c, d = corners = np.reshape(
        [grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]], (4, -1, 3)
    )
    low, high = corners.min(axis=0), corners.max(axis=0)
    low[:, 2], middle = base, corners.mean(axis=0)
    normal = np.cross(d - a, c - b)
    normal /= np.linalg.norm(normal, axis=1, keepdims=True)
    centre = (low + high) / 2
    top = np.column_stack([normal, np.sum(normal * (middle - centre), axis=1)])
    return (high - low) / 2, centre, top


def _lines(places: Array, focus: float) -> Array:
    """Choose which of the evenly spaced `places` bound the cells. They keep to a coarse grid, so
    that they change seldom as the focus moves."""
    step, last = max(1, round(_FINEST / (places[1] - places[0]))), len(places) - 1
    if last <= 2 * (_NEAR + _FAR) * step:
        return np.append(np.arange(0, last, step), last)
    middle = np.abs(places - focus).argmin() // (4 * step) * (4 * step)
    away = np.r_[step * np.arange(_NEAR), np.geomspace(step * _NEAR, last, _FAR).round()]
    return np.unique(np.r_[middle - away, middle + away].clip(0, last).astype(int))
