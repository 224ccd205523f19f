"""Smooth motor targets between the policy's decisions."""

from __future__ import annotations

import numpy as np

from .rotations import Array


class Spline:
    """Causal cubic Hermite pieces, with no jump in position or speed.

    Each takes `seconds` from wherever the last has got to, and ends at its target and its slope.
    Without a successor it goes on along that slope for `coast` seconds, and then holds.
    """

    def __init__(self, position: Array, time: float, seconds: float, coast: float) -> None:
        self.seconds, self.coast = seconds, coast
        self._piece = time, np.array([position, *np.zeros((3, len(position)))])

    def aim(self, target: Array, slope: Array, time: float) -> None:
        """Begin a piece at `time` that ends at `target` [joints], with `slope` a second."""
        start, leaving = self.at(time), self.seconds * self.slope_at(time)
        rise, arriving = target - start, self.seconds * slope
        square, cube = 3 * rise - 2 * leaving - arriving, leaving + arriving - 2 * rise
        self._piece = time, np.array([start, leaving, square, cube])  # one step, for other threads

    def at(self, time: float) -> Array:
        """Return the position [joints] at `time`, in seconds."""
        begun, terms = self._piece
        share = min(max(time - begun, 0.0), self.seconds + self.coast) / self.seconds
        t, beyond = min(share, 1.0), max(share - 1, 0.0)
        return np.asarray(np.dot([1, t + beyond, t**2 + 2 * beyond, t**3 + 3 * beyond], terms))

    def slope_at(self, time: float) -> Array:
        """Return the speed [joints] at `time`, in seconds."""
        begun, terms = self._piece
        t = min(max(time - begun, 0.0) / self.seconds, 1.0)
        moving = time - begun <= self.seconds + self.coast
        return np.asarray(np.dot([0, 1, 2 * t, 3 * t**2], terms) * moving / self.seconds)
