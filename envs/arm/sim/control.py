"""From actions to the servos' targets, which ramp from one control step's to the next."""

import math

from simgym.jit import kernel
from simgym.jit.spatial import Vec, add, clamp, dot, scale, sub, vec
from simgym.utils.arrays import Array

from ..model.geometry import CONTROL_DT, MAX_YAW, REACH_HIGH, REACH_LOW, STROKE
from ..model.kinematics import MAX_JOINT_SPEED, Joints, forward, inverse, yaw_of

STEP_METRES, STEP_YAW = 0.05, 0.2
"""The motion of a Cartesian action of 1."""
STEP_RADIANS = 0.7 * MAX_JOINT_SPEED * CONTROL_DT
"""The most that a joint's target moves in a step. The servo's overshoot takes up the rest."""
SERVO_LAG = 0.045
"""Seconds by which a joint trails a moving target: its damping over its stiffness."""
FINGER = 6
"""The index of the gripper in `ctrl`, and of its driven finger in `qpos` and `qvel`."""

_MAX_STEP_CHANGE = tuple(limit * CONTROL_DT**2 for limit in (16.0, 12.0, 25.0, 30.0, 30.0, 30.0))
"""From accelerations in rad/s^2. A joint that is asked for more falls behind at its torque limit,
and would then break the speed limit to catch up."""
_FINGER_STEP = 0.02
# How far a target may run ahead of a blocked arm, so that force does not wind up.
_LEAD_METRES, _LEAD_RADIANS, _FINGER_LEAD = 0.045, 0.105, 0.01


@kernel
def commanded(qpos: Array, ctrl: Array) -> tuple[Vec, float]:
    """Return the tool's point in metres and its yaw in radians, in the world, to which the next
    Cartesian action is added. `qpos` and `ctrl` are one env's."""
    point, axes = forward(ctrl)
    measured, _ = forward(qpos)
    lead = sub(point, measured)
    share = min(1.0, _LEAD_METRES / math.sqrt(dot(lead, lead) + 1e-18))
    return add(measured, scale(lead, share)), yaw_of(axes)


@kernel
def joint_base(qpos: Array, ctrl: Array, joint: int) -> float:
    """Return the angle in radians to which a joint's next action is added."""
    return clamp(ctrl[joint], qpos[joint] - _LEAD_RADIANS, qpos[joint] + _LEAD_RADIANS)


@kernel
def _solve(qpos: Array, ctrl: Array, action: Array) -> Joints:
    point, yaw = commanded(qpos, ctrl)
    x, y, z = add(point, scale(vec(action, 0), STEP_METRES))
    low, high = REACH_LOW, REACH_HIGH
    point = clamp(x, low[0], high[0]), clamp(y, low[1], high[1]), clamp(z, low[2], high[2])
    return inverse(point, clamp(yaw + STEP_YAW * action[3], -MAX_YAW, MAX_YAW))


@kernel
def to_joint_actions(qpos: Array, ctrl: Array, cartesian: Array, out: Array) -> None:
    """Fill `out` [envs, 7] with the joint-space actions that move as `cartesian` [envs, 5] does."""
    for env in range(len(out)):
        targets, largest = _solve(qpos[env], ctrl[env], cartesian[env]), STEP_RADIANS
        for joint in range(6):
            out[env, joint] = targets[joint] - joint_base(qpos[env], ctrl[env], joint)
            largest = max(largest, abs(out[env, joint]))
        # All joints slow down together, which keeps the tool on its line.
        for joint in range(6):
            out[env, joint] /= largest
        out[env, FINGER] = cartesian[env, 4]


@kernel
def _coasting(qvel: Array, joint: int) -> float:
    return clamp(qvel[joint] * CONTROL_DT, -STEP_RADIANS, STEP_RADIANS)


@kernel
def ramp_targets(
    ids: Array, qpos: Array, qvel: Array, ctrl: Array, ranges: Array, actions: Array, out: Array
) -> None:
    """Fill `out` [ids, substeps, actuators] with the targets of joint-space `actions` [envs, 7].
    `ranges` [actuators, 2] limits them."""
    substeps = out.shape[1]
    for row in range(len(ids)):
        env, share = ids[row], 1.0
        for joint in range(FINGER):  # all wait for the slowest, which keeps the tool on its line
            change = STEP_RADIANS * actions[env, joint] - _coasting(qvel[env], joint)
            share = min(share, _MAX_STEP_CHANGE[joint] / (abs(change) + 1e-12))
        for joint in range(FINGER + 1):
            if joint == FINGER:
                position = qpos[env, FINGER]
                start = clamp(ctrl[env, FINGER], position - _FINGER_LEAD, position + _FINGER_LEAD)
                wanted = STROKE * (1 - actions[env, FINGER]) / 4
                end = clamp(wanted, start - _FINGER_STEP, start + _FINGER_STEP)
            else:
                start = joint_base(qpos[env], ctrl[env], joint)
                coasting = _coasting(qvel[env], joint)
                end = start + coasting + share * (STEP_RADIANS * actions[env, joint] - coasting)
            end = clamp(end, ranges[joint, 0], ranges[joint, 1])
            for substep in range(substeps):
                out[row, substep, joint] = start + (end - start) * (substep + 1) / substeps
