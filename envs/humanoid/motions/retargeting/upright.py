"""Which way is up in a capture. People also lie and crawl, so the body's own direction is no guide.

What tells is physics: the lowest points stay at one height, they move least, and they are under the
centre of mass. Where a pose would suit several directions, the format's convention decides.
"""

from typing import NamedTuple

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ..hints import Axis
from ..targets import across, unit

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
_COSTS = {
    "uneven": 40,  # how far the lowest point strays from one height
    "toppling": 29,  # how far the centre of mass lies outside its support
    "slipping": 3.6,  # the speed of the lowest points, over that of all
    "dragging": 9,  # off the feet: the speed of the stillest low point
    "kicking": 2.7,  # off the feet: the speed of one foot against the other
    "propped": -2.8,  # off the feet: the height of the centre of mass
    "standing": -3.1,
    "inverted": 3.3,
    "sideways": 6.7,
    "at_zero": -1,  # whether the floor is where files mostly have it
}
"""What each measure says against a direction, in log odds. All but the last are a logistic fit to
CMU's captures, which had to tell their true up from the other five axes."""
_CONVENTION, _HABIT = 4.5, 3.5
"""The log odds for the axis that a format or a rest pose names, and else for y."""
_LEAST_LEAD, _CLEAR_LEAD = 1.5, 3.0
"""Another axis needs the first lead to be taken, and the expected one the second to go unsaid."""
_LEAST_TILT = np.radians(7)
_AGAINST_TILT = 2.5
"""The log odds against a tilt away from the expected axis. They double if its floor is at zero."""


class Sample(NamedTuple):
    """Some frames of a capture, in leg lengths. The points are the twelve roles, the toes, and the
    head."""

    points: Array
    """[frames, 15, 3]"""
    velocities: Array
    """[frames, 15, 3]"""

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
        return cls(now, (later - now) / (step * frame_time))


def given_up(up: Axis | str | tuple[float, float, float]) -> Array:
    """Return the unit vector for an axis's name, or for three numbers."""
    vector = AXES[up] if isinstance(up, str) else np.array(up, float)
    if not 0 < np.linalg.norm(vector) < np.inf:
        raise UserError(f"The direction up must be finite and not zero, but is {up}.")
    return unit(vector)


def nearest_axis(vector: Array) -> str:
    """Name the axis that points most nearly along `vector` [3]."""
    return max(AXES, key=lambda name: AXES[name] @ vector)


def find_up(sample: Sample, convention: Array | None, source: str) -> tuple[Array, tuple[str, ...]]:
    """Return the direction up, and a note if it was not the expected one.

    `convention` is the axis that the format's maker or the skeleton's rest pose names.
    """
    directions, expected = dict(AXES), AXES["y"] if convention is None else convention
    usual = nearest_axis(expected)
    costs = {name: _cost(sample, up) for name, up in AXES.items()}
    if (tilted := _tilted_up(sample)) is not None:
        nearest, cost = nearest_axis(tilted), _cost(sample, tilted)
        against = _AGAINST_TILT * (1 + _measure(sample, AXES[usual])["at_zero"])
        if cost + against * (nearest == usual) < costs[nearest]:
            directions[nearest], costs[nearest] = tilted, cost
    costs[usual] -= _HABIT if convention is None else _CONVENTION
    best, second = sorted(costs, key=costs.__getitem__)[:2]
    if (lead := costs[second] - costs[best]) < _LEAST_LEAD and best != usual:
        raise UserError(
            f"{source}: which way is up cannot be told, since the motion suits both {best} and "
            f"{second}. Give it as `--up AXIS` or `env.up=AXIS`."
        )
    if (up := directions[best]) is AXES[usual]:
        doubt = f"Up is not clear, and was taken to be {best}. If wrong, give --up or env.up."
        return up, (doubt,) * bool(lead < _CLEAR_LEAD)
    name = ",".join(f"{x:.2f}" for x in up) if up is tilted else best
    return up, (f"Up was found to be {name}. If that is wrong, give --up or env.up.",)


