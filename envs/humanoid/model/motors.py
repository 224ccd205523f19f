"""The torque that a real motor has at each speed."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import clamp
from simgym.utils.arrays import Array

from .robot_map import Curve, Motor

_KNEE_SHARE = 2 / 3
"""The share of its top speed up to which a motor with no `curve` has its whole torque. Those of
the G1 have 0.62 to 0.77."""


class Motors(NamedTuple):
    """Each array is [joints], in N m and rad/s. The last four are those of a `Curve`."""

    kp: Array
    kd: Array
    max_speed: Array
    driving: Array
    braking: Array
    knee_speed: Array
    no_load_speed: Array

    @classmethod
    def of(cls, motors: Sequence[Motor]) -> Self:
        """Tabulate each joint's entry of a whole map."""
        rows = []
        for motor in motors:
            torque, speed = motor.torque or 0.0, motor.speed or 0.0
            curve = motor.curve or Curve(
                driving=torque,
                knee_speed=_KNEE_SHARE * speed,
                no_load_speed=speed,
            )
            torques = np.minimum([curve.driving, curve.braking or curve.driving], torque)
            speeds = curve.knee_speed, curve.no_load_speed
            rows.append([motor.kp, motor.kd, min(speed, speeds[1]), *torques, *speeds])
        return cls(*np.array(rows).T.copy())


@kernel
def torque_range(motors: Motors, joint: int, speed: float) -> tuple[float, float]:
    """Return the least and the greatest torque of a motor that turns at `speed`."""
    top = motors.no_load_speed[joint]
    share = clamp((top - abs(speed)) / (top - motors.knee_speed[joint]), 0.0, 1.0)
    driving, braking = share * motors.driving[joint], share * motors.braking[joint]
    return (-braking, driving) if speed >= 0 else (-driving, braking)


@kernel
def demand(motors: Motors, joint: int, offset: float, speed: float) -> float:
    """Return the torque that a joint's controller asks for, as a share of what its motor has.
    `offset` is its target minus its angle."""
    wanted = motors.kp[joint] * offset - motors.kd[joint] * speed
    least, greatest = torque_range(motors, joint, speed)
    return float(abs(wanted) / max(greatest if wanted > 0 else -least, 1e-3))


@kernel
def demands(motors: Motors, offsets: Array, speeds: Array, out: Array) -> None:
    """Fill `out` [rows, joints] with each `demand`."""
    for row in range(len(out)):
        for joint in range(out.shape[1]):
            out[row, joint] = demand(motors, joint, offsets[row, joint], speeds[row, joint])
