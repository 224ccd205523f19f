"""How an arm stands to work on a table, and how far it then reaches."""

from typing import NamedTuple

import numpy as np

from simgym.utils.arrays import Array

from ...model.geometry import MOST_BEARING, Dimensions, dimensions
from ...model.kinematics import forward, reach_for

_STARTS, _CANDIDATES = 96, 6
_UPRIGHT, _TILTED, _NEAR = np.radians(3), np.radians(35), 1e-3


class Stance(NamedTuple):
    """An arm's `dims` with a posture, and how well that does."""

    dims: Dimensions
    score: float


def solve(dims: Dimensions, starts: Array, poses: Array) -> tuple[Array, Array]:
    """Return the joint angles [n, joints] for `poses` [n, 4], and the errors of `reach_for`."""
    angles = np.array(np.broadcast_to(starts, (len(poses), dims.joints)), float, order="C")
    errors = np.empty((len(poses), 3))
    reach_for(dims, angles, np.ascontiguousarray(poses, float), errors)
    return angles, errors


def ring(
    dims: Dimensions, length: float, low: float, high: float, top: float
) -> tuple[float, float]:
    """Return the radii about the first axis between which the tool is upright at the heights `low`
    and `high`, and gets to `top` with some tilt. `length` is the arm's, stretched out."""
    radii, heights = np.linspace(0.1, 1, 91) * length, np.array([low, high, top])
    poses = np.zeros((len(radii), 3, 4))
    poses[..., 0], poses[..., 1], poses[..., 2] = (
        dims.pivot[0] + radii[:, None],
        dims.pivot[1],
        heights,
    )
    errors = solve(dims, dims.posture[: dims.joints], poses.reshape(-1, 4))[1].reshape(-1, 3, 3)
    allowed = [(_NEAR, _UPRIGHT, 0.1), (_NEAR, _UPRIGHT, 0.1), (2 * _NEAR, _TILTED, 0.5)]
    edges = np.flatnonzero(np.diff((errors < allowed).all((1, 2)), prepend=0, append=0)).reshape(
        -1, 2
    )
    if not len(edges):
        return 0.0, 0.0
    first, end = edges[np.diff(edges).argmax()]
    return float(radii[first]), float(radii[end - 1])


def find_stance(dims: Dimensions, length: float, posture: Array | None = None) -> Stance | None:
    """Find the posture, in front of the arm, from which it reaches the most. Of those alike, it has
    the elbow high and the joints far from their limits."""
    count, ranges = dims.joints, dims.ranges[: dims.joints]
    found: list[Array] = []
    if posture is not None:
        return _judge(dims, np.array(posture), length)
    low, high = ranges.clip(-np.pi, np.pi).T
    starts = np.random.default_rng(0).uniform(low, high, (_STARTS, count))
    poses = np.tile([dims.pivot[0] + 0.47 * length, dims.pivot[1], 0.04 * length, 0], (_STARTS, 1))
    # A seventh joint is spent on keeping the third straight, and so the elbow over the shoulder.
    search = dimensions(dims, posture=ranges.mean(1))
    if count > 6:
        search.ranges[2] = starts[:, 2] = np.clip(0, *ranges[2] + [0.3, -0.3])
    angles, errors = solve(search, solve(search, starts, poses)[0], poses)
    for q in angles[(errors < (_NEAR, _UPRIGHT, 0.05)).all(1)]:
        wrapped = q - 2 * np.pi * np.round((q - ranges.mean(1)) / (2 * np.pi))
        if all(abs(wrapped - other).max() > 0.3 for other in found):
            found.append(wrapped)
    found.sort(key=lambda q: -_ease(dims, q, length))
    return max(
        (_judge(dims, q, length) for q in found[:_CANDIDATES]),
        key=lambda one: one.score,
        default=None,
    )


def _ease(dims: Dimensions, q: Array, length: float) -> float:
    forward(dims, q, 0.0)
    anchors, ranges = dims.anchors[2 : dims.joints] / length, dims.ranges[: dims.joints]
    strain = ((q - ranges.mean(1)) / np.ptp(ranges, axis=1).clip(max=2 * np.pi) * 2) ** 2
    aside, is_under = abs(anchors[:, 1] - dims.pivot[1] / length).mean(), anchors[:, 2].min() < 0.05
    return float(
        2 * anchors[:, 2].mean() - aside - 0.3 * strain.mean() - 0.1 * strain[-1] - is_under
    )


def _judge(dims: Dimensions, q: Array, length: float) -> Stance:
    ease = _ease(dims, q, length)
    (x, y, _), axes = forward(dims, q, 0.0)
    bearing = np.arctan2(y - dims.pivot[1], x - dims.pivot[0])
    first, last = (
        np.sort(np.sign(dims.jacobian[joint, 5]) * (dims.ranges[joint] - q[joint])) + [0.05, -0.05]  # noqa: RUF005
        for joint in (0, dims.joints - 1)
    )
    twist = last + np.arctan2(axes[0][0], -axes[0][1]) - bearing
    is_roll = abs(dims.jacobian[dims.joints - 1, 5]) > 0.9
    dims = dimensions(dims, posture=q, twist=twist if is_roll else (-1.8, 1.8))
    low, high = dims.bearings = (first + bearing + [0.1, -0.1]).clip(-MOST_BEARING, MOST_BEARING)
    near, far = ring(dims, length, dims.finger_tip, 0.04 * dims.fine, 0.15 * dims.fine)
    covered = (far - near) / length * min(-low, high, 1.5) / 1.5
    return Stance(dims, covered + ease)
