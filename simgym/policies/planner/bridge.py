"""One plan as a chunk of actions, whose later ones bridge the wait for the next plan."""

import numpy as np

from simgym.arrays import Array

STEPS = 8
_STANDING = 0.3
"""Below this speed, a path says nothing of the heading."""


class Bridge:
    """Each action is the plan as seen from where the car should be by then.

    The path is a cubic between waypoints, and goes straight on after the last.
    """

    def __init__(self, points: int, control_dt: float) -> None:
        starts = control_dt * np.arange(STEPS)[:, None]
        self._offsets = _path(starts + np.arange(1, points + 1), points) - _path(starts, points)
        self._rates = (_path(starts + 1e-3, points) - _path(starts, points)) / 1e-3
        self._rates[0] = 0

    def chunk(self, waypoints: Array, velocity: Array) -> Array:
        """[batch, STEPS, points, 2] in metres, of which the first is `waypoints`."""
        known = np.concatenate([velocity[:, None], waypoints], 1).view(complex)[:, None]
        rates = self._rates @ known
        turned = self._offsets @ known * np.exp(-1j * np.angle(rates) * (abs(rates) > _STANDING))
        return np.asarray(turned.view(float))


def _path(times: Array, points: int) -> Array:
    """The weights [..., 1 + points] of the velocity and the waypoints in the places at `times`."""
    given = np.eye(1 + points)
    knots = given * (np.arange(1 + points) > 0)[:, None]
    slopes = np.vstack([given[0], np.gradient(knots, axis=0)[1:]])
    index = times.astype(int).clip(max=points - 1)
    t, beyond = (times - index).clip(max=1)[..., None], (times - points).clip(0)[..., None]
    ends = knots[index] + t**2 * (3 - 2 * t) * (knots[index + 1] - knots[index])
    bends = t * (1 - t) * ((1 - t) * slopes[index] - t * slopes[index + 1])
    return np.asarray(ends + bends + beyond * slopes[-1])
