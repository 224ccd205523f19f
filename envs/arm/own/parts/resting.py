"""The ways in which an object can lie on a table."""

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from simgym.utils.arrays import Array

from ...model.kinds import MAX_POSES

_APART, _FIRM = np.radians(22), np.radians(10)


def stable_ups(hull: Array) -> list[Array]:
    """Return the directions that point up when the corners `hull` [n, 3] lie still about a centre
    of mass at 0. The lowest come first."""
    planes = ConvexHull(hull).equations
    feet = -planes[:, :3] * planes[:, 3:]
    is_stable = (feet @ planes[:, :3].T + planes[:, 3]).max(1) < 1e-3 * abs(hull).max()
    ups: list[Array] = []
    for plane in sorted(planes[is_stable], key=lambda plane: -plane[3]):
        if all(-plane[:3] @ up < np.cos(_APART) for up in ups):
            ups.append(-plane[:3])
    return ups[: MAX_POSES - 1]


def levelled(up: Array) -> Array:
    """Return the least rotation [3, 3] that turns `up` into z."""
    return np.asarray(Rotation.align_vectors([0, 0, 1], up)[0].as_matrix())


def is_firm(hull: Array, up: Array) -> bool:
    """Return whether the object falls back when it is tipped a little, in any direction."""
    points = hull @ levelled(up).T
    base = points[points[:, 2] < points[:, 2].min() + 2e-4, :2]
    around = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    support = (base @ [np.cos(around), np.sin(around)]).max(0).min()
    return bool(support > np.tan(_FIRM) * -points[:, 2].min())


def frame_of(hull: Array, up: Array) -> Array:
    """Return the rows ahead, aside and `up`, where ahead is along the least rectangle around it."""
    turn = levelled(up)
    flat = (hull @ turn.T)[:, :2]
    angles = edge_angles(flat)
    sides = np.array(
        [np.ptp(flat @ [[np.cos(a), -np.sin(a)], [np.sin(a), np.cos(a)]], axis=0) for a in angles]
    )
    best = sides.prod(1).round(7).argmin()
    angle = angles[best] + np.pi / 2 * (sides[best, 1] > sides[best, 0])
    return np.asarray(Rotation.from_euler("z", -angle).as_matrix() @ turn)


def edge_angles(flat: Array) -> Array:
    """Return the headings of the edges of the hull of `flat` [n, 2], from the longest."""
    outline = flat[ConvexHull(flat).vertices]
    x, y = (np.roll(outline, -1, 0) - outline).T
    return np.asarray(np.arctan2(y, x)[np.argsort(-np.hypot(x, y), kind="stable")])
