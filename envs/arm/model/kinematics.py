"""Any arm's forward kinematics, and its inverse for a tool that points straight down."""

import math

from simgym.jit import called, kernel
from simgym.jit.spatial import (
    Vec,
    about_axis,
    add,
    clamp,
    cross,
    multiply,
    put,
    quat,
    rotate,
    scale,
    sub,
    vec,
)
from simgym.utils.arrays import Array

from . import ur5e
from .geometry import Dimensions
from .ur5e import Axes

_DAMPING, _MAX_STEP, _PULL = 0.004, 0.4, 0.15
_LEVERS = (0.12, 0.12, 0.12, 0.12, 0.03, 0.0, 0.0)
"""For each iteration, the metres that a radian of error in the tool's axes counts as. The last
ones mend only the position, so an arm that cannot keep its tool upright tilts it."""


@kernel
def forward(dims: Dimensions, q: Array, half_gap: float) -> tuple[Vec, Axes]:
    """Return the point between fingers that are twice `half_gap` apart, and the tool's three axes,
    from the joint angles that begin `q`. The fingers slide along x, and point along z."""
    if dims.is_ur5e:
        return ur5e.forward(q)
    return _follow_chain(dims, q, half_gap)


@kernel
def yaw_of(axes: Axes) -> float:
    """Return the tool's angle about the vertical, in radians. At 0 the fingers open along y."""
    return math.atan2(axes[0][0], -axes[0][1])


@kernel
def yaw_range(dims: Dimensions, x: float, y: float) -> tuple[float, float]:
    """Return the least and the greatest yaw that the tool can have over a point."""
    bearing = math.atan2(y - dims.pivot[1], x - dims.pivot[0])
    return max(bearing + dims.twist[0], -dims.max_yaw), min(bearing + dims.twist[1], dims.max_yaw)


@kernel
def within_reach(dims: Dimensions, point: Vec) -> Vec:
    """Return `point`, moved into the space that Cartesian actions keep the tool in."""
    low, high = dims.reach_low, dims.reach_high
    x, y = clamp(point[0], low[0], high[0]), clamp(point[1], low[1], high[1])
    radius = math.hypot(x - dims.pivot[0], y - dims.pivot[1])
    growth = (clamp(radius, dims.radii[0], dims.radii[1]) - radius) / (radius + 1e-9)
    x, y = x + growth * (x - dims.pivot[0]), y + growth * (y - dims.pivot[1])
    if x < dims.pivot[0] or min(-dims.bearings[0], dims.bearings[1]) < math.pi / 2:
        x, y = x - dims.pivot[0], y - dims.pivot[1]
        radius, bearing = (
            math.hypot(x, y),
            clamp(math.atan2(y, x), dims.bearings[0], dims.bearings[1]),
        )
        x, y = (
            dims.pivot[0] + radius * math.cos(bearing),
            dims.pivot[1] + radius * math.sin(bearing),
        )
    return x, y, clamp(point[2], low[2], high[2])


@kernel
def inverse(dims: Dimensions, start: Array, half_gap: float, point: Vec, yaw: float) -> None:
    """Fill `dims.solved` with joint angles near `start` that put the tool at `point`, with `yaw`.

    Without a closed form, one call is exact only for a pose within a step or two of `start`.
    """
    if dims.is_ur5e:
        for joint, angle in enumerate(ur5e.inverse(point, yaw)):
            dims.solved[joint] = angle
    else:
        _descend(dims, start, half_gap, point, yaw)


@kernel
def reach_for(dims: Dimensions, starts: Array, poses: Array, out: Array) -> None:
    """Take the joint angles `starts` [n, joints] to `poses` [n, 4] of x, y, z and yaw, however
    far, with open fingers. Fill `out` [n, 3] with the errors that remain: of the position in
    metres, and of the tilt and the yaw in radians."""
    half_gap = dims.stroke / 2
    for row in range(len(poses)):
        q, wanted = starts[row], vec(poses[row], 0)
        for _ in range(1 if dims.is_ur5e else 6):
            inverse(dims, q, half_gap, wanted, poses[row, 3])
            for joint in range(dims.joints):
                q[joint] = dims.solved[joint]
        point, axes = forward(dims, q, half_gap)
        x, y, z = sub(point, wanted)
        out[row, 0] = math.sqrt(x * x + y * y + z * z)
        out[row, 1] = math.acos(clamp(-axes[2][2], -1.0, 1.0))
        out[row, 2] = abs((yaw_of(axes) - poses[row, 3] + math.pi) % math.tau - math.pi)


