"""Reference frames from a velocity, as a blend of strides that were planned beforehand."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .body import FPS
from .rotations import Array, from_vector, multiply, rotate, to_vector, turn
from .transitions import ease

_ACCELERATION = np.array([1.0, 0.6, 2.5])
"""Forward and sideways in m/s^2, and turning in rad/s^2."""
_RAMP_FRAMES = 25
"""How long the steps take to grow out of the stance, and to shrink back."""


def harmonics(phase: Any, count: int) -> Array:
    """Return the `count` terms [..., count] of a Fourier series, at `phase` in strides."""
    terms = np.arange(count)
    turns = np.multiply.outer(phase, (terms + 1) // 2) - terms % 2 / 4
    return np.asarray(np.cos(2 * np.pi * turns))


class Gait:
    """A velocity is forward and leftward in m/s, and turning left in rad/s.

    `strides` [forward, left, turn, terms, values] has a Fourier series for each point of the grid
    `velocities`. Its values are the pelvis's travel in a frame, its height, its tilt as a rotation
    vector, and the joints. `seconds` are the strides' lengths, by forward speed.
    """

    def __init__(self, description: Mapping[str, Any], stance: Array) -> None:
        self._axes = [np.array(axis) for axis in description["velocities"]]
        self._strides, self._seconds = np.array(description["strides"]), description["seconds"]
        self.slowest, self.fastest = np.array([axis[[0, -1]] for axis in self._axes]).T
        self._stance = stance
        self._rest = np.concatenate([[0, 0], stance[2:3], to_vector(stance[3:7]), stance[7:]])
        self.halt()

    def halt(self) -> None:
        """Be at rest in the stance."""
        self.velocity, self._phase, self._grown = np.zeros(3), 0.0, 0

    @property
    def is_moving(self) -> bool:
        return self._grown > 0

    def step(self, last: Array, wanted: Array) -> Array:
        """Return the frame after the pose `last`, with the velocity a little nearer to `wanted`."""
        if not self._grown:
            self._phase, self._heading = 0.0, turn(last[3:7], self._stance[3:7])
        self.velocity += (wanted - self.velocity).clip(-_ACCELERATION / FPS, _ACCELERATION / FPS)
        goes_on = wanted.any() or np.abs(self.velocity).max() > 1e-6
        self._grown = min(self._grown + 1, _RAMP_FRAMES) if goes_on else self._grown - 1
        self._phase += 1 / (FPS * np.interp(self.velocity[0], self._axes[0], self._seconds))

        series = self._strides
        for axis, speed in zip(self._axes, self.velocity):
            below = int(axis[1:-1].searchsorted(speed))
            share = (speed - axis[below]) / (axis[below + 1] - axis[below])
            series = series[below] + share * (series[below + 1] - series[below])
        size = ease(np.array(self._grown / _RAMP_FRAMES))
        values = self._rest + size * (harmonics(self._phase, len(series)) @ series - self._rest)
        turning = from_vector(np.array([0, 0, size * self.velocity[2] / FPS]))
        self._heading = multiply(turning, self._heading)
        place = last[:2] + rotate(self._heading, values[:3])[:2]
        quat = multiply(self._heading, from_vector(values[3:6]))
        return np.concatenate([place, values[2:3], quat, values[6:]])
