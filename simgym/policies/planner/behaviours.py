"""What each meta-behaviour means as a trajectory, beside a route. Nothing here imports torch.

The expert shows one behaviour in each state. So that the planner learns what the others would be
like, training also makes up the trajectory of one that the expert did not choose.
"""

from typing import NamedTuple

import numpy as np

from simgym.utils.arrays import Array

_OFFSETS = {"lane_follow": 0.0, "straight": 0.0, "overtake": 2.6}
_OFFSETS |= {"lane_change_left": 3.5, "lane_change_right": -3.5}
"""The metres to the left of the route that each makes for."""
_TURNS = {"left_turn": 1.0, "right_turn": -1.0}
_BRAKING, _CORNERING = 7.0, 6.0
"""No trajectory is made up that needs more m/s² than these."""
_LEAST_METRES = 14.0
"""A trajectory must be this long for a turn or a change of lanes."""


class Situation(NamedTuple):
    """Positions are complex, with x ahead and y to the left."""

    route: Array
    """[rows, points]"""
    speed: Array
    """[rows]"""
    waypoints: Array
    """[rows, seconds]"""

    @classmethod
    def of(cls, route: Array, velocity: Array, waypoints: Array) -> "Situation":
        """Take the part `route`, the `velocity` [rows, 2] and `waypoints` [rows, seconds, 2]."""
        points = route[:, :-2].reshape(len(route), -1, 2) @ [1, 1j]
        return cls(points, np.hypot(*velocity.T), waypoints @ [1, 1j])

    def steps(self) -> Array:
        """Return each second's movement [rows, seconds]."""
        return np.diff(self.waypoints, prepend=0)

    def along_route(self) -> tuple[Array, Array]:
        """Return how far along the route and to its left the car and its waypoints are."""
        places = np.pad(self.waypoints, ((0, 0), (1, 0)))[..., None]
        starts, units, s = (part[:, None] for part in self._pieces())
        local = (places - starts) / units
        beyond = np.maximum(-local.real, local.real - np.diff(s, append=np.inf)).clip(0)
        nearest = np.hypot(beyond, local.imag).argmin(2)[..., None]
        found = np.take_along_axis(local + s, nearest, 2)[..., 0]
        return found.real, found.imag

    def beside_route(self, s: Array, d: Array) -> Array:
        """Return the places [rows, n] that are `s` along the route and `d` to its left."""
        starts, units, begins = self._pieces()
        piece = (s[..., None] >= begins[:, None, 1:]).sum(2)
        start, unit, begin = (np.take_along_axis(one, piece, 1) for one in (starts, units, begins))
        return np.asarray(start + unit * (s - begin + 1j * d))

    def _pieces(self) -> tuple[Array, Array, Array]:
        """The start, the direction and the s of each straight piece of the route."""
        pieces = np.diff(self.route)
        lengths = abs(pieces)
        return self.route[:, :-1], np.exp(1j * np.angle(pieces)), lengths.cumsum(1) - lengths


def is_possible(name: str, now: Situation) -> Array:
    """Return the rows in which a car could do as `name` says, and keep the rest of its plan."""
    if name in ("keep", "decelerate"):
        return now.speed > (1.5 if name == "keep" else 3.0)
    if name in ("stop", "yield"):
        return now.speed < _BRAKING * (1.8 if name == "stop" else 3.5)
    metres = abs(now.steps()).sum(1)
    if name in _TURNS:
        fastest = abs(now.steps()).max(1)
        return np.asarray((metres > _LEAST_METRES) & (fastest**2 * np.pi / 2 < _CORNERING * metres))
    return (
        metres > _LEAST_METRES if name in _OFFSETS else np.full(len(metres), name == "accelerate")
    )


def matches(name: str, now: Situation) -> Array:
    """Return the rows whose waypoints do as `name` says. Speeds are named as the expert does."""
    steps, offset = now.steps(), now.along_route()[1][:, -1]
    later = abs(steps[:, 2])
    stops = later < np.minimum(1.0, now.speed + 0.3)
    if name in _TURNS:
        return np.asarray(_TURNS[name] * np.angle(steps[:, -1]) > np.pi / 4)
    if name == "overtake":
        return np.asarray(abs(offset) > 1.0)
    if name in _OFFSETS:
        return np.asarray(abs(offset - _OFFSETS[name]) < (1.75 if _OFFSETS[name] else 1.0))
    outcomes = {
        "stop": stops,
        "accelerate": ~stops & (later > now.speed + 1),
        "decelerate": ~stops & (later < now.speed - 1),
        "keep": ~stops & (abs(later - now.speed) <= 1),
        "yield": abs(steps[:, -1]) < np.maximum(now.speed / 2, 1.0),
    }
    return np.asarray(outcomes[name])


def make_up(name: str, now: Situation) -> Array:
    """Return waypoints [rows, seconds] that do as `name` says, and are otherwise like `now`'s."""
    seconds, speed = np.arange(1.0, now.waypoints.shape[1] + 1), now.speed[:, None]
    s, d = now.along_route()
    metres = abs(now.steps()).cumsum(1)
    if name in _TURNS:
        curvature = _TURNS[name] * np.pi / 2 / np.maximum(metres[:, -1:], 1.0)
        return np.asarray((np.exp(1j * curvature * metres) - 1) / (1j * curvature))
    if name in _OFFSETS:
        share = np.minimum(seconds / 4, metres / _LEAST_METRES).clip(max=1)
        offsets = d[:, :1] + (_OFFSETS[name] - d[:, :1]) * share**2 * (3 - 2 * share)
        return now.beside_route(s[:, 1:], offsets)
    acceleration = {
        "keep": 0 * speed,
        "accelerate": 0 * speed + 1.3,
        "decelerate": -np.minimum(speed / 5, 1.3),
        "stop": -np.maximum(speed / 1.8, 0.5),
        "yield": -np.maximum(speed / 3.5, 1.0),
    }[name]
    moving = np.minimum(seconds, speed / np.maximum(-acceleration, 1e-9) + 9 * (acceleration > 0))
    along = s[:, :1] + speed * moving + acceleration * moving**2 / 2
    offsets = [np.interp(*row) for row in zip(along, np.maximum.accumulate(s, 1), d, strict=True)]
    return now.beside_route(along, np.array(offsets).reshape(along.shape))


def alternatives(
    now: Situation, chosen: Array, names: list[list[str]], draws: Array
) -> tuple[Array, Array, Array]:
    """Change one behaviour of each row.

    Args:
        chosen: [rows, 2]: the expert's, as indices into the two lists of `names`.
        draws: [rows]: the new one, as an index into both lists joined.

    Returns:
        The behaviours [rows, 2], their waypoints [rows, seconds, 2], and the mask of the rows that
        have any. The others are impossible, or no different.
    """
    changed, waypoints = chosen.copy(), now.waypoints.copy()
    made = np.zeros(len(draws), bool)
    every = [(axis, n, name) for axis, some in enumerate(names) for n, name in enumerate(some)]
    for draw, (axis, index, name) in enumerate(every):
        rows = np.flatnonzero((draws == draw) & (chosen[:, axis] != index) & is_possible(name, now))
        some = Situation(*(part[rows] for part in now))
        if len(rows):
            rows, new = rows[differs := ~matches(name, some)], make_up(name, some)
            changed[rows, axis], waypoints[rows], made[rows] = index, new[differs], True
    return changed, np.stack([waypoints.real, waypoints.imag], 2).astype(np.float32), made
