"""The observation of an imagined state, as `observations.py` and the disturbances make it."""

from types import SimpleNamespace

import numpy as np

from simgym.utils.arrays import Array

from ..model.robot import Robot
from ..onboard.rotations import inverse, matrix, multiply, normalised
from .body import move
from .formulas import chord


def reading(state: SimpleNamespace) -> Array:
    """Return what the IMU and the encoders measure."""
    return np.concatenate([state.quat, state.angles, state.spin, state.speeds], -1)


def sense(
    robot: Robot, state: SimpleNamespace, goal: SimpleNamespace, imu_noise: Array
) -> tuple[Array, Array]:
    """Return the parts `proprio` and `error`, from late readings. `imu_noise` [3] is in radians."""
    now, joints = reading(state), len(state.angles)
    late = state.lateness @ np.concatenate([now, state.past]).reshape(-1, len(now))
    quat, true_angles, spin, speeds = np.split(late, np.cumsum([4, joints, 3]))
    quat, angles = (
        normalised(multiply(quat, np.array([1, *imu_noise / 2]))),
        true_angles + state.zeros,
    )
    ankles = move(robot, true_angles, spin, speeds).places[robot.feet]
    turn = normalised(multiply(quat * goal.tilt_kept, inverse(goal.quat)) * [1, 0, 0, 1])
    to_heading = multiply(inverse(multiply(turn, goal.heading)), quat)
    stride = matrix(to_heading) @ (ankles[0] - ankles[1])
    proprio = [-matrix(quat)[2], spin, angles - robot.default_pose, speeds, state.action]
    error = [goal.angles - angles, chord(quat, goal.quat), goal.spin - spin]
    error += [goal.ankles - ankles.ravel(), goal.stride - stride]
    return np.concatenate(proprio), np.concatenate(error)