def _cost(sample: Sample, up: Array) -> float:
    return sum(_COSTS[name] * value for name, value in _measure(sample, up).items())


def _measure(sample: Sample, up: Array) -> dict[str, float]:
    """Measure the motion as if `up` were up. `_COSTS` says what each measure is."""
    points, centre = sample.points, _MASS @ sample.points / _MASS.sum()
    heights = points @ up - _FLESH
    lowest = heights.min(axis=1)
    above, floor = heights - lowest[:, None], np.median(lowest)
    load = np.exp(-above / 0.06)
    load /= load.sum(axis=1, keepdims=True)
    on_feet = load[:, _ANKLES + _TOES].sum(axis=1)

    first, angles = across(np.eye(3)[np.abs(up).argmin()], up), np.arange(8)[:, None] * np.pi / 4
    sideways = np.cos(angles) * first + np.sin(angles) * np.cross(up, first)
    # A point counts as support by less, the higher it is.
    support = ((points - centre[:, None]) @ sideways.T - 2 * above[..., None]).max(axis=1)

    speeds = np.linalg.norm(sample.velocities, axis=2)
    stillest = (speeds + 5 * above).min(axis=1)
    rise = unit(points[:, _SHOULDERS].mean(axis=1) - points[:, _ANKLES].mean(axis=1)) @ up
    stands = (rise > 0.85) & (np.abs(lowest - floor) < 0.15)
    swing = np.linalg.norm(np.diff(sample.velocities[:, _ANKLES], axis=1)[:, 0], axis=1)
    return {
        "uneven": np.minimum(np.abs(lowest - floor), 0.3).mean(),
        "toppling": (-support.min(axis=1)).clip(0, 0.4).mean(),
        "slipping": np.sum(load * speeds, axis=1).mean() / (speeds.mean() + 0.01),
        "dragging": np.mean((1 - on_feet) * np.minimum(stillest, 0.5)),
        "kicking": np.mean((1 - on_feet) * np.minimum(swing, 1.5)),
        "propped": np.mean((1 - on_feet) * (centre @ up - lowest)),
        "standing": min(1, 4 * stands.mean()),
        "inverted": np.mean(rise < -0.7),
        "sideways": np.mean(np.abs(unit(points[:, 0] - points[:, 3]) @ up) > 0.7),
        "at_zero": abs(floor) < 0.15 and np.abs(up).max() == 1,
    }


def _tilted_up(sample: Sample) -> Array | None:
    """Return the direction along which a standing body balances, if that is clearly no axis, as in
    a camera's frame. The plane of its footprints must agree."""
    points = sample.points
    hips, feet = points[:, _HIPS].mean(axis=1), (points[:, _ANKLES] + points[:, _TOES]) / 2
    centre = _MASS @ points / _MASS.sum()
    leans = unit(centre - feet.mean(axis=1))
    tall = np.linalg.norm(points[:, _HIPS] - points[:, _ANKLES], axis=2).max(axis=1) > 0.9
    tall &= np.sum(unit(points[:, _HEAD] - hips) * leans, axis=1) > 0.9
    tall &= leans @ unit(np.median(leans, axis=0)) > 0.85
    if tall.mean() < 0.1:
        return None
    heights = feet[tall] @ unit(leans[tall].mean(axis=0))
    load = np.exp((heights.min(axis=1, keepdims=True) - heights) / 0.1)[..., None]
    prints = np.sum(load * feet[tall], axis=1) / load.sum(axis=1)
    lean = unit((centre[tall] - prints).mean(axis=0))
    spread = (prints - prints.mean(axis=0)).T @ (prints - prints.mean(axis=0)) / len(prints)
    up = unit(np.linalg.solve(spread + 0.03 * np.eye(3), lean))
    # On a slope the footprints tilt, but the body stays along an axis.
    return up if np.abs(up).max() < np.cos(_LEAST_TILT) and up @ lean > np.abs(lean).max() else None