@called
def _follow_chain(dims: Dimensions, q: Array, half_gap: float) -> tuple[Vec, Axes]:
    """Also leave each joint's place in `anchors`, and its axis in the end of `jacobian`."""
    point, turn = (0.0, 0.0, 0.0), (1.0, 0.0, 0.0, 0.0)
    for joint in range(dims.joints + 1):
        point = add(point, rotate(turn, vec(dims.offsets[joint], 0)))
        turn = multiply(turn, quat(dims.turns[joint], 0))
        if joint < dims.joints:
            axis = vec(dims.axes[joint], 0)
            put(dims.anchors[joint], 0, point)
            put(dims.jacobian[joint], 3, rotate(turn, axis))
            turn = multiply(turn, about_axis(axis, q[joint]))
    x, z = rotate(turn, (1.0, 0.0, 0.0)), rotate(turn, (0.0, 0.0, 1.0))
    return add(point, scale(x, dims.lopsided * half_gap)), (x, cross(z, x), z)


@called
def _descend(dims: Dimensions, start: Array, half_gap: float, point: Vec, yaw: float) -> None:
    """Take steps of damped least squares. A joint that meets its limit stays there."""
    q, last = dims.solved, dims.joints - 1
    for joint in range(dims.joints):
        q[joint], dims.free[joint] = start[joint], 1.0
    wanted_x = math.sin(yaw), -math.cos(yaw), 0.0
    for iteration, lever in enumerate(_LEVERS):
        tool, (x, _, z) = _follow_chain(dims, q, half_gap)
        lever *= dims.fine
        turn = cross(z, (0.0, 0.0, -1.0))
        turn = (
            turn[0],
            turn[1],
            math.atan2(cross(x, wanted_x)[2], x[0] * wanted_x[0] + x[1] * wanted_x[1]),
        )
        for joint in range(dims.joints):
            axis = scale(vec(dims.jacobian[joint], 3), dims.free[joint])
            put(dims.jacobian[joint], 0, cross(axis, sub(tool, vec(dims.anchors[joint], 0))))
            put(dims.jacobian[joint], 3, scale(axis, lever))
            # The first and the last joint follow the tool's bearing and its yaw, wherever they go.
            is_pulled = iteration < 2 and 0 < joint < last and dims.joints > 6
            dims.pull[joint] = _PULL * is_pulled * (dims.posture[joint] - q[joint])
        _least_squares(dims, (*sub(point, tool), *scale(turn, lever)))
        largest = _MAX_STEP
        for joint in range(dims.joints):
            largest = max(largest, abs(dims.pull[joint]))
        for joint in range(dims.joints):
            moved = q[joint] + dims.free[joint] * dims.pull[joint] * _MAX_STEP / largest
            q[joint] = clamp(moved, dims.ranges[joint, 0], dims.ranges[joint, 1])
            dims.free[joint] *= q[joint] == moved


@kernel
def _least_squares(dims: Dimensions, error: tuple[float, ...]) -> None:
    """Add to `pull` the least motion with which `jacobian` mends `error`."""
    system, jacobian = dims.system, dims.jacobian
    for row in range(6):
        system[row, 6] = error[row]
        for column in range(6):
            system[row, column] = (_DAMPING * dims.fine) ** 2 * (row == column)
        for joint in range(dims.joints):
            system[row, 6] -= jacobian[joint, row] * dims.pull[joint]
            for column in range(6):
                system[row, column] += jacobian[joint, row] * jacobian[joint, column]
    for pivot in range(6):  # Gauss-Jordan. The matrix is positive definite, so no rows are swapped.
        for row in range(6):
            factor = (row != pivot) * system[row, pivot] / system[pivot, pivot]
            for column in range(pivot, 7):
                system[row, column] -= factor * system[pivot, column]
    for row in range(6):
        for joint in range(dims.joints):
            dims.pull[joint] += jacobian[joint, row] * system[row, 6] / system[row, row]
