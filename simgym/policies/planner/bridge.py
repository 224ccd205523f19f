"""One plan as a chunk of actions, whose later ones bridge the wait for the next plan."""

import numpy as np

from simgym.utils.arrays import Array

STEPS = 8
_WAY_BACK = 0.45
_STOPPING = 5.0
"""A plan of fewer metres is about where to stop, which a higher speed must not move."""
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
        self._points, self._control_dt = points, control_dt
        self._step = _path(starts[1], points)[0]

    def chunk(self, waypoints: Array, velocity: Array) -> Array:
        """Return plans [batch, STEPS, points, 2] in metres, of which the first is `waypoints`."""
        known = np.concatenate([velocity[:, None], waypoints], 1).view(complex)[:, None]
        rates = self._rates @ known
        rotated = self._offsets @ known * np.exp(-1j * np.angle(rates) * (abs(rates) > _STANDING))
        return np.asarray(rotated.view(float))

    def later(self, waypoints: Array, velocity: Array, seconds: Array) -> tuple[Array, Array]:
        """Return plans and velocities as seen from where each car should be after `seconds`
        [batch]."""
        known = np.concatenate([velocity[:, None], waypoints], 1) @ [1, 1j]
        times = seconds[:, None] + np.append([0, 1e-3], np.arange(1, self._points + 1))
        places = (_path(times, self._points) @ known[..., None])[..., 0]
        rate = (places[:, 1:2] - places[:, :1]) / 1e-3
        # In a bend the car points to the outside of where it goes, by as much then as now.
        moves = np.minimum(rate.real, known[:, :1].real) > _STANDING
        turn = np.exp(-1j * np.angle(rate * known[:, :1].conj()) * moves)
        seen = np.hstack([rate, places[:, 2:] - places[:, :1]]) * turn
        pairs = np.where(seconds[:, None] > 0, seen, known)[..., None].view(float)
        return pairs[:, 1:], pairs[:, 0]

    def join(
        self, taken: Array, waypoints: Array, ending: Array | None = None, share: float = 0.0
    ) -> Array:
        """Return the chunk of a plan that came late, after the last `share` of an older plan's
        action `ending`, and then its actions `taken`.

        The car is then not where this plan meant it to be, and making up for all of that sets it
        swinging. So the plan begins now, from the car's new speed, with part of the way back to
        its path.
        """
        plan, seconds = waypoints @ [1, 1j], np.arange(1, self._points + 1)
        speed = assumed = _first_speed(plan)
        waited = (len(taken) + share) * self._control_dt
        ahead = _path(waited + seconds, self._points) @ np.append(speed, plan)
        if ending is not None and share:
            moved, rotation, gain = self._last_part(ending @ [1, 1j], share)
            ahead, speed = (ahead - moved) * rotation, max(0.0, speed + gain)
        for action in taken @ [1, 1j]:
            known = np.append(speed, action * (action[0].real > 0))
            rate = self._rates[1, 0] @ known
            rotation = np.exp(-1j * np.angle(rate) * (rate.real > _STANDING))
            ahead, speed = (ahead - self._step @ known) * rotation, abs(rate) * (rate.real > 0)
        along = plan.real + (speed - assumed) * seconds * min(1, plan.real[-1] / _STOPPING)
        across = plan.imag + _WAY_BACK * (ahead - plan).imag
        seen = np.stack([np.maximum.accumulate(along.clip(0)), across], 1)
        return np.asarray(self.chunk(seen[None], np.array([[speed, 0.0]]))[0])

    def _last_part(self, action: Array, share: float) -> tuple[complex, complex, float]:
        """How far the car goes in the last `share` of a step, what rotates the world into its new
        frame, and how much speed it gains."""
        times = self._control_dt * np.array([1 - share, 1])
        known = np.append(_first_speed(action), action * (action[0].real > 0))
        places, later = (_path(times + after, self._points) @ known for after in (0, 1e-3))
        rates = (later - places) / 1e-3
        before, after = np.exp(-1j * np.angle(rates) * (rates.real > _STANDING))
        speeds = abs(rates) * (rates.real > 0)
        return (places[1] - places[0]) * before, after / before, speeds[1] - speeds[0]


def _first_speed(plan: Array) -> float:
    """At a steady acceleration."""
    return max(0.0, float((2 * plan[0] - plan[1] / 2).real))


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
