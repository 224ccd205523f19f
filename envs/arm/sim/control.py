"""From actions to the servos' targets, which ramp from one control step's to the next."""

import math

from simgym.jit import kernel
from simgym.jit.spatial import Vec, add, clamp, dot, scale, sub, vec
from simgym.utils.arrays import Array

from ..model.geometry import CONTROL_DT, Dimensions
from ..model.kinematics import forward, inverse, within_reach, yaw_of, yaw_range

CARTESIAN_ACTIONS = 5
STEP_YAW = 0.2
"""The turn of a Cartesian action of 1."""

_FINGER_STEP = 0.02
# How far a target may run ahead of a blocked arm, so that force does not wind up.
_LEAD_METRES, _LEAD_RADIANS, _FINGER_LEAD = 0.045, 0.105, 0.01


@kernel
def commanded(dims: Dimensions, qpos: Array, ctrl: Array) -> tuple[Vec, float]:
    """Return the tool's point in metres and its yaw in radians, in the world, to which the next
    Cartesian action is added. `qpos` and `ctrl` are one env's."""
    point, axes = forward(dims, ctrl, qpos[dims.joints])
    measured, _ = forward(dims, qpos, qpos[dims.joints])
    lead = sub(point, measured)
    share = min(1.0, _LEAD_METRES * dims.fine / math.sqrt(dot(lead, lead) + 1e-18))
    return add(measured, scale(lead, share)), yaw_of(axes)


@kernel
def joint_base(qpos: Array, ctrl: Array, joint: int) -> float:
    """Return the angle in radians to which a joint's next action is added."""
    return clamp(ctrl[joint], qpos[joint] - _LEAD_RADIANS, qpos[joint] + _LEAD_RADIANS)


@kernel
def _solve(dims: Dimensions, qpos: Array, ctrl: Array, action: Array) -> None:
    point, yaw = commanded(dims, qpos, ctrl)
    point = within_reach(dims, add(point, scale(vec(action, 0), dims.step_metres)))
    low, high = yaw_range(dims, point[0], point[1])
    yaw += math.tau * round(((low + high) / 2 - yaw) / math.tau)
    inverse(dims, ctrl, qpos[dims.joints], point, clamp(yaw + STEP_YAW * action[3], low, high))


@kernel
def to_joint_actions(
    dims: Dimensions, qpos: Array, ctrl: Array, cartesian: Array, out: Array
) -> None:
    """Fill `out` [envs, joints + 1] with the actions that move as `cartesian` [envs, 5] does."""
    for env in range(len(out)):
        _solve(dims, qpos[env], ctrl[env], cartesian[env])
        largest = dims.step_radians
        for joint in range(dims.joints):
            out[env, joint] = dims.solved[joint] - joint_base(qpos[env], ctrl[env], joint)
            largest = max(largest, abs(out[env, joint]))
        # All joints slow down together, which keeps the tool on its line.
        for joint in range(dims.joints):
            out[env, joint] /= largest
        out[env, dims.joints] = cartesian[env, 4]


@kernel
def _coasting(dims: Dimensions, qvel: Array, joint: int) -> float:
    return clamp(qvel[joint] * CONTROL_DT, -dims.step_radians, dims.step_radians)


@kernel
def ramp_targets(
    dims: Dimensions, ids: Array, state: tuple[Array, ...], actions: Array, out: Array
) -> None:
    """Fill `out` [ids, substeps, actuators] with the targets of joint-space `actions`. `state` is
    `qpos`, `qvel`, `ctrl` and the ranges [actuators, 2] that limit it."""
    qpos, qvel, ctrl, ranges = state
    substeps, finger, step = out.shape[1], dims.joints, dims.step_radians
    lead, stride = _FINGER_LEAD * dims.fine, _FINGER_STEP * dims.fine
    for row in range(len(ids)):
        env, share = ids[row], 1.0
        for joint in range(finger):  # all wait for the slowest, which keeps the tool on its line
            change = step * actions[env, joint] - _coasting(dims, qvel[env], joint)
            share = min(share, dims.accelerations[joint] * CONTROL_DT**2 / (abs(change) + 1e-12))
        for joint in range(finger + 1):
            if joint == finger:
                position = qpos[env, finger]
                start = clamp(ctrl[env, finger], position - lead, position + lead)
                wanted = dims.stroke * (1 - actions[env, finger]) / 4
                end = clamp(wanted, start - stride * dims.closing_pace, start + stride)
            else:
                start = joint_base(qpos[env], ctrl[env], joint)
                coasting = _coasting(dims, qvel[env], joint)
                end = start + coasting + share * (step * actions[env, joint] - coasting)
            end = clamp(end, ranges[joint, 0], ranges[joint, 1])
            for substep in range(substeps):
                out[row, substep, joint] = start + (end - start) * (substep + 1) / substeps
