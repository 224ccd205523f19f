"""A steady orientation from an IMU whose quaternion jitters."""

from __future__ import annotations

import numpy as np

from .rotations import Array, between, from_vector, multiply, normalised, to_vector

LONGEST_GAP = 0.1
"""Seconds between readings that the gyro may bridge."""


class Attitude:
    """A complementary filter. The gyro carries the estimate on, so that it does not lag, and the
    quaternion draws it back within about `seconds`. With 0, it is the quaternion."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._last: tuple[float, Array, Array] | None = None
        self._readings = 0

    def update(self, time: float, quaternion: Array, gyro: Array) -> Array:
        """Take in a wxyz quaternion and the gyro's rates [3] in rad/s, read at `time` in seconds.
        Return the estimate."""
        quaternion = normalised(quaternion)
        if self.seconds and self._last and 0 < (gap := time - self._last[0]) <= LONGEST_GAP:
            _, before, earlier_gyro = self._last
            self._readings += 1
            expected = multiply(before, from_vector(gap * (gyro + earlier_gyro) / 2))
            trust = max(1 / self._readings, 1 - np.exp(-gap / self.seconds))
            correction = from_vector(trust * to_vector(between(expected, quaternion)))
            quaternion = normalised(multiply(expected, correction))
        else:
            self._readings = 1
        self._last = time, quaternion, gyro
        return quaternion
