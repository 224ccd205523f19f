"""Unitree's low-level messages for the G1, their CRC, and the remote's bytes. See NOTICE."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from ..rotations import Array

COMMAND_TOPIC, STATE_TOPIC = "rt/lowcmd", "rt/lowstate"
ROBOT_DOMAIN, SIMULATED_DOMAIN = 0, 1
SLOTS = 35
_LEG = ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")
_ARM = ("shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow")
_ARM_AND_WRIST = (*_ARM, "wrist_roll", "wrist_pitch", "wrist_yaw")
G1_JOINTS = (
    *(f"{side}_{part}_joint" for side in ("left", "right") for part in _LEG),
    *(f"waist_{axis}_joint" for axis in ("yaw", "roll", "pitch")),
    *(f"{side}_{part}_joint" for side in ("left", "right") for part in _ARM_AND_WRIST),
)
"""The joint of each slot. A variant that lacks one leaves its slot idle."""
BUTTONS = ("R1", "L1", "start", "select", "R2", "L2", "F1", "F2", "A", "B", "X", "Y")
BUTTON_BITS = {name: 2**bit for bit, name in enumerate((*BUTTONS, "up", "right", "down", "left"))}
DAMPING_KD = 8.0
"""In N m s/rad, as `unitree_rl_gym` leaves a G1."""


def _struct(*fields: Any) -> np.dtype[Any]:
    """Lay `fields` out as a C compiler does. A field that is only a name is a float."""
    return np.dtype([(one, "<f4") if isinstance(one, str) else one for one in fields], align=True)


_MODES, _END = (("mode_pr", "u1"), ("mode_machine", "u1")), (("reserve", "<u4", 4), ("crc", "<u4"))
MOTOR_COMMAND = _struct(("mode", "u1"), "q", "dq", "tau", "kp", "kd", ("reserve", "<u4"))
COMMAND = _struct(*_MODES, ("motor_cmd", MOTOR_COMMAND, SLOTS), *_END)
IMU_STATE = _struct(
    ("quaternion", "<f4", 4),
    *((name, "<f4", 3) for name in ("gyroscope", "accelerometer", "rpy")),
    ("temperature", "<i2"),
)
MOTOR_STATE = _struct(
    *(("mode", "u1"), "q", "dq", "ddq", "tau_est", ("temperature", "<i2", 2), "vol"),
    *(("sensor", "<u4", 2), ("motorstate", "<u4"), ("reserve", "<u4", 4)),
)
STATE = _struct(
    *(("version", "<u4", 2), *_MODES, ("tick", "<u4"), ("imu_state", IMU_STATE)),
    *(("motor_state", MOTOR_STATE, SLOTS), ("wireless_remote", "u1", 40), *_END),
)
REMOTE = _struct(("head", "<u2"), ("buttons", "<u2"), "lx", "rx", "ry", "L2", "ly", ("idle", "V16"))
"""The layout of `wireless_remote`."""
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def crc(message: Array) -> int:
    """Return the CRC of a message's struct. It takes each word's top bit first, and zlib each
    byte's bottom bit, so the bits are reversed on the way in and out."""
    words = message.reshape(1).view("<u4")[:-1].byteswap().tobytes()
    reflected = zlib.crc32(words.translate(_REVERSED_BITS)) ^ 0xFFFFFFFF
    return int.from_bytes(reflected.to_bytes(4, "little").translate(_REVERSED_BITS), "big")


def _numbers(layout: np.dtype[Any], at: int = 0) -> list[tuple[int, int]]:
    """List the offset and the size of every number in a struct."""
    if layout.shape:
        starts = range(at, at + layout.itemsize, layout.base.itemsize)
        return [one for start in starts for one in _numbers(layout.base, start)]
    if layout.fields:
        return [one for kind in layout.fields.values() for one in _numbers(kind[0], at + kind[1])]
    return [(at, layout.itemsize)]


class Wire:
    """Converts between a struct and its CDR, which aligns each number but no struct. cyclonedds's
    own conversion takes half of a tick."""

    def __init__(self, layout: np.dtype[Any]) -> None:
        pairs, size = [], 4
        for offset, width in _numbers(layout):
            size += -size % width + width
            pairs += [(offset + byte, size - width + byte) for byte in range(width)]
        self._layout, self._size = layout, size
        self._in_struct, self._on_wire = np.array(pairs).T.copy()

    def encode(self, message: Array) -> bytes:
        """Return little-endian CDR, with its header."""
        data = np.zeros(self._size, np.uint8)
        data[1], data[self._on_wire] = 1, message.reshape(1).view(np.uint8)[self._in_struct]
        return data.tobytes()

    def decode(self, data: bytes) -> Array:
        """Return the struct, with zeros as its padding. A byte order or a layout that is not the
        G1's shows as a bad CRC."""
        struct = np.zeros(self._layout.itemsize, np.uint8)
        struct[self._in_struct] = np.frombuffer(data.ljust(self._size), np.uint8)[self._on_wire]
        return struct.view(self._layout).reshape(())


def motor_command(
    mode_machine: int, slots: Array, q: Any = 0, kp: Any = 0, kd: Any = DAMPING_KD, tau: Any = 0
) -> Array:
    """Return a command for the motors in `slots`. By default it damps them."""
    message = np.zeros((), COMMAND)
    for name, values in (("mode", 1), ("q", q), ("kp", kp), ("kd", kd), ("tau", tau)):
        message["motor_cmd"][name][slots] = values
    message["mode_machine"] = mode_machine
    message["crc"] = crc(message)
    return message
