"""Where a reference's capture point would have to be, for its feet to bear it.

Retargeting keeps a person's pose, but a robot has other hips and masses. So a reference often
stands on one leg with its centre of mass a hand's width beside that foot. A policy that is drawn
to that place can only put the other foot down again.
"""

from functools import partial

import numpy as np

from simgym.utils.arrays import Array

from ..motions.clip import FPS
from ..safety import PENDULUM_SECONDS
from ..sim.reference import rows_after
from ..sim.state import Reference

_LIFTED = (0.04, 0.07)
"""Between these heights a foot stops counting as a support. Below them, it may only be hovering by
a retargeter's error. These and the other lengths are metres at the G1's size."""
_FOOT_SHARES = (0.25, 0.7)
"""The part of the way from heel to toe on which the weight may rest."""
_FURTHEST, _WALKING = 0.15, 0.9
"""The longest correction, and the m/s at which it has faded by half, since a run is no pendulum."""
_DIFFERENCE_FRAMES, _PREVIEW_FRAMES, _BEARING_FRAMES = 4, 50, 20


def balance(
    reference: Reference, centres: Array, soles: Array, clearances: Array, size: float
) -> tuple[Array, Array]:
    """Return the shift [frames, 2] of the capture point that brings the zero-moment point onto the
    feet, and each foot's share [frames, 2] of the support around that time.

    `centres` [frames, 2] are those of mass and `soles` [frames, 2, points, 2] the feet's points, in
    the world. `clearances` [frames, spheres] begin with those of the soles.
    """
    at = partial(rows_after, reference)
    seconds, count = PENDULUM_SECONDS * size**0.5, 2 * soles.shape[2]
    before, after = at(-_DIFFERENCE_FRAMES), at(_DIFFERENCE_FRAMES)
    early, late = (
        (centres[last] - centres[first]) * FPS / (last - first).clip(1)[:, None]
        for first, last in ((before, at(0)), (at(0), after))
    )
    is_inside = (after - before == 2 * _DIFFERENCE_FRAMES)[:, None]
    pressure = centres - is_inside * (late - early) * FPS / _DIFFERENCE_FRAMES * seconds**2

    heights = clearances[:, :count].reshape(len(centres), 2, -1).min(axis=2) / size
    able = np.interp(heights, _LIFTED, (1, 0))
    heels, toes = (half.mean(axis=2) for half in np.array_split(soles, 2, axis=2))
    feet = _nearest(pressure[:, None], *(heels + share * (toes - heels) for share in _FOOT_SHARES))
    feet += (1 - able[..., None]) * (feet[:, ::-1] - feet)
    error = _nearest(pressure, feet[:, 0], feet[:, 1]) - pressure
    error /= np.maximum(1, np.linalg.norm(error, axis=1, keepdims=True) / (_FURTHEST * size))

    is_on_feet = clearances[:, count:].min(axis=1, initial=np.inf) > _LIFTED[0] * size
    speed = np.linalg.norm([early, late], axis=2).max(axis=0) / (_WALKING * size**0.5)
    error *= (is_on_feet * able.max(axis=1) / (1 + speed**4))[:, None]
    # A capture point is the discounted mean of the zero-moment points to come.
    ahead = np.arange(_PREVIEW_FRAMES)
    shift = np.average(error[at(ahead)], 0, np.exp(-ahead / (seconds * FPS)))
    around = able[at(np.arange(-_BEARING_FRAMES, _BEARING_FRAMES + 1, 2))].mean(axis=0) + 0.05
    return shift, around / around.sum(axis=1, keepdims=True)


def _nearest(points: Array, starts: Array, ends: Array) -> Array:
    """Return the nearest point of each segment. All are [..., 2]."""
    span = ends - starts
    share = ((points - starts) * span).sum(-1) / ((span**2).sum(-1) + 1e-12)
    return np.asarray(starts + share.clip(0, 1)[..., None] * span)
