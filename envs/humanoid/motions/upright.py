"""Which way is up in a capture. People also lie and crawl, so the body's own direction is no guide.

What tells is physics: the lowest points stay at one height, they move least, and they are under the
centre of mass. Where a pose would suit several directions, the format's convention decides.
"""

from typing import NamedTuple

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from .hints import Axis
from .targets import across, unit

AXES: dict[str, Array] = {
    sign + name: np.eye(3)[index] * (-1 if sign else 1)
    for sign in ("", "-")
    for index, name in enumerate("xyz")
}
_HIPS, _KNEES, _ANKLES, _SHOULDERS = [0, 3], [1, 4], [2, 5], [6, 9]
_TOES, _HEAD = [12, 13], 14
_MASS = np.array([*[0.16, 0.07, 0.025] * 2, *[0.16, 0.025, 0.015] * 2, 0.005, 0.005, 0.08])
_FLESH = np.array([*[0.12, 0.06, 0.07] * 2, *[0.09, 0.05, 0.03] * 2, 0.02, 0.02, 0.12])
"""Each point's share of the mass, and its radius in leg lengths."""
_SAMPLES, _STEP_SECONDS = 120, 0.1
_CONVENTION, _HABIT, _STANDING, _AT_ZERO = 2.0, 0.6, 1.2, 0.6
"""What speaks for a direction, against the costs of `_misfit`: the format or the rest pose names
it, most files use it, the body stands along it, and the floor is at zero along it."""
_LEAST_LEAD = 0.3
_LEAST_TILT = np.radians(8)


class Sample(NamedTuple):
    """Some frames of a capture, in leg lengths. The points are the twelve roles, the toes, and the
    head."""

    points: Array
    """[frames, 15, 3]"""
    speeds: Array
    """[frames, 15]"""

    @classmethod
    def of(cls, roles: Array, toes: Array, frame_time: float) -> "Sample":
        """Sample the positions of the roles [frames, 12, 3] and the toes [frames, 2, 3]."""
        step = min(max(1, round(_STEP_SECONDS / frame_time)), len(roles) - 1)
        some = np.unique(np.linspace(0, len(roles) - 1 - step, _SAMPLES).astype(int))
        points = np.concatenate([roles[[some, some + step]], toes[[some, some + step]]], axis=2)
        chest, hips = (
            points[:, :, part].mean(axis=2, keepdims=True) for part in (_SHOULDERS, _HIPS)
        )
        now, later = np.concatenate([points, chest + 0.25 * unit(chest - hips)], axis=2)
        return cls(now, np.linalg.norm(later - now, axis=2) / (step * frame_time))


def given_up(up: Axis | str | tuple[float, float, float]) -> Array:
    """Return the unit vector for an axis's name, or for three numbers."""
    vector = AXES[up] if isinstance(up, str) else np.array(up, float)
    if not 0 < np.linalg.norm(vector) < np.inf:
        raise UserError(f"The direction up must be finite and not zero, but is {up}.")
    return unit(vector)


def find_up(sample: Sample, convention: Array | None, source: str) -> tuple[Array, tuple[str, ...]]:
    """Return the direction up, and a note if it was not the expected one.

    `convention` is the axis that the format's maker or the skeleton's rest pose names.
    """
    names, directions = list(AXES), np.array(list(AXES.values()))
    expected = AXES["y"] if convention is None else convention
    bonus = (directions @ expected > 0.9) * (_HABIT if convention is None else _CONVENTION)
    if (tilted := _tilted_up(sample)) is not None:
        nearest = (directions @ tilted).argmax()
        directions[nearest], names[nearest] = tilted, ",".join(f"{x:.2f}" for x in tilted)
    costs = _misfit(sample, directions) - bonus
    best, second = costs.argsort()[:2]
    if costs[second] - costs[best] < _LEAST_LEAD:
        raise UserError(
            f"{source}: which way is up cannot be told, since the motion suits both {names[best]} "
            f"and {names[second]}. Give it as `--up AXIS` or `env.up=AXIS`."
        )
    if directions[best] @ expected > np.cos(_LEAST_TILT / 2):
        return directions[best], ()
    return directions[best], (f"Up was found to be {names[best]}. If not, give --up or env.up.",)


def _misfit(sample: Sample, directions: Array) -> Array:
    """Score how badly the motion obeys gravity, if each of `directions` [count, 3] were up."""
    points, costs = sample.points, []
    centre = _MASS @ points / _MASS.sum()
    spine = unit(points[:, _SHOULDERS].mean(axis=1) - points[:, _ANKLES].mean(axis=1))
    for up in directions:
        heights = points @ up - _FLESH
        lowest = heights.min(axis=1)
        above, floor = heights - lowest[:, None], np.median(lowest)
        uneven = np.minimum(np.abs(lowest - floor), 0.3).mean()

        first = across(np.eye(3)[np.abs(up).argmin()], up)
        angles = np.arange(8)[:, None] * np.pi / 4
        sideways = np.cos(angles) * first + np.sin(angles) * np.cross(up, first)
        # A point counts as support by less, the higher it is.
        support = ((points - centre[:, None]) @ sideways.T - 2 * above[..., None]).max(axis=1)
        toppling = (-support.min(axis=1)).clip(0, 0.4).mean()

        load = np.exp(-above / 0.06)
        slip = np.sum(load * sample.speeds, axis=1) / load.sum(axis=1)
        slipping = slip.mean() / (sample.speeds.mean() + 0.01)

        toes = unit(points[:, _TOES] - points[:, _ANKLES]) @ up
        stands = (spine @ up > 0.85) & (toes.max(axis=1) > -0.7) & (np.abs(lowest - floor) < 0.15)
        favour = _STANDING * min(1, 4 * stands.mean()) + _AT_ZERO * (abs(floor) < 0.15)
        costs.append(15 * uneven + 10 * toppling + 3 * slipping - favour)
    return np.array(costs)


def _tilted_up(sample: Sample) -> Array | None:
    """Return the direction along which a standing body balances, if that is clearly no axis, as in
    a camera's frame. The plane of its footprints must agree."""
    points = sample.points
    hips, feet = points[:, _HIPS].mean(axis=1), (points[:, _ANKLES] + points[:, _TOES]) / 2
    leans = unit(_MASS @ points / _MASS.sum() - feet.mean(axis=1))
    tall = np.linalg.norm(points[:, _HIPS] - points[:, _ANKLES], axis=2).max(axis=1) > 0.9
    tall &= np.sum(unit(points[:, _HEAD] - hips) * leans, axis=1) > 0.9
    tall &= leans @ unit(np.median(leans, axis=0)) > 0.85
    if tall.mean() < 0.3:
        return None
    lean = unit(leans[tall].mean(axis=0))
    lower = (feet[tall] @ lean).argmin(axis=1)
    prints = feet[tall][np.arange(tall.sum()), lower]
    spread = (prints - prints.mean(axis=0)).T @ (prints - prints.mean(axis=0)) / len(prints)
    up = unit(np.linalg.solve(spread + 0.03 * np.eye(3), lean))
    is_tilted = max(np.abs(lean).max(), np.abs(up).max()) < np.cos(_LEAST_TILT)
    return up if is_tilted and up @ lean > np.cos(_LEAST_TILT) else None
