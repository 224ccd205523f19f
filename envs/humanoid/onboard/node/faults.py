"""What in the robot's state calls for damping. The fixed limits are those that Unitree advises."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..body import FPS
from ..rotations import Array, matrix, normalised
from .messages import REMOTE, crc

CAUSES = ("", "stop", "stale", "crc", "nan", "hot", "motor", "tilt", "speed", "late", "exit")
MAX_CELSIUS = (85, 120)
"""Of a motor's casing, and of its winding."""
MAX_TILT, MAX_SPEED = 1.0, 10.0
"""In rad and rad/s, beyond what the reference explains."""
_SPEED_FACTOR, _SPEED_SECONDS, _SPEED_FRAMES = 2.0, 0.02, 25
"""A joint may move this many times as fast as the reference does. Its speed is averaged over these
seconds, since a footfall flicks an ankle, and the reference's fades over these frames."""
SIMULATOR = 0
"""The `mode_machine` of Unitree's simulators, one of which leaves `crc` and `tick` at 0."""


class Fault(Exception):
    """A reason to damp. `cause` is one of `CAUSES`."""

    def __init__(self, cause: str, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause


class Reading(NamedTuple):
    """A sound state of the robot. The motors' values are [joints], in the policy's order."""

    time: float
    tick: int
    mode_machine: int
    quaternion: Array
    gyro: Array
    motors: Array
    remote: Array


def read_state(state: Array, slots: Array, time: float) -> Reading:
    """Unpack a message that arrived at `time`, unless it is damaged."""
    variant, imu, motors = int(state["mode_machine"]), state["imu_state"], state["motor_state"]
    if state["crc"] != crc(state) and (state["crc"] or variant != SIMULATOR):
        raise Fault("crc", "a state arrived with a bad CRC")
    quaternion, gyro, motors = imu["quaternion"], imu["gyroscope"], motors[slots]
    if not np.isfinite(np.concatenate([quaternion, gyro, motors["q"], motors["dq"]])).all():
        raise Fault("nan", "the IMU or an encoder reads NaN")
    if abs(quaternion @ quaternion - 1) > 0.2:
        raise Fault("nan", "the IMU's quaternion is not of unit length")
    remote = state["wireless_remote"].view(REMOTE)[0]
    return Reading(time, int(state["tick"]), variant, quaternion, gyro, motors, remote)


class Guard:
    """Compares readings with the limits, and with the reference."""

    def __init__(self, names: Sequence[str], stance: Array) -> None:
        self._names, self._time = list(names), 0.0
        self._speeds, self._explained = np.zeros((2, len(names)))
        self.expect(np.stack([stance] * 2))

    def expect(self, window: Array) -> None:
        """Take in the reference: the last frame, the present one, and any that follow."""
        self._up = matrix(window[1, 3:7])[2]
        speeds = FPS * np.abs(np.diff(window[:, 7:], axis=0)).max(0)
        self._explained = np.maximum(speeds, self._explained * (1 - 1 / _SPEED_FRAMES))

    def check(self, reading: Reading) -> None:
        """Raise a `Fault` if the robot is past a limit."""
        motors, gap, self._time = reading.motors, reading.time - self._time, reading.time
        if (hot := (motors["temperature"] > MAX_CELSIUS).any(1)).any():
            celsius = motors["temperature"][hot.argmax()].max()
            raise Fault("hot", f"{self._names[hot.argmax()]} is at {celsius} degrees")
        if (codes := motors["motorstate"]).any():
            raise Fault("motor", f"{self._names[codes.argmax()]} reports error {codes.max():#x}")
        if (cosine := matrix(normalised(reading.quaternion))[2] @ self._up) < np.cos(MAX_TILT):
            degrees = np.degrees(np.arccos(max(cosine, -1)))
            raise Fault("tilt", f"the pelvis is tilted {degrees:.0f} degrees from the reference")
        self._speeds += min(gap / _SPEED_SECONDS, 1) * (motors["dq"] - self._speeds)
        if (excess := np.abs(self._speeds) - _SPEED_FACTOR * self._explained).max() > MAX_SPEED:
            name, speed = self._names[excess.argmax()], abs(self._speeds[excess.argmax()])
            raise Fault("speed", f"{name} turns at {speed:.0f} rad/s")
