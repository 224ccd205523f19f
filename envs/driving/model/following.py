"""The accelerations with which traffic and the expert cruise, follow and stop."""

import math

from simgym.jit import kernel
from simgym.utils.arrays import Array

from .geometry import point_at
from .scene import Record

USUAL_ACCELERATION, USUAL_BRAKING = 2.0, 1.8
"""The usual acceleration and braking."""
STANDSTILL_GAP, SHORT_OF_LINE = 3.0, 1.5


@kernel
def bend_speed(points: Array, lane: Record, user: Record) -> float:
    """Return the speed in m/s that the bends allow.

    It looks a second ahead, which is how far `cruise` lags.
    """
    here, ahead = point_at(points, lane, user.s), point_at(points, lane, user.s + user.speed)
    return float(min(here.speed, ahead.speed) + 0.0)


@kernel
def cruise(speed: float, desired: float, braking: float) -> float:
    """Return the acceleration in m/s² towards the `desired` speed, with at most `braking`."""
    return min(max(desired - speed, -braking), USUAL_ACCELERATION) if desired > 0 else -braking


@kernel
def follow(speed: float, gap: float, leader_speed: float, headway: float) -> float:
    """Return the acceleration in m/s² behind a leader, by the interaction term of the Intelligent
    Driver Model (Treiber and others, 2000)."""
    closing = speed - leader_speed
    moving = speed * (headway + closing / (2 * math.sqrt(USUAL_ACCELERATION * USUAL_BRAKING)))
    wanted = (STANDSTILL_GAP + max(moving, 0.0)) / max(gap, 0.1)
    return USUAL_ACCELERATION * (1.0 - wanted * wanted)


@kernel
def stop_within(speed: float, gap: float, braking: float) -> float:
    """Return the acceleration in m/s² that keeps to the speeds from which `braking` stops at the
    end of `gap`."""
    gap = max(gap, 0.02)
    allowed = math.sqrt(2 * braking * gap)
    if speed >= allowed:
        return -speed * speed / (2 * gap)
    return (allowed - speed) * (gap > 1.0) - braking * speed / allowed
